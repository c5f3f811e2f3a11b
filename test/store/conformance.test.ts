// What every store must do within one process.

import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { hostname } from 'node:os';
import { dirname, isAbsolute, join, relative } from 'node:path';
import { describe, expect, test, vi } from 'vitest';
import { type Entry, FORMAT } from '../../src/core/events.ts';
import { sha256 } from '../../src/util/hash.ts';
import { entries } from './entries.ts';
import { bytesIn, filesIn, KINDS, leaseOf, newHome, onWindows, open, storeError, tamper, write } from './support.ts';

const letter = (id: string, text = id) => ({ kind: 'letter', id, text }) as const;

describe.each(KINDS)('the %s store', (kind) => {
  // For what only a store in a folder has to do.
  const inDatabase = kind === 'postgres';

  test('creates nothing until something is written', async () => {
    const home = newHome();
    const store = await open(kind, home);
    expect(await store.sessions()).toEqual([]);
    expect(await store.read('s')).toEqual({ entries: [], tornBytes: 0 });
    expect(await store.owner('s')).toBeUndefined();
    expect(await store.inbox.read('s')).toEqual([]);
    expect(await store.blobs.get(sha256(''))).toBeUndefined();
    expect(await store.readCapture('s', 1)).toEqual({ problem: 'is missing' });
    expect([await store.remove('s'), await store.sweep(Infinity)]).toEqual([true, { blobs: 0, bytes: 0 }]);
    await store.close();
    expect(fs.existsSync(home)).toBe(false);
  });

  test.skipIf(inDatabase)('changes no stored file by reading', async () => {
    const home = newHome();
    await write(kind, home, 's', entries(1, 3));
    // SQLite's `-shm` file is memory that connections share, and holds nothing stored.
    const look = () =>
      filesIn(home).map(({ name, stats }) => [name, stats.size, name.endsWith('-shm') || stats.mtimeMs]);
    const before = look();
    const store = await open(kind, home);
    expect([await store.sessions(), (await store.read('s')).entries, await store.owner('s')]).toEqual([
      ['s'],
      entries(1, 3),
      undefined,
    ]);
    await store.close();
    expect(look()).toEqual(before);
  });

  test('shows each append to a reader that was opened before the store existed', async () => {
    const home = newHome();
    const reader = await open(kind, home);
    await reader.read('s');
    const lease = await leaseOf(await open(kind, home));
    for (let last = 0; last < 1800; last += 600) {
      await lease.append(entries(last + 1, 600), last === 0);
      expect((await reader.read('s', last)).entries).toEqual(entries(last + 1, 600));
      expect((await reader.read('s', last + 600)).entries).toEqual([]);
    }
    expect((await reader.read('s', 1795)).entries).toEqual(entries(1796, 5));
    expect((await reader.read('s')).entries).toEqual(entries(1, 1800));
  });

  test('gives any text back as it was', async () => {
    const home = newHome();
    const written = entries(1, 2, `\0\n\r\u2028'"\\ ,"more":true}\n; DROP TABLE entries; 🧗${'x'.repeat(3_000_000)}`);
    await write(kind, home, 's', written);
    expect((await (await open(kind, home)).read('s')).entries).toEqual(written);
  });

  test('refuses the whole of an append that would leave a gap or a repeat', async () => {
    const store = await open(kind);
    const lease = await leaseOf(store);
    await lease.append(entries(1, 2), true);
    for (const wrong of [entries(2, 1), entries(4, 1), [...entries(3, 1), ...entries(5, 1)]]) {
      await expect(lease.append(wrong, true)).rejects.toMatchObject(storeError(/has seq/));
    }
    await Promise.all([lease.append(entries(3, 1), false), lease.append(entries(4, 1), false), lease.append([], true)]);
    expect((await store.read('s')).entries).toEqual(entries(1, 4));
  });

  test('refuses a journal of a newer format, wherever the reading starts', async () => {
    const home = newHome();
    await write(kind, home, 's', [{ ...entries(1, 1)[0], format: FORMAT + 1 } as Entry, ...entries(2, 2)]);
    const store = await open(kind, home);
    for (const afterSeq of [0, 2]) {
      await expect(store.read('s', afterSeq)).rejects.toMatchObject(storeError(/newer Belay.*format 3.*Upgrade/));
    }
  });

  test('keeps awkward ids apart, on file systems that ignore case or reserve names too', async () => {
    const ids = ['demo', 'Demo', 'DEMO', 'con', 'nul', '__proto__', '-', '007', '7', 'x'.repeat(100), '../up'];
    const home = newHome();
    for (const id of ids) await write(kind, home, id, entries(1, 2, id));
    const store = await open(kind, home);
    expect((await store.sessions()).sort()).toEqual(ids.toSorted());
    for (const id of ids) expect((await store.read(id)).entries).toEqual(entries(1, 2, id));
    if (inDatabase) return;
    const paths = ids.map((id) => relative(join(home, kind), store.capturePath(id, 1)).toLowerCase());
    expect(new Set(paths).size).toBe(ids.length);
    for (const path of paths) expect(path).not.toMatch(/\.\.|[\\/](con|nul)[.\\/]/);
  });

  test('gives the lease to one handle at a time, with a rising fence, and lists no empty session', async () => {
    const home = newHome();
    const stores = await Promise.all([1, 2, 3, 4].map(() => open(kind, home)));
    const leases = (await Promise.all(stores.map((store) => store.acquire('s')))).filter(
      (lease) => lease !== undefined,
    );
    expect(leases).toHaveLength(1);
    expect(await stores[0].acquire('s')).toBeUndefined();
    expect(await stores[1].owner('s')).toEqual({ pid: process.pid, birth: expect.any(String), host: hostname() });
    expect(await stores[1].sessions()).toEqual([]);

    await leases[0].release();
    const next = await leaseOf(stores[2]);
    expect(next.fence).toBeGreaterThan(leases[0].fence);
    await expect(leases[0].append(entries(1, 1), true)).rejects.toMatchObject(storeError(/no longer holds the lease/));
    await leases[0].release();
    expect(await stores[1].owner('s')).toBeDefined();
    await stores[2].close();
    expect(await stores[1].owner('s')).toBeUndefined();
  });

  test.runIf(process.platform === 'linux')('leaves no file open, however many handles come and go', async () => {
    const home = newHome();
    const lasting = await open(kind, home);
    await leaseOf(lasting, 'lasting');
    const countOpen = () => fs.readdirSync('/proc/self/fd').length;
    const before = countOpen();
    for (let seq = 1; seq <= 30; seq++) await write(kind, home, 's', entries(seq, 1));
    expect(countOpen()).toBeLessThan(before + 5);
    await lasting.close();
    expect(countOpen()).toBeLessThan(before);
  });

  test.skipIf(inDatabase)('takes little more room than its entries once closed', async () => {
    const home = newHome();
    const appends = entries(1, 1500).map(({ seq }) => entries(seq, 1, 'x'.repeat(seq % 3 ? 100 : 1024)));
    await write(kind, home, 's', ...appends);
    expect(bytesIn(home)).toBeLessThan(1.5 * JSON.stringify(appends).length);
  });

  test.skipIf(onWindows || inDatabase)('keeps everything in one folder, private to its owner', async () => {
    const home = newHome();
    const store = await open(kind, home);
    await (await leaseOf(store)).append(entries(1, 1), true);
    await store.blobs.put(Buffer.from('blob'));
    await store.writeCapture('s', 1, Buffer.from('{}'));
    await store.claim('key', { session: 's', holder: 'h' });
    await store.inbox.post('s', { kind: 'halt' });
    expect(fs.readdirSync(home)).toEqual([kind]);
    for (const { name, stats } of filesIn(dirname(home))) {
      expect(stats.mode & 0o777, name).toBe(stats.isDirectory() ? 0o700 : 0o600);
    }
  });

  test.skipIf(inDatabase)('says what is in the way where its folder cannot be made', async () => {
    const home = newHome();
    fs.writeFileSync(home, '');
    await expect((await open(kind, home)).acquire('s')).rejects.toMatchObject(storeError(/in the way/));
  });

  test.skipIf(onWindows || inDatabase)(
    'reads a capture only from a regular file of bounded size, and writes over anything',
    async () => {
      const store = await open(kind);
      const [path, other] = [store.capturePath('s', 1), store.capturePath('s', 2)];
      const bytes = Buffer.from('{"task":"climb"}');
      await store.writeCapture('s', 2, bytes);
      const damages = {
        'is missing': () => {},
        'is a link': () => fs.symlinkSync(other, path),
        'is a folder': () => fs.mkdirSync(join(path, 'inner'), { recursive: true }),
        'is not a regular file': () => execFileSync('mkfifo', [path]),
        'is larger than 128 MB': () => {
          fs.writeFileSync(path, '');
          fs.truncateSync(path, 2 ** 32);
        },
      };
      for (const [problem, damage] of Object.entries(damages)) {
        damage();
        expect(await store.readCapture('s', 1)).toEqual({ problem });
        await store.writeCapture('s', 1, Buffer.from(problem));
        expect(await store.readCapture('s', 1)).toEqual({ bytes: Buffer.from(problem) });
        fs.rmSync(path);
      }
      expect([isAbsolute(path), await store.readCapture('s', 2)]).toEqual([true, { bytes }]);
    },
  );

  test.skipIf(onWindows)('knows its outputs from its other files, whichever links lead there', async () => {
    const home = newHome();
    fs.mkdirSync(home);
    fs.symlinkSync(home, `${home}-link`);
    const store = await open(kind, `${home}-link`);
    const [output, planted, capture] = [
      store.outputPath('s', '../c1'),
      store.outputPath('s', 'c2'),
      store.capturePath('s', 1),
    ];
    expect(store.sessionOfOutput(output)).toBe('s');
    await store.writeCapture('s', 1, Buffer.from('{}'));
    fs.mkdirSync(dirname(output), { recursive: true });
    fs.writeFileSync(output, '');
    fs.symlinkSync(inDatabase ? home : capture, planted);
    const paths = [
      fs.realpathSync(output),
      planted,
      capture,
      `${dirname(output)}/../capture-1.json`,
      join(home, 'outputs', 'x'),
    ];
    expect(paths.map((path) => store.sessionOfOutput(path))).toEqual(['s', ...Array(4).fill(undefined)]);
  });

  test('lets only the holder change or free a claim, and keeps it when the session goes', async () => {
    const store = await open(kind);
    const [first, second] = [
      { session: 's', holder: 'a' },
      { session: 't', holder: 'b' },
    ];
    const key = 'refund/../\0:17';
    expect([await store.claim(key, first), await store.claim(key, second)]).toEqual([first, first]);
    expect(await store.claim(key.toUpperCase(), second)).toEqual(second);
    expect(await store.updateClaim(key, 'b', undefined)).toBe(false);
    expect(await store.updateClaim(key, 'a', { ...first, result: 'paid' })).toBe(true);
    await store.remove('s');
    await store.sweep(Infinity);
    expect(await store.claim(key, second)).toEqual({ ...first, result: 'paid' });
    expect([await store.updateClaim(key, 'a', undefined), await store.updateClaim(key, 'a', first)]).toEqual([
      true,
      false,
    ]);
    expect(await store.claim(key, second)).toEqual(second);
  });

  test('keeps notices in order and once each, whoever holds the lease', async () => {
    const home = newHome();
    const [owner, sender] = [await open(kind, home), await open(kind, home)];
    await leaseOf(owner);
    const letters = [...'zyxwvutsrqpo'].map((id) => letter(`../${id}`, `\0\n'"\\ 🧗 \ud800 ${id}`));
    for (const notice of [...letters, { kind: 'halt' } as const]) await sender.inbox.post('s', notice);
    await sender.inbox.post('s', { kind: 'halt' });
    await sender.inbox.post('s', letter(letters[1].id, 'again'));
    await sender.inbox.post('S', letter('other'));
    await owner.inbox.withdraw('s', letters[0]);
    await owner.inbox.withdraw('s', letters[0]);
    await owner.inbox.withdraw('s', letter('other'));
    await sender.close();

    expect(await owner.inbox.read('s')).toEqual([
      letter(letters[1].id, 'again'),
      ...letters.slice(2),
      { kind: 'halt' },
    ]);
    expect([await owner.inbox.read('S'), await owner.sessions()]).toEqual([[letter('other')], []]);
  });

  test('shows a watcher what is posted later, until it stops watching', async () => {
    const home = newHome();
    const [store, sender] = [await open(kind, home), await open(kind, home)];
    const [gone, lasting] = [vi.fn(), vi.fn()];
    const leaving = new AbortController();
    store.inbox.watch('s', gone, leaving.signal);
    store.inbox.watch('s', lasting, new AbortController().signal);
    leaving.abort();
    await sender.inbox.post('s', letter('a'));
    await vi.waitFor(() => expect(lasting).toHaveBeenCalledWith([letter('a')]), 30_000);
    expect(gone).not.toHaveBeenCalled();
  });

  test('removes a session with its files unless it has an owner, and gives the space back', async () => {
    const home = newHome();
    await write(kind, home, 'before', entries(1, 2));
    const [store, reader] = [await open(kind, home), await open(kind, home)];
    const lease = await leaseOf(store);
    await lease.append(entries(1, 200, 'x'.repeat(10_000)), true);
    await write(kind, home, 'after', entries(1, 2));
    await store.writeCapture('s', 1, Buffer.from('{}'));
    fs.mkdirSync(dirname(store.outputPath('s', 'c1')), { recursive: true });
    fs.writeFileSync(store.outputPath('s', 'c1'), 'long');
    await store.inbox.post('s', { kind: 'halt' });
    expect([await store.remove('s'), (await reader.read('s')).entries.length]).toEqual([false, 200]);

    await lease.release();
    expect(await store.remove('s')).toBe(true);
    await store.sweep(0);
    expect((await store.sessions()).sort()).toEqual(['after', 'before']);
    expect(await store.readCapture('s', 1)).toEqual({ problem: 'is missing' });
    expect(await store.inbox.read('s')).toEqual([]);
    expect(fs.existsSync(dirname(dirname(store.outputPath('s', 'c1'))))).toBe(false);
    expect(bytesIn(home)).toBeLessThan(100_000);
    const reserves = filesIn(home).filter(({ name }) => name.endsWith('reserve'));
    expect(reserves.map(({ stats }) => stats.size)).toEqual(kind === 'postgres' ? [] : [256 * 1024]);

    await write(kind, home, 's', entries(1, 201));
    expect((await reader.read('s', 200)).entries).toEqual(entries(201, 1));
  });

  test('never gives out a damaged blob, and heals it when it is put again', async () => {
    const home = newHome();
    const { blobs } = await open(kind, home);
    const bytes = Buffer.from([0, 255, 10]);
    const hash = await blobs.put(bytes);
    expect([hash, await blobs.get(hash), await blobs.get('../blobs')]).toEqual([sha256(bytes), bytes, undefined]);
    await tamper(kind, home, hash, 'rot');
    expect(await blobs.get(hash)).toBeUndefined();
    expect(await blobs.get(await blobs.put(bytes))).toEqual(bytes);
  });

  test('sweeps only the blobs that are old and that no journal names', async () => {
    const home = newHome();
    const store = await open(kind, home);
    const hashes = await Promise.all(
      ['named', 'glued', 'put again', 'stale'].map((text) => store.blobs.put(Buffer.from(text))),
    );
    for (const hash of hashes) await tamper(kind, home, hash, 'age');
    await write(kind, home, 's', entries(1, 1, `see ${hashes[0]}`));
    await write(kind, home, 't', entries(1, 1, `\u001b${hashes[1]}ff`));
    const since = Date.now();
    await store.blobs.put(Buffer.from('put again'));
    expect(await store.sweep(since)).toEqual({ blobs: 1, bytes: 'stale'.length });
    const left = await Promise.all(hashes.map(store.blobs.get));
    expect(left.map((bytes) => bytes !== undefined)).toEqual([true, true, true, false]);
  });
});
