// `belay merge` and `belay discard`, and what `run`, `diff` and `undo` do differently for a session in a worktree.

import { newSessionName } from '../../api/session-name.ts';
import type { Launch } from '../../app/launch.ts';
import { type MergeOptions, mergeWorktree, syncWorktree, undoMerge } from '../../app/merge.ts';
import { SYNC_TASKS } from '../../app/next-command.ts';
import type { MergeResult } from '../../app/review-types.ts';
import type { StoreLocation } from '../../app/sessions.ts';
import { type Flags, settingsOfFlags } from '../../app/settings/validate.ts';
import type { Reporter, Worktree } from '../../app/worktree.ts';
import { continueInWorktree, discardWorktree, startInWorktree, worktreeOf } from '../../app/worktree-sessions.ts';
import { BelayError } from '../../core/errors.ts';
import { pluralize } from '../../util/text.ts';
import { catchSignals } from '../interrupt.ts';
import { findSession } from '../locations.ts';
import { belayCommand, describeSteps, type NextStep } from '../next-steps.ts';
import { line } from '../terminal/format.ts';
import { stripControls } from '../terminal/sanitize.ts';
import { note, print, printError, printJson, warn } from '../terminal/streams.ts';
import { styleFor } from '../terminal/style.ts';

const MAX_LISTED_PATHS = 50;

const reporter: Reporter = { warn, progress: (text) => note(styleFor(process.stderr).dim(line(text, 1000))) };

async function findWorktree(flags: Flags, session: string, signal?: AbortSignal): Promise<Worktree> {
  const worktree = worktreeOf(await findSession(session, flags.store), session, { ...reporter, signal });
  if (worktree) return worktree;
  throw new BelayError('usage', `${session} wasn't started with --worktree, so its changes are where it made them.`);
}

export async function merge(flags: Flags, session: string): Promise<number> {
  const branch = flags.branch === true ? `belay/${session}` : (flags.branch as string | undefined);
  const message = flags.message as string | undefined;
  if (message !== undefined && !message.trim()) throw new BelayError('usage', '--message must not be empty.');
  const commit = flags.commit === true || (message !== undefined && branch === undefined);
  const { verify } = settingsOfFlags(flags);
  return mergeAndReport(flags, session, { commit, branch, message, verify, unfinished: flags.unfinished === true });
}

async function mergeAndReport(flags: Flags, session: string, options: MergeOptions): Promise<number> {
  const { signal } = catchSignals('Merge again to finish.');
  const result = await mergeWorktree(await findWorktree(flags, session, signal), options);
  if (result.outcome === 'conflict' || result.outcome === 'check_failed') {
    const isConflict = result.outcome === 'conflict';
    const task = SYNC_TASKS[result.outcome];
    const next = belayCommand('run', undefined, task, '--session', session, '--sync');
    if (flags.json) printJson({ session, ...result, next });
    printError(isConflict ? `The work of ${session} conflicts with your folder, in:` : stripControls(result.message));
    const steps = [
      { label: `To have the agent ${isConflict ? 'settle' : 'mend'} that in its worktree`, command: next },
      { label: 'Then', command: belayCommand('merge', session) },
    ];
    note(...(isConflict ? listed(result.conflicts) : []), '', 'Nothing was changed.');
    note(...describeSteps(steps, styleFor(process.stderr)));
    return 1;
  }
  if (flags.json) printJson({ session, ...result });
  else print(describeMerged(session, result).join('\n'));
  return 0;
}

function describeMerged(session: string, result: Extract<MergeResult, { changed: string[] }>): string[] {
  const { outcome, changed, verified, commit, branch, setAside } = result;
  const style = styleFor(process.stdout);
  if (outcome === 'already_merged') return [`${session} is already merged${branch ? `, to ${branch}` : ''}.`];
  const kept = setAside ? [style.dim(`What commands made and git ignores is kept in ${line(setAside, 1000)}.`)] : [];
  if (changed.length === 0 && !commit) return [`${session} has nothing to merge. Its worktree is removed.`, ...kept];
  const title = branch ? `Made the branch ${branch}` : `Merged ${pluralize(changed.length, 'file')}`;
  const facts = [verified && 'check passed', commit && `commit ${commit.slice(0, 7)}`].filter(Boolean);
  const steps: NextStep[] = [{ label: 'To take it back', command: belayCommand('undo', session) }];
  return [[style.bold(title), ...facts].join(' · '), ...listed(changed), ...kept, '', ...describeSteps(steps, style)];
}

function listed(paths: readonly string[]): string[] {
  const more = paths.length > MAX_LISTED_PATHS ? [`  … and ${paths.length - MAX_LISTED_PATHS} more`] : [];
  return [...paths.slice(0, MAX_LISTED_PATHS).map((path) => `  ${line(path, 1000)}`), ...more];
}

export async function discard(flags: Flags, session: string): Promise<number> {
  const worktree = await findWorktree(flags, session);
  const discarded = await discardWorktree(worktree);
  if (flags.json) printJson({ session, discarded });
  else if (discarded) print(`Removed the worktree of ${session}. Your folder is as it was.`);
  else print(`${session} is already ${worktree.record.state}, and has no worktree.`);
  return 0;
}

/** Takes a merge back, or redoes one. Undefined where the undo is about the session's runs instead. */
export async function undoOfMerge(flags: Flags, session: string): Promise<number | undefined> {
  const worktree = worktreeOf(await findSession(session, flags.store), session, reporter);
  if (!worktree || flags.run !== undefined || flags.toStep !== undefined) return undefined;
  const { undone: how } = worktree.record;
  if (flags.redo) return how && mergeAndReport(flags, session, { ...how, unfinished: true });
  const undone = await undoMerge(worktree);
  if (!undone) return undefined;
  const { reverted, conflicts } = undone;
  const reason = 'You have changed what the merge brought.';
  const style = styleFor(process.stdout);
  if (flags.json) {
    printJson({
      session,
      redo: false,
      merge: true,
      reverted: reverted.map((path) => ({ path, duringCommand: false })),
      declined: [],
      conflicts: conflicts.map((path) => ({ path, reason })),
    });
  } else if (conflicts.length > 0) {
    const advice = `Nothing was changed. To see what it brought: ${belayCommand('diff', session)}`;
    print(
      [
        style.bold("Can't take the merge back, as you have since changed its lines in"),
        ...listed(conflicts),
        advice,
      ].join('\n'),
    );
  } else {
    const steps = [
      { label: 'The work is back in its worktree. To merge it again', command: belayCommand('merge', session) },
    ];
    print([style.bold('Took the merge back'), ...listed(reverted), '', ...describeSteps(steps, style)].join('\n'));
  }
  return conflicts.length > 0 ? 1 : 0;
}

export interface RunStart {
  session: string | undefined;
  launch: Launch;
  task: string;
}

/** Calls `start` with the run moved into the session's worktree, which `--worktree` makes for a new session. */
export async function inWorktree(
  flags: Flags,
  { place, isNew }: { place: StoreLocation; isNew: boolean },
  run: RunStart,
  start: (run: RunStart) => Promise<number>,
): Promise<number> {
  const { session = newSessionName(), launch, task } = run;
  if (flags.temporal) throw new BelayError('usage', "A worktree is on this machine, so it can't go with --temporal.");
  const worktree = isNew ? undefined : worktreeOf(place, session, reporter);
  if (worktree) {
    const moved = await continueInWorktree({ place, session }, launch, reporter);
    const news = flags.sync ? await syncWorktree(worktree) : '';
    return start({ session, launch: moved, task: news ? `${task}\n\n${news}` : task });
  }
  if (flags.sync) throw new BelayError('usage', '--sync needs the --session of one that was started with --worktree.');
  if (!isNew) throw new BelayError('usage', `${session} was started without --worktree. Start a new session.`);
  return startInWorktree(place, session, launch.settings, reporter, (settings) =>
    start({ session, launch: { ...launch, settings }, task }),
  );
}
