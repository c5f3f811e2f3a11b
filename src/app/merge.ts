// Merges a session's worktree into the user's folder, takes such a merge back, and brings the folder's changes into the
// worktree for the agent to settle. A merge is worked out as trees and checked in the worktree, where the project's
// dependencies are, before any of the user's files is written.

import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join, relative, sep } from 'node:path';
import { BelayError, messageOf } from '../core/errors.ts';
import { treeChanges } from '../core/session-tree.ts';
import { openRunOf, runOf } from '../core/state.ts';
import { endOrphans } from '../exec/processes.ts';
import { inMidStep } from '../runtime/undo.ts';
import { namesIn } from '../store/disk.ts';
import { ownWords } from '../tools/words.ts';
import { neutralizeTags } from '../util/prompt-tags.ts';
import { oneLine, truncateMiddle } from '../util/text.ts';
import { applyChanges, blockedPaths } from '../workspace/git/apply.ts';
import { checkCanCommit, prepareCommit } from '../workspace/git/commit.ts';
import { type FileChange, isSameVersion, statOf } from '../workspace/git/trees.ts';
import { targetOf } from './launch.ts';
import { readEvidence } from './review.ts';
import type { MergeResult, UndoneMerge } from './review-types.ts';
import { runInWorkspace } from './workspace-command.ts';
import { describeEnding, isUnreadableName, type Work, type Worktree } from './worktree.ts';
import { type Merge, withLock } from './worktree-record.ts';
import { closedError, endProcessesOf, type HeldSession, withSessionLease } from './worktree-sessions.ts';

export interface MergeOptions extends Readonly<Merge['how']> {
  /** In place of the session's check. */
  verify?: string | false;
  /** Merges even if the last run is paused or stopped. */
  unfinished?: boolean;
}

const DEFAULT_VERIFY_TIMEOUT_SECONDS = 1800;
/** A folder that changes all the time, as by a log, would otherwise never be merged into. */
const MAX_CHECKS = 3;
/** Beside a conflict that can't be marked in the file, the user's version gets this suffix, as it does from git. */
const FOLDER_SUFFIX = '~folder';
const CONFLICT_MARKER = /^(<{7} session|>{7} folder)\b/m;

export function mergeWorktree(worktree: Worktree, options: MergeOptions): Promise<MergeResult> {
  const { place, reporter } = worktree;
  return withSessionLease(worktree, async (held) => {
    const { state, merge, top } = worktree.record;
    if (state === 'merged' && merge) return resultOf(worktree, held.settled ? 'merged' : 'already_merged', merge);
    if (state === 'discarded') throw closedError(worktree);
    checkHasEnded(held, options);
    await worktree.checkRepository();
    if (state === 'opening') await worktree.open(held.settings);
    worktree.checkIsThere();
    const unaccepted = await unacceptedChecks(held, options);
    // Merges into one folder run one at a time, so that each is checked together with those before it.
    const onWait = (): void => reporter.progress?.('Waiting for another merge into this folder.');
    const result = await withLock(place.home, `merge ${top}`, { ...reporter, onWait }, () =>
      mergeUnderLock(held, options),
    );
    await worktree.settle();
    const { outcome } = result;
    await worktree.save({ refused: outcome === 'conflict' || outcome === 'check_failed' ? outcome : undefined });
    const done = worktree.record.merge;
    if (result.outcome !== 'merged' || !done) return result;
    const merged = { ...result, ...resultOf(worktree, 'merged', done) };
    if (unaccepted.length === 0) return merged;
    reporter.warn(`The work isn't checked: it changes ${unaccepted.join(', ')}, and its run didn't complete.`);
    return { ...merged, verified: undefined };
  });
}

/** Only a run that completes has passed the tests as they were, so a pass with any other's changed tests proves nothing. */
async function unacceptedChecks({ worktree, root, settings }: HeldSession, options: MergeOptions): Promise<string[]> {
  const isChecked = options.verify ?? settings.verify;
  if (!isChecked || settings.allowCheckChanges || runOf(root).end?.outcome === 'completed') return [];
  return (await readEvidence(worktree.place, root.id, targetOf(settings))).changedChecks;
}

function checkHasEnded({ root, sessions }: HeldSession, { unfinished }: MergeOptions): void {
  if (inMidStep(sessions).length > 0 || root.rewinding) {
    throw new BelayError('refused', `${root.id} was cut off in the middle of a step. Resume it first.`);
  }
  if (openRunOf(root) && !unfinished) {
    const advice = 'Resume it, or give --unfinished to merge what it has so far.';
    throw new BelayError('refused', `The run of ${root.id} hasn't ended. ${advice}`);
  }
}

async function mergeUnderLock(held: HeldSession, options: MergeOptions): Promise<MergeResult> {
  const { worktree, root, sessions, settings } = held;
  const { trees, folder, reporter } = worktree;
  const { top, base } = worktree.record;
  const { branch, message } = options;
  const commits = options.commit || branch !== undefined;
  if (commits) await checkCanCommit(top, branch);
  await endProcessesOf(sessions);
  await checkNames(worktree);
  const unsettled = unsettledPaths(worktree);
  if (unsettled.length > 0) return { outcome: 'conflict', conflicts: shown(worktree, unsettled) };
  const verify = options.verify ?? settings.verify;

  for (let checks = 1; ; checks++) {
    const found = await worktree.readWork(sessions);
    const { work, setAside } = found;
    const before = await worktree.withFolderLock(() => worktree.readFolder(base, work));
    const { tree: after, conflicts } = await trees.merge(base, work, before);
    if (conflicts.length > 0) return { outcome: 'conflict', conflicts: shown(worktree, conflicts) };
    const changes = await worktree.changesIn(top, before, after, folder);
    const blocked = branch === undefined ? blockedPaths(top, changes) : [];
    if (blocked.length > 0) {
      const paths = shown(worktree, blocked).join(', ');
      throw new BelayError('refused', `Files of yours are in the way of ${paths}. Move them, and merge again.`);
    }
    const request = { top, scratch: worktree.storage, trees, changes, branch, message: message ?? messageFor(held) };
    const commit = commits && changes.length > 0 ? await prepareCommit(request) : undefined;
    const isChecked = verify && changes.length > 0;
    const failure = isChecked && (await check(held, verify, found, after));
    if (failure) return { outcome: 'check_failed', message: failure };

    const how = { commit: options.commit, branch, message };
    const merge: Merge = { how, runs: root.runs.length, base, work, before, after, commit, setAside, changes: [] };
    if (branch === undefined) merge.changes = changes;
    await trees.keep(top, [work, before, after]);
    const isDone = await worktree.withFolderLock(async () => {
      if (reporter.signal?.aborted) throw new BelayError('refused', 'The merge was stopped. Nothing was changed.');
      const now = isChecked && branch === undefined ? await worktree.readFolder(base, work) : before;
      const meanwhile = now === before ? [] : shown(worktree, pathsOf(await trees.changes(before, now)));
      if ((meanwhile.length > 0 && checks < MAX_CHECKS) || blockedPaths(top, merge.changes).length > 0) return false;
      if (meanwhile.length > 0) reporter.warn(`The check didn't see the latest changes to ${meanwhile.join(', ')}.`);
      if (await worktree.writeFolder({ kind: 'merge', merge })) return true;
      throw new BelayError('refused', "The merge couldn't be finished, and was taken back. Nothing was changed.");
    });
    if (isDone) return { ...resultOf(worktree, 'merged', merge), ...(isChecked && { verified: verify }) };
    if (checks === MAX_CHECKS) {
      throw new BelayError('refused', 'The files to merge keep changing in your folder. Nothing was changed.');
    }
    reporter.progress?.('Your folder has changed in the meantime, so the merge starts again.');
  }
}

/** Runs the check on the merged tree, and leaves the worktree as it was. Returns why it failed, if it did. */
async function check(held: HeldSession, line: string, found: Work, merged: string): Promise<string | undefined> {
  const { worktree, settings, root } = held;
  const { place, reporter, trees, folder } = worktree;
  reporter.progress?.(`Checking the merged result: ${line}`);
  const changes = await changesForWorktree(worktree, found, merged);
  const marker = randomUUID();
  await worktree.save({ pending: { kind: 'check', changes, work: found.work, marker } });
  try {
    const left = await applyChanges(trees, folder, changes);
    if (left.length > 0) return `The check can't run, as the worktree has other files at ${left.join(', ')}.`;
    const timeoutMs = (settings.verifyTimeout ?? DEFAULT_VERIFY_TIMEOUT_SECONDS) * 1000;
    const command = { line, stdin: runOf(root).lastText, timeoutMs, marker };
    const result = await runInWorkspace(place, settings, 'check', command, reporter);
    if (result.ended === 'aborted') throw new BelayError('refused', 'The merge was stopped. Nothing was changed.');
    return result.exitCode === 0 ? undefined : `The check of the merged result ${describeEnding(result)}`;
  } finally {
    await endOrphans(marker, []);
    // What the check itself wrote is reverted too, or the next merge would take it for the session's work.
    const listed = [...(await trees.listFiles(folder)), ...(await trees.pathsOf(found.files)), ...pathsOf(changes)];
    const written = await worktree.changesIn(folder, found.files, await trees.record(folder, listed), folder);
    const planned = new Map(changes.map(({ path, before }) => [path, before]));
    const all = written.map((change) => ({ ...change, before: planned.get(change.path) ?? change.before }));
    await worktree.save({ pending: { kind: 'check', changes: all, work: found.work, marker } });
    await worktree.settle();
  }
}

/** The changes that make the worktree's work `tree`, and leave what its set-up wrote wherever they can. */
async function changesForWorktree(worktree: Worktree, { files, work }: Work, tree: string): Promise<FileChange[]> {
  const { trees, folder, record } = worktree;
  const wanted = await trees.withChanges(files, await trees.changes(work, tree));
  return worktree.changesIn(folder, files, wanted, record.top);
}

/** Refuses work that would be lost, since no tree holds it. */
async function checkNames({ trees, folder, record }: Worktree): Promise<void> {
  const odd = async (top: string): Promise<string[]> =>
    (await trees.listFiles(top)).filter((path) => isUnreadableName(path) && !statOf(join(top, path)));
  const names = await odd(folder);
  const known = names.length > 0 ? await odd(record.top) : [];
  const added = names.filter((path) => !known.includes(path));
  if (added.length === 0) return;
  throw new BelayError('refused', `These names in ${folder} aren't UTF-8. Rename them first: ${added.join(', ')}.`);
}

/** The conflicts of a `--sync` that still have their markers, or the user's version beside them. */
function unsettledPaths({ record, folder }: Worktree): string[] {
  return (record.conflicts ?? []).filter((path) => {
    const file = join(folder, path);
    if (statOf(path.endsWith(FOLDER_SUFFIX) ? file : `${file}${FOLDER_SUFFIX}`)) return true;
    return statOf(file)?.isFile() && CONFLICT_MARKER.test(readFileSync(file, 'latin1'));
  });
}

/** The first task, without its attachments: a commit gets pushed, and an attached log or document may be private. */
function messageFor({ root }: HeldSession): string {
  const task = ownWords(root.runs[0]?.input.text ?? '').trim();
  const subject = oneLine(task.split('\n')[0] ?? '', 72);
  return `${subject}\n${subject === task ? '' : `\n${task}\n`}`.replaceAll('\0', '');
}

const pathsOf = (changes: readonly FileChange[]): string[] => changes.map(({ path }) => path);

const shown = ({ record: { top, dir } }: Worktree, paths: readonly string[]): string[] =>
  paths.map((path) => relative(dir, join(top, path)).replaceAll(sep, '/'));

function resultOf(worktree: Worktree, outcome: 'merged' | 'already_merged', { changes, commit, how }: Merge) {
  const { setAsideFolder } = worktree;
  return {
    outcome,
    changed: shown(worktree, pathsOf(changes)),
    ...(commit && { commit: commit.to, branch: how.branch }),
    ...(namesIn(setAsideFolder).length > 0 && { setAside: setAsideFolder }),
  };
}

/** Brings the user's changes into the worktree, with any conflicts marked. Returns what to tell the agent. */
export function syncWorktree(worktree: Worktree): Promise<string> {
  return withSessionLease(worktree, async (held) => {
    const { trees } = worktree;
    const { base, top } = worktree.record;
    checkHasEnded(held, { unfinished: true });
    await worktree.checkRepository();
    const found = await worktree.readWork(held.sessions);
    const now = await worktree.withFolderLock(() => worktree.readFolder(base, found.work));
    const earlier = unsettledPaths(worktree);
    const merged = await trees.merge(base, found.work, now);
    const copies: FileChange[] = [];
    for (const { path, before, after } of await trees.changes(merged.tree, now)) {
      if (!after || !merged.conflicts.includes(path)) continue;
      const isMarked = before && CONFLICT_MARKER.test((await trees.read(before)).toString('latin1'));
      if (!isMarked) copies.push({ path: `${path}${FOLDER_SUFFIX}`, after });
    }
    const changes = await changesForWorktree(worktree, found, await trees.withChanges(merged.tree, copies));
    const blocked = blockedPaths(worktree.folder, changes);
    if (blocked.length > 0) {
      const advice = `Remove them from ${worktree.folder}, and try again.`;
      throw new BelayError('refused', `Ignored files are in the way of ${blocked.join(', ')}. ${advice}`);
    }
    const conflicts = [...new Set([...earlier, ...merged.conflicts])];
    await trees.keep(top, [now]);
    await worktree.save({ pending: { kind: 'sync', changes, base: now, conflicts } });
    await worktree.settle();
    return describeSync(shown(worktree, pathsOf(changes)), shown(worktree, conflicts));
  });
}

function describeSync(changed: string[], conflicts: string[]): string {
  const list = (paths: string[]): string => truncateMiddle(paths.map((path) => JSON.stringify(path)).join(', '), 4000);
  const parts = [
    changed.length > 0 &&
      `The user's folder has changed since you began, and those changes are now in your workspace: ${list(changed)}. ` +
        'Read these files again before you rely on them.',
    conflicts.length > 0 &&
      `These conflict with your work: ${list(conflicts)}. Settle each so that what both sides meant is kept. ` +
        'In a text file, your lines follow "<<<<<<< session" and the user\'s end at ">>>>>>> folder": remove all ' +
        `markers. Where there is a NAME${FOLDER_SUFFIX}, it is the user's version: keep the right one as NAME, and ` +
        'delete the other. With neither, one side deleted or renamed the file: decide whether it stays.',
  ];
  return neutralizeTags(parts.filter(Boolean).join('\n'));
}

/**
 * Takes the latest merge back, around whatever the user has changed since, and puts the work back in its worktree.
 * Undefined if there is no merge to take back, or a later run has changed something, and so is to be undone first.
 */
export function undoMerge(worktree: Worktree): Promise<UndoneMerge | undefined> {
  return withSessionLease(worktree, async ({ root, sessions, settings, settled }) => {
    const { trees, reporter } = worktree;
    const { merge, top, state, base } = worktree.record;
    const wasCutOff = settled === 'undo' || (!merge && (settled === 'merge' || settled === 'abort'));
    let undone: UndoneMerge | undefined = wasCutOff ? { reverted: [], conflicts: [] } : undefined;
    if (merge && !wasCutOff) {
      if (state === 'open') {
        const later = [...sessions.values()].flatMap(({ runs }) => runs).filter(({ task }) => task > merge.runs);
        const hasWork = later.some(({ changes }) => treeChanges(changes).length > 0);
        if (hasWork || openRunOf(root) || (await worktree.readWork(sessions)).work !== base) return undefined;
      }
      await worktree.checkRepository();
      undone = await worktree.withFolderLock(async () => {
        const now = await worktree.readFolder(merge.before, merge.after);
        const isOnBranch = merge.how.branch !== undefined;
        const back = isOnBranch ? { tree: now, conflicts: [] } : await trees.merge(merge.after, merge.before, now);
        const recorded = new Map(merge.changes.map(({ path, before }) => [path, before]));
        // A file that the merge deleted comes back with the permissions that it had.
        const changes = (await worktree.changesIn(top, now, back.tree, top)).map((change) =>
          isSameVersion(change.after, recorded.get(change.path))
            ? { ...change, after: recorded.get(change.path) }
            : change,
        );
        const conflicts = back.conflicts.length > 0 ? back.conflicts : blockedPaths(top, changes);
        if (conflicts.length > 0) return { reverted: [], conflicts: shown(worktree, conflicts) };
        await worktree.writeFolder({ kind: 'undo', merge, changes });
        return { reverted: shown(worktree, pathsOf(changes)), conflicts: [] };
      });
    }
    if (worktree.record.state === 'opening' && worktree.record.work) {
      undone ??= { reverted: [], conflicts: [] };
      await worktree.open(settings).catch((error: unknown) => {
        reporter.warn(`The work is kept, but its worktree can't be made yet: ${messageOf(error)}`);
      });
    }
    return undone;
  });
}
