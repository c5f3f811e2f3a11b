// A seeded repository with a stash and uncommitted work, and a session whose worktree holds work to merge into it.
import { execFileSync } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { startInWorktree } from '../../../src/app/worktree-sessions.ts';
import { createAgent } from '../../../src/index.ts';
import { scriptedModel } from '../../../src/testing/index.ts';
import type { Random } from '../random.ts';
import { type Disk, type Entry, put, readDisk } from './disk.ts';

export const SESSION = 'work';
export const SILENT = { warn() {} };

type Edits = [path: string, entry?: Entry][];

export const file = (content: string, isExecutable = false): Entry => ({ kind: 'file', content, isExecutable });
export const filesIn = (top: string): Disk => readDisk(top, (path) => path === '.git');

export function git(top: string, ...args: string[]): string {
  const env = { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: '1', GIT_OPTIONAL_LOCKS: '0' };
  return execFileSync('git', args, { cwd: top, env, encoding: 'utf8', stdio: 'pipe' });
}

const shared = (first: string, last: string): Entry => file(`${first}\n2\n3\n4\n5\n${last}\n`);

const COMMITTED = ['edited', 'gone/file', 'becomes-folder', 'becomes-file/inner', 'script', 'becomes-link', 'mine'];
const POSIX_WORK: Edits[] = [
  [['script', file('script\n', true)]],
  [['becomes-link', { kind: 'link', content: 'edited' }]],
];
const WORK: Edits[] = [
  [['new/deep/añadido 1', file('\xff\0\r\n')]],
  [['gone']],
  [['becomes-folder'], ['becomes-folder/inner', file('inner\n')]],
  [['becomes-file', file('flat\n')]],
  ...(process.platform === 'win32' ? [] : POSIX_WORK),
];
const USER_EDITS: Edits[] = [[['mine', file('unstaged\n')]], [['mine']], [['notes/untracked', file('note\n')]]];

/** `extras` is how many changes the session makes beside its two edits. */
export async function createProject(root: string, random: Random, extras: number) {
  const [top, model] = [join(root, 'project'), join(root, 'model')];
  const place = { home: join(root, 'home'), store: 'file' as const };
  const apply = (folder: string, edits: Edits): void => {
    for (const [path, entry] of edits) put(folder, path, entry);
  };
  mkdirSync(top);
  git(top, 'init', '--quiet', '--template=');
  const config = { 'user.name': 'Test', 'user.email': 'test@localhost', 'commit.gpgSign': 'false' };
  for (const [name, value] of Object.entries(config)) git(top, 'config', name, value);
  for (const path of COMMITTED) put(top, path, file(`${path}\n`));
  put(top, 'shared', shared('1', '6'));
  git(top, 'add', '.');
  git(top, 'commit', '--quiet', '-m', 'Start');
  put(top, 'mine', file('stashed\n'));
  git(top, 'stash');
  put(top, 'staged', file('staged\n'));
  git(top, 'add', 'staged');

  const unused = [...WORK];
  const chosen = Array.from({ length: extras }, () => unused.splice(random.between(0, unused.length - 1), 1));
  const edits: Edits = [['edited', file('by the session\n')], ...chosen.flat(2)];
  const worktree = await startInWorktree(place, SESSION, { dir: top }, SILENT, async ({ dir }) => {
    await createAgent({ model: scriptedModel(['Done.']), ...place }).run('Work.', { session: SESSION }).result;
    apply(dir, [...edits, ['shared', shared('session', '6')]]);
    return dir;
  });
  const last = random.pick(['6', 'user']);
  apply(top, [['shared', shared('1', last)], ...random.pick(USER_EDITS)]);

  // The merged folder is worked out from the edits, so that it owes nothing to the code under test.
  const before = filesIn(top);
  apply(model, [...before, ...edits, ['shared', shared('session', last)]]);
  const merged = filesIn(model);
  put(root, 'model');
  return { top, place, worktree, before, merged, work: filesIn(worktree) };
}
