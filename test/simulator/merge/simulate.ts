// Crashes a merge, its taking back and its undo after each write, repeats the command, and checks what is left.
import assert from 'node:assert/strict';
import { existsSync, mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { mergeWorktree, undoMerge } from '../../../src/app/merge.ts';
import type { Worktree } from '../../../src/app/worktree.ts';
import { worktreeOf } from '../../../src/app/worktree-sessions.ts';
import { Random } from '../random.ts';
import { crashesOf, type Disk, put, readDisk, restore } from './disk.ts';
import { createProject, file, filesIn, git, SESSION, SILENT } from './project.ts';

export interface Options {
  commit?: boolean;
  /** How many changes the session makes beside its two edits. */
  extras?: number;
  /** Plays every crash of the undisturbed merge, and of the others only the first in each stage. */
  isQuick?: boolean;
  /** Spoils what a crash left, to show that the checks notice. */
  sabotage?(worktree: Worktree): Promise<void>;
  trace?(line: string): void;
}

/** Throws at the first guarantee that is broken. The tally names each crash by its command and the stage it was in. */
export async function simulateMerge(seed: number, options: Options = {}) {
  const root = realpathSync.native(mkdtempSync(join(tmpdir(), 'belay-merge-')));
  try {
    const tally = await play(root, seed, options);
    return { tally, crashes: [...tally.values()].reduce((sum, times) => sum + times, 0) };
  } finally {
    rmSync(root, { recursive: true, force: true, maxRetries: 5 });
  }
}

async function play(root: string, seed: number, options: Options): Promise<Map<string, number>> {
  const random = new Random(seed);
  const { commit = random.chance(0.5), extras = random.between(1, 4) } = options;
  const { top, place, worktree, before, merged, work } = await createProject(root, random, extras);
  const open = (): Worktree => worktreeOf(place, SESSION, SILENT) ?? assert.fail('The record is gone.');
  const merge = async (): Promise<string> => (await mergeWorktree(open(), { commit })).outcome;
  const repository = () => ({
    history: git(top, 'log', '--format=%T %s'),
    index: git(top, 'ls-files', '--stage'),
    stash: git(top, 'stash', 'list', '--format=%H'),
  });
  const staged = (): string => git(top, 'diff-index', '--cached', 'HEAD');
  const [original, originallyStaged] = [repository(), staged()];

  function checkMerged(files: Disk): void {
    assert.deepEqual(filesIn(top), files, 'The folder is not wholly merged.');
    const now = repository();
    if (commit) {
      assert.equal(now.history.replace(/^\w+ Work\.\n/, 'new\n'), `new\n${original.history}`, 'Not one new commit.');
      assert.equal(git(top, 'show', 'HEAD:edited', 'HEAD:mine'), 'by the session\nmine\n', 'The commit is wrong.');
      assert.deepEqual([staged(), now.stash], [originallyStaged, original.stash], 'The index or stash has changed.');
    } else assert.deepEqual(now, original, 'The branch, index or stash has changed.');
    const leftOver = [worktree, join(open().storage, 'removed'), join(top, '.git', 'worktrees', SESSION)];
    assert.deepEqual(leftOver.filter(existsSync), [], 'A worktree is left.');
  }

  function checkUnmerged(files: Disk): void {
    assert.deepEqual(filesIn(top), files, 'The folder is not wholly as it was.');
    assert.deepEqual(repository(), original, 'The branch, index or stash has changed.');
    assert.deepEqual(filesIn(worktree), work, "The session's work is lost.");
  }

  const tally = new Map<string, number>();
  async function afterEach(command: string, crashes: Disk[], repeat: () => Promise<void>): Promise<void> {
    for (const [point, disk] of crashes.entries()) {
      restore(root, disk);
      const { pending, state } = open().record;
      const what = `${command}, crashed in ${pending?.kind ?? state}`;
      if (options.isQuick && command !== 'merge' && tally.has(what)) continue;
      const where = `Seed ${seed}${commit ? ' with --commit' : ''}, ${what}, point ${point + 1}`;
      options.trace?.(where);
      await options.sabotage?.(open());
      await repeat().catch((cause: Error) => {
        throw new Error(`${where}: ${cause.message}`, { cause });
      });
      assert.equal(open().record.pending, undefined, `${where}: work is still pending.`);
      tally.set(what, (tally.get(what) ?? 0) + 1);
    }
  }

  const inMerge = await crashesOf(root, merge);
  checkMerged(merged);
  const afterMerge = readDisk(root);
  await afterEach('merge', inMerge, async () => {
    assert.equal(await merge(), 'merged');
    checkMerged(merged);
  });

  // Between the crash and the repeat, the user rewrites a file of the merge: if there is one, one that it has yet to write.
  const mine = file('written after the crash\n');
  const withMine = (files: Disk, path: string): Disk => new Map(files).set(path, mine);
  await afterEach('merge and an edit', inMerge, async () => {
    const now = filesIn(top);
    const unwritten = ['edited', 'shared'].filter((path) => !isDeepStrictEqual(now.get(path), merged.get(path)));
    const path = unwritten.length > 0 ? random.pick(unwritten) : 'edited';
    put(top, path, mine);
    if ((await merge()) === 'conflict') return checkUnmerged(withMine(before, path));
    assert.deepEqual(unwritten, [], `The session's work on ${path} is lost.`);
    checkMerged(withMine(merged, path));
  });

  // The merge has the most to take back when the user edits the last file that it writes.
  const path = 'shared';
  const last = inMerge.findLast((disk) => isDeepStrictEqual(disk.get(`project/${path}`), before.get(path)));
  restore(root, last ?? assert.fail('No crash left a file unwritten.'));
  put(top, path, mine);
  await afterEach('taking back', await crashesOf(root, merge), async () => {
    assert.equal(await merge(), 'conflict', `The session's work on ${path} is lost.`);
    checkUnmerged(withMine(before, path));
  });

  // A git that is killed while it moves the branch leaves its lock behind.
  await afterEach('merge and a locked branch', commit ? inMerge.slice(0, 1) : [], async () => {
    put(top, `.git/${git(top, 'symbolic-ref', 'HEAD').trim()}.lock`, file(''));
    await assert.rejects(merge, /taken back/);
    checkUnmerged(before);
  });

  restore(root, afterMerge);
  const undo = async (): Promise<void> => assert.deepEqual((await undoMerge(open()))?.conflicts, []);
  const inUndo = await crashesOf(root, undo);
  checkUnmerged(before);
  await afterEach('undo', inUndo, async () => {
    await undo();
    checkUnmerged(before);
  });
  return tally;
}
