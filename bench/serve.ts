// `belay serve` against a scripted model: 200 runs at once, and opening a session of 2,000 steps in Chromium.
// Usage: tsx bench/serve.ts [BUILT_COMMAND]. Exits 1 on a lost event, past 600 MB, or past a second. Needs Linux.
import { deepStrictEqual } from 'node:assert';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { text } from 'node:stream/consumers';
import { ensureBuilt } from '../scripts/ready.mjs';
import { readLog } from '../src/app/sessions.ts';
import { launchChromium } from '../test/browser/chromium.ts';
import { clientOf } from '../test/server/client.ts';
import { type Answer, framesOf } from '../test/support/provider-replies.ts';
import { receive } from '../test/support/provider-requests.ts';

const RUNS = 200;
const STEPS_IN_RUN = 10;
const LONG_STEPS = 2000;
const OPENINGS = 5;
const MOST_MB = 600;
const MOST_OPEN_MS = 1000;
const USAGE = { input: 100, output: 10 };

/** By the page's own clock, which starts with the navigation. */
const WHEN_SHOWN = `(async () => {
  do await new Promise(requestAnimationFrame); while (!document.querySelector('.prose strong'));
  return performance.now();
})()`;

const root = mkdtempSync(join(tmpdir(), 'belay-bench-'));
const [dir, home] = [join(root, 'work'), join(root, 'home')];
mkdirSync(dir);
for (let n = 0; n < LONG_STEPS; n++) writeFileSync(join(dir, `${n}.txt`), `Line of file ${n}.\n`.repeat(10));

/** By task. The first replies of the load wait for one another, so all its runs really are open at once. */
const steps = new Map<string, number>();
let releaseAll = () => {};
const allOpen = new Promise<void>((release) => {
  releaseAll = release;
});

async function answer(task: string): Promise<Answer> {
  const step = (steps.get(task) ?? 0) + 1;
  steps.set(task, step);
  if (steps.size === RUNS) releaseAll();
  await allOpen;
  if (step === (task === 'long' ? LONG_STEPS : STEPS_IN_RUN)) return { text: 'All **done**.' };
  const write = { tool: 'write', args: { path: `out/${task}-${step}.json`, content: `{"step": ${step}}\n` } };
  const read = { tool: 'read', args: { path: `${step}.txt` } };
  return { text: `Step ${step} of \`${task}\`.`, calls: [step % (task === 'long' ? 20 : 5) === 2 ? write : read] };
}

const model = createServer(async (incoming, response) => {
  const request = receive(incoming, await text(incoming), 0, Promise.resolve());
  // A request without tools asks for a summary, and is no step.
  const task = /Task (long|run\d+)/.exec(request.source)?.[1] ?? '';
  const reply = request.tools.length === 0 ? { text: 'Files were read and written.' } : await answer(task);
  const { body, ending } = framesOf({ ...reply, usage: task === 'long' ? undefined : USAGE }, request);
  const frames = [...body, ...ending].map((each) =>
    typeof each === 'string' ? each : `data: ${JSON.stringify(each)}\n\n`,
  );
  response.writeHead(200, { 'content-type': 'text/event-stream' }).end(frames.join(''));
});
await once(model.listen(0, '127.0.0.1'), 'listening');

const flags = ['--port', '0', '--model', 'openai/main', '--max-steps', '5000', '--context-window', '24000'];
const server = spawn(process.execPath, [resolve(process.argv[2] ?? (await ensureBuilt())), 'serve', ...flags], {
  cwd: dir,
  env: {
    HOME: root,
    BELAY_HOME: home,
    OPENAI_BASE_URL: `http://127.0.0.1:${(model.address() as AddressInfo).port}/v1`,
  },
  stdio: ['ignore', 'pipe', 'ignore'],
});
const closed = once(server, 'close');

async function load(api: ReturnType<typeof clientOf>): Promise<boolean> {
  const began = performance.now();
  const runs = await Promise.all(
    Array.from({ length: RUNS }, async (_, n) => {
      const session = await api.start(`Task run${n}`);
      const feed = await api.follow(session);
      deepStrictEqual((await feed.rest()).state, 'completed');
      feed.close();
      return { session, entries: feed.all('entry') };
    }),
  );
  const seconds = (performance.now() - began) / 1000;
  const peakMb = Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${server.pid}/status`, 'utf8'))?.[1]) / 1024;
  for (const { session, entries } of runs) deepStrictEqual(entries, await readLog({ home, store: 'sqlite' }, session));
  const { json: stats } = await api.get('/stats');
  deepStrictEqual([stats.steps, stats.usage.inputTokens], [RUNS * STEPS_IN_RUN, RUNS * STEPS_IN_RUN * USAGE.input]);
  const received = runs.reduce((sum, { entries }) => sum + entries.length, 0);
  console.log(`${RUNS} runs at once, ${stats.steps} steps in ${seconds.toFixed(1)} s, each run with a client`);
  console.log(
    `  ${received} entries received, equal to the journals; the server's peak memory was ${peakMb.toFixed(0)} MB`,
  );
  return peakMb < MOST_MB;
}

async function opening(api: ReturnType<typeof clientOf>): Promise<boolean> {
  const session = await api.start('Task long');
  deepStrictEqual((await api.rest(session)).steps, LONG_STEPS);
  const browser = await launchChromium();
  const times: number[] = [];
  try {
    const page = await browser.newPage();
    await page.goto(api.link);
    for (let round = 0; round < OPENINGS; round++) {
      await page.goto('about:blank');
      await page.goto(`${api.origin}/#/${session}`, { waitUntil: 'commit' });
      times.push(Number(await page.evaluate(WHEN_SHOWN)));
    }
  } finally {
    await browser.close();
  }
  const median = times.toSorted((a, b) => a - b)[OPENINGS >> 1];
  console.log(`A session of ${LONG_STEPS} steps opens in ${median.toFixed(0)} ms, from navigation to its last answer`);
  console.log(`  the median of ${times.map(Math.round).join(', ')}`);
  return median < MOST_OPEN_MS;
}

try {
  const api = clientOf(String((await once(server.stdout, 'data'))[0]).trim());
  process.exitCode = [await load(api), await opening(api)].every(Boolean) ? 0 : 1;
} finally {
  server.kill();
  await closed;
  model.close().closeAllConnections();
  rmSync(root, { recursive: true, force: true });
}
