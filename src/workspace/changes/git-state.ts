// What a command can change in a git repository besides its files: HEAD, the refs, the index and an unfinished merge.
//
// Starting git around every command would be slow, so it is asked again only when one of its own files has changed.

import { existsSync, realpathSync } from 'node:fs';
import { devNull } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { findProgram } from '../../exec/environment.ts';
import { streamProgram } from '../../exec/run.ts';
import { fingerprint } from '../../util/hash.ts';
import { gitEnvironment } from '../git/repository.ts';
import type { WorkspaceScope } from '../scope.ts';
import { direntsIn, listNames, readTextOrEmpty, statOf } from './file-state.ts';

/**
 * A repository as a flat table, so that two states can be compared and merged key by key. The keys are stored.
 *
 * | Key | Value |
 * |---|---|
 * | `HEAD` | The branch's full name, or the commit if there is none |
 * | `refs/…` | The object's id, or `ELSEWHERE`. For the stash, the ids of all its entries, the latest first. |
 * | `index:PATH` | The path's entries, as `git ls-files -t --stage` lists them, joined by commas. An intent to add has the tag `N`. |
 * | `operation` | The git command that is under way, such as `merge` |
 * | `progress` | A fingerprint of how far that has come, if it has several steps |
 * | `upstream:BRANCH` | A fingerprint of the branch's settings |
 * | `config` | A fingerprint of the repository's other settings and its hooks |
 */
export type GitState = Record<string, string>;

export const INDEX_KEY = 'index:';
/** The branch is checked out in another worktree, so its moves are someone else's. */
export const ELSEWHERE = 'elsewhere';
/** Where undo keeps the commits that it takes off a branch. */
export const KEPT_REFS = 'refs/belay/';

const OPERATIONS = {
  'rebase-merge': 'rebase',
  'rebase-apply/applying': 'am',
  'rebase-apply': 'rebase',
  MERGE_HEAD: 'merge',
  CHERRY_PICK_HEAD: 'cherry-pick',
  REVERT_HEAD: 'revert',
  sequencer: 'cherry-pick',
  BISECT_LOG: 'bisect',
};
/** They say how far an operation of several commits has come. */
const PROGRESS_FILES = ['rebase-merge/done', 'rebase-apply/next', 'sequencer/todo'];
const STASH = 'refs/stash';
export const UPSTREAM_KEY = 'upstream:';
const BRANCH_SECTION = /^\[branch "(.*)"\]\r?\n(?:[^[].*\n?)*/gm;

/** The agent may have written the repository's settings, so they must not make git start anything. */
const NO_PROGRAMS = ['-c', 'core.fsmonitor=false', '-c', `core.hooksPath=${devNull}`, '-c', 'core.quotePath=true'];
/** The id of an empty file, under SHA-1 and SHA-256, as an entry of the index has it. */
const EMPTY_FILE = / (e69de29bb2d1d6434b8b|473a0f4c3be8a93681a2)/;
const INTENT_TO_ADD_FLAG = 1 << 29;
export const INTENT_TO_ADD = 'N';
const TIMEOUT_MS = 60_000;

export const isRepository = (folder: string): boolean => existsSync(join(folder, '.git'));

/** The paths in a state's index that are checked out, relative to the repository's top. */
export function trackedPaths(state: GitState): string[] {
  const unquoted = (path: string): string =>
    Buffer.from(
      path
        .slice(1, -1)
        .replace(/\\(\d{3}|.)/g, (_, code: string) =>
          code.length > 1 ? String.fromCharCode(Number.parseInt(code, 8)) : code,
        ),
      'latin1',
    ).toString();
  return Object.entries(state).flatMap(([key, entry]) => {
    if (!key.startsWith(INDEX_KEY) || entry.startsWith('S')) return [];
    const path = key.slice(INDEX_KEY.length);
    return path.startsWith('"') ? unquoted(path) : path;
  });
}

const opened = new WeakMap<WorkspaceScope, Map<string, WatchedRepository>>();

export class WatchedRepository {
  readonly top: string;
  readonly #scope: WorkspaceScope;
  #latest: { stamp: string; state: Promise<GitState | undefined> } | undefined;

  private constructor(scope: WorkspaceScope, top: string) {
    this.#scope = scope;
    this.top = top;
  }

  static at(scope: WorkspaceScope, top: string): WatchedRepository {
    const repositories = opened.get(scope) ?? new Map<string, WatchedRepository>();
    const repository = repositories.get(top) ?? new WatchedRepository(scope, top);
    opened.set(scope, repositories.set(top, repository));
    return repository;
  }

  /** Git's output. Throws with git's own words if it fails. */
  async git(args: readonly string[], stdin?: string, env?: NodeJS.ProcessEnv): Promise<string> {
    const program = findProgram('git');
    if (!program) throw new Error("git isn't on the PATH.");
    let [stdout, stderr] = ['', ''];
    const { exitCode } = await streamProgram(program, [...NO_PROGRAMS, ...args], {
      executor: this.#scope.executor,
      cwd: this.top,
      env: {
        ...gitEnvironment(this.#scope),
        GIT_CEILING_DIRECTORIES: dirname(this.top),
        GIT_NO_LAZY_FETCH: '1',
        ...env,
      },
      timeoutMs: TIMEOUT_MS,
      signal: new AbortController().signal,
      stdin,
      onStdout: (text) => (stdout += text),
      onStderr: (text) => (stderr += text),
    });
    if (exitCode !== 0) throw new Error(stderr.trim().split('\n')[0] || `git ${args[0]} didn't finish.`);
    return stdout.trimEnd();
  }

  /** Runs a command that writes the index. It may read files through the filters that the settings name, so those are turned off. */
  async changeIndex(args: readonly string[], stdin: string): Promise<void> {
    const keys = (await this.git(['config', '--list', '--name-only'])).split('\n');
    const filters = keys.filter((key) => key.startsWith('filter.'));
    const env: NodeJS.ProcessEnv = { GIT_CONFIG_COUNT: String(filters.length) };
    for (const [at, key] of filters.entries()) {
      env[`GIT_CONFIG_KEY_${at}`] = key;
      env[`GIT_CONFIG_VALUE_${at}`] = '';
    }
    await this.git(args, stdin, env);
  }

  /** The same object for as long as nothing changes. Undefined if git can't read the repository. */
  async state(): Promise<GitState | undefined> {
    const stamp = this.#stamp();
    if (this.#latest?.stamp !== stamp) this.#latest = { stamp, state: this.#read().catch(() => undefined) };
    return this.#latest.state;
  }

  readAhead(): void {
    if (!this.#latest) this.state().catch(() => {});
  }

  /** Whether this remote branch last moved because of a push, rather than a fetch. */
  wasPushed(ref: string): boolean {
    return readTextOrEmpty(join(this.#folders().common, 'logs', ref)).endsWith('\tupdate by push\n');
  }

  /** Whether git lists this file as having a conflict. */
  async isUnmerged(path: string): Promise<boolean> {
    return (await this.git(['--literal-pathspecs', 'ls-files', '--unmerged', '--', path]).catch(() => '')) !== '';
  }

  async #read(): Promise<GitState> {
    const { own, common } = this.#folders();
    const [refs, index] = await Promise.all([
      this.git(['for-each-ref', '--format=%(refname)%09%(objectname)%09%(HEAD)%09%(symref)%09%(worktreepath)']),
      this.git(['ls-files', '-t', '--stage']),
    ]);
    const state: GitState = {};
    for (const line of refs.split('\n')) {
      const [name, id = '', head, symref, worktree] = line.split('\t');
      if (!name || symref || name.startsWith(KEPT_REFS)) continue;
      if (head === '*') state.HEAD = name;
      state[name] = worktree && head !== '*' ? ELSEWHERE : id;
    }
    state.HEAD ??= await this.git(['symbolic-ref', '--quiet', 'HEAD']).catch(() => this.git(['rev-parse', 'HEAD']));
    for (const line of index.split('\n')) {
      const [entry = '', path] = line.split('\t');
      const key = INDEX_KEY + path;
      if (path) state[key] = key in state ? `${state[key]},${entry}` : entry;
    }
    for (const path of EMPTY_FILE.test(index) ? await this.#intendedToAdd() : []) {
      state[INDEX_KEY + path] = INTENT_TO_ADD + state[INDEX_KEY + path]?.slice(1);
    }
    const operation = Object.entries(OPERATIONS).find(([file]) => existsSync(join(own, file)));
    if (operation) state.operation = operation[1];
    const progress = PROGRESS_FILES.map((file) => readTextOrEmpty(join(own, file))).join('');
    if (progress) state.progress = fingerprint(progress);
    const stashed = readTextOrEmpty(join(common, 'logs', STASH)).match(/(?<=^\w+ )\w+/gm);
    if (state[STASH] && stashed) state[STASH] = stashed.reverse().join(', ');
    for (const [section, branch] of readTextOrEmpty(join(common, 'config')).matchAll(BRANCH_SECTION)) {
      state[UPSTREAM_KEY + branch] = fingerprint(section);
    }
    state.config = fingerprint(
      settingsIn(common)
        .flatMap((path) => [path, readTextOrEmpty(path).replace(BRANCH_SECTION, '')])
        .join('\0'),
    );
    return state;
  }

  /** `git add -N` stages what looks like an empty file. Only a flag tells the two apart. */
  async #intendedToAdd(): Promise<string[]> {
    const entries = (await this.git(['ls-files', '--debug'])).matchAll(
      /^(.+)\n {2}ctime: .*\n(?: {2}.*\n){3}.*flags: (\w+)$/gm,
    );
    return [...entries].flatMap(([, path = '', flags = '']) =>
      Number.parseInt(flags, 16) & INTENT_TO_ADD_FLAG ? path : [],
    );
  }

  /** Git replaces a file rather than writing into it, so any change shows in what `stat` says. */
  #stamp(): string {
    const { own, common } = this.#folders();
    const files = [
      ...['HEAD', 'index', ...Object.keys(OPERATIONS), ...PROGRESS_FILES].map((name) => join(own, name)),
      ...[own, common].map((folder) => join(folder, 'reftable', 'tables.list')),
      join(common, 'packed-refs'),
      join(common, 'logs', STASH),
      ...filesUnder(join(common, 'refs')),
      ...listNames(join(common, 'worktrees')).map((name) => join(common, 'worktrees', name, 'HEAD')),
      ...settingsIn(common),
    ];
    return files
      .flatMap((path) => {
        const stats = statOf(path);
        return stats ? [path, stats.ino, stats.size, stats.ctimeMs] : [];
      })
      .join('\0');
  }

  /** In a linked worktree or a submodule, `.git` is a file that says where git's folder is. */
  #folders(): { own: string; common: string } {
    const pointer = /^gitdir: (.+)/.exec(readTextOrEmpty(join(this.top, '.git')))?.[1];
    const named = resolve(this.top, pointer ?? '.git');
    const own = existsSync(named) ? realpathSync.native(named) : named;
    return { own, common: resolve(own, readTextOrEmpty(join(own, 'commondir')).trim()) };
  }
}

function settingsIn(gitFolder: string): string[] {
  const hooks = filesUnder(join(gitFolder, 'hooks')).filter((path) => !path.endsWith('.sample'));
  return [join(gitFolder, 'config'), join(gitFolder, 'info', 'exclude'), ...hooks];
}

function filesUnder(folder: string): string[] {
  return (direntsIn(folder) ?? []).flatMap((entry) =>
    entry.isDirectory() ? filesUnder(join(folder, entry.name)) : join(folder, entry.name),
  );
}
