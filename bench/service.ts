// A service in one process: 1,000 sessions paused for approval, and 200 runs in the middle of a tool call, each with a
// client that follows its events. A second process then sends messages to those runs. The model is scripted.
//
//   npx tsx bench/service.ts [--store sqlite | file | postgres://…]
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { z } from 'zod';
import { type AgentOptions, createAgent, defineTool } from '../src/index.ts';
import { openStore } from '../src/store/open.ts';
import { judge, median, modelOf, peakMB, scratch } from './library-rig.ts';

const [PAUSED, LIVE, MESSAGES] = [1000, 200, 100];
const { values } = parseArgs({ options: { store: { type: 'string' }, home: { type: 'string' } } });
const { store = 'sqlite', home = scratch } = values as Pick<AgentOptions, 'store' | 'home'>;
const sessionsOf = (kind: string, count: number): string[] =>
  Array.from({ length: count }, (_, n) => `${kind}-${process.send ? process.ppid : process.pid}-${n}`);
const live = sessionsOf('live', LIVE);

function check(holds: boolean, what: string): void {
  if (!holds) throw new Error(`The benchmark is void: ${what}.`);
}

/** The second process. It reports when it began each `send`. */
async function sendMessages(): Promise<void> {
  const agent = createAgent({ model: modelOf(() => ''), store, home });
  const sentAt: number[] = [];
  for (const session of live.slice(0, MESSAGES)) {
    sentAt.push(Date.now());
    await agent.send(session, 'Any news?');
    await sleep(Math.random() * 40);
  }
  process.send?.(sentAt, () => process.disconnect());
}

async function serve(): Promise<void> {
  let [working, release] = [0, (): void => {}];
  const released = new Promise<void>((resolve) => {
    release = resolve;
  });
  const about = { description: 'Acts on an order.', input: z.object({}) };
  const refund = defineTool({ ...about, name: 'refund', run: () => 'Refunded.' });
  const track = defineTool({
    ...about,
    name: 'track',
    effect: 'read',
    async run() {
      working++;
      await released;
    },
  });
  const model = modelOf(({ prompt }) => {
    const text = JSON.stringify(prompt);
    if (prompt.some(({ role }) => role === 'tool')) return text.includes('Any news?') ? 'Heard.' : 'Done.';
    return { calls: [{ tool: text.includes('Refund it.') ? 'refund' : 'track' }] };
  });
  const agent = createAgent({ model, tools: [refund, track], store, home });
  const details = 'The parcel came late, and the box was open. '.repeat(50);

  const paused = sessionsOf('paused', PAUSED);
  for (let n = 0; n < PAUSED; n += 50) {
    await Promise.all(paused.slice(n, n + 50).map((session) => agent.run(`Refund it. ${details}`, { session }).result));
  }
  const runs = live.map((session) => agent.run(`Track it. ${details}`, { session }).result);
  const clients = live.map((session) => agent.events(session).result);
  while (working < LIVE)
    await Promise.race([sleep(50), ...runs.map((run) => run.then(() => check(false, 'a run ended')))]);

  const listedAt = performance.now();
  const open = new Map((await agent.sessions()).map(({ session, state }) => [session, state]));
  console.log(`Listing ${open.size} sessions: ${(performance.now() - listedAt).toFixed(0)} ms`);
  check(
    paused.every((session) => open.get(session) === 'paused'),
    'a session is not paused',
  );
  check(
    live.every((session) => open.get(session) === 'running'),
    'a run is not live',
  );

  const sender = fork(fileURLToPath(import.meta.url), ['--store', store, '--home', home]);
  const [sentAt]: number[][] = await once(sender, 'message');
  // The tools are held for longer than the target, so a late message can't be saved by the read before the next step.
  await sleep(1000);
  release();
  const answers = (await Promise.all([...runs, ...clients])).map(({ text }) => text);
  check(
    answers.every((text, n) => text === (n % LIVE < MESSAGES ? 'Heard.' : 'Done.')),
    'a message was not heard',
  );

  const journals = await openStore(store, home);
  const delays: number[] = [];
  for (const [n, session] of live.slice(0, MESSAGES).entries()) {
    const received = (await journals.read(session)).entries.find(({ type }) => type === 'message_received');
    delays.push((received?.at ?? Number.NaN) - (sentAt?.[n] ?? Number.NaN));
  }
  await journals.close();
  judge(`Peak memory, with ${PAUSED} paused sessions and ${LIVE} live runs`, peakMB(), 400, 'MB');
  judge(`From send in another process to the run's journal, median of ${MESSAGES}`, median(delays), 250, 'ms');
  judge('The slowest of them', Math.max(...delays), 250, 'ms');
}

await (process.send ? sendMessages() : serve());
