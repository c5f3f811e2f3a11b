// Runs a batch of changes, checks the result, and keeps it or rolls it back.

import { setImmediate } from 'node:timers/promises';
import type { Batch, BatchReport, Damage } from '../../core/ports/target.ts';
import type { Memos } from '../../core/ports/tool.ts';
import { isWithin } from '../../system/paths.ts';
import { oneLine, pluralize } from '../../util/text.ts';
import { displayPath, type WorkspaceScope } from '../scope.ts';
import { type Baseline, BatchAttempt, observeLater, type TransactionContext } from './batch.ts';
import { attributeChanges, editedPaths, lockEditedPaths, type ObservedChange } from './edits.ts';
import { FileCopies } from './file-copies.ts';
import { asFileChanges, type FileChange, isOfFolder, isSame, memoOf, type PathState } from './file-state.ts';
import { byPath, foldFolders, mergeConsecutiveChanges } from './history.ts';
import { firstTampering, Protection } from './protect.ts';
import { RegressionChecker } from './regressions.ts';
import { restoreChanges } from './restore.ts';
import type { ProtectedFileWatches } from './watches.ts';

/** For checking what commands changed. What is left over falls to the regression check. */
const CHECK_BUDGET_MS = 10_000;
const NEW_FILES_CHECKED = 200;

const SWITCHED_OFF = 'rollback is switched off';
const RAN_COMMAND = "it ran a command, which can't be taken back";

/** Each is on disk before what it announces happens. */
export type TransactionNote =
  | { kind: 'baseline'; baseline: Baseline }
  | { kind: 'seen'; sightings: ObservedChange[]; memos?: Memos }
  | { kind: 'revert'; changes: FileChange[]; findings: GuardFindings };

/** `watches` is there only where files are protected, or checks watched. `originals` is told what those that the batch edits are to be. */
export async function transactOnFiles(
  scope: WorkspaceScope,
  batch: Batch,
  watches: ProtectedFileWatches | undefined,
  originals: Map<string, PathState>,
): Promise<BatchReport> {
  const beganMs = Date.now();
  const [protection, copies] = [new Protection(scope), new FileCopies(scope.host)];
  const transaction = { scope, batch, protection, copies };
  const note = (value: TransactionNote): Promise<void> => batch.note(value);
  const notes = batch.notes as readonly TransactionNote[];
  const last = notes.at(-1);
  if (last?.kind === 'revert') {
    const held = await lockEditedPaths(batch, () => last.changes.map(({ path }) => path), batch.signal);
    return revert(transaction, last.changes, last.findings).finally(() => held.end());
  }

  const sightings = notes.flatMap((earlier) => (earlier.kind === 'seen' ? earlier.sightings : []));
  const attempt = new BatchAttempt(transaction);
  async function noteProgress(): Promise<void> {
    await watches?.review(attempt.baseline);
    const seen = await attempt.observe(true);
    await note({ kind: 'seen', sightings: seen, ...(watches && { memos: watches.unstored(batch) }) });
  }

  /** A protected file may have been changed already: earlier in the task, before a crash, or by a background process. */
  async function findOriginals({ files }: Baseline): Promise<void> {
    const edited = new Set(editedPaths(batch.calls).filter((path) => protection.covers(path)));
    if (edited.size === 0) return;
    const known = [...asFileChanges(batch.earlier), ...attributeChanges(sightings, batch.calls)];
    const backgroundChanges =
      (await watches?.backgroundChanges(known, batch.signal, { changes: [], beganMs, copies })) ?? [];
    const histories = byPath([...known, ...backgroundChanges]);
    for (const { path, state } of files.filter((file) => edited.has(file.path))) {
      const tampering = firstTampering(histories.get(path) ?? []);
      originals.set(path, tampering ? tampering.before : state);
    }
  }

  try {
    if (last?.kind === 'baseline') {
      const beforeCrash = await observeLater(transaction, last.baseline);
      await note({ kind: 'seen', sightings: beforeCrash });
      sightings.push(...beforeCrash);
    }
    const baseline = await attempt.begin();
    await note({ kind: 'baseline', baseline });
    await findOriginals(baseline);
    const begun = await batch.run().catch(async (stop: unknown) => {
      // What people do during the pause is theirs. Should this fail, the next attempt goes on as after a crash.
      await noteProgress().catch(() => {});
      throw stop;
    });
    const ranCommand = begun.some((call) => !call.edits);
    const reviewed = (await watches?.review(ranCommand ? attempt.baseline : undefined)) ?? 0;
    const all = sightings.concat(await attempt.observe(ranCommand));
    const changes = [...byPath(attributeChanges(all, begun)).values()]
      .flatMap(mergeConsecutiveChanges)
      .filter(({ before, after }) => !isSame(before, after));

    const recorded = [...asFileChanges(batch.earlier), ...changes];
    const backgroundChanges =
      (await watches?.backgroundChanges(recorded, batch.signal, { changes, beganMs, copies })) ?? [];
    const checker = new RegressionChecker(scope, protection, copies, [...recorded, ...backgroundChanges]);
    const findings = await examine(checker, changes, ranCommand, batch.signal);
    const isDamaged = findings.broken.length + findings.tampered.length > 0;
    const whyItStays = scope.options.rollback === false ? SWITCHED_OFF : ranCommand ? RAN_COMMAND : undefined;
    if (isDamaged && !whyItStays) {
      // The strays stay under watch, and are found again.
      await note({ kind: 'revert', changes, findings });
      return await revert(transaction, changes, findings);
    }

    findings.strayed = backgroundChanges
      .filter(({ path }) => !changes.some((change) => change.path === path))
      .flatMap(({ path, after }) => checker.tampering(path, () => after));
    const kept = report([...changes, ...backgroundChanges], findings, isDamaged ? 'impossible' : undefined, whyItStays);
    const memos = notes.flatMap((earlier) => (earlier.kind === 'seen' && earlier.memos) || []);
    if (watches) memos.push(...watches.endIdle(reviewed), ...watches.unstored(batch));
    return memos.length > 0 ? { ...kept, memos } : kept;
  } finally {
    attempt.end();
  }
}

async function examine(
  checker: RegressionChecker,
  changes: FileChange[],
  ranCommand: boolean,
  signal: AbortSignal,
): Promise<GuardFindings> {
  const latest = [...new Map(changes.map((change) => [change.path, change])).values()].filter((c) => !isOfFolder(c));
  const deadlineMs = performance.now() + CHECK_BUDGET_MS;
  const hasTime = (): boolean => !ranCommand || (performance.now() < deadlineMs && !signal.aborted);

  const own = new Set(changes);
  const tampered = latest.flatMap(({ path, after }) => checker.tampering(path, () => after));
  const findings: GuardFindings = { tampered, broken: [], warnings: [] };
  const created: FileChange[] = [];
  const unchecked: Damage[] = [];
  for (const change of latest) {
    // Parsers block, and a stop must still be heard.
    if (ranCommand) await setImmediate();
    const culprit = hasTime() ? await checker.culprit(change.path) : undefined;
    if (culprit && own.has(culprit)) findings.broken.push(...(await checker.errors(change.path, change.after)));
    else if (change.by === 'command' && !change.before && !change.allowErrors) created.push(change);
    else if (hasTime()) {
      findings.broken.push(...(await checker.furtherErrors(change)));
      unchecked.push(...(await checker.unchecked(change)));
    }
  }
  for (const { path, after } of created.slice(0, NEW_FILES_CHECKED)) {
    await setImmediate();
    if (hasTime()) findings.warnings.push(...(await checker.flawsOfNew(path, after)));
  }
  return unchecked.length > 0 ? { ...findings, unchecked } : findings;
}

async function revert(
  { scope, batch, copies }: TransactionContext & { batch: Batch },
  changes: FileChange[],
  findings: GuardFindings,
): Promise<BatchReport> {
  // No command ran, so such a change is someone else's on top of the agent's.
  const shared = new Set(changes.filter(({ by }) => by === 'command').map(({ path }) => path));
  const own = changes.filter(({ path }) => !shared.has(path));
  const restored = await restoreChanges(own, copies, false);
  const conflicts = [...shared]
    .map((path) => ({ path, reason: 'Someone else changed it too.' }))
    .concat(restored.conflicts);

  const memos: Memos = [];
  for (const { path, before, after } of restored.changes) {
    // A memo that the edits didn't move is still right, even where it says that the agent is out of date.
    if (batch.memo(path) === memoOf(before)) memos.push([path, memoOf(after)]);
  }
  if (conflicts.length === 0) return { ...report([], findings, 'reverted'), memos };

  const stays = (path: string): boolean => conflicts.some((conflict) => conflict.path === path);
  const isAround = (change: FileChange): boolean =>
    isOfFolder(change) && conflicts.some(({ path }) => isWithin(change.path, path));
  const left = [...changes, ...restored.changes].filter((change) => stays(change.path) || isAround(change));
  const why = conflicts.map(({ path, reason }) => ({ path: displayPath(scope, path), message: reason }));
  return { ...report(left, findings, 'failed', why), memos };
}

function report(
  changes: FileChange[],
  findings: GuardFindings,
  rollback?: BatchReport['rollback'],
  why?: Parameters<typeof hintFor>[2],
): BatchReport {
  const hint = hintFor(findings, rollback, why);
  const damage = [...findings.tampered, ...findings.broken];
  return { changes: foldFolders(changes), damage, ...(rollback && { rollback }), ...(hint && { hint }) };
}

const LISTED = 10;

/** A plain copy of the interface, so that it counts as JSON. */
type Finding = Pick<Damage, keyof Damage>;

type GuardFindings = {
  /** Files that no longer parse. */
  broken: Finding[];
  /** Protected files that were changed. */
  tampered: Finding[];
  /** Files that a command created, and that don't parse. */
  warnings: Finding[];
  /** Protected files that were changed outside the batch, while a background process may have been running. */
  strayed?: Finding[];
  /** Files that were changed, and that a limit or a fault kept from being checked. */
  unchecked?: Finding[];
};

function list(items: readonly Damage[]): string {
  const lines = items
    .slice(0, LISTED)
    .map(({ path, line, message }) => `- ${oneLine(path, 300)}${line ? `:${line}` : ''}: ${oneLine(message, 300)}`);
  if (items.length > LISTED) lines.push(`- and ${items.length - LISTED} more`);
  return lines.join('\n');
}

/** `why` says why the batch stays, or lists what a failed revert left. */
function hintFor(findings: GuardFindings, rollback: BatchReport['rollback'], why: string | Damage[] = ''): string {
  const { broken, tampered, warnings, strayed = [], unchecked = [] } = findings;
  const damage = [...tampered, ...broken];
  const errors = pluralize(damage.length, 'critical error');
  const lines: string[] = [];
  if (rollback === 'reverted') {
    lines.push(`This batch was rolled back, as it brought in ${errors}:`, list(damage));
    lines.push('None of its edits remain. Line numbers refer to the text that was rejected.');
    // No word of allow_errors, which the schema has: told of it here, a small model sends the same text again with it.
    if (broken.length > 0) lines.push('Send the corrected edits again, all of them.');
  } else if (rollback) {
    lines.push(`This batch brought in ${errors}:`, list(damage));
    if (typeof why === 'string') lines.push(`Its changes are still in place, as ${why}.`);
    else lines.push('Reverting it failed. Its other edits are gone, but these files are not as they were:', list(why));
    if (broken.length > 0) lines.push('Read the files and repair them.');
  }
  if (strayed.length > 0) lines.push('Since a command left a process running in the background:', list(strayed));
  if (tampered.length + strayed.length > 0) {
    const advice =
      rollback === 'reverted' ? 'Do the task without changing them.' : 'Put them back exactly as they were.';
    lines.push(`Protected files must not change. ${advice}`);
  }
  if (warnings.length > 0) lines.push("Warning: a command created files that don't parse:", list(warnings));
  if (unchecked.length > 0 && rollback !== 'reverted') {
    lines.push('Warning: these files were changed but not checked, so they may no longer parse:', list(unchecked));
  }
  const hint = lines.join('\n');
  // The two words are a promise, which a file's name or a checker's message must not seem to make.
  return rollback === 'reverted' ? hint : hint.replace(/(rolled) (back)/gi, '$1-$2');
}
