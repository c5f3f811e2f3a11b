// Finds the errors that a change introduced.

import { dirname } from 'node:path';
import type { Damage } from '../../core/ports/target.ts';
import { repositoryRootOf } from '../../system/paths.ts';
import { checkSyntax, isCheckable } from '../checkers/check.ts';
import { furtherErrors } from '../checkers/further-errors.ts';
import type { CheckedFile, CheckOptions } from '../checkers/language.ts';
import { displayPath, type WorkspaceScope } from '../scope.ts';
import { FileCopies } from './file-copies.ts';
import { type FileChange, type FileState, isSame, type PathState, readPathState } from './file-state.ts';
import { WatchedRepository } from './git-state.ts';
import { byPath, mergeConsecutiveChanges } from './history.ts';
import { firstTampering, Protection } from './protect.ts';

type SyntaxResult = Awaited<ReturnType<typeof checkSyntax>>;

const ERRORS_PER_FILE = 3;
const UNMERGED = 'It has a merge conflict. Resolve it, then stage the file.';
const UNKNOWN: SyntaxResult = { verdict: 'unknown' };

const asFile = (state: PathState | undefined): FileState | undefined => (state?.kind === 'file' ? state : undefined);

/** Finds the critical errors that a run's changes caused. An error whose cause is uncertain isn't counted. */
export class RegressionChecker {
  readonly #scope: WorkspaceScope;
  readonly #protection: Protection;
  readonly #copies: FileCopies;
  readonly #histories: Map<string, FileChange[]>;
  readonly #verdicts = new Map<string, Promise<SyntaxResult>>();
  /** By content hash: the files as they were before the run, and the changes that deleted a file. */
  readonly #originals = new Map<string, { path: string; state: FileState }>();
  readonly #deletions = new Map<string, FileChange>();

  constructor(scope: WorkspaceScope, protection: Protection, copies: FileCopies, changes: readonly FileChange[]) {
    this.#scope = scope;
    this.#protection = protection;
    this.#copies = copies;
    this.#histories = byPath(changes);
    for (const [path, history] of this.#histories) {
      const state = asFile(history[0]?.before);
      if (state) this.#originals.set(state.hash, { path, state });
      for (const change of history) {
        if (change.before?.kind === 'file' && !change.after) this.#deletions.set(change.before.hash, change);
      }
    }
  }

  paths(): string[] {
    return [...this.#histories.keys()];
  }

  /** The error of a protected file that the run has changed, unless it is back as it was. */
  tampering(path: string, now: () => PathState): Damage[] {
    if (!this.#protection.covers(path)) return [];
    const first = firstTampering(this.#histories.get(path) ?? []);
    if (!first) return [];
    const state = now();
    if (isSame(state, first.before)) return [];
    const verb = first.before === null ? 'created' : state === null ? 'deleted' : 'changed';
    return [{ path: displayPath(this.#scope, path), message: `This file is protected, and was ${verb}.` }];
  }

  /** Names the file if it has conflict markers and git lists it as unmerged. */
  async mergeConflict(path: string): Promise<Damage[]> {
    const { bytes } = readPathState(path);
    const top = bytes?.includes('\n>>>>>>> ') ? repositoryRootOf(dirname(path)) : undefined;
    const isUnmerged = top && (await WatchedRepository.at(this.#scope, top).isUnmerged(path));
    return isUnmerged ? [{ path: displayPath(this.#scope, path), message: UNMERGED }] : [];
  }

  /** The change that broke this file, if the run has left it broken ever since. */
  async breakingChange(path: string, endingBefore?: FileChange): Promise<FileChange | undefined> {
    if (!this.#isCheckable(path)) return undefined;
    const history = this.#histories.get(path) ?? [];
    for (let at = (endingBefore ? history.indexOf(endingBefore) : history.length) - 1; at >= 0; at--) {
      const change = history[at] as FileChange;
      const after = asFile(change.after);
      // Between batches it may as well have been the user, halfway through an edit.
      if (change.allowErrors || change.stray) return undefined;
      if (!after) {
        if (at === history.length - 1) return undefined;
        continue;
      }
      // A file that is deleted and written anew is still the same file.
      const before = asFile(change.before) ?? (history[at - 1]?.after ? undefined : asFile(history[at - 1]?.before));
      if (!before && change.by === 'command') return this.#breakingChangeBeforeRename(path, after, endingBefore);
      if ((await this.#verdict(path, after)).verdict !== 'broken' || (await this.#wasBrokenBeforeRun(after)))
        return undefined;
      const { verdict } = before ? await this.#verdict(path, before) : { verdict: 'fine' };
      if (verdict !== 'broken') return verdict === 'fine' ? change : undefined;
    }
    return undefined;
  }

  /** The errors of a file that a command created, unless it only moved or copied a broken one. */
  async errorsOfNewFile(path: string, state: PathState): Promise<Damage[]> {
    const errors = await this.errors(path, state);
    return state?.kind === 'file' && errors.length > 0 && (await this.#wasBrokenBeforeRun(state)) ? [] : errors;
  }

  async errors(path: string, state: PathState): Promise<Damage[]> {
    const result = state?.kind === 'file' ? await this.#verdict(path, state) : UNKNOWN;
    if (result.verdict !== 'broken') return [];
    return result.errors.slice(0, ERRORS_PER_FILE).map((error) => ({ path: displayPath(this.#scope, path), ...error }));
  }

  /** A warning, if the file has a checker but a limit or a fault kept it from being checked. */
  async unchecked({ path, after, allowErrors }: FileChange): Promise<Damage[]> {
    const result = after?.kind === 'file' && !allowErrors ? await this.#verdict(path, after) : UNKNOWN;
    const message = result.verdict === 'unknown' && result.unchecked;
    return message ? [{ path: displayPath(this.#scope, path), message }] : [];
  }

  /** The errors that a change certainly added to a file that was already broken. */
  async furtherErrors({ path, allowErrors, stray, ...change }: FileChange): Promise<Damage[]> {
    const [before, after] = [asFile(change.before), asFile(change.after)];
    if (allowErrors || stray || !before || !after) return [];
    const isBroken = async (state: FileState): Promise<boolean> =>
      (await this.#verdict(path, state)).verdict === 'broken';
    if (!(await isBroken(after)) || !(await isBroken(before)) || (await this.#wasBrokenBeforeRun(after))) return [];
    const [old, now] = await Promise.all([this.#read(path, before), this.#read(path, after)]);
    const errors = old && now ? await furtherErrors(old.bytes, now, this.#checkOptions()).catch(() => []) : [];
    return errors.map((error) => ({ path: displayPath(this.#scope, path), ...error }));
  }

  /** Follows one rename, of a file that the run had broken under its old name. */
  async #breakingChangeBeforeRename(
    path: string,
    state: FileState,
    followed?: FileChange,
  ): Promise<FileChange | undefined> {
    const deletion = this.#deletions.get(state.hash);
    if (!deletion || followed || (await this.#verdict(path, state)).verdict !== 'broken') return undefined;
    return this.breakingChange(deletion.path, deletion);
  }

  async #wasBrokenBeforeRun({ hash }: FileState): Promise<boolean> {
    const original = this.#originals.get(hash);
    return original !== undefined && (await this.#verdict(original.path, original.state)).verdict === 'broken';
  }

  #isCheckable(path: string): boolean {
    return isCheckable(displayPath(this.#scope, path), this.#scope.options.checkers);
  }

  #verdict(path: string, state: FileState): Promise<SyntaxResult> {
    const key = `${state.hash}:${path}`;
    const verdict = this.#verdicts.get(key) ?? this.#check(path, state).catch(() => UNKNOWN);
    this.#verdicts.set(key, verdict);
    return verdict;
  }

  async #check(path: string, state: FileState): Promise<SyntaxResult> {
    if (!this.#isCheckable(path)) return UNKNOWN;
    const file = await this.#read(path, state);
    return file
      ? checkSyntax(file, this.#checkOptions())
      : { verdict: 'unknown', unchecked: state.gap && `It ${state.gap}.` };
  }

  async #read(path: string, state: FileState): Promise<CheckedFile | undefined> {
    const now = readPathState(path);
    const bytes = asFile(now.state)?.hash === state.hash ? now.bytes : await this.#copies.bytesOf(state);
    return bytes && { path, relativePath: displayPath(this.#scope, path), bytes };
  }

  #checkOptions(): CheckOptions {
    const { root, executor, env, host, options, confinement } = this.#scope;
    const sandboxFor = confinement.executorForChecker.bind(confinement);
    return { commands: options.checkers, executor, sandboxFor, cwd: root, env, redactor: host.redactor };
  }
}

const BY_BACKGROUND = 'That happened after a command had left a process running in the background.';
const BY_CHECK = 'That happened while the verify command ran.';

/** The errors that these changes caused and that are still there. */
export async function regressions(scope: WorkspaceScope, changes: readonly FileChange[]): Promise<Damage[]> {
  const checker = new RegressionChecker(scope, new Protection(scope), new FileCopies(scope.host), changes);
  const causes = new Map(
    changes
      .filter(({ stray, duringCheck }) => stray ?? duringCheck)
      .map(({ path, stray }) => [path, stray ? BY_BACKGROUND : BY_CHECK]),
  );
  const damage = checker
    .paths()
    .flatMap((path) =>
      checker
        .tampering(path, () => readPathState(path).state)
        .map((error) => (causes.has(path) ? { ...error, message: `${error.message} ${causes.get(path)}` } : error)),
    );
  if (scope.options.rollback === false) return damage;
  for (const [path, history] of byPath(changes)) {
    // Only the verify command wrote this file, such as a report. The model can't fix it.
    if (history.every(({ duringCheck }) => duringCheck)) continue;
    const [conflict] = await checker.mergeConflict(path);
    if (conflict) scope.host.warn(`Git lists ${conflict.path} as unmerged: it still has a conflict.`);
    else if (await checker.breakingChange(path))
      damage.push(...(await checker.errors(path, readPathState(path).state)));
    else {
      const last = mergeConsecutiveChanges(history).at(-1) as FileChange;
      const further = await checker.furtherErrors(last);
      if (further.length > 0 && isSame(readPathState(path).state, last.after)) damage.push(...further);
    }
  }
  return damage;
}

/** The first remaining error of each file that was written with `allow_errors`. */
export async function allowedErrors(scope: WorkspaceScope, changes: readonly FileChange[]): Promise<Damage[]> {
  const checker = new RegressionChecker(scope, new Protection(scope), new FileCopies(scope.host), changes);
  const damage: Damage[] = [];
  for (const path of new Set(changes.flatMap(({ path, allowErrors }) => (allowErrors ? path : [])))) {
    damage.push(...(await checker.errors(path, readPathState(path).state)).slice(0, 1));
  }
  return damage;
}
