// What each store makes of files that a crash, a disk or a person has changed.
import fs from 'node:fs';
import { join } from 'node:path';
import { DatabaseSync } from '@photostructure/sqlite';
import { describe, expect, test } from 'vitest';
import { entries } from './entries.ts';
import { filesIn, type Kind, leaseOf, newHome, open, storeError, write } from './support.ts';

async function expectNothingSwept(kind: Kind, home: string, { isReadable = true } = {}) {
  const store = await open(kind, home);
  const hash = await store.blobs.put(Buffer.from('perhaps named'));
  if (isReadable) expect(await store.sweep(Infinity)).toEqual({ blobs: 0, bytes: 0 });
  else await expect(store.sweep(Infinity)).rejects.toMatchObject(storeError(/damaged/));
  expect(await store.blobs.get(hash)).toBeDefined();
}

describe('the file store', () => {
  async function journal() {
    const home = newHome();
    await write('file', home, 'my-id', entries(1, 2), entries(3, 2));
    const [{ path }] = filesIn(home).filter(({ name }) => name.endsWith('.jsonl'));
    return { home, path, bytes: fs.readFileSync(path) };
  }

  test('keeps one entry a line, in a file with the id in its path', async () => {
    const { path, bytes } = await journal();
    expect(path).toContain('my-id');
    expect(
      bytes
        .toString()
        .trimEnd()
        .split('\n')
        .map((line) => JSON.parse(line)),
    ).toMatchObject(entries(1, 4));
  });

  test('reports an append that is torn at any byte, and cuts it off before the next', async () => {
    const { home, path, bytes } = await journal();
    const second = bytes.indexOf('{"seq":3');
    for (let length = 0; length < bytes.length; length++) {
      fs.writeFileSync(path, bytes.subarray(0, length));
      const [kept, tornBytes] = length < second ? [0, length] : [2, length - second];
      const store = await open('file', home);
      expect(await store.read('my-id')).toEqual({ entries: entries(1, kept), tornBytes });
      expect([await store.sessions(), fs.statSync(path).size]).toEqual([kept ? ['my-id'] : [], length]);
      await (await leaseOf(store, 'my-id')).append(entries(kept + 1, 1), false);
      expect(await store.read('my-id')).toEqual({ entries: entries(1, kept + 1), tornBytes: 0 });
      await store.close();
    }
  });

  test.each([
    ['is not JSON', (line: string) => line.slice(0, 20)],
    ['is not JSON', (line: string) => line.replace('Gr', '\xff')],
    ['is not JSON', (line: string) => `\n${line}`],
    ['is not an object', () => '[2]'],
    ['has seq 3, not 2', (_: string, lines: string[]) => lines[2]],
    ['has seq 1, not 2', (_: string, lines: string[]) => lines[0]],
    ['lacks its type', () => '{"seq":2}'],
  ])('names a line in the middle that %s, and never writes after it', async (problem, damage) => {
    const { home, path, bytes } = await journal();
    const lines = bytes.toString('latin1').split('\n');
    const damaged = Buffer.from(lines.with(1, damage(lines[1], lines)).join('\n'), 'latin1');
    fs.writeFileSync(path, damaged);
    const store = await open('file', home);
    const error = storeError(`${path} is damaged: line 2 ${problem}`);
    await expect(store.read('my-id')).rejects.toMatchObject(error);
    await expect(write('file', home, 'my-id', entries(5, 1))).rejects.toMatchObject(error);
    await expectNothingSwept('file', home);
    expect([await store.sessions(), fs.readFileSync(path)]).toEqual([['my-id'], damaged]);
    expect([await store.remove('my-id'), await store.sessions()]).toEqual([true, []]);
  });

  test('never takes a damaged claim for a free key', async () => {
    const home = newHome();
    const store = await open('file', home);
    await store.claim('key', { session: 's', holder: 'a' });
    fs.writeFileSync(filesIn(join(home, 'file', 'claims'))[0].path, '');
    await expect(store.claim('key', { session: 's', holder: 'b' })).rejects.toMatchObject(
      storeError(/claim .* is damaged/),
    );
  });
});

describe('the SQLite store', () => {
  async function database() {
    const home = newHome();
    await write('sqlite', home, 's', entries(1, 40, 'x'.repeat(1000)));
    return { home, path: join(home, 'sqlite', 'belay.db') };
  }

  function change(path: string, sql: string) {
    const connection = new DatabaseSync(path);
    connection.exec(sql);
    connection.close();
  }

  test.each([
    ['is not JSON', "UPDATE entries SET entry = '{' WHERE entry ->> 'seq' = 2"],
    ['is not JSON', "UPDATE entries SET entry = '' WHERE entry ->> 'seq' = 2"],
    ['is not an object', "UPDATE entries SET entry = 'null' WHERE entry ->> 'seq' = 2"],
    ['has seq 3, not 2', "DELETE FROM entries WHERE entry ->> 'seq' = 2"],
  ])('names an entry that %s', async (problem, sql) => {
    const { home, path } = await database();
    change(path, sql);
    const error = storeError(`session s in ${path} is damaged: entry 2 ${problem}`);
    await expect((await open('sqlite', home)).read('s')).rejects.toMatchObject(error);
    await expectNothingSwept('sqlite', home);
  });

  test.each([
    ['whose header is overwritten', (bytes: Buffer) => bytes.fill('rot', 0, 100)],
    ['whose last pages are overwritten', (bytes: Buffer) => bytes.fill('rot', bytes.length - 12_288)],
    ['that is cut short', (bytes: Buffer) => bytes.subarray(0, bytes.length / 2)],
  ])('reports a database %s', async (_, damage) => {
    const { home, path } = await database();
    fs.writeFileSync(path, damage(fs.readFileSync(path)));
    await expect((await open('sqlite', home)).read('s')).rejects.toMatchObject(storeError(/database is damaged/));
    await expectNothingSwept('sqlite', home, { isReadable: false });
  });

  test('neither reads nor changes a database with a newer schema', async () => {
    const { home, path } = await database();
    change(path, 'PRAGMA user_version = 2');
    const before = fs.readFileSync(path);
    const store = await open('sqlite', home);
    for (const use of [
      () => store.sessions(),
      () => store.acquire('s'),
      () => store.claim('key', { session: 's', holder: 'a' }),
    ]) {
      await expect(use()).rejects.toMatchObject(storeError(/newer Belay/));
    }
    await store.close();
    expect(fs.readFileSync(path).equals(before)).toBe(true);
  });

  test('leaves all that it has in the database file, a copy of which is read without creating anything', async () => {
    const { path } = await database();
    const home = newHome();
    fs.cpSync(path, join(home, 'sqlite', 'belay.db'));
    expect((await (await open('sqlite', home)).read('s')).entries).toHaveLength(40);
    expect([fs.statSync(`${path}-wal`).size, fs.readdirSync(join(home, 'sqlite'))]).toEqual([0, ['belay.db']]);
  });

  test('reads while another connection writes, and holds its own writes until that one is done', async () => {
    const { home, path } = await database();
    const store = await open('sqlite', home);
    const other = new DatabaseSync(path);
    other.exec('BEGIN IMMEDIATE; DELETE FROM entries');
    const waiting = store.claim('key', { session: 's', holder: 'a' });
    await new Promise((resolve) => setImmediate(resolve));
    expect((await (await open('sqlite', home)).read('s')).entries).toHaveLength(40);
    other.close();
    expect((await waiting).holder).toBe('a');
  });
});
