// A session's worktree: making it, reading the work in it, writing to it and to the user's folder, and removing it.
// Each write is first stored as `pending` in the record, and `settle` is the one way to do it, after a crash too.

import { randomUUID } from 'node:crypto';
import { existsSync, mkdirSync, realpathSync } from 'node:fs';
import { mkdir, rename, rm } from 'node:fs/promises';
import { dirname, join, relative, sep } from 'node:path';
import type { StoreLocation } from '../api/services.ts';
import { BelayError, messageOf } from '../core/errors.ts';
import type { CommandResult } from '../core/ports/process.ts';
import { type SessionTree, treeChanges } from '../core/session-tree.ts';
import { distrustPrograms } from '../exec/environment.ts';
import { endOrphans } from '../exec/processes.ts';
import { namesIn } from '../store/disk.ts';
import { isWithin } from '../system/paths.ts';
import { mergesFolder, worktreesFolder } from '../system/worktrees.ts';
import { logChanges } from '../workspace/changes/other-sessions.ts';
import { logPosition } from '../workspace/changes/shared-log.ts';
import { applyChanges, withPermissions } from '../workspace/git/apply.ts';
import { moveRef } from '../workspace/git/commit.ts';
import { type FileChange, isSameVersion, presentFiles, reversed, statOf, TreeStore } from '../workspace/git/trees.ts';
import {
  addWorktree,
  copyFiles,
  listIgnored,
  listMatching,
  removeWorktree,
  topOfRepository,
  worktreeFolder,
} from '../workspace/git/worktree.ts';
import type { Settings } from './settings/validate.ts';
import { runInWorkspace } from './workspace-command.ts';
import {
  type Merge,
  type Pending,
  readRecord,
  sessionsWithWorktrees,
  tryReadRecord,
  type WorktreeRecord,
  withLock,
  writeRecord,
} from './worktree-record.ts';

/** How a front end hears of the work, and stops it. */
export interface Reporter {
  warn(message: string): void;
  /** Says what takes time. */
  progress?(message: string): void;
  signal?: AbortSignal;
}

/** The state of a worktree's files, as trees. */
export interface Work {
  /** All that is there. */
  files: string;
  /** The same, without the changes that aren't the session's work. */
  work: string;
  setAside: string[];
}

/** An agent should have the same instructions, skills and settings in a worktree, even where git ignores them. */
const ALWAYS_COPIED = ['AGENTS.md', 'CLAUDE.md', 'belay.json', '.mcp.json', '.belay', '.agents', '.claude'];
const ALWAYS_COPIED_FOLDERS = ['skills', 'commands', 'agents'];
const SETUP_TIMEOUT_MS = 1_800_000;

export class Worktree {
  readonly place: StoreLocation;
  readonly reporter: Reporter;
  readonly trees: TreeStore;
  /** The top of the worktree. */
  readonly folder: string;
  /** Holds the record, the trees, and the ignored files that a merge has set aside. */
  readonly storage: string;
  record: WorktreeRecord;

  constructor(place: StoreLocation, record: WorktreeRecord, reporter: Reporter) {
    mkdirSync(place.home, { recursive: true, mode: 0o700 });
    const home = realpathSync.native(place.home);
    this.place = place;
    this.record = record;
    this.reporter = reporter;
    this.folder = worktreeFolder(home, record.session);
    this.storage = join(mergesFolder(home), record.session);
    this.trees = new TreeStore(join(this.storage, 'trees'));
    // Git runs outside the sandbox, and so must be no program that a command has left in a folder on the PATH.
    distrustPrograms([record.top, worktreesFolder(home), join(home, 'sandbox')]);
  }

  /** Where a path of the user's working tree is in the worktree. Any other path stays as it is. */
  counterpartOf(path: string): string {
    const real = existsSync(path) ? realpathSync.native(path) : path;
    const isOwn = isWithin(this.record.top, real) && !isWithin(this.folder, real);
    return isOwn ? join(this.folder, relative(this.record.top, real)) : path;
  }

  /** The settings of a run in the worktree, from those of one in the user's folder. */
  settingsFrom<Given extends Settings>(settings: Given): Given {
    const addDir = settings.addDir?.map((folder) => this.counterpartOf(folder));
    return { ...settings, dir: this.counterpartOf(this.record.dir), ...(addDir && { addDir }) };
  }

  get setAsideFolder(): string {
    return join(this.storage, 'ignored');
  }

  async save(changes: Partial<WorktreeRecord>): Promise<void> {
    const record = { ...this.record, ...changes };
    await writeRecord(this.place.home, record);
    this.record = record;
  }

  reload(): void {
    this.record = readRecord(this.place.home, this.record.session) ?? this.record;
  }

  /** Makes the worktree from the user's folder as it is now, and puts earlier work back if the record has any. */
  async open(settings: Settings): Promise<void> {
    const { top, work } = this.record;
    await this.checkRepository();
    await this.save({ state: 'opening' });
    await this.trees.create(top);
    const { base, copy, copied, paths } = await this.withFolderLock(() => this.#copyFolder(settings));
    await mkdir(this.counterpartOf(this.record.dir), { recursive: true });

    let files = copy;
    if (settings.worktreeSetup) {
      await this.#setUp(settings, settings.worktreeSetup);
      files = await this.trees.record(this.folder, [...paths, ...(await this.trees.listFiles(this.folder))]);
    }
    const prepared = await this.trees.changes(base, files);
    const provided = await listIgnored(this.folder);
    if (work) {
      await applyChanges(this.trees, this.folder, await this.changesIn(this.folder, files, work, top));
      await applyChanges(this.trees, this.folder, prepared);
      await moveMissing(this.setAsideFolder, this.folder);
    } else await this.trees.keep(top, [base]);
    await this.save({ state: 'open', work: undefined, prepared, provided, ...(!work && { base, copied }) });
  }

  async #copyFolder({ worktreeCopy = [] }: Settings) {
    const { top, dir } = this.record;
    await removeWorktree(top, this.folder);
    await addWorktree(top, this.folder);
    const listed = new Set(await this.#listUserFiles());
    const ignored = new Set(await listIgnored(top));
    const patterns = ALWAYS_COPIED.flatMap((name) =>
      /^\.\w+$/.test(name) ? ALWAYS_COPIED_FOLDERS.map((kind) => `/${name}/${kind}`) : `/${name}`,
    );
    const matching = await listMatching(dir, [...patterns, ...worktreeCopy.map((each) => each.replace(/^\.\//, '/'))]);
    const extra = matching
      .map((path) => pathIn(top, join(dir, path)))
      .filter((path) => !listed.has(path) && !this.#isInHome(path));
    const copied = extra.filter((path) => ignored.has(path));
    try {
      await copyFiles(top, this.folder, presentFiles(top, [...listed, ...extra]));
    } catch (cause) {
      throw new BelayError('refused', `Can't copy ${top} to its worktree: ${messageOf(cause)}.`, { cause });
    }
    const odd = [...listed].filter(isUnreadableName);
    if (odd.length > 0)
      this.reporter.warn(`These aren't in the worktree, as their names aren't UTF-8: ${odd.join(', ')}.`);

    // The copy is recorded, and not the original, which the user may be changing. Only links can differ between them.
    const paths = [...listed, ...copied];
    const copy = await this.trees.record(this.folder, paths);
    const links = paths.filter((path) => statOf(join(this.folder, path))?.isSymbolicLink());
    const originals =
      links.length > 0
        ? await this.trees.changes(await this.trees.record(this.folder, links), await this.trees.record(top, links))
        : [];
    return { base: await this.trees.withChanges(copy, originals), copy, copied, paths };
  }

  async #setUp(settings: Settings, line: string): Promise<void> {
    this.reporter.progress?.(`Setting up the worktree: ${line}`);
    const command = { line, timeoutMs: SETUP_TIMEOUT_MS, marker: randomUUID() };
    const result = await runInWorkspace(this.place, this.settingsFrom(settings), 'command', command, this.reporter);
    if (result.exitCode !== 0) throw new BelayError('refused', `worktreeSetup ${describeEnding(result)}`);
  }

  async #listUserFiles(): Promise<string[]> {
    return (await this.trees.listFiles(this.record.top)).filter((path) => !this.#isInHome(path));
  }

  /** Belay's home may lie inside the repository, as it does where the user's home folder is one. */
  #isInHome(path: string): boolean {
    const home = dirname(dirname(this.storage));
    return isWithin(this.record.top, home) && isWithin(home, join(this.record.top, path));
  }

  async checkRepository(): Promise<void> {
    const { top, session } = this.record;
    if ((await topOfRepository(top)) === top) return;
    throw new BelayError('refused', `${session} was started in ${top}, which is no longer a git repository.`);
  }

  checkIsThere(): void {
    if (existsSync(join(this.folder, '.git'))) return;
    const { session } = this.record;
    throw new BelayError('refused', `The worktree of ${session}, ${this.folder}, is gone. Use discard to forget it.`);
  }

  /** Files that git ignores count as work only if a file tool changed them. `sessions` says which those are. */
  async readWork(sessions: SessionTree): Promise<Work> {
    const { base, prepared, copied } = this.record;
    this.checkIsThere();
    const edited = [...sessions.values()]
      .flatMap(({ runs }) => runs.flatMap((run) => treeChanges(run.changes)))
      .filter(({ by, internal, path }) => by === 'edit' && !internal && isWithin(this.folder, path))
      .map(({ path }) => pathIn(this.folder, path));
    const listed = await this.trees.listFiles(this.folder);
    const files = await this.trees.record(this.folder, [...listed, ...(await this.trees.pathsOf(base)), ...edited]);
    const changes = await this.trees.changes(base, files);
    const byPreparing = new Map(prepared.map(({ path, after }) => [path, after]));
    const setAside = changes.filter(({ path }) => copied.includes(path) && !edited.includes(path));
    const unchanged = changes.filter(
      ({ path, after }) => byPreparing.has(path) && isSameVersion(byPreparing.get(path), after),
    );
    const work = await this.trees.withChanges(files, reversed([...setAside, ...unchanged]));
    return { files, work, setAside: setAside.map(({ path }) => path) };
  }

  /** The user's folder as a tree. A file that it ignores is there too if one of `others` has that path. */
  async readFolder(...others: string[]): Promise<string> {
    const known = await Promise.all(others.map((tree) => this.trees.pathsOf(tree)));
    return this.trees.record(this.record.top, [...(await this.#listUserFiles()), ...known.flat()]);
  }

  /** The changes that take `folder` from one tree to another. New files get the permissions that `source` has. */
  async changesIn(folder: string, from: string, to: string, source: string): Promise<FileChange[]> {
    return withPermissions(await this.trees.changes(from, to), folder, source);
  }

  /** What git ignores in the worktree that wasn't there when it was made. */
  async newIgnored(): Promise<string[]> {
    return (await listIgnored(this.folder)).filter((path) => !this.record.provided.includes(path));
  }

  /** Keeps out other sessions that write the user's folder or copy it, and first finishes what they left half done. */
  withFolderLock<T>(work: () => Promise<T>): Promise<T> {
    const { home } = this.place;
    return withLock(home, `files ${this.record.top}`, this.reporter, async () => {
      for (const session of sessionsWithWorktrees(home)) {
        const record = tryReadRecord(home, session);
        if (record?.top !== this.record.top || !writesFolder(record.pending)) continue;
        const other = session === this.record.session ? this : new Worktree(this.place, record, this.reporter);
        other.record = record;
        const what = record.pending?.kind === 'undo' ? 'An undo of the merge' : 'A merge';
        const isDone = await other.#settleFolder();
        this.reporter.warn(
          `${what} of ${session} was cut off, and has now been ${isDone ? 'finished' : 'taken back'}.`,
        );
      }
      return work();
    });
  }

  /** Writes to the user's folder, under its lock. False if it was taken back, as the user changed a file meanwhile. */
  async writeFolder(pending: Extract<Pending, { kind: 'merge' | 'undo' }>): Promise<boolean> {
    await this.save({ pending });
    return this.#settleFolder();
  }

  async #settleFolder(): Promise<boolean> {
    const { top, pending, session } = this.record;
    const write = (changes: FileChange[]): Promise<string[]> => {
      // A command of a run in that folder must not take these changes for its own.
      const paths = changes.map(({ path }) => join(top, path));
      logChanges(this.place.home, session, logPosition(this.place.home), paths);
      return applyChanges(this.trees, top, changes);
    };
    if (pending?.kind === 'merge') {
      const { merge } = pending;
      let isDone = false;
      try {
        isDone = pending.isWritten || (await write(merge.changes)).length === 0;
        if (isDone && merge.commit) {
          // Once the branch may have moved, an edit to a merged file must no longer take the merge back.
          await this.save({ pending: { ...pending, isWritten: true } });
          isDone = await moveRef(top, merge.commit);
        }
      } catch (error) {
        isDone = false;
        this.reporter.warn(`The merge can't be finished: ${messageOf(error)}`);
      }
      if (isDone)
        await this.save({
          state: 'merged',
          merge,
          conflicts: undefined,
          refused: undefined,
          pending: { kind: 'close' },
        });
      else await this.save({ pending: { kind: 'abort', merge } });
      return isDone || this.#settleFolder();
    }
    if (pending?.kind === 'abort') {
      await write(reversed(pending.merge.changes));
      await this.save({ pending: undefined });
      return false;
    }
    if (pending?.kind === 'undo') {
      const { merge, changes } = pending;
      await this.#takeBackCommit(merge);
      const left = await write(changes);
      if (left.length > 0) this.reporter.warn(`These have changed in the meantime, and were left: ${left.join(', ')}.`);
      const { base, work, how } = merge;
      await this.save({ state: 'opening', base, work, merge: undefined, undone: how, pending: undefined });
    }
    return true;
  }

  async #takeBackCommit({ commit }: Merge): Promise<void> {
    if (!commit) return;
    const { ref, from, to, index } = commit;
    if (await moveRef(this.record.top, { ref, from: to, to: from, index: reversed(index) })) return;
    const name = ref.replace('refs/heads/', '');
    this.reporter.warn(`The commit ${to.slice(0, 7)} stays, as ${name} has moved on or another branch is checked out.`);
  }

  /** Does whatever the record has as pending. The caller holds the session's lease. */
  async settle(): Promise<void> {
    this.reload();
    if (writesFolder(this.record.pending)) await this.withFolderLock(async () => this.reload());
    const { pending } = this.record;
    if (pending?.kind === 'check') {
      await endOrphans(pending.marker, []);
      await applyChanges(this.trees, this.folder, reversed(pending.changes));
      await this.save({ pending: undefined });
    } else if (pending?.kind === 'sync') {
      await applyChanges(this.trees, this.folder, pending.changes);
      await this.save({ base: pending.base, conflicts: pending.conflicts, pending: undefined });
    } else if (pending?.kind === 'close') await this.#close();
  }

  async #close(): Promise<void> {
    const { state, merge, top } = this.record;
    const removed = join(this.storage, 'removed');
    if (state === 'merged' && merge && existsSync(this.folder)) {
      const merged = new Set(merge.how.branch ? [] : await this.trees.pathsOf(merge.work));
      const ignored = (await this.newIgnored()).filter((path) => !merged.has(path));
      for (const path of [...ignored, ...merge.setAside].filter((each) => statOf(join(this.folder, each)))) {
        const kept = join(this.setAsideFolder, path);
        await rm(kept, { recursive: true, force: true });
        await mkdir(dirname(kept), { recursive: true });
        await rename(join(this.folder, path), kept);
      }
    }
    // One step, so that a crash never leaves half a worktree to be read as work.
    if (existsSync(this.folder)) await rename(this.folder, removed);
    await withLock(this.place.home, `files ${top}`, {}, () => removeWorktree(top, this.folder));
    await removeWorktree(top, removed);
    if (state === 'discarded' && !merge) await rm(join(this.storage, 'trees'), { recursive: true, force: true });
    await this.save({ pending: undefined });
  }

  /** Removes the worktree and all that is stored about it. */
  async erase(): Promise<void> {
    const { top } = this.record;
    await withLock(this.place.home, `files ${top}`, {}, () => removeWorktree(top, this.folder));
    await removeWorktree(top, this.storage);
  }
}

const writesFolder = (pending: Pending | undefined): boolean =>
  pending?.kind === 'merge' || pending?.kind === 'abort' || pending?.kind === 'undo';

const pathIn = (top: string, path: string): string => relative(top, path).replaceAll(sep, '/');

/** Bytes that aren't UTF-8 are read as the replacement character, so such a name leads to no file. */
export const isUnreadableName = (path: string): boolean => path.includes('\uFFFD');

/** Moves what `from` holds into `to`, wherever `to` has nothing. */
async function moveMissing(from: string, to: string): Promise<void> {
  for (const name of namesIn(from)) {
    const [source, target] = [join(from, name), join(to, name)];
    if (!statOf(target)) await rename(source, target);
    else if (statOf(source)?.isDirectory() && statOf(target)?.isDirectory()) await moveMissing(source, target);
  }
}

/** The rest of a sentence about a command that didn't exit 0. */
export function describeEnding({ ended, exitCode, output }: CommandResult): string {
  const how = {
    exited: `failed with exit code ${exitCode}`,
    timed_out: 'timed out',
    aborted: 'was stopped',
    unstartable: "couldn't be started",
  }[ended];
  return `${how}.\n${output}`.trimEnd();
}
