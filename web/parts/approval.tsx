// The card of one call that waits for approval. Its buttons answer that call alone, and follow all that they cover.
import { useEffect, useState } from 'preact/hooks';
import type { PauseRequest, PendingCall } from '../../src/core/outcome.ts';
import { isRecord } from '../../src/util/json.ts';
import { escapeControls } from '../../src/util/text.ts';
import { clock } from '../format.ts';
import { Arguments } from './call.tsx';
import { type Choice, Choices, Icon } from './controls.tsx';
import { Diff } from './diff.tsx';

interface Props {
  call: PendingCall;
  request: PauseRequest;
  isDisabled: boolean;
  onAnswer(options: object): void;
}

export function ApprovalCard({ call, request, isDisabled, onAnswer }: Props) {
  const { id, agent, expiresAt } = call;
  const [reason, setReason] = useState('');
  const hasExpired = useHasPassed(expiresAt);
  const labelOf = (kind: 'approve' | 'deny') => request.actions.find(({ resume }) => resume[kind])?.label;
  const always = hasExpired ? undefined : call.always;
  const denial = { deny: [id], answer: reason.trim() || undefined };
  const choices: Choice[] = hasExpired
    ? [{ label: 'Go on without it', resume: { deny: [id] } }]
    : [
        { label: labelOf('approve') ?? 'Approve', resume: { approve: [id] } },
        { label: labelOf('deny') ?? 'Deny', resume: denial },
        ...(always ? [{ label: 'Always, for this project', resume: { approve: [id], always: true } }] : []),
      ];
  const rules = [...(always?.allow ?? []), ...(always?.allowHost ?? [])];

  return (
    <article class="proposal" aria-label={`Call of ${agent ?? 'the main agent'}`}>
      <p class="asker">
        {agent && <Icon name="agent" />}
        <b>{agent ?? 'Main agent'}</b>
        {expiresAt && (
          <span class="muted">
            {hasExpired ? `Expired at ${clock(expiresAt)}, so it can no longer run.` : `Until ${clock(expiresAt)}`}
          </span>
        )}
      </p>
      <Proposal {...call} />
      {rules.length > 0 && <p class="muted">“Always” allows: {escapeControls(rules.join(', '))}</p>}
      <Choices choices={choices} isDisabled={isDisabled} onChoose={onAnswer}>
        {!hasExpired && (
          <input
            aria-label="Reason to deny"
            placeholder="Reason to deny (optional)"
            value={reason}
            onInput={(event) => setReason(event.currentTarget.value)}
            onKeyDown={({ key, isComposing }) => {
              if (key === 'Enter' && !isComposing && denial.answer && !isDisabled) onAnswer(denial);
            }}
          />
        )}
      </Choices>
    </article>
  );
}

/** The call in full, with invisible characters escaped. */
function Proposal({ tool, args, summary, preview, leavesSandbox, hosts, repeatsInterrupted }: PendingCall) {
  const { command, ...rest } = isRecord(args) ? args : { command: undefined };
  const isCommand = tool === 'shell' && typeof command === 'string';
  return (
    <>
      <pre class="command">{escapeControls(isCommand ? `$ ${command}` : `${tool} ${summary}`)}</pre>
      {isCommand && Object.keys(rest).length > 0 && <Arguments args={rest} whole />}
      {!isCommand && preview === undefined && <Arguments args={args} whole />}
      {!isCommand &&
        preview !== undefined &&
        (/^@@ /m.test(preview) ? (
          <Diff diff={preview} maxLines={Number.POSITIVE_INFINITY} />
        ) : (
          <pre class="output">{escapeControls(preview)}</pre>
        ))}
      {repeatsInterrupted && <p class="caution">The same call was cut off earlier, and may have taken effect.</p>}
      {leavesSandbox && <p>It would run outside the sandbox, with all your rights.</p>}
      {hosts && isCommand && <p>It would run in the sandbox, and reach {hosts.join(', ')}.</p>}
    </>
  );
}

/** Looks at the clock every second, since a single long timer is late after the machine has slept. */
function useHasPassed(time = Number.POSITIVE_INFINITY): boolean {
  const [hasPassed, setPassed] = useState(Date.now() > time);
  useEffect(() => {
    const timer = setInterval(() => setPassed(Date.now() > time), 1000);
    return () => clearInterval(timer);
  }, [time]);
  return hasPassed;
}
