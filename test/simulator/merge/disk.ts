// What a killed process would leave on disk. The work runs once, and its folder is copied each time that it has changed,
// so no `catch` or `finally` gets to tidy up what a copy holds.
import childProcess from 'node:child_process';
import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import { dirname, join } from 'node:path';

export interface Entry {
  kind: 'file' | 'link' | 'folder';
  /** A file's bytes as Latin-1, or a link's target. */
  content?: string;
  isExecutable?: boolean;
}

/** By relative path, with each folder before what it holds. */
export type Disk = Map<string, Entry>;

export function readDisk(top: string, skips: (path: string) => boolean = () => false): Disk {
  const disk: Disk = new Map();
  function visit(prefix: string): void {
    for (const name of fs.readdirSync(join(top, prefix))) {
      const [path, file] = [prefix + name, join(top, prefix, name)];
      if (skips(path)) continue;
      const stats = fs.lstatSync(file);
      if (stats.isSymbolicLink()) disk.set(path, { kind: 'link', content: fs.readlinkSync(file) });
      else if (stats.isFile()) {
        disk.set(path, {
          kind: 'file',
          content: fs.readFileSync(file, 'latin1'),
          isExecutable: !!(stats.mode & 0o100),
        });
      } else {
        disk.set(path, { kind: 'folder' });
        visit(`${path}/`);
      }
    }
  }
  visit('');
  return disk;
}

/** Without an entry, the path is removed. */
export function put(top: string, path: string, entry?: Entry): void {
  const file = join(top, path);
  fs.rmSync(file, { recursive: true, force: true });
  if (!entry) return;
  const { kind, content = '', isExecutable } = entry;
  fs.mkdirSync(kind === 'folder' ? file : dirname(file), { recursive: true });
  if (kind === 'link') fs.symlinkSync(content, file);
  if (kind === 'file') fs.writeFileSync(file, content, { encoding: 'latin1', mode: isExecutable ? 0o755 : 0o644 });
}

const LEASE = /\/lease-\d+$/;

export function restore(top: string, disk: Disk): void {
  put(top, '.', { kind: 'folder' });
  // A lease ends with its holder. Here the holder is this process, which lives on, so the lease is emptied.
  for (const [path, entry] of disk) put(top, path, LEASE.test(path) ? { kind: 'file' } : entry);
}

/** A change to these alone is no new crash point: locks, git objects that nothing names yet, and Belay's scratch files. */
const INCIDENTAL = /\/(locks|objects|trees|lease-\d+|index-[\w-]+)$|^home\/.*\.tmp$/;
const WRITES = ['open', 'rename', 'rm', 'rmdir', 'mkdir', 'symlink', 'copyFile', 'writeFile'];

/** Runs `work`, and returns each state of `top` between its first write and its last. Git's commands are single steps. */
export async function crashesOf(top: string, work: () => Promise<unknown>): Promise<Disk[]> {
  const state = (): string => JSON.stringify([...readDisk(top, (path) => INCIDENTAL.test(path))]);
  const crashes: Disk[] = [];
  let last = state();
  function look(): void {
    const now = state();
    if (now !== last) crashes.push(readDisk(top));
    last = now;
  }
  // Calls that overlap count as one step, since a copy taken during a write would depend on timing.
  let running = 0;
  const begin = (): unknown => running++ === 0 && look();
  const promises = fs.promises as unknown as Record<string, (...args: unknown[]) => Promise<unknown>>;
  const originals = { ...promises };
  const { execFile } = childProcess;
  for (const name of WRITES) {
    promises[name] = async (...args) => {
      begin();
      return originals[name]?.(...args).finally(() => running--);
    };
  }
  childProcess.execFile = ((...args: Parameters<typeof execFile>) => {
    begin();
    return execFile(...args).once('exit', () => running--);
  }) as typeof execFile;
  syncBuiltinESMExports();
  try {
    await work();
  } finally {
    for (const name of WRITES) Object.assign(promises, { [name]: originals[name] });
    childProcess.execFile = execFile;
    syncBuiltinESMExports();
  }
  if (state() === last) crashes.pop();
  return crashes;
}
