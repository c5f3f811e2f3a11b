// The dialog that shows a session's work: how far to trust it, and each task's diff, with undo, redo and merge.
import { useEffect, useState } from 'preact/hooks';
import { changeUnit } from '../../src/app/change-unit.ts';
import type { ListedTask, TaskList } from '../../src/app/review-types.ts';
import type { SessionRow } from '../../src/app/session-list.ts';
import type { ReviewFacts } from '../../src/server/protocol.ts';
import { escapeControls, oneLine, pluralize } from '../../src/util/text.ts';
import { usageFacts } from '../format.ts';
import { type AsyncAction, useAction, useLoaded } from '../hooks.ts';
import { isClosed, markSeen } from '../sessions.ts';
import { summarizeCall } from './call.tsx';
import { ActionButton, Dialog, Icon, Problem } from './controls.tsx';
import { Diff } from './diff.tsx';
import { MergeActions } from './merge.tsx';
import { FileChooser, RevertReport, type RevertRequest, type RevertResult, revert } from './revert.tsx';

const MAX_DIFF_LINES = 200;
const STATES = { none: '', made: '', undone: 'undone', partly_undone: 'partly undone' };

export function Review({ row, target, onClose }: { row: SessionRow; target?: string; onClose(): void }) {
  const { session, worktree } = row;
  const version = `${row.updatedAt} ${row.state} ${worktree}`;
  const [picked, setPicked] = useState<number | 'all'>();
  const [result, setResult] = useState<RevertResult>();
  const action = useAction();
  const unit = changeUnit(target);
  useEffect(() => markSeen(row), [version]);

  const list = useLoaded<TaskList>(`/sessions/${session}/tasks`, version);
  const facts = useLoaded<ReviewFacts>(`/sessions/${session}/review`, version);
  const tasks = list.data?.tasks.filter(({ state }) => state !== 'none' && !isClosed(row)) ?? [];
  const isWhole = worktree !== null && !tasks.some(({ run }) => run === picked);
  const task = isWhole ? undefined : (tasks.find(({ run }) => run === picked) ?? tasks.at(-1));
  const query = task ? `?task=${task.run}` : isWhole && worktree !== 'discarded' ? '' : undefined;
  const shown = useLoaded<{ diff: string }>(query === undefined ? query : `/sessions/${session}/diff${query}`, version);
  const files = (task ? [task] : tasks).flatMap((each) => each.files);
  const duringCommand = new Set(files.flatMap((file) => (file.duringCommand ? file.path : [])));

  function pick(next: typeof picked): void {
    setPicked(next);
    setResult(undefined);
  }

  return (
    <Dialog title={oneLine(row.title, 120) || session} onClose={onClose}>
      {result?.choose ? (
        <FileChooser session={session} asked={result} unit={unit} action={action} onDone={setResult} />
      ) : (
        <>
          <div class="dialog-body review">
            {facts.data && <Facts {...facts.data} />}
            {tasks.length > 0 && (
              <ul class="tasks" aria-label="Tasks">
                {worktree && (
                  <li>
                    <button type="button" aria-pressed={isWhole} onClick={() => pick('all')}>
                      <span class="clip">All of the work</span>
                    </button>
                  </li>
                )}
                {tasks.map((each) => (
                  <li key={each.run}>
                    <button type="button" aria-pressed={each === task} onClick={() => pick(each.run)}>
                      <span class="clip">{each.text}</span>
                      {STATES[each.state] && <small class="badge amber">{STATES[each.state]}</small>}
                      <small>{pluralize(each.files.length, unit)}</small>
                    </button>
                  </li>
                ))}
              </ul>
            )}
            {shown.data?.diff && (
              <Diff diff={shown.data.diff} maxLines={MAX_DIFF_LINES} duringCommand={duringCommand} />
            )}
            {(shown.data?.diff === '' || (list.data && !task && !worktree)) && (
              <p class="muted">On balance, no {unit} was changed.</p>
            )}
            <Problem text={list.error ?? facts.error ?? shown.error} />
          </div>
          {isWhole && <MergeActions row={row} revision={shown.data && facts.data?.revision} onClose={onClose} />}
          {task && (
            <>
              <div class="outcome" role="status">
                {result && <RevertReport result={result} unit={unit} />}
              </div>
              <Problem text={action.error} />
              <UndoActions
                task={task}
                tasks={tasks}
                isRunning={row.state === 'running'}
                action={action}
                onRequest={async (request) => setResult(await revert(session, request))}
              />
            </>
          )}
        </>
      )}
    </Dialog>
  );
}

function Facts({ verify, verified, changedChecks, denied, steps, usage }: ReviewFacts) {
  return (
    <ul class="evidence" aria-label="How far to trust it">
      <li class={verified ? 'good' : 'doubt'}>
        <Icon name={verified ? 'check' : 'warning'} />
        <p>
          <b>{verified ? 'Checked.' : 'Not checked.'}</b>{' '}
          {verify ? <code>{escapeControls(verify)}</code> : 'No check was set.'}
          {verify && (verified ? ' passed.' : " hasn't passed on the work as it is now.")}
        </p>
      </li>
      {changedChecks.length > 0 && (
        <li class="doubt">
          <Icon name="warning" />
          <p>
            <b>Changed {pluralize(changedChecks.length, 'check')}:</b>{' '}
            <code>{escapeControls(changedChecks.join(', '))}</code>
          </p>
        </li>
      )}
      {denied.length > 0 && (
        <li class="doubt">
          <Icon name="blocked" />
          <p>
            <b>{pluralize(denied.length, 'denied call')}:</b>
            {denied.map(({ tool, args, agent }, at) => (
              <code key={at} class="denied">
                {escapeControls(oneLine(`${agent ? `${agent}: ` : ''}${tool} ${summarizeCall(args)}`, 300))}
              </code>
            ))}
          </p>
        </li>
      )}
      <li>
        <Icon name="compaction" />
        <p>{[pluralize(steps, 'step'), ...usageFacts(usage)].join(' · ')}</p>
      </li>
    </ul>
  );
}

interface UndoProps {
  task: ListedTask;
  tasks: ListedTask[];
  isRunning: boolean;
  action: AsyncAction;
  onRequest(request: RevertRequest): Promise<void>;
}

/** Later tasks build on earlier ones, so an undo takes them along, and redos go in the reverse order of the undos. */
function UndoActions({ task, tasks, isRunning, action, onRequest }: UndoProps) {
  const later = tasks.filter(({ run, state }) => run > task.run && state !== 'undone').length;
  const redone = tasks.filter(({ canRedo }) => canRedo);
  const button = (label: string, request: RevertRequest, isPossible: boolean, tone = '') => (
    <ActionButton action={action} work={() => onRequest(request)} tone={tone} isDisabled={isRunning || !isPossible}>
      {label}
    </ActionButton>
  );

  function hint(): string {
    if (isRunning) return 'It is still running.';
    if (task.canRedo && redone.length > 1)
      return `Redo brings back ${redone.length} tasks, which were undone together.`;
    if (task.state === 'undone') return task.canRedo ? '' : `Redo “${oneLine(redone[0]?.text ?? '', 40)}” first.`;
    return later > 0 ? `Undo also takes back the ${later === 1 ? 'task' : `${later} tasks`} after this one.` : '';
  }

  return (
    <div class="actions dialog-actions">
      <p class="muted">{hint()}</p>
      {task.state !== 'made' && button('Redo', { kind: 'undo', redo: true }, task.canRedo)}
      {button('Undo', { kind: 'undo', run: task.run }, task.state !== 'undone', 'primary')}
    </div>
  );
}
