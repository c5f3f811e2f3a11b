import { useState } from 'preact/hooks';
import { changeUnit } from '../../src/app/change-unit.ts';
import type { Status, UndoResponse } from '../../src/server/protocol.ts';
import { pluralize } from '../../src/util/text.ts';
import { post } from '../api.ts';
import { useAction, useLoaded } from '../hooks.ts';
import { Dialog, Problem } from './controls.tsx';
import { Diff } from './diff.tsx';

const MAX_DIFF_LINES = 200;

/** The dialog that shows what the last task changed, with undo and redo. */
export function Review({ status, onClose }: { status: Status; onClose(): void }) {
  const { session, state, changes, revision, target } = status;
  const { data, error } = useLoaded<{ diff: string }>(`/sessions/${session}/diff`, revision);
  const [commands, setCommands] = useState(false);
  const [done, setDone] = useState<UndoResponse & { redo: boolean }>();
  const action = useAction();
  const undo = (redo: boolean) =>
    action.run(async () =>
      setDone({ ...(await post<UndoResponse>(`/sessions/${session}/undo`, { redo, commands })), redo }),
    );
  const isDisabled = action.isBusy || state === 'running';

  return (
    <Dialog title="Changes of the last task" onClose={onClose}>
      <div class="dialog-body">
        {data?.diff && <Diff diff={data.diff} maxLines={MAX_DIFF_LINES} />}
        {data?.diff === '' && <p class="muted">On balance, nothing was changed.</p>}
      </div>
      <Problem text={action.error ?? error} />
      <div role="status">
        {done && (
          <p>{`${done.redo ? 'Brought back' : 'Reverted'} ${pluralize(done.reverted.length, changeUnit(target))}.`}</p>
        )}
        {done?.conflicts.map(({ path, reason }) => (
          <p key={path} class="muted">
            Kept <code>{path}</code>: {reason}
          </p>
        ))}
      </div>
      <div class="actions">
        <label>
          <input type="checkbox" checked={commands} onChange={(event) => setCommands(event.currentTarget.checked)} />
          Also revert {changeUnit(target)}s that changed while a command ran
        </label>
        {changes === 'undone' && (
          <button type="button" class="button" disabled={isDisabled} onClick={() => undo(true)}>
            Redo
          </button>
        )}
        <button type="button" class="button primary" disabled={isDisabled} onClick={() => undo(false)}>
          Undo
        </button>
      </div>
    </Dialog>
  );
}
