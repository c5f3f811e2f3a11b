// A session's ways back: the review of its changes, and a rewind or a fork from any step.
import { useEffect, useState } from 'preact/hooks';
import { changeUnit } from '../../src/app/change-unit.ts';
import type { TaskList } from '../../src/app/review-types.ts';
import type { Prompts, Reverted, Status } from '../../src/server/protocol.ts';
import { oneLine } from '../../src/util/text.ts';
import { post } from '../api.ts';
import type { ConversationRow } from '../conversation.ts';
import { useAction, useLoaded } from '../hooks.ts';
import { linkTo } from '../route.ts';
import { reloadSessions, useSessionRow } from '../sessions.ts';
import { Signal, useSignal } from '../signal.ts';
import { summarizeCall } from './call.tsx';
import { ActionButton, Dialog, Icon, Problem } from './controls.tsx';
import { Conflicts, FileChooser, RevertReport, type RevertResult, revert } from './revert.tsx';
import { Review } from './review.tsx';

/** Without a `run` it is the latest task, and without a `step` the start of the task. */
interface Branch {
  kind: 'rewind' | 'fork';
  run?: number;
  step?: number;
}

type Fork = { session: string } & Pick<Reverted, 'conflicts'>;

const opened = new Signal<Branch | 'review' | undefined>(undefined);

function open(dialog: typeof opened.value): void {
  opened.value = dialog;
}

const close = (): void => open(undefined);

const COMMANDS: Prompts['commands'] = [
  { name: 'rewind', argumentHint: '[step]', description: 'Take the files and the conversation back to a step' },
  { name: 'fork', argumentHint: '[step]', description: 'Go on from a step in a new session, on a copy of the files' },
];

/** A command of the user's own keeps its name. */
export const historyCommands = (own: Prompts['commands']): Prompts['commands'] =>
  COMMANDS.filter(({ name }) => !own.some((command) => command.name === name));

/** Opens the dialog that a message calls for, and says whether it called for one. */
export function openHistoryCommand(text: string, own: Prompts['commands']): boolean {
  const [, name = '', step = ''] = /^\/(rewind|fork)(?:\s+(.*))?$/is.exec(text.trim()) ?? [];
  const kind = name.toLowerCase() as Branch['kind'];
  if (!historyCommands(own).some((command) => command.name === kind)) return false;
  if (!/^\d{0,9}$/.test(step))
    throw new Error(`Give the number of a step, as in /${kind} 3, or /${kind} alone to pick one.`);
  open({ kind, step: step ? Number(step) : undefined });
  return true;
}

export function StepActions({ run, step }: Omit<Branch, 'kind'>) {
  // A reply that was stopped halfway is no step.
  return step === undefined ? null : (
    <div class="step-actions">
      <small>Step {step}</small>
      <button type="button" onClick={() => open({ kind: 'rewind', run, step })}>
        <Icon name="rollback" />
        Rewind to here
      </button>
      <button type="button" onClick={() => open({ kind: 'fork', run, step })}>
        <Icon name="agent" />
        Fork from here
      </button>
    </div>
  );
}

/** The button in the session's header, and whichever dialog is open. */
export function History({ status, rows }: { status: Status; rows: ConversationRow[] }) {
  const dialog = useSignal(opened);
  const row = useSessionRow(status.session);
  useEffect(() => close, []);
  useEffect(() => void reloadSessions(), [status.state, status.changes]);
  return (
    <>
      {(status.changes !== 'none' || row?.worktree) && (
        <button
          type="button"
          class={row?.worktree === 'ready' ? 'button primary' : 'button'}
          onClick={() => reloadSessions().then(() => open('review'))}
        >
          {row?.worktree ? 'Review' : 'Changes'}
        </button>
      )}
      {dialog === 'review' && row && <Review row={row} target={status.target} onClose={close} />}
      {typeof dialog === 'object' && <BranchDialog asked={dialog} status={status} rows={rows} />}
    </>
  );
}

function BranchDialog({ asked, status, rows }: { asked: Branch; status: Status; rows: ConversationRow[] }) {
  const { session } = status;
  const list = useLoaded<TaskList>(`/sessions/${session}/tasks`);
  const [picked, setPicked] = useState<string>();
  const [result, setResult] = useState<RevertResult>();
  const [fork, setFork] = useState<Fork>();
  const action = useAction();
  const isRewind = asked.kind === 'rewind';
  const unit = changeUnit(status.target);
  const tasks = list.data?.tasks ?? [];
  const replies = rows.filter((row) => row.kind === 'reply');
  const taskOf = (run = Number.POSITIVE_INFINITY) => tasks.findLast((task) => task.run <= run);
  const repliesOf = (run: number | undefined) => replies.filter((reply) => taskOf(reply.run)?.run === run);
  const askedTask = taskOf(asked.run);
  // A run that a subagent's report woke counts its own steps from 1, and the list counts those of the whole task.
  const earlier = repliesOf(askedTask?.run).filter(({ run = 0 }) => run < (asked.run ?? 0)).length;
  const askedStep = asked.step === undefined ? (isRewind ? 0 : askedTask?.steps) : earlier + asked.step;
  const value = picked ?? `${askedTask?.run} ${askedStep}`;
  const [run = 0, step = 0] = value.split(' ').map(Number);
  const exists = tasks.some((task) => task.run === run && step <= task.steps);
  const isRunning = status.state === 'running' && !action.isBusy;

  async function makeFork(): Promise<void> {
    const made = await post<Fork>(`/sessions/${session}/fork`, { run, step });
    if (made.conflicts.length > 0) setFork(made);
    else location.assign(linkTo(made.session));
  }
  const rewind = async () => setResult(await revert(session, { kind: 'rewind', run, step }));
  const goBack = async () => setResult(await revert(session, { kind: 'rewind', redo: true }));
  const button = (label: string, work: () => Promise<void>, tone = '', isPossible = true) => (
    <ActionButton action={action} work={work} tone={tone} isDisabled={isRunning || !isPossible}>
      {label}
    </ActionButton>
  );

  function content() {
    if (result?.choose) {
      return <FileChooser session={session} asked={result} unit={unit} action={action} onDone={setResult} />;
    }
    if (result || fork) {
      return (
        <>
          <div class="dialog-body outcome" role="status">
            {result && <p>{result.redo ? 'You are back where you were.' : `Rewound to step ${result.step}.`}</p>}
            {result && <RevertReport result={result} unit={unit} />}
            {fork && <p>The fork is made, but not everything in it is as it was at that step.</p>}
            {fork && <Conflicts conflicts={fork.conflicts} />}
          </div>
          <div class="actions dialog-actions">
            {fork
              ? button('Open the fork', async () => location.assign(linkTo(fork.session)), 'primary')
              : button('Done', async () => close(), 'primary')}
          </div>
        </>
      );
    }
    const missing = list.data && !exists ? `The latest task has no step ${step}. Pick one from the list.` : undefined;
    return (
      <>
        <p class="muted">
          {isRewind
            ? `The ${unit}s and the conversation go back to how they were after this step. You can return from there.`
            : 'A new session goes on after this step, in a copy of the folder as it was then. This one stays as it is.'}
        </p>
        <div class="inline-form">
          <select
            aria-label="Step"
            class="wide"
            value={value}
            onChange={(event) => setPicked(event.currentTarget.value)}
          >
            {tasks.map((task) => (
              <optgroup key={task.run} label={oneLine(task.text, 70)}>
                <option value={`${task.run} 0`}>The start of the task</option>
                {repliesOf(task.run).map((reply, at) => (
                  <option key={at} value={`${task.run} ${at + 1}`}>
                    {`Step ${at + 1}: ${describeStep(reply)}`}
                  </option>
                ))}
              </optgroup>
            ))}
          </select>
        </div>
        <Problem text={action.error ?? list.error ?? missing} />
        <div class="actions dialog-actions">
          {action.isBusy && <span class="spinner" />}
          <p class="muted">{isRunning && 'Stop the run first, or wait for it to end.'}</p>
          {isRewind && list.data?.isRewound && button('Return from the last rewind', goBack)}
          {isRewind ? button('Rewind', rewind, 'primary', exists) : button('Fork', makeFork, 'primary', exists)}
        </div>
      </>
    );
  }

  return (
    <Dialog title={isRewind ? 'Rewind' : 'Fork'} onClose={close}>
      {content()}
    </Dialog>
  );
}

function describeStep({ calls, text }: Extract<ConversationRow, { kind: 'reply' }>): string {
  return oneLine(calls.map(({ tool, args }) => `${tool} ${summarizeCall(args)}`).join(', ') || text, 70);
}
