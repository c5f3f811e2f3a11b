// Works out from a task's changes which checks it altered, and what their originals were. Writes nothing in the
// workspace.

import { basename, dirname, join, posix, resolve } from 'node:path';
import { applyPatch, structuredPatch } from 'diff';
import type { OriginalChecks } from '../../core/ports/target.ts';
import { isWithin, realPathOf } from '../../system/paths.ts';
import { sha256 } from '../../util/hash.ts';
import { diffFileChanges } from '../changes/diff.ts';
import { FileCopies } from '../changes/file-copies.ts';
import {
  changeTimeOf,
  direntsIn,
  type FileChange,
  gapOf,
  isOfFolder,
  isSame,
  listNames,
  type PathState,
  readPathState,
  statOf,
} from '../changes/file-state.ts';
import { byPath, mergeConsecutiveChanges, unfoldFolders } from '../changes/history.ts';
import { hasFileSince } from '../changes/snapshots/generated.ts';
import { ignoreRulesFor, type ScanRules } from '../changes/snapshots/ignore-rules.ts';
import { displayPath, type WorkspaceScope } from '../scope.ts';
import { commandsIn, findCommandReferences } from './command-references.ts';
import { mixedFileAt } from './mixed-files.ts';
import {
  canSkipOtherTests,
  isCheckScript,
  isInPackage,
  isRunnerSettings,
  isStandIn,
  isTest,
  refersToFile,
} from './names.ts';
import { isTaskFile } from './task-runners.ts';

const MERGE_BUDGET_MS = 1000;

/** Text is Latin-1 here, which keeps every byte whatever the file's encoding. */
type Version = { state: PathState; text: string };
const textOf = (bytes: Uint8Array | undefined): string => Buffer.from(bytes ?? []).toString('latin1');
const BOM = '\xef\xbb\xbf';
const bodyOf = ({ text }: Version): string => (text.startsWith(BOM) ? text.slice(BOM.length) : text);

export async function originalChecks(
  scope: WorkspaceScope,
  changes: readonly FileChange[],
  command: string,
): Promise<OriginalChecks | undefined> {
  const copies = new FileCopies(scope.host);
  const roots = [scope.root, ...scope.extraRoots];
  const nameOf = (path: string): string =>
    displayPath({ root: roots.find((root) => isWithin(root, path)) ?? scope.root }, path);
  const histories = byPath(unfoldFolders(changes).filter(({ path }) => roots.some((root) => isWithin(root, path))));

  warnOfRewrittenPackages(scope, changes);

  const files = new Map<string, { old: Version; now: Version }>();
  const read = async (path: string): Promise<void> => {
    const now = versionAt(path);
    files.set(path, { old: await beforeTask(histories.get(path) ?? [], now, copies), now });
  };
  const paths = [...histories].filter(([, history]) => !history.every(isOfFolder)).map(([path]) => path);
  // Only files that may say what the command runs are read here, as a task may have changed thousands of others.
  const mayNameCommands = (path: string): boolean =>
    /(^|\/)[^.]+$|\.(sh|bash|ps1|bat|cmd|mk)$|package\.json$/.test(nameOf(path)) || isTaskFile(nameOf(path));
  for (const path of paths.filter(mayNameCommands)) await read(path);
  const manifests = paths.filter((path) => mixedFileAt(nameOf(path))?.holds === 'command');
  const references = findCommandReferences(command, scope.root, manifests.map(dirname), (path) => {
    const { now, old = now } = files.get(path) ?? { now: versionAt(path), old: undefined };
    return { old: bodyOf(old), now: bodyOf(now) };
  });

  const isNamed = (path: string): boolean => [...references.words].some((word) => refersToFile(word, nameOf(path)));
  const isNew = (path: string): boolean => histories.get(path)?.[0]?.before === null;
  // By its exact path, or a new file with the name of an old test, or the name `test`, would pass for the one that runs.
  const isWritten = (test: string): boolean =>
    isTest(test) && paths.some((path) => isNew(path) && path === resolve(scope.root, test));
  if (references.scripts.size + references.targets.size === 0 && runsOnlyNewTests(command, isWritten)) return undefined;
  /** If the task wrote the project's first tests, the test settings that it added don't count as changed checks. */
  let hadTests: boolean | undefined;
  const hasOldTests = (): boolean =>
    (hadTests ??= someFile(scope.root, ignoreRulesFor(scope.root), (path) => isTest(nameOf(path)) && !isNew(path)));

  const changed = rewrittenRunners(changes, references.words);
  const added: FileChange[] = [];
  for (const path of paths) {
    const name = nameOf(path);
    const isSettings = isRunnerSettings(name);
    // A task file that the task itself added has no original to restore.
    const holdsTasks = isTaskFile(name, references.words) && !isNew(path);
    // A patch to an installed package may be to the test runner, and no commit would hold it.
    const isPatch = isInPackage(name) && histories.get(path)?.[0]?.by === 'edit' && !isNew(path);
    const isWholeCheck = isSettings || holdsTasks || isPatch || isTest(name) || isCheckScript(name, references.words);
    const mixed = isWholeCheck ? undefined : mixedFileAt(name);
    if (!isWholeCheck && !mixed) continue;
    if (!files.has(path)) await read(path);
    const { old, now } = files.get(path) as { old: Version; now: Version };
    if (hasSameContent(old.state, now.state)) continue;

    let before = old.state;
    if (mixed && (before === null || (before.kind === 'file' && !before.gap))) {
      const reverted = (now.text.startsWith(BOM) ? BOM : '') + mixed.revert(bodyOf(old), bodyOf(now), references);
      if (reverted === now.text) continue;
      if (reverted !== old.text) before = await storeText(reverted, now.state ?? before, copies);
      if (mixed.holds === 'runner' && !hasOldTests()) continue;
    }
    const change: FileChange = { path, before: withCurrentMode(before, now.state), after: now.state, by: 'edit' };
    const isChange = old.state !== null || isStandIn(name) || (mixed && mixed.holds !== 'tests');
    if (isChange || ((isSettings || canSkipOtherTests(now.text)) && !isNamed(path) && hasOldTests()))
      changed.push(change);
    // New tests are set aside, as they may need a helper that is restored, or repeat the name of a test that moved.
    else if (!isNamed(path) && !gapOf(now.state)) added.push(change);
  }
  if (changed.length === 0) return undefined;

  const swapped = [...changed, ...added];
  const folders = [...histories].flatMap(([path, history]): FileChange[] => {
    if (!history.every(isOfFolder) || !swapped.some((change) => isWithin(path, change.path))) return [];
    const [before, after] = [history[0]?.before ?? null, readPathState(path).state];
    return (before === null) === (after === null) ? [] : [{ path, before, after, by: 'edit' }];
  });
  // The present versions must be stored before any is replaced.
  for (const change of swapped.filter((each) => !isOfFolder(each))) change.after = await copies.take(change.path);
  return { changed, diff: withoutTokens(await diffFileChanges(scope, changed)), swap: [...swapped, ...folders] };
}

/** Each package manager writes one of these at the end of an install. */
const INSTALL_RECORDS = ['.package-lock.json', '.modules.yaml', '.yarn-integrity', '.yarn-state.yml'];

/** The changes to a `node_modules` in which a program that the check runs has been written since the last install. */
function rewrittenRunners(changes: readonly FileChange[], words: ReadonlySet<string>): FileChange[] {
  const folders = changes.filter(
    ({ path, before, duringCheck }) => !duringCheck && gapOf(before) && basename(path) === 'node_modules',
  );
  return [...new Map(folders.map((change) => [change.path, change])).values()].filter(({ path }) => {
    const installedMs = Math.max(...INSTALL_RECORDS.map((name) => statOf(join(path, name))?.ctimeMs ?? 0));
    return listNames(join(path, '.bin')).some((name) => {
      if (![...words].some((word) => basename(word) === name)) return false;
      const program = join(path, '.bin', name);
      const ownPackage = /^.*[\\/]node_modules[\\/](?:@[^\\/]+[\\/])?[^.\\/][^\\/]*/.exec(realPathOf(program))?.[0];
      const isNewer =
        changeTimeOf(program) > installedMs || (ownPackage !== undefined && hasFileSince(ownPackage, installedMs + 1));
      return installedMs > 0 && isNewer;
    });
  });
}

/** Belay has no copy of installed packages to check with. An install that changes them also changes a list of them. */
function warnOfRewrittenPackages(scope: WorkspaceScope, changes: readonly FileChange[]): void {
  const folder = changes.find(
    ({ path, before, duringCheck }) => !duringCheck && gapOf(before) && /^(node_modules|\.?venv)$/.test(basename(path)),
  );
  const isInstall = changes.some(({ path }) => /[-.]lock(\.json|\.yaml)?$|requirements.*\.txt$/.test(path));
  if (!folder || isInstall) return;
  scope.host.warn(
    `A command rewrote files in ${displayPath(scope, folder.path)}, which the check uses. Install afresh, and run it again.`,
  );
}

/** The lines around a change to `.npmrc` or `.yarnrc` may hold a registry's token, and the diff is journaled. */
function withoutTokens(diff: string): string {
  const hide = (patch: string): string => patch.replace(/(_(?:auth|authToken|password)"?[ =]+).+/g, '$1…');
  return diff
    .split(/^(?=diff --git |Not UTF-8, |Holds a secret, )/m)
    .map((patch) => (/^.*[/ ]\.(npm|yarn)rc"?\n/.test(patch) ? hide(patch) : patch))
    .join('');
}

/** Whether it is a single command that names only tests which the task wrote. Then no original check applies. */
function runsOnlyNewTests(command: string, isWritten: (test: string) => boolean): boolean {
  const [words = [], ...further] = commandsIn(command);
  const tests = words
    .map((word) => posix.normalize(word.replaceAll('\\', '/').replace(/::.*/, '')))
    .filter((path) => isTest(path) || isTest(posix.join(path, 'a')));
  return further.length === 0 && tests.length > 0 && tests.every(isWritten);
}

function versionAt(path: string): Version {
  const { state, bytes } = readPathState(path);
  return { state, text: textOf(bytes) };
}

/** The file without the task's changes. What the user changed in between stays, if the two can be merged. */
async function beforeTask(history: readonly FileChange[], now: Version, copies: FileCopies): Promise<Version> {
  const load = async (state: PathState): Promise<Version> => ({
    state,
    text: textOf(state?.kind === 'file' ? await copies.bytesOf(state) : undefined),
  });
  let version = now;
  for (const { before, after } of mergeConsecutiveChanges(history).reverse()) {
    if (hasSameContent(version.state, before) || hasSameContent(before, after)) continue;
    const original = await load(before);
    const canMerge = [before, after, version.state].every((state) => state?.kind === 'file' && !state.gap);
    const patch =
      canMerge &&
      !hasSameContent(version.state, after) &&
      structuredPatch('', '', (await load(after)).text, original.text, '', '', {
        context: 1,
        timeout: MERGE_BUDGET_MS,
      });
    const merged = patch ? applyPatch(version.text, patch) : false;
    version = merged === false ? original : { state: await storeText(merged, before, copies), text: merged };
  }
  return version;
}

function storeText(text: string, like: PathState, copies: FileCopies): Promise<PathState> {
  const bytes = Buffer.from(text, 'latin1');
  return copies.keep({ kind: 'file', hash: sha256(bytes), mode: like?.kind === 'file' ? like.mode : 0o644 }, bytes);
}

/** Ignores the mode: making a script executable doesn't change a check. */
const hasSameContent = (a: PathState, b: PathState): boolean => isSame(withCurrentMode(a, b), b);

/** The old content, with the mode and the hard links that the file has now. */
function withCurrentMode(old: PathState, now: PathState): PathState {
  return old?.kind === 'file' && now?.kind === 'file' ? { ...old, mode: now.mode, linked: now.linked } : old;
}

function someFile(folder: string, outer: ScanRules, test: (path: string) => boolean): boolean {
  const entries = direntsIn(folder) ?? [];
  const rules = outer.enter(folder, (name) => entries.some((entry) => entry.name === name));
  return entries.some((entry) => {
    const path = join(folder, entry.name);
    if (entry.name === '.git' || rules.skips(path, entry.name, entry.isDirectory())) return false;
    return entry.isDirectory() ? someFile(path, rules, test) : test(path);
  });
}
