// Rare orders of events, each pinned in a few lines. A seed wouldn't do: it plays differently once the runtime changes.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { Unavailable } from '../../src/core/errors.ts';
import { addUsage, NO_USAGE } from '../../src/core/usage.ts';
import { type AgentOptions, createAgent, defineTool, workspace } from '../../src/index.ts';
import { type ScriptedStep, scriptedModel } from '../../src/testing/index.ts';
import { approval } from '../runtime/harness.ts';
import { scratch } from '../support/scratch.ts';

const call = (tool: string, args: object) => ({ calls: [{ tool, args }] });

test("the user's decision about one attempt at a business key doesn't cover a later attempt", async () => {
  let attempts = 0;
  const ship = defineTool({
    name: 'ship',
    description: 'Ships an order, and never answers.',
    input: z.object({ order: z.string() }),
    key: ({ order }) => order,
    run: () => Promise.reject(new Error(`Attempt ${++attempts} timed out.`)),
  });
  const home = scratch();
  const agent = (options?: Partial<AgentOptions>) => {
    const model = scriptedModel([call('ship', { order: '17' }), 'Done.']);
    return createAgent({ model, tools: [ship], allow: ['ship'], home, ...options });
  };
  const asked = agent();

  await agent().run('Ship it.').result;
  expect(await asked.run('Ship it.', { session: 'asked' }).result).toMatchObject({ reason: 'in_doubt' });
  await agent({ approve: async () => true }).run('Ship it.').result;

  const first = await approval(asked, 'asked');
  expect(await asked.resume('asked', first).result).toMatchObject({ reason: 'in_doubt' });
  expect(await asked.resume('asked', first).result).toMatchObject({ reason: 'in_doubt' });
  expect(attempts).toBe(2);
  expect(await asked.resume('asked', await approval(asked, 'asked')).result).toMatchObject({ outcome: 'completed' });
  expect(attempts).toBe(3);
});

test('an answer goes to the subagent whose question was shown, in whatever order they were started', async () => {
  const heard: string[] = [];
  let onDeepStarted = () => {};
  const deepStarted = new Promise<void>((resolve) => {
    onDeepStarted = resolve;
  });
  const step: ScriptedStep = async ({ system, messages, lastResult }) => {
    const name = /subagent "(\w+)"/.exec(system)?.[1] ?? 'root';
    const steps = messages.filter(({ role }) => role === 'assistant').length;
    const spawn = (child: string) => call('agent', { name: child, prompt: 'Go.' });
    if (name === 'deep') onDeepStarted();
    if (name === 'root' && steps === 1) return deepStarted.then(() => spawn('late'));
    if (steps === 0 && name === 'root') return spawn('early');
    if (steps === 0) return name === 'early' ? spawn('deep') : call('ask_user', { question: name });
    if (lastResult.includes('The user answers')) heard.push(name);
    return 'Done.';
  };
  const model = scriptedModel(Array(30).fill(step));
  const agent = createAgent({ model, subagents: true, ask: true, home: scratch() });

  const { session, request } = await agent.run('Go.').result;
  await agent.resume(session, { answer: 'Yes.' }).result;

  expect(heard.map((name) => `The model asks: ${name}`)).toEqual([request?.message]);
});

test("inspect doesn't say that an answer is awaited once it is given, although another agent will ask", async () => {
  const step: ScriptedStep = ({ system, messages }) => {
    if (messages.some(({ role }) => role === 'assistant')) return 'Done.';
    if (system.includes('subagent "')) return call('ask_user', { question: 'Which?' });
    return { calls: ['ant', 'bee'].map((name) => ({ tool: 'agent', args: { name, prompt: 'Go.' } })) };
  };
  const options = { model: scriptedModel(Array(10).fill(step)), subagents: true, home: scratch() };
  const { session } = await createAgent({ ...options, ask: true }).run('Go.').result;

  const atPrompt = createAgent({ ...options, ask: async () => 'That one.' });

  expect((await atPrompt.inspect(session)).next.action).toBe('await_input');
  expect((await atPrompt.inspect(session, { answer: 'This one.' })).next.action).toBe('run_tools');
});

test('a new run begins although the target is away, and says what went unchecked', async () => {
  const source = workspace({ dir: scratch() });
  const transact = () => Promise.reject(new Unavailable('The target is away.'));
  const agent = createAgent({
    model: scriptedModel([call('write', { path: 'a.txt', content: 'a' }), 'Done.']),
    target: { open: async (host) => ({ ...(await source.open(host)), transact }) },
    home: scratch(),
  });
  const { session, reason } = await agent.run('Write.').result;
  expect(reason).toBe('target_unavailable');

  const events = [];
  for await (const event of agent.run('Never mind.', { session })) events.push(event);

  expect(events).toContainEqual({
    type: 'warning',
    message: expect.stringContaining('could not be checked'),
    at: expect.any(Number),
  });
  expect(events.at(-1)).toMatchObject({ outcome: 'completed' });
});

/** `cutBefore` ends the journal as a crash would have, just before the last entry that holds `text`. */
async function crashedBeforeItsResult() {
  const home = scratch();
  let shipped = 0;
  const ship = defineTool({
    name: 'ship',
    description: 'Ships an order.',
    input: z.object({ order: z.string() }),
    key: ({ order }) => order,
    run: () => `Parcel ${++shipped}`,
  });
  const agentSaying = (...steps: ScriptedStep[]) =>
    createAgent({ model: scriptedModel(steps), tools: [ship], allow: ['ship'], home, store: 'file' });
  const cutBefore = (text: string) => {
    const name = readdirSync(home, { recursive: true, encoding: 'utf8' }).find((path) => path.endsWith('.jsonl'));
    const journal = readFileSync(join(home, name ?? ''), 'utf8');
    writeFileSync(join(home, name ?? ''), journal.slice(0, journal.lastIndexOf('\n', journal.lastIndexOf(text)) + 1));
  };
  await agentSaying(call('ship', { order: '17' }), 'Done.').run('Ship it.', { session: 'cut' }).result;
  cutBefore('"call_finished"');
  return { agentSaying, cutBefore };
}

test("a new run over a crashed one keeps the stored result of that run's business key", async () => {
  const { agentSaying } = await crashedBeforeItsResult();

  const agent = agentSaying(call('ship', { order: '17' }), ({ lastResult }) => lastResult);

  expect((await agent.run('Ship it.', { session: 'cut' }).result).text).toMatch(/already done.*Parcel 1/s);
});

test('a run that was closed as lost, by a new one that then died, can be retried', async () => {
  const { agentSaying, cutBefore } = await crashedBeforeItsResult();
  await agentSaying('Done.').run('Never mind.', { session: 'cut' }).result;
  cutBefore('"run_started"');

  const agent = agentSaying('Shipped.');

  expect(await agent.resume('cut').result).toMatchObject({ outcome: 'failed', reason: 'lost' });
  expect(await agent.resume('cut', { retry: true }).result).toMatchObject({ outcome: 'completed', text: 'Shipped.' });
});

test("a total of costs doesn't depend on the order of adding", () => {
  const totalOf = (costs: number[]) => costs.map((costUsd) => ({ ...NO_USAGE, costUsd })).reduce(addUsage);
  expect(totalOf([0.1, 0.2, 0.3])).toEqual(totalOf([0.3, 0.2, 0.1]));
});
