// The panel for a run that needs the user: what it waits for, and what resuming would do.
import { useEffect, useRef, useState } from 'preact/hooks';
import type { PauseRequest } from '../../src/core/outcome.ts';
import type { Inspection } from '../../src/core/run-events.ts';
import type { StartedRun, Status } from '../../src/server/protocol.ts';
import { escapeControls, oneLine, pluralize } from '../../src/util/text.ts';
import { post } from '../api.ts';
import { useAction, useLoaded } from '../hooks.ts';
import { ApprovalCard } from './approval.tsx';
import { summarizeCall } from './call.tsx';
import { type Choice, Choices, Icon, Problem } from './controls.tsx';
import { Diff } from './diff.tsx';
import { KeyHelp } from './models.tsx';

/** How long the buttons of a new request stay off, so that a click meant for the one before can't answer it. */
const SETTLE_MS = 500;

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
  report: 'may have taken effect. Resuming only tells the model so, but it may then ask for the call again.',
};

/** A decision applies only to what the user saw: to the calls that it names, or else to this revision of the session. */
export function resume({ session, revision }: Status, options: object, key?: string): Promise<StartedRun> {
  const namesCalls = 'approve' in options || 'deny' in options;
  return post(`/sessions/${session}/resume`, namesCalls ? options : { ...options, revision }, key);
}

/** While other agents still work, only calls and questions can be answered. */
export function needsUser({ state, request }: Status): boolean {
  return state === 'running' ? request?.calls !== undefined : state !== 'completed';
}

/** One panel for each kind of request. Approvals keep theirs as calls come and go, so a typed reason stays. */
export function PendingPanels({ status, providers }: { status: Status; providers: string[] }) {
  const keyOf = (request?: PauseRequest) =>
    request?.kind === 'approval' && request.severity === 'info' ? 'approvals' : (request?.calls?.[0]?.id ?? 'pause');
  return (
    <div class="panels">
      {[status.request, ...status.otherRequests].map((request, at) => (
        <Pending key={keyOf(request)} status={{ ...status, request }} providers={providers} isFirst={at === 0} />
      ))}
    </div>
  );
}

function Pending({ status, providers, isFirst }: { status: Status; providers: string[]; isFirst: boolean }) {
  const { session, state, revision } = status;
  const isRunning = state === 'running';
  // The revision is in the path, so that an inspection of an earlier pause is never shown.
  const inspected = useLoaded<Inspection>(
    isRunning || !isFirst ? undefined : `/sessions/${session}?revision=${revision}`,
  );
  const [held, setHeld] = useState<{ revision: number; request?: PauseRequest }>();
  const action = useAction();
  const request = (held?.revision === revision && held.request) || inspected.data?.request || status.request;
  const submit = (options: object) =>
    action.run(async () => setHeld({ revision, request: (await resume(status, options)).request }));
  const title = request ? PAUSE_TITLES[request.kind] : (STATE_TITLES[state] ?? 'Paused');
  const calls = (request?.kind === 'approval' && request.calls) || [];
  const asker = request?.kind === 'clarification' ? request.calls?.[0]?.agent : undefined;
  const facts = [calls.length > 1 && pluralize(calls.length, 'call'), isRunning && 'others still work'];
  const body = useRef<HTMLDivElement>(null);
  const isSettled = useSettled(JSON.stringify([title, request?.actions[0], request?.calls?.map(({ id }) => id)]));
  const isDisabled = action.isBusy || !isSettled;

  // A call is read from its beginning, and its buttons come at its end.
  useEffect(() => body.current?.scrollTo(0, 0), [calls[0]?.id]);

  return (
    <section class="pending" data-severity={request?.severity ?? 'info'} aria-label={title}>
      <h2>
        <Icon name={request ? 'person' : state === 'stopped' ? 'stop' : 'crash'} />
        {asker ? `A question from ${asker}` : title}
        <span class="muted">{facts.filter(Boolean).join(' · ')}</span>
      </h2>
      <Problem text={action.error ?? inspected.error} />
      <div class="pending-body" ref={body}>
        {request && !(calls.length > 0 && request.severity === 'info') && <p class="verbatim">{request.message}</p>}
        {request?.diff && <Diff diff={request.diff} maxLines={Number.POSITIVE_INFINITY} />}
        {request?.kind === 'credentials' && (
          <KeyHelp session={status.session} providers={providers} onResume={submit} />
        )}
        {inspected.data && <Preview {...inspected.data} />}
        {request && calls.length > 0 ? (
          calls.map((call) => <ApprovalCard key={call.id} {...{ call, request, isDisabled }} onAnswer={submit} />)
        ) : (
          <Choices
            choices={choicesOf(request, state)}
            areEqual={request?.kind === 'clarification'}
            isDisabled={isDisabled}
            onChoose={submit}
          >
            {request && asker && (
              <AnswerField asker={asker} isDisabled={isDisabled} onAnswer={(text) => submit(answerTo(request, text))} />
            )}
          </Choices>
        )}
      </div>
    </section>
  );
}

/** The message box speaks to the main agent, so a subagent's question has a field of its own. */
function AnswerField({
  asker,
  isDisabled,
  onAnswer,
}: {
  asker: string;
  isDisabled: boolean;
  onAnswer(text: string): void;
}) {
  const [text, setText] = useState('');
  return (
    <form
      class="answer-field"
      onSubmit={(event) => {
        event.preventDefault();
        onAnswer(text.trim());
      }}
    >
      <input
        aria-label={`Answer to ${asker}`}
        placeholder="Your answer"
        value={text}
        onInput={(event) => setText(event.currentTarget.value)}
      />
      <button type="submit" class="button" disabled={isDisabled || !text.trim()}>
        Answer
      </button>
    </form>
  );
}

function choicesOf(request: PauseRequest | undefined, state: Status['state']): Choice[] {
  if (!request) {
    return [state === 'failed' ? { label: 'Try again', resume: { retry: true } } : { label: 'Resume', resume: {} }];
  }
  return [
    ...(request.choices ?? []).map((answer) => ({ label: answer, resume: answerTo(request, answer) })),
    ...request.actions.filter((each) => each.resume.answer === undefined),
  ];
}

/** The answer to a question names its call, so that it can't answer the next one. */
export function answerTo({ calls }: PauseRequest, answer: string): object {
  return calls ? { approve: calls.map(({ id }) => id), answer } : { answer };
}

/** False for a moment each time that `subject` changes. */
function useSettled(subject: string): boolean {
  const [settled, setSettled] = useState<string>();
  useEffect(() => {
    const timer = setTimeout(() => setSettled(subject), SETTLE_MS);
    return () => clearTimeout(timer);
  }, [subject]);
  return settled === subject;
}

function Preview({ next, request, inDoubt, warnings, run, step }: Inspection) {
  const reason = next.reason === request?.message || next.action === 'replay' ? '' : next.reason;
  if (request?.calls && inDoubt.length + warnings.length === 0) return null;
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
