// How long 10,000 sessions take to list, on the default store. npm run build && npx tsx bench/sessions.ts
import assert from 'node:assert/strict';
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { DatabaseSync } from '@photostructure/sqlite';
import { createAgent } from '../src/index.ts';
import { judge, median, modelOf, scratch } from './library-rig.ts';

const SESSIONS = 10_000;
const ROUNDS = 5;
const TARGET_MS = 500;
const BELAY = join(import.meta.dirname, '../dist/belay.js');

const home = join(scratch, 'home');
const options = { cwd: scratch, env: { PATH: process.env.PATH, HOME: scratch, BELAY_HOME: home } };
const agent = createAgent({ model: modelOf(() => 'Done.'), home });
await agent.run("Answer the question about the shop's orders.").result;

// The others are copies of that one, so the first listing has to build the index.
const database = new DatabaseSync(join(home, 'sqlite', 'belay.db'));
database.exec(`
  WITH RECURSIVE copies(n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM copies WHERE n < ${SESSIONS})
  INSERT INTO sessions SELECT n, 'copy-' || n, fence, holder, heartbeat_at FROM copies, sessions;
  INSERT INTO entries SELECT place + ((number - 1) << 32), entry FROM sessions, entries WHERE number > 1 ORDER BY 1`);
database.close();

async function timed(work: () => unknown): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

async function measure(what: string, work: () => unknown): Promise<void> {
  const times: number[] = [];
  for (let round = 0; round < ROUNDS; round++) times.push(await timed(work));
  judge(`${what}, median of ${ROUNDS} (the first: ${times[0]?.toFixed(0)} ms)`, median(times), TARGET_MS, 'ms');
}

for (const flags of [[], ['--json']]) {
  await measure(['belay sessions', ...flags].join(' '), () => {
    const { stdout } = spawnSync(process.execPath, [BELAY, 'sessions', ...flags], { ...options, maxBuffer: 2 ** 26 });
    assert.equal(stdout.toString().split('completed').length - 1, SESSIONS);
  });
}

async function withServer(work: (get: (path: string) => Promise<{ sessions: number }>) => Promise<void>) {
  const server = spawn(process.execPath, [BELAY, 'serve', '--port', '0', '--auth', 'open'], options);
  try {
    const [announced] = await once(createInterface({ input: server.stdout }), 'line');
    const { origin } = new URL(/http:\S+/.exec(announced)?.[0] ?? '');
    await work(async (path) => (await fetch(origin + path)).json() as Promise<{ sessions: number }>);
  } finally {
    server.kill();
    await once(server, 'exit');
  }
}

await withServer((get) => measure('GET /stats', async () => assert.equal((await get('/stats')).sessions, SESSIONS)));

rmSync(join(home, 'sqlite', 'summaries.jsonl'));
await withServer(async (get) => {
  let [isListing, slowestMs] = [true, 0];
  await get('/overview');
  const listing = timed(() => get('/stats')).finally(() => {
    isListing = false;
  });
  while (isListing) slowestMs = Math.max(slowestMs, await timed(() => get('/overview')));
  console.log(`GET /stats with the index deleted: ${(await listing).toFixed(0)} ms`);
  judge('The slowest other request meanwhile', slowestMs, TARGET_MS, 'ms');
});
