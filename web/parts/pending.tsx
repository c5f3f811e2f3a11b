// The panel for a paused, stopped, failed or crashed run: what it needs from the user, and what resuming would do.
import { useState } from 'preact/hooks';
import { escapeControls } from '../../src/cli/terminal/sanitize.ts';
import type { PauseRequest, PendingCall } from '../../src/core/outcome.ts';
import type { Inspection } from '../../src/core/run-events.ts';
import type { StartedRun, Status } from '../../src/server/protocol.ts';
import { isRecord } from '../../src/util/json.ts';
import { oneLine } from '../../src/util/text.ts';
import { post } from '../api.ts';
import { clock } from '../format.ts';
import { useAction, useLoaded } from '../hooks.ts';
import { Arguments, summarizeCall } from './call.tsx';
import { Icon, Problem } from './controls.tsx';
import { Diff } from './diff.tsx';
import { KeyForm } from './key-form.tsx';

type Choice = { label: string; resume: object };

const PAUSE_TITLES: Record<PauseRequest['kind'], string> = {
  approval: 'Approval needed',
  clarification: 'A question for you',
  guidance: 'The agent is stuck',
  credentials: 'The provider refused the key',
  retry_choice: 'Paused',
  conflict: 'Things have changed',
  continue_after_fix: 'Something needs mending',
};
const STATE_TITLES: Record<string, string> = {
  interrupted: 'This run was cut off',
  stopped: 'Stopped',
  failed: 'The run failed',
};
const NEXT_ACTIONS: Record<Inspection['next']['action'], string> = {
  call_model: 'Resuming will call the model.',
  run_tools: 'Resuming will run tools.',
  verify: 'Resuming will check the answer.',
  await_input: 'It waits for you.',
  replay: 'Trying again keeps the steps so far.',
  refuse: "It can't be resumed as it stands.",
};
const IN_DOUBT = {
  rerun: 'is safe to repeat, and will run again.',
  read_back: 'will be checked for whether it took effect.',
  report: 'may have taken effect. It will not run again, and the model will be told.',
};

/** Sends the revision too, so that a decision applies only to the pause that the user saw. */
export function resume({ session, revision }: Status, options: object): Promise<StartedRun> {
  return post(`/sessions/${session}/resume`, { ...options, revision });
}

export function Pending({ status, providers }: { status: Status; providers: string[] }) {
  const { session, state, revision, model } = status;
  const { data: inspection, error } = useLoaded<Inspection>(`/sessions/${session}`, revision);
  const [latestRequest, setLatestRequest] = useState<PauseRequest>();
  const action = useAction();
  const request = latestRequest ?? inspection?.request ?? status.request;
  const submit = (options: object) => action.run(async () => setLatestRequest((await resume(status, options)).request));
  const title = request ? PAUSE_TITLES[request.kind] : (STATE_TITLES[state] ?? 'Paused');
  const choices: Choice[] = request
    ? [
        ...(request.choices ?? []).map((answer) => ({ label: answer, resume: { answer } })),
        ...request.actions.filter((each) => each.resume.answer === undefined),
      ]
    : [state === 'failed' ? { label: 'Try again', resume: { retry: true } } : { label: 'Resume', resume: {} }];
  const isPlainApproval = request?.kind === 'approval' && request.severity === 'info';
  const servesModel = (provider: string): boolean => Boolean(model?.startsWith(`${provider}/`));

  return (
    <section class="pending" data-severity={request?.severity ?? 'info'} aria-label={title}>
      <h2>
        <Icon name={request ? 'person' : state === 'stopped' ? 'stop' : 'crash'} />
        {title}
      </h2>
      <div class="pending-body">
        {request && !isPlainApproval && <p class="verbatim">{request.message}</p>}
        {request?.kind === 'approval' && request.calls?.map((call, at) => <Proposal key={at} {...call} />)}
        {request?.diff && <Diff diff={request.diff} maxLines={Number.POSITIVE_INFINITY} />}
        {request?.expiresAt && <p class="muted">It can be approved until {clock(request.expiresAt)}.</p>}
        {request?.kind === 'credentials' && (
          <KeyForm
            providers={providers.some(servesModel) ? providers.filter(servesModel) : providers}
            onSaved={() => submit({})}
          />
        )}
        {inspection && <Preview {...inspection} />}
      </div>
      <Problem text={action.error ?? error} />
      <div class="actions">
        {choices.map(({ label, resume: options }, at) => (
          <button
            key={at}
            type="button"
            class={at === 0 && request?.kind !== 'clarification' ? 'button primary' : 'button'}
            disabled={action.isBusy}
            onClick={() => submit(options)}
          >
            {label}
          </button>
        ))}
      </div>
    </section>
  );
}

/** A call that awaits approval, shown in full, with invisible characters escaped. */
function Proposal({ tool, args, summary, preview, agent, leavesSandbox, hosts, always }: PendingCall) {
  const command = tool === 'shell' && isRecord(args) && typeof args.command === 'string' ? args.command : undefined;
  const rules = [...(always?.allow ?? []), ...(always?.allowHost ?? [])];
  return (
    <div class="proposal">
      {agent && <p class="muted">From the subagent {agent}</p>}
      <pre class="command">{escapeControls(command === undefined ? `${tool} ${summary}` : `$ ${command}`)}</pre>
      {leavesSandbox && <p>It would run outside the sandbox, with all your rights.</p>}
      {hosts && command !== undefined && <p>It would run in the sandbox, and reach {hosts.join(', ')}.</p>}
      {rules.length > 0 && <p class="muted">“Always” allows: {escapeControls(rules.join(', '))}</p>}
      {command === undefined && preview === undefined && <Arguments args={args} whole />}
      {command === undefined &&
        preview !== undefined &&
        (/^@@ /m.test(preview) ? (
          <Diff diff={preview} maxLines={Number.POSITIVE_INFINITY} />
        ) : (
          <pre class="output">{escapeControls(preview)}</pre>
        ))}
    </div>
  );
}

function Preview({ next, request, inDoubt, warnings, run, step }: Inspection) {
  const reason = next.reason === request?.message || next.action === 'replay' ? '' : next.reason;
  return (
    <ul class="preview" aria-label="What resuming would do">
      <li>
        Run {run} is saved up to step {step}. {NEXT_ACTIONS[next.action]} {reason}
      </li>
      {inDoubt.map(({ tool, args, onResume }, at) => (
        <li key={at}>
          <code>{escapeControls(oneLine(`${tool} ${summarizeCall(args)}`))}</code> {IN_DOUBT[onResume]}
        </li>
      ))}
      {warnings.map((warning) => (
        <li key={warning}>{warning}</li>
      ))}
    </ul>
  );
}
