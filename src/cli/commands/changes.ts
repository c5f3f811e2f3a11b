// `belay diff` and `belay undo`.

import { realpathSync } from 'node:fs';
import { isAbsolute, relative, sep } from 'node:path';
import { changeUnit } from '../../app/change-unit.ts';
import { diffRun, undoRun } from '../../app/changes.ts';
import { storedSettings, targetOf } from '../../app/launch.ts';
import type { StoreLocation } from '../../app/sessions.ts';
import { withAbsolutePaths } from '../../app/settings/merge.ts';
import { type Flags, settingsOfFlags } from '../../app/settings/validate.ts';
import { BelayError } from '../../core/errors.ts';
import type { TargetSource, UndoReport } from '../../core/ports/target.ts';
import type { Range } from '../../session/history.ts';
import { pluralize } from '../../util/text.ts';
import { findSession } from '../locations.ts';
import { belayCommand, describeSteps } from '../next-steps.ts';
import { diffLines, line, paintDiffLine } from '../terminal/format.ts';
import { canPrompt, note, print, printJson, warn } from '../terminal/streams.ts';
import { isTerminal, styleFor } from '../terminal/style.ts';
import { undoOfMerge } from './merge.ts';

interface Undone {
  /** What the paths name: "file", or "operator" in TouchDesigner. */
  unit: string;
  reverted: { path: string; duringCommand: boolean }[];
  declined: string[];
  conflicts: { path: string; reason: string }[];
}

/** Picks among the files that changed during a command. Undefined: there is nobody to ask, so they are conflicts. */
type Choose = ((names: string[]) => Promise<string[]>) | undefined;

/** Exits 1 where a conflict left part of the work in place. */
export async function undo(flags: Flags, session: string): Promise<number> {
  const exitCode = await undoOfMerge(flags, session);
  if (exitCode !== undefined) return exitCode;
  const redo = flags.redo === true;
  const undone = await revert(flags, session, chooserFor(flags));
  const { reverted, declined, conflicts } = undone;
  if (flags.json) printJson({ session, redo, reverted, declined, conflicts });
  else print(describeUndone(undone, redo, belayCommand('undo', session, '--redo')).join('\n'));
  return conflicts.length > 0 ? 1 : 0;
}

export function chooserFor(flags: Flags): Choose {
  if (flags.yes) return async (names) => names;
  if (!canPrompt()) return undefined;
  return async (names) => (await import('../terminal/prompts.ts')).askWhichToRevert(names);
}

export async function revert(flags: Flags, session: string, choose: Choose): Promise<Undone> {
  const { place, target, range, ...where } = await openRunChanges(flags, session);
  const redo = flags.redo === true;
  return revertWith(where, choose, (confirm) => undoRun(place, session, target, { ...range, redo, confirm, warn }));
}

/** Runs an undo or a rewind, and sorts the paths by what became of them. */
export async function revertWith<Report extends UndoReport>(
  { dir, unit }: { dir: string; unit: string },
  choose: Choose,
  work: (confirm: (paths: string[]) => Promise<string[]>) => Promise<Report>,
): Promise<Undone & { report: Report }> {
  const duringCommand = new Set<string>();
  const declined = new Set<string>();

  const report = await work(async (paths) => {
    if (!choose) return [];
    const names = paths.map((path) => nameIn(dir, path));
    const chosen = new Set(await choose(names));
    for (const name of names) (chosen.has(name) ? duringCommand : declined).add(name);
    return paths.filter((_, at) => chosen.has(names[at] ?? ''));
  });
  const reverted = new Set(report.changes.map(({ path }) => nameIn(dir, path)));
  return {
    report,
    unit,
    reverted: [...reverted].map((path) => ({ path, duringCommand: duringCommand.has(path) })),
    declined: [...declined],
    conflicts: report.conflicts
      .map(({ path, reason }) => ({ path: nameIn(dir, path), reason }))
      .filter(({ path }) => !declined.has(path)),
  };
}

/** A path relative to the workspace if it lies inside, and otherwise as it is. */
function nameIn(dir: string, path: string): string {
  const inside = isAbsolute(path) ? relative(realpathSync(dir), path) : path;
  return inside.split(sep)[0] === '..' ? path : inside.replaceAll(sep, '/');
}

export function describeUndone(undone: Undone, redo: boolean, redoCommand: string): string[] {
  const lines = describePaths(undone, redo);
  if (lines.length === 0) return [`There is nothing to ${redo ? 'redo' : 'undo'}.`];
  if (redo || undone.reverted.length === 0) return lines;
  const steps = [{ label: 'To bring it back', command: redoCommand }];
  return [...lines, '', ...describeSteps(steps, styleFor(process.stdout))];
}

export function describePaths({ unit, reverted, declined, conflicts }: Undone, redo: boolean): string[] {
  const style = styleFor(process.stdout);
  const section = (title: string, rows: [path: string, remark: string][]): string[] =>
    rows.length === 0
      ? []
      : [
          style.bold(`${title} ${pluralize(rows.length, unit)}`),
          ...rows.map(([path, remark]) => `  ${line(path, 1000)}${style.dim(remark && ` (${line(remark)})`)}`),
        ];
  return [
    ...section(
      redo ? 'Brought back' : 'Reverted',
      reverted.map(({ path, duringCommand }) => [path, duringCommand ? 'changed during a command' : '']),
    ),
    ...section(
      'Kept, as you chose,',
      declined.map((path) => [path, '']),
    ),
    ...section(
      redo ? 'Could not bring back' : 'Could not revert',
      conflicts.map(({ path, reason }) => [path, reason]),
    ),
  ];
}

export async function diff(flags: Flags, session: string): Promise<number> {
  const { place, target, range } = await openRunChanges(flags, session);
  const bytes = await diffRun(place, session, target, { ...range, warn });
  const patch = bytes.toString();
  const style = styleFor(process.stdout);
  if (flags.json) printJson({ session, diff: patch });
  else if (!patch) note(`Session ${session} has no changes${describeRange(range)}.`);
  else if (isTerminal(process.stdout))
    print(
      diffLines(patch)
        .map((row) => paintDiffLine(row, style))
        .join('\n'),
    );
  // A patch applies only if every byte of it is kept.
  else process.stdout.write(bytes);
  return 0;
}

function describeRange({ run, afterStep }: Range): string {
  if (afterStep) return ` after step ${afterStep}${run ? ` of run ${run}` : ''}`;
  return run ? ` from run ${run} on` : ' to show';
}

/** What `diff`, `undo` and `rewind` work on: the run's own workspace, from whichever folder they are typed in. */
export async function openRunChanges(
  flags: Flags,
  session: string,
): Promise<{ place: StoreLocation; target: TargetSource; dir: string; unit: string; range: Range }> {
  const given = withAbsolutePaths(settingsOfFlags(flags), process.cwd());
  const place = await findSession(session, given.store);
  const settings = { ...(await storedSettings(place, session)), ...given };
  if (!settings.dir) {
    throw new BelayError('usage', `A program started ${session} through the library. Name its workspace with --dir.`);
  }
  const range = { run: flags.run as number | undefined, afterStep: flags.toStep as number | undefined };
  return { place, target: targetOf(settings), dir: settings.dir, unit: changeUnit(settings.target), range };
}
