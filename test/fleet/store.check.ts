// What the PostgreSQL store must do beyond the conformance suite.
import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { type AddressInfo, connect, createServer } from 'node:net';
import pg from 'pg';
import { describe, expect, inject, onTestFinished, test, vi } from 'vitest';
import { openStore } from '../../src/store/open.ts';
import { entries } from '../store/entries.ts';
import { leaseOf, newHome, puppet, storeError } from '../store/support.ts';
import { cli } from '../support/cli.ts';
import { call, startProvider } from '../support/provider.ts';
import { freePort, newDatabase, PASSWORD, sql } from './servers.ts';

const PATIENTLY = { timeout: 60_000, interval: 100 };

async function open(url: string) {
  const store = await openStore(url, newHome());
  onTestFinished(() => store.close());
  return store;
}

/** Stands before the server. Told to, it lets the next statement that holds some text commit, and cuts off the answer. */
async function cutter(url: string) {
  const proxy = { url, cutAfter: '', cuts: 0 };
  const server = createServer((client) => {
    const upstream = connect(Number(new URL(url).port), '127.0.0.1');
    let isDoomed = false;
    client.on('data', (data) => {
      if (proxy.cutAfter && data.includes(proxy.cutAfter)) [isDoomed, proxy.cutAfter] = [true, ''];
      upstream.write(data);
    });
    upstream.on('data', (data) => {
      if (!isDoomed) return client.write(data);
      // "Ready for query" follows the commit.
      if (!data.includes('Z\0\0\0\x05I')) return;
      proxy.cuts++;
      client.destroy();
    });
    client.on('error', () => {}).on('close', () => upstream.destroy());
    upstream.on('error', () => {}).on('close', () => client.destroy());
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => void server.close());
  return Object.assign(proxy, { url: url.replace(/:\d+\//, `:${(server.address() as AddressInfo).port}/`) });
}

describe('the PostgreSQL store', () => {
  test('makes its tables once when many start at once, and none for a reader', async () => {
    const url = await newDatabase(inject('postgres'));
    // Each URL has a pool of its own, as each process has.
    const stores = await Promise.all([1, 2, 3, 4, 5, 6].map((n) => open(`${url}?application_name=p${n}`)));
    expect(await stores[0].sessions()).toEqual([]);
    expect(await sql(url, "SELECT FROM pg_namespace WHERE nspname = 'belay'")).toEqual([]);
    await Promise.all(stores.map(async (store, n) => (await leaseOf(store, `s${n}`)).append(entries(1, 1), true)));
    expect(await stores[0].sessions()).toHaveLength(6);

    await sql(url, 'INSERT INTO belay.versions VALUES (99)');
    await expect((await open(url)).acquire('s')).rejects.toMatchObject(storeError(/newer Belay/));
  });

  test('serves three hundred runs with nine connections', async () => {
    const url = await newDatabase(inject('postgres'));
    const stores = await Promise.all(Array.from({ length: 300 }, () => open(url)));
    await Promise.all(stores.map(async (store, n) => (await leaseOf(store, `s${n}`)).append(entries(1, 1), true)));
    const others = 'SELECT FROM pg_stat_activity WHERE datname = current_database() AND application_name = $1';
    expect(await sql(url, others, 'belay')).toHaveLength(9);
  });

  test('puts the writers of a tree in one order, which is the order in which a reader finds them', async () => {
    const proxy = await cutter(await newDatabase(inject('postgres')));
    const stores = await Promise.all([0, 1, 2].map((n) => open(`${proxy.url}?application_name=p${n}`)));
    const leases = await Promise.all(stores.map((store, n) => leaseOf(store, `s${n}`)));
    const write = async (lease) => {
      const written = [];
      for (let seq = 1; seq < 40; seq += 2) written.push(...(await lease.appendInTree('s0', entries(seq, 2))));
      return written;
    };
    const writing = Promise.all(leases.map(write));
    const ordersNow = async () =>
      (await sql(proxy.url, "SELECT (entry::json->>'order')::int AS n FROM belay.entries ORDER BY 1")).map(
        ({ n }) => n,
      );
    let orders = [];
    while (orders.length < 120) {
      orders = await ordersNow();
      expect(orders).toEqual(orders.map((_, n) => n + 1));
    }
    const written = await writing;
    proxy.cutAfter = 'in doubt';
    written[1].push(...(await leases[1].appendInTree('s0', entries(41, 1, 'in doubt'))));
    expect([proxy.cuts, written[1].at(-1).order]).toEqual([1, 121]);
    for (const n of [0, 1, 2]) expect((await stores[0].read(`s${n}`)).entries).toEqual(written[n]);
  });

  test('reads the inboxes of all runs with one query', async () => {
    const url = await newDatabase(inject('postgres'));
    const stores = await Promise.all(Array.from({ length: 200 }, () => open(url)));
    await stores[0].inbox.post('s7', { kind: 'halt' });
    const query = vi.spyOn(pg.Pool.prototype, 'query');
    onTestFinished(() => query.mockRestore());
    const watching = new AbortController();
    const heard = await new Promise((resolve) => {
      for (const [n, { inbox }] of stores.entries())
        inbox.watch(`s${n}`, (found) => resolve([n, found]), watching.signal);
    });
    watching.abort();
    expect([heard, query.mock.calls.length]).toEqual([[7, [{ kind: 'halt' }]], 1]);
  });

  test('settles an append and a claim whose commit was in doubt', async () => {
    const proxy = await cutter(await newDatabase(inject('postgres')));
    const store = await open(proxy.url);
    const lease = await leaseOf(store);
    proxy.cutAfter = 'in doubt';
    await lease.append(entries(1, 2, 'in doubt'), true);
    await lease.append(entries(3, 1), true);
    expect((await store.read('s')).entries).toEqual([...entries(1, 2, 'in doubt'), ...entries(3, 1)]);

    await store.claim('key', { session: 's', holder: 'first' });
    proxy.cutAfter = 'second';
    expect(await store.updateClaim('key', 'first', { session: 's', holder: 'second' })).toBe(true);
    expect(proxy.cuts).toBe(2);
  });

  test('knows a dead owner by its lock, and fences one that was frozen', async () => {
    const url = await newDatabase(inject('postgres'));
    const store = await open(url);
    const [dead, frozen] = [puppet(), puppet()];
    await Promise.all([dead, frozen].map(({ ask }) => ask('open', url, newHome())));
    await dead.ask('acquire', 'dead');
    await frozen.ask('acquire', 'frozen');
    await frozen.ask('append', 1, 1);
    expect([await store.acquire('dead'), await store.owner('dead')]).toMatchObject([
      undefined,
      { pid: dead.child.pid },
    ]);
    await dead.kill();
    await vi.waitFor(() => leaseOf(store, 'dead'), PATIENTLY);

    frozen.child.kill('SIGSTOP');
    const lease = await vi.waitFor(() => leaseOf(store, 'frozen'), PATIENTLY);
    frozen.child.kill('SIGCONT');
    await expect(frozen.ask('append', 2, 1, 'late')).rejects.toMatchObject(storeError(/no longer holds/));
    await lease.append(entries(2, 1), true);
    expect((await store.read('frozen')).entries).toEqual(entries(1, 2));
  });
});

describe('--store postgres://…', () => {
  test('serves every command from any home, and never shows or stores the password', async () => {
    const url = await newDatabase(inject('postgres'));
    const provider = await startProvider([
      call('read', { path: '.env' }),
      call('shell', { command: 'echo new > a.txt' }),
      'Done.',
    ]);
    const { run, start, dir, root } = cli({ url: provider.url, files: { '.env': `DATABASE=${url}` } });
    const paused = await run('run', 'Write', '--model', 'openai/m', '--session', 's', '--store', url);
    expect(paused.code).toBe(3);
    expect(paused.stderr).toMatch(/belay resume s --approve --store '?postgres:\/\/belay@127/);

    const env = { BELAY_HOME: `${root}/elsewhere`, PGPASSWORD: PASSWORD };
    const elsewhere = (...args: string[]) => start([...args, '--store', url.replace(/:[^:]*@/, '@')], { env }).done;
    const resumed = await elsewhere('resume', 's', '--approve');
    expect([resumed.code, resumed.stdout]).toEqual([0, 'Done.\n']);
    const jobs = await Promise.all(
      ['sessions', 'log s', 'inspect s', 'audit s', 'diff s'].map((line) =>
        run(...line.split(' '), '--json', '--store', url),
      ),
    );
    expect(jobs.map(({ code }) => code)).toEqual([0, 0, 0, 0, 0]);
    expect(jobs[0].json()).toMatchObject([{ session: 's', state: 'completed' }]);
    expect(jobs[1].stdout).toContain('DATABASE=[redacted key]');
    expect(jobs[4].stdout).toContain('+new');
    expect(JSON.stringify([paused, resumed, ...jobs].map((job) => job.stdout + job.stderr))).not.toContain('7f3a91c2');

    expect((await run('undo', 's', '--yes', '--store', url)).code).toBe(0);
    expect(readdirSync(dir)).toEqual(['.env']);
    expect((await run('prune', '--older-than', '0', '--json', '--store', url)).json()).toMatchObject([
      { sessions: ['s'] },
    ]);
    const rows = ['sessions', 'entries', 'captures', 'blobs'].map((table) => `SELECT FROM belay.${table}`);
    expect(await sql(url, rows.join(' UNION ALL '))).toEqual([]);
  });

  test('says what is wrong with a database, without its password', async () => {
    const url = inject('postgres');
    const wrongs = {
      'Check the user and the password': url.replace('7f3a91c2', '7f3a91c2x'),
      'Create the database first': `${url}_none`,
      'that the server is running': url.replace(/:\d+\//, `:${await freePort()}/`),
      '--store must be': url.replace('%2F', '/'),
    };
    for (const [advice, wrong] of Object.entries(wrongs)) {
      const { code, stderr } = await cli().run('sessions', '--store', wrong);
      expect(code).not.toBe(0);
      expect(stderr).toContain(advice);
      expect(stderr).not.toContain('7f3a91c2');
    }
  });
});
