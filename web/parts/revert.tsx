// What an undo and a rewind share: asking about each file that changed during a command, and saying what came of it.
import { useMemo, useState } from 'preact/hooks';
import type { Reverted } from '../../src/server/protocol.ts';
import { escapeControls, pluralize } from '../../src/util/text.ts';
import { post } from '../api.ts';
import { type AsyncAction, useLoaded } from '../hooks.ts';
import { type PatchFile, parsePatch } from '../patch.ts';
import { reloadSessions } from '../sessions.ts';
import { ActionButton, Icon, Problem } from './controls.tsx';
import { DiffLines, Tally } from './diff.tsx';
import { Path } from './path.tsx';

const MAX_DIFF_LINES = 40;

export interface RevertRequest {
  kind: 'undo' | 'rewind';
  redo?: true;
  run?: number;
  step?: number;
}

export type RevertResult = RevertRequest & Reverted;

/** A result with `choose` has changed nothing. Send its request again with the files that the user has ticked. */
export async function revert(session: string, request: RevertRequest, chosen?: string[]): Promise<RevertResult> {
  const { kind, redo, run, step } = request;
  const result = await post<Reverted>(`/sessions/${session}/${kind}`, { redo, run, step, commands: chosen ?? 'ask' });
  await reloadSessions();
  return { kind, redo, run, step, ...result };
}

interface ChooserProps {
  session: string;
  asked: RevertResult;
  unit: string;
  action: AsyncAction;
  /** Undefined if the user has cancelled. */
  onDone(result: RevertResult | undefined): void;
}

export function FileChooser({ session, asked, unit, action, onDone }: ChooserProps) {
  const { kind, run = 1, step = 0, choose: paths = [] } = asked;
  const [ticked, setTicked] = useState<string[]>([]);
  const diff = useLoaded<{ diff: string }>(`/sessions/${session}/diff?run=${run}&step=${step}`).data?.diff;
  const files = useMemo(() => parsePatch(diff ?? '').files, [diff]);
  const toggle = (path: string): void =>
    setTicked(ticked.includes(path) ? ticked.filter((each) => each !== path) : [...ticked, path]);
  const isAll = ticked.length === paths.length;

  return (
    <>
      <p>
        <b>{pluralize(paths.length, unit)} changed while a command ran,</b> so the changes may be your own. Tick what to
        revert. The agent's own edits are reverted either way.
      </p>
      <ul class="dialog-body chooser" aria-label="Changed during a command">
        {paths.map((path) => (
          <li key={path}>
            <input type="checkbox" aria-label={path} checked={ticked.includes(path)} onChange={() => toggle(path)} />
            <ChangedFile path={path} parts={files.filter(({ name }) => name === path)} />
          </li>
        ))}
      </ul>
      <Problem text={action.error} />
      <div class="actions dialog-actions">
        <p class="muted">
          {ticked.length} of {paths.length} ticked ·{' '}
          <button type="button" class="link" onClick={() => setTicked(isAll ? [] : paths)}>
            {isAll ? 'Tick none' : 'Tick all'}
          </button>
        </p>
        <button type="button" class="button" disabled={action.isBusy} onClick={() => onDone(undefined)}>
          Cancel
        </button>
        <ActionButton action={action} tone="primary" work={async () => onDone(await revert(session, asked, ticked))}>
          {kind === 'undo' ? 'Undo' : 'Rewind'}, and keep {isAll ? 'none' : paths.length - ticked.length}
        </ActionButton>
      </div>
    </>
  );
}

function ChangedFile({ path, parts }: { path: string; parts: PatchFile[] }) {
  const [isOpen, setOpen] = useState(false);
  const lines = parts.flatMap((part) => part.lines);
  return (
    <details onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        <Path path={path} />
        {parts.length > 0 && <Tally lines={lines} note={parts[0]?.note} />}
        <Icon name="chevron" />
      </summary>
      {isOpen && lines.length > 0 && <DiffLines lines={lines} maxLines={MAX_DIFF_LINES} />}
      {isOpen && lines.length === 0 && <p class="muted">There are no lines to show.</p>}
    </details>
  );
}

export function RevertReport({ result, unit }: { result: RevertResult; unit: string }) {
  const { redo, reverted, kept = [], effects = [] } = result;
  const conflicts = result.conflicts.filter(({ path }) => !kept.includes(path));
  const done = redo ? 'Brought back' : 'Reverted';
  return (
    <>
      <p>
        <b>{reverted.length > 0 ? `${done} ${pluralize(reverted.length, unit)}.` : `No ${unit} was changed.`}</b>
        {kept.length > 0 && ` Kept ${pluralize(kept.length, unit)}, as you chose.`}
      </p>
      <Conflicts conflicts={conflicts} />
      <Effects effects={effects} />
    </>
  );
}

export function Conflicts({ conflicts }: Pick<Reverted, 'conflicts'>) {
  return (
    <>
      {conflicts.map(({ path, reason }) => (
        <p key={path} class="muted">
          Left <code>{escapeControls(path)}</code> as it is. {reason}
        </p>
      ))}
    </>
  );
}

function Effects({ effects = [] }: Pick<Reverted, 'effects'>) {
  return effects.length === 0 ? null : (
    <>
      <p class="muted">Not taken back: whatever {pluralize(effects.length, 'later call')} did outside the workspace.</p>
      {effects.map(({ tool, summary }, at) => (
        <p key={at} class="muted">
          <code>{escapeControls(`${tool}: ${summary}`)}</code>
        </p>
      ))}
    </>
  );
}
