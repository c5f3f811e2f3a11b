// Runs a batch of changes, checks the result, and keeps it or rolls it back.

import { setImmediate } from 'node:timers/promises';
import type { Batch, BatchReport, Damage } from '../../core/ports/target.ts';
import type { Memos } from '../../core/ports/tool.ts';
import { isWithin } from '../../system/paths.ts';
import { oneLine, pluralize } from '../../util/text.ts';
import { displayPath, type WorkspaceScope } from '../scope.ts';
import { editedPaths } from './attribution.ts';
import { asChanges, type BackgroundWatcher } from './background.ts';
import { pathsNamedBy } from './control-files.ts';
import { FileCopies } from './file-copies.ts';
import { type FileChange, gapOf, isOfFolder, memoOf, type PathState } from './file-state.ts';
import { byPath, foldFolders } from './history.ts';
import { lockPaths } from './locks.ts';
import { type ObserveContext, type Observed, type ObservedWork, observe } from './observe.ts';
import { firstTampering, Protection } from './protect.ts';
import { RegressionChecker } from './regressions.ts';
import { restoreChanges, saveAside } from './restore.ts';
import { type Kept, readChanges, readTransactionNotes, readWrites, type TransactionNote } from './stored.ts';

/** For checking the syntax of what commands changed. Files that are left over wait for the stop gate. */
const CHECK_BUDGET_MS = 10_000;
const NEW_FILES_CHECKED = 200;

const SWITCHED_OFF = 'rollback is switched off';
const RAN_COMMAND = "it ran a command, which can't be taken back";

interface Transaction extends ObserveContext {
  readonly batch: Batch;
  /** The notes of earlier attempts at this batch. */
  readonly notes: readonly TransactionNote[];
}

/** `Damage` as a plain type. Unlike an interface, that is assignable to `Json`. */
type Finding = Pick<Damage, keyof Damage>;

export type Findings = {
  /** Files that no longer parse. */
  broken: Finding[];
  /** Protected files that were changed. */
  tampered: Finding[];
  /** Files that a command created, and that don't parse. */
  warnings: Finding[];
  /** Protected files that were changed outside the batch, while a background process may have been running. */
  tamperedInBackground?: Finding[];
  /** Files that were changed, and that a limit or a fault kept from being checked. */
  unchecked?: Finding[];
  /** Files that hold git's conflict markers. That is a step of a merge, and no error. */
  unmerged?: Finding[];
};

/** Before the calls run, `originals` gets the original state of each protected file that they edit. */
export async function transactOnFiles(
  scope: WorkspaceScope,
  batch: Batch,
  background: BackgroundWatcher,
  originals: Map<string, PathState>,
): Promise<BatchReport> {
  const notes = readTransactionNotes(batch.notes);
  const [protection, copies] = [new Protection(scope), new FileCopies(scope.host)];
  const transaction = { scope, protection, copies, background, batch, notes };
  const last = notes.at(-1);
  if (last?.kind === 'revert') {
    const lock = await lockPaths(batch, () => last.changes.map(({ path }) => path), batch.signal);
    return revert(transaction, last.changes, last.findings, last.kept).finally(() => lock.end());
  }
  return observe(transaction, workOf(transaction, originals), (observed) => keepOrRevert(transaction, observed));
}

const note = (batch: Batch, value: TransactionNote): Promise<void> => batch.note(value);

/** An undo that closes a crashed batch doesn't know the run's hooks. But edits alone are scanned only if it had some. */
function hasHooks({ hasHooks, calls }: Batch, notes: readonly TransactionNote[]): boolean {
  const tookScan = notes.some((each) => each.kind === 'baseline' && each.baseline.snapshot);
  return Boolean(hasHooks) || (tookScan && calls.every(({ edits }) => edits));
}

function workOf(
  { batch, notes, protection, background }: Transaction,
  originals: Map<string, PathState>,
): ObservedWork {
  const { calls, signal, session, watchesChecks } = batch;
  const seen = notes.filter((each) => each.kind === 'seen');
  const last = notes.at(-1);
  return {
    calls,
    signal,
    watchesChecks,
    session,
    hasHooks: hasHooks(batch, notes),
    progress: { files: seen.flatMap(({ sightings }) => sightings), git: seen.flatMap(({ git = [] }) => git) },
    firstLogPosition: notes.find((each) => each.kind === 'baseline')?.baseline.logPosition,
    interrupted: last?.kind === 'baseline' ? last : undefined,
    earlier: () => readChanges(batch.earlier),
    writes: () => readWrites(calls, batch.callNotes()),
    saveProgress: ({ files, git }) =>
      note(batch, {
        kind: 'seen',
        sightings: files,
        git,
        ...(background && { watches: background.newTo(batch.watches) }),
      }),
    async run(baseline, changesSoFar) {
      await note(batch, { kind: 'baseline', baseline });
      const edited = new Set(editedPaths(calls).filter((path) => protection.covers(path)));
      // A protected file may have been changed already: earlier in the task, before a crash, or in the background.
      const histories = byPath(edited.size > 0 ? await changesSoFar() : []);
      for (const { path, state } of baseline.files.filter((file) => edited.has(file.path))) {
        const tampering = firstTampering(histories.get(path) ?? []);
        originals.set(path, tampering ? tampering.before : state);
      }
      return batch.run();
    },
  };
}

async function keepOrRevert(transaction: Transaction, observed: Observed): Promise<BatchReport> {
  const { scope, protection, copies, background, batch, notes } = transaction;
  const { changes, gitChanges, backgroundChanges, ranCommand } = observed;
  const found = [...changes, ...backgroundChanges];
  const checker = new RegressionChecker(scope, protection, copies, [...readChanges(batch.earlier), ...found]);
  const findings = await examine(checker, changes, ranCommand, batch.signal);
  const isDamaged = findings.broken.length + findings.tampered.length > 0;
  // A file that no edit names, and no hook is known to write, may have been saved by the user, so only an undo reverts it.
  const edited = editedPaths(batch.calls);
  const ofHooks = hookOutputs(scope, changes, edited);
  const named = [...edited, ...ofHooks];
  const isBeside = ({ path }: FileChange): boolean => !named.some((each) => isWithin(path, each));
  const beside = hasHooks(batch, notes) ? changes.filter(isBeside) : [];
  const damaged = new Set([...findings.broken, ...findings.tampered].map(({ path }) => path));
  const isBeyondRollback = ranCommand || beside.some(({ path }) => damaged.has(displayPath(scope, path)));
  const whyItStays = scope.options.rollback === false ? SWITCHED_OFF : isBeyondRollback ? RAN_COMMAND : undefined;
  if (isDamaged && !whyItStays) {
    // The background changes aren't reported. Their watches stay open, so they are found again later.
    const own = changes
      .filter((change) => !beside.includes(change))
      .map(
        (change): FileChange =>
          ofHooks.some((each) => isWithin(change.path, each)) ? { ...change, by: 'edit' } : change,
      );
    const kept = { files: beside, git: gitChanges };
    if (hasHooks(batch, notes)) await saveHookVersions(transaction, own);
    await note(batch, { kind: 'revert', changes: own, findings, kept });
    return revert(transaction, own, findings, kept);
  }

  findings.tamperedInBackground = backgroundChanges
    .filter(({ path }) => !changes.some((change) => change.path === path))
    .flatMap(({ path, after }) => checker.tampering(path, () => after));
  const kept = report(found, findings, isDamaged ? 'impossible' : undefined, whyItStays);
  const watches = {
    ...Object.fromEntries(notes.flatMap((each) => (each.kind === 'seen' ? Object.entries(each.watches ?? {}) : []))),
    ...observed.endIdleWatches(),
    ...background?.newTo(batch.watches),
  };
  kept.changes = [...kept.changes, ...gitChanges, ...asChanges(scope, watches)];
  return Object.keys(watches).length > 0 ? { ...kept, watches } : kept;
}

/** What an edited file gained while a hook ran may be the user's own save, which a rollback must not destroy. */
async function saveHookVersions({ scope, batch, copies }: Transaction, changes: readonly FileChange[]): Promise<void> {
  const writes = readWrites(batch.calls, batch.callNotes());
  for (const { path, after } of changes) {
    const written = writes.get(path)?.at(-1);
    const bytes = written && after?.kind === 'file' && written.after !== memoOf(after) && (await copies.bytesOf(after));
    if (!bytes) continue;
    const copy = await saveAside(scope, path, bytes);
    scope.host.warn(
      `${displayPath(scope, path)} changed while a hook ran, and is rolled back. That version is in ${copy}.`,
    );
  }
}

/** A redirection, or a program or option that writes, with the rest of its command. */
const WRITING = /(?:>|\b(?:tee|touch)\s|\s-[iow]\b|\s--(?:out|write|fix))(?:'[^']*'|"[^"]*"|[^;&|\n])*/g;

/** The changed files that a hook's command says it writes, as `index.txt` in `ls src > index.txt`. */
function hookOutputs(scope: WorkspaceScope, changes: readonly FileChange[], edited: readonly string[]): string[] {
  const writing = scope.options.hookCommands?.flatMap((command) => command.match(WRITING) ?? []);
  const named = new Set(writing?.flatMap((part) => pathsNamedBy(part, scope)));
  return changes.flatMap((change) => {
    const isOutput = named.has(change.path) && !edited.includes(change.path) && !isOfFolder(change);
    return isOutput && !gapOf(change.before) ? change.path : [];
  });
}

/** Checks the syntax of the changed files, and whether any of them is protected. */
async function examine(
  checker: RegressionChecker,
  changes: FileChange[],
  ranCommand: boolean,
  signal: AbortSignal,
): Promise<Findings> {
  const latest = [...new Map(changes.map((change) => [change.path, change])).values()].filter((c) => !isOfFolder(c));
  const deadlineMs = performance.now() + CHECK_BUDGET_MS;
  const hasTime = (): boolean => !ranCommand || (performance.now() < deadlineMs && !signal.aborted);

  const own = new Set(changes);
  const tampered = latest.flatMap(({ path, after }) => checker.tampering(path, () => after));
  const findings: Findings = { tampered, broken: [], warnings: [] };
  const created: FileChange[] = [];
  const unchecked: Damage[] = [];
  const unmerged: Damage[] = [];
  for (const change of latest) {
    // Parsers are synchronous, and a stop must still get through.
    if (ranCommand) await setImmediate();
    const conflict = hasTime() ? await checker.mergeConflict(change.path) : [];
    unmerged.push(...conflict);
    if (conflict.length > 0) continue;
    const breakingChange = hasTime() ? await checker.breakingChange(change.path) : undefined;
    if (breakingChange && own.has(breakingChange))
      findings.broken.push(...(await checker.errors(change.path, change.after)));
    else if (change.by === 'command' && !change.before && !change.allowErrors) created.push(change);
    else if (hasTime()) {
      findings.broken.push(...(await checker.furtherErrors(change)));
      unchecked.push(...(await checker.unchecked(change)));
    }
  }
  for (const { path, after } of created.slice(0, NEW_FILES_CHECKED)) {
    await setImmediate();
    if (hasTime()) findings.warnings.push(...(await checker.errorsOfNewFile(path, after)));
  }
  return { ...findings, ...(unchecked.length > 0 && { unchecked }), ...(unmerged.length > 0 && { unmerged }) };
}

async function revert(
  { scope, batch, copies }: Transaction,
  changes: FileChange[],
  findings: Findings,
  kept: Kept = { files: [], git: [] },
): Promise<BatchReport> {
  // No command ran, so a change that the edits don't explain is someone else's, made on top of the agent's.
  const shared = new Set(changes.filter(({ by }) => by === 'command').map(({ path }) => path));
  const own = changes.filter(({ path }) => !shared.has(path));
  const restored = await restoreChanges(own, copies, false);
  const conflicts = [...shared]
    .map((path) => ({ path, reason: 'Someone else changed it too.' }))
    .concat(restored.conflicts);

  const memos: Memos = [];
  for (const { path, before, after } of restored.changes) {
    // The memo is the content that the agent last saw. It goes back with the file only if these edits had set it.
    if (batch.memo(path) === memoOf(before)) memos.push([path, memoOf(after)]);
  }
  const withKept = (left: FileChange[]): BatchReport['changes'] => [
    ...foldFolders([...left, ...kept.files]),
    ...kept.git,
  ];
  if (conflicts.length === 0) return { ...report([], findings, 'reverted'), changes: withKept([]), memos };

  const stays = (path: string): boolean => conflicts.some((conflict) => conflict.path === path);
  const isAround = (change: FileChange): boolean =>
    isOfFolder(change) && conflicts.some(({ path }) => isWithin(change.path, path));
  const left = [...changes, ...restored.changes].filter((change) => stays(change.path) || isAround(change));
  const why = conflicts.map(({ path, reason }) => ({ path: displayPath(scope, path), message: reason }));
  return { ...report([], findings, 'failed', why), changes: withKept(left), memos };
}

function report(
  changes: FileChange[],
  findings: Findings,
  rollback?: BatchReport['rollback'],
  why?: Parameters<typeof hintFor>[2],
): BatchReport {
  const hint = hintFor(findings, rollback, why);
  const damage = [...findings.tampered, ...findings.broken];
  return { changes: foldFolders(changes), damage, ...(rollback && { rollback }), ...(hint && { hint }) };
}

const LISTED = 10;

function list(items: readonly Damage[]): string {
  const lines = items
    .slice(0, LISTED)
    .map(({ path, line, message }) => `- ${oneLine(path, 300)}${line ? `:${line}` : ''}: ${oneLine(message, 300)}`);
  if (items.length > LISTED) lines.push(`- and ${items.length - LISTED} more`);
  return lines.join('\n');
}

/** What the model and the user are told. `why` says why the batch stays, or lists what a failed revert left behind. */
function hintFor(findings: Findings, rollback: BatchReport['rollback'], why: string | Damage[] = ''): string {
  const { broken, tampered, warnings, tamperedInBackground = [], unchecked = [], unmerged = [] } = findings;
  const damage = [...tampered, ...broken];
  const errors = pluralize(damage.length, 'critical error');
  const lines: string[] = [];
  if (rollback === 'reverted') {
    lines.push(`This batch was rolled back, as it brought in ${errors}:`, list(damage));
    lines.push('None of its edits remain. Line numbers refer to the text that was rejected.');
    // allow_errors isn't mentioned: a small model that reads of it here sends the same broken text again, with the flag.
    if (broken.length > 0) lines.push('Send the corrected edits again, all of them.');
  } else if (rollback) {
    lines.push(`This batch brought in ${errors}:`, list(damage));
    if (typeof why === 'string') lines.push(`Its changes are still in place, as ${why}.`);
    else lines.push('Reverting it failed. Its other edits are gone, but these files are not as they were:', list(why));
    if (broken.length > 0) lines.push('Read the files and repair them.');
  }
  if (tamperedInBackground.length > 0)
    lines.push('Since a command left a process running in the background:', list(tamperedInBackground));
  if (tampered.length + tamperedInBackground.length > 0) {
    const advice =
      rollback === 'reverted' ? 'Do the task without changing them.' : 'Put them back exactly as they were.';
    lines.push(`Protected files must not change. ${advice}`);
  }
  if (unmerged.length > 0) lines.push('Git lists these files as unmerged:', list(unmerged));
  if (warnings.length > 0) lines.push("Warning: a command created files that don't parse:", list(warnings));
  if (unchecked.length > 0 && rollback !== 'reverted') {
    lines.push('Warning: these files were changed but not checked, so they may no longer parse:', list(unchecked));
  }
  const hint = lines.join('\n');
  // "Rolled back" tells the model that the edits are gone, so no file name or checker's message may seem to say it.
  return rollback === 'reverted' ? hint : hint.replace(/(rolled) (back)/gi, '$1-$2');
}
