import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { lstatSync, readdirSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, inject, onTestFinished } from 'vitest';
import type { Entry } from '../../src/core/events.ts';
import type { Store } from '../../src/core/ports/store.ts';
import { openStore } from '../../src/store/open.ts';
import { builtProgram } from '../support/build.ts';
import { scratch } from '../support/scratch.ts';
import type { Actions } from './puppet.ts';

export type Kind = 'sqlite' | 'file' | 'postgres';
/** `npm run test:fleet` provides a server, and runs the conformance suite on that alone. */
export const KINDS: Kind[] = inject('postgres') ? ['postgres'] : ['sqlite', 'file'];
export const onWindows = process.platform === 'win32';

/** A home that doesn't exist yet. */
export const newHome = () => join(scratch(), 'home');

const databases = new Map<string, Promise<string>>();

/** Each home stands for a database of its own. */
async function choiceOf(kind: Kind, home: string) {
  if (kind !== 'postgres') return kind;
  const { newDatabase } = await import('../fleet/servers.ts');
  const database = databases.get(home) ?? newDatabase(inject('postgres'));
  databases.set(home, database);
  return database;
}

/** Goes behind the store's back, to give a blob other bytes or to make it old. */
export async function tamper(kind: Kind, home: string, hash: string, how: 'rot' | 'age') {
  const path = join(home, kind, 'blobs', hash);
  if (kind !== 'postgres') return how === 'rot' ? writeFileSync(path, 'rot') : utimesSync(path, 1, 1);
  const { sql } = await import('../fleet/servers.ts');
  const change = how === 'rot' ? "bytes = 'rot'" : 'put_at_ms = 1000';
  await sql(await choiceOf(kind, home), `UPDATE belay.blobs SET ${change} WHERE hash = $1`, hash);
}

export async function open(kind: Kind, home = newHome()) {
  const store = await openStore(await choiceOf(kind, home), home);
  onTestFinished(() => store.close());
  return store;
}

export async function leaseOf(store: Store, session = 's') {
  const lease = await store.acquire(session);
  if (!lease) throw new Error(`Session ${session} has an owner.`);
  return lease;
}

/** Writes and closes, as a finished run does. */
export async function write(kind: Kind, home: string, session: string, ...appends: Entry[][]) {
  const store = await openStore(await choiceOf(kind, home), home);
  try {
    const lease = await leaseOf(store, session);
    for (const entries of appends) await lease.append(entries, false);
  } finally {
    await store.close();
  }
}

export const storeError = (message: RegExp | string) => ({
  name: 'BelayError',
  code: 'store',
  message: typeof message === 'string' ? expect.stringContaining(message) : expect.stringMatching(message),
});

export function filesIn(folder: string) {
  return readdirSync(folder, { recursive: true, encoding: 'utf8' })
    .sort()
    .map((name) => ({ name, path: join(folder, name), stats: lstatSync(join(folder, name)) }));
}

/** Without the reserve for a full disk, whose size is fixed. */
export const bytesIn = (folder: string) =>
  filesIn(folder).reduce(
    (sum, { name, stats }) => sum + (stats.isFile() && !name.endsWith('reserve') ? stats.size : 0),
    0,
  );

const PUPPET = await builtProgram(new URL('puppet.ts', import.meta.url));

/** Another process. With `fileBlocks`, no file that it writes can grow past that many blocks of 512 bytes. */
export function puppet({ fileBlocks }: { fileBlocks?: number } = {}) {
  const node = [process.execPath, PUPPET];
  const [program, ...args] = fileBlocks ? ['sh', '-c', `ulimit -f ${fileBlocks} && exec "$@"`, 'sh', ...node] : node;
  const child = spawn(program, args, { stdio: ['ignore', 'pipe', 'inherit', 'ipc'] });
  const closed = once(child, 'close');
  const kill = async () => {
    child.kill('SIGKILL');
    await closed;
  };
  onTestFinished(kill);
  return {
    child,
    kill,
    async ask<Name extends keyof Actions>(action: Name, ...args: Parameters<Actions[Name]>) {
      child.send([action, args]);
      const [{ value, error }] = await once(child, 'message');
      if (error) throw Object.assign(new Error(), error);
      return value as Awaited<ReturnType<Actions[Name]>>;
    },
  };
}
