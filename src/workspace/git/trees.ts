// Records the files of a working tree as git trees, and compares and merges those trees.
//
// They go into a bare repository of Belay's own, so the user's gets no objects and no refs. It borrows the objects that
// the user's already has. Its attributes switch off every conversion, so a tree holds each file byte for byte.

import { randomUUID } from 'node:crypto';
import { existsSync, lstatSync, type Stats } from 'node:fs';
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { devNull } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { type GitOptions, git, gitLine, gitList, runGit } from './run.ts';

/** A file or a link. `mode` is git's, or the file's own where that is known. */
export interface FileVersion {
  id: string;
  mode: number;
}

/** `path` starts at the top of the working tree, with forward slashes. A missing version means no file. */
export interface FileChange {
  path: string;
  before?: FileVersion;
  after?: FileVersion;
}

export interface MergedTree {
  tree: string;
  /** The tree holds these with conflict markers, where they are text. */
  conflicts: string[];
}

export const LINK_MODE = 0o120000;

const NO_CONVERSIONS = '* -text -eol -filter -ident -working-tree-encoding\n';
/** A repository that a command made can name a program for fetching the objects that it lacks. */
const NO_FETCHING: GitOptions = { env: { GIT_ALLOW_PROTOCOL: '' } };
const IDENTITY = ['-c', 'user.name=Belay', '-c', 'user.email=belay@localhost'];

export const reversed = (changes: readonly FileChange[]): FileChange[] =>
  changes.map(({ path, before, after }) => ({ path, before: after, after: before }));

export const gitMode = (mode: number): string =>
  (mode & 0o170000) === LINK_MODE ? '120000' : mode & 0o100 ? '100755' : '100644';

export const isSameVersion = (a?: FileVersion, b?: FileVersion): boolean =>
  a?.id === b?.id && gitMode(a?.mode ?? 0) === gitMode(b?.mode ?? 0);

export class TreeStore {
  readonly #gitDir: string;

  constructor(gitDir: string) {
    this.#gitDir = gitDir;
  }

  /** Makes the repository, unless it is there. `top` is the user's working tree. */
  async create(top: string): Promise<void> {
    const format = await gitLine(top, ['rev-parse', '--show-object-format']);
    const objects = resolve(top, await gitLine(top, ['rev-parse', '--git-path', 'objects']));
    await mkdir(join(this.#gitDir, 'info'), { recursive: true, mode: 0o700 });
    await this.#git(['init', '--quiet', '--bare', '--template=', `--object-format=${format}`]);
    await writeFile(join(this.#gitDir, 'info', 'attributes'), NO_CONVERSIONS);
    await writeFile(join(this.#gitDir, 'objects', 'info', 'alternates'), `${objects}\n`);
  }

  /** The files that git tracks or would add, including those of submodules and nested repositories. */
  async listFiles(top: string): Promise<string[]> {
    const args = ['ls-files', '-z', '--cached', '--others', '--exclude-standard'];
    const names = await gitList(top, args, existsSync(join(top, '.git')) ? NO_FETCHING : this.#options(top));
    const files: string[] = [];
    for (const name of new Set(names)) {
      const isNested = statOf(join(top, name))?.isDirectory() && !names.some((each) => each.startsWith(`${name}/`));
      if (!isNested) files.push(name);
      else for (const inner of await this.listFiles(join(top, name))) files.push(`${name.replace(/\/$/, '')}/${inner}`);
    }
    return files;
  }

  /** A tree of those of `paths` that are files or links in `top` now. */
  record(top: string, paths: Iterable<string>): Promise<string> {
    const present = presentFiles(top, paths);
    return this.#withIndex(async (env) => {
      const stdin = present.map((path) => `${path}\0`).join('');
      await git(top, ['update-index', '--add', '-z', '--stdin'], { stdin, env: { ...this.#options(top).env, ...env } });
    });
  }

  /** `tree` with each of these paths at its `after`. */
  async withChanges(tree: string, changes: readonly FileChange[]): Promise<string> {
    if (changes.length === 0) return tree;
    return this.#withIndex(async (env) => {
      await this.#git(['read-tree', tree], { env });
      await this.#git(['update-index', '-z', '--index-info'], { env, stdin: indexInfo(changes) });
    });
  }

  pathsOf(tree: string): Promise<string[]> {
    return gitList(this.#gitDir, ['ls-tree', '-r', '-z', '--name-only', tree], this.#options());
  }

  changes(from: string, to: string): Promise<FileChange[]> {
    return changesBetween(this.#gitDir, from, to, this.#options());
  }

  /** A patch for `git apply`. */
  patch(from: string, to: string): Promise<Buffer> {
    return this.#git(['-c', 'core.quotePath=false', 'diff-tree', '-p', '--binary', '--find-renames', from, to]);
  }

  read({ id }: FileVersion): Promise<Buffer> {
    return this.#git(['cat-file', 'blob', id]);
  }

  /** Conflict markers name the sides `session` and `folder`. Where a file can have none, the session's is kept. */
  async merge(base: string, session: string, folder: string): Promise<MergedTree> {
    if (base === folder) return { tree: session, conflicts: [] };
    const sides = await commitSides(this.#gitDir, base, [session, folder], this.#options());
    // Files, since `update-ref` leaves a lock behind if it is killed. Only the session's lease holder gets here.
    await writeFile(join(this.#gitDir, 'refs', 'heads', 'session'), `${sides[0]}\n`);
    await writeFile(join(this.#gitDir, 'refs', 'heads', 'folder'), `${sides[1]}\n`);
    return mergeCommits(this.#gitDir, ['session', 'folder'], this.#options());
  }

  /** Copies the borrowed objects of these trees that `HEAD` doesn't hold, since `git gc` in `top` may delete those. */
  async keep(top: string, trees: readonly string[]): Promise<void> {
    const head = await gitLine(top, ['rev-parse', 'HEAD^{tree}']);
    const stdin = `${[...trees, `^${head}`].join('\n')}\n`;
    const args = ['pack-objects', '--quiet', '--revs', '--window=0', '--non-empty'];
    await this.#git([...args, join(this.#gitDir, 'objects', 'pack', 'pack')], { stdin });
  }

  #withIndex(fill: (env: NodeJS.ProcessEnv) => Promise<void>): Promise<string> {
    return treeOfIndex(this.#gitDir, this.#gitDir, fill, this.#options());
  }

  #options(workTree?: string): GitOptions {
    const ownSettingsOnly = { GIT_CONFIG_GLOBAL: devNull, GIT_CONFIG_NOSYSTEM: '1' };
    return { env: { GIT_DIR: this.#gitDir, GIT_WORK_TREE: workTree, ...ownSettingsOnly } };
  }

  #git(args: string[], { env, stdin }: GitOptions = {}): Promise<Buffer> {
    return git(this.#gitDir, args, { stdin, env: { ...this.#options().env, ...env } });
  }
}

/** The tree of a temporary index in `scratch`, which `fill` reaches through the variables that it is given. */
export async function treeOfIndex(
  cwd: string,
  scratch: string,
  fill: (env: NodeJS.ProcessEnv) => Promise<void>,
  options: GitOptions = {},
): Promise<string> {
  const env = { GIT_INDEX_FILE: join(scratch, `index-${randomUUID()}`) };
  try {
    await fill(env);
    return await gitLine(cwd, ['write-tree'], { env: { ...options.env, ...env } });
  } finally {
    await rm(env.GIT_INDEX_FILE, { force: true });
  }
}

/** Input for `update-index --index-info`. Removals go first, so that a file can take a folder's place. */
export function indexInfo(changes: readonly FileChange[]): string {
  const removed = changes.flatMap(({ path, before, after }) => (!after && before ? `0 ${before.id}\t${path}\0` : []));
  const added = changes.flatMap(({ path, after }) => (after ? `${gitMode(after.mode)} ${after.id}\t${path}\0` : []));
  return [...removed, ...added].join('');
}

export async function changesBetween(
  cwd: string,
  from: string,
  to: string,
  options?: GitOptions,
): Promise<FileChange[]> {
  const fields = await gitList(cwd, ['diff-tree', '-r', '-z', '--no-renames', from, to], options);
  const version = (mode = '', id = ''): FileVersion | undefined =>
    /^0+$/.test(id) ? undefined : { id, mode: Number.parseInt(mode, 8) };
  const changes: FileChange[] = [];
  for (let at = 0; at < fields.length; at += 2) {
    const [oldMode, newMode, oldId, newId] = fields[at]?.slice(1).split(' ') ?? [];
    changes.push({ path: fields[at + 1] ?? '', before: version(oldMode, oldId), after: version(newMode, newId) });
  }
  return changes;
}

/** `merge-tree` takes commits, so each side becomes a child of a commit of `base`. */
export async function commitSides(cwd: string, base: string, sides: string[], options?: GitOptions): Promise<string[]> {
  const commit = (...args: string[]): Promise<string> =>
    gitLine(cwd, [...IDENTITY, 'commit-tree', '-m', 'merge', ...args], options);
  const parent = await commit(base);
  return Promise.all(sides.map((tree) => commit('-p', parent, tree)));
}

export async function mergeCommits(cwd: string, sides: string[], options?: GitOptions): Promise<MergedTree> {
  // A file that one side adds to a folder that the other has renamed stays where it was put.
  const args = [
    '-c',
    'merge.directoryRenames=false',
    'merge-tree',
    '--write-tree',
    '-z',
    '--name-only',
    '--no-messages',
  ];
  const { stdout } = await runGit(cwd, [...args, ...sides], { ...options, alsoAccepts: 1 });
  const [tree = '', ...conflicts] = stdout.toString().split('\0').filter(Boolean);
  return { tree, conflicts: [...new Set(conflicts)] };
}

/** Those of `paths` that are files or links in `top`, and are reached through no link. */
export function presentFiles(top: string, paths: Iterable<string>): string[] {
  const folders = new Map([['.', true]]);
  function isFolder(path: string): boolean {
    if (!folders.has(path)) folders.set(path, isFolder(dirname(path)) && !!statOf(join(top, path))?.isDirectory());
    return folders.get(path) === true;
  }
  return [...new Set(paths)].filter((path) => {
    const stats = isFolder(dirname(path)) ? statOf(join(top, path)) : undefined;
    return stats?.isFile() || stats?.isSymbolicLink();
  });
}

export function statOf(path: string): Stats | undefined {
  try {
    return lstatSync(path);
  } catch (error) {
    if (['ENOENT', 'ENOTDIR'].includes((error as NodeJS.ErrnoException).code ?? '')) return undefined;
    throw error;
  }
}
