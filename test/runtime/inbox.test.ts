// A local run acts on the messages and stops that others leave in its inbox.
import { readdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { LIMITS } from '../../src/core/limits.ts';
import { Journal } from '../../src/session/journal.ts';
import { openStore } from '../../src/store/open.ts';
import { cli, until } from '../support/cli.ts';
import { call, refusal, silence, startProvider } from '../support/provider.ts';
import { approval, resultsOf, served, spy } from './harness.ts';

const letter = (id) => ({ kind: 'letter', id, text: `Mind the ${id}.` });
const send = (t, id) => t.agent().send('s', letter(id).text);
const timesIn = (request, id) => JSON.stringify(request.messages).split(letter(id).text).length - 1;

async function storeIn(kind, home) {
  const store = await openStore(kind, home);
  onTestFinished(store.close);
  return store;
}

async function withInbox(script, options = {}) {
  const t = await served(script, options);
  const store = await storeIn(options.store ?? 'sqlite', t.home);
  return { ...t, store, post: (notice) => store.inbox.post('s', notice), notices: () => store.inbox.read('s') };
}

describe.each(['sqlite', 'file'])('with the %s store', (kind) => {
  test('messages hold back a final answer, and reach the next request once each, in order', async () => {
    const first = async () => {
      for (const id of ['gap', 'step']) await send(t, id);
      return 'Too early.';
    };
    const t = await withInbox([first, call('glob', { pattern: '*' }), 'Minded.'], { store: kind });
    expect(await t.run()).toMatchObject({ outcome: 'completed', text: 'Minded.' });
    expect(JSON.stringify(t.requests[1].messages)).toMatch(/Mind the gap.*Mind the step/);
    expect([timesIn(t.requests[2], 'gap'), timesIn(t.requests[2], 'step'), await t.notices()]).toEqual([1, 1, []]);
  });

  test('a stop from another process ends a request in flight, and does not outlast the resume', async () => {
    const provider = await startProvider([silence, 'Done.']);
    const { start, run } = cli({ url: provider.url });
    const job = start(['run', 'Go', '--model', 'openai/m', '--session', 's', '--store', kind, '--json']);
    await until('the request', () => provider.requests.length === 1);
    const stop = await run('stop', 's');
    expect(stop).toMatchObject({ code: 0, stderr: expect.stringContaining('s is stopped. To go on: belay resume s') });
    expect((await job.done).json().at(-1)).toMatchObject({ outcome: 'stopped' });
    expect(await run('resume', 's', '--store', kind)).toMatchObject({ code: 0, stdout: 'Done.\n' });
  });
});

test('a message cuts a wait short', async () => {
  const t = await withInbox([call('wait', { seconds: 600 }), 'Minded.']);
  const run = t.agent().run('Go.', { session: 's' });
  for await (const event of run) if (event.type === 'tool_start') await send(t, 'gap');
  expect(await run.result).toMatchObject({ text: 'Minded.' });
  expect(resultsOf(t.requests[1])).toEqual([expect.stringContaining('ended early')]);
  expect(timesIn(t.requests[1], 'gap')).toBe(1);
});

test.each([
  ['waits for its check', 'exit 0'],
  ['has given its answer', undefined],
])('a message wakes a root that %s while a subagent works, and a stop reaches that subagent', async (_, verify) => {
  const script = (request) => {
    if (request.messages[0].text.includes('Never answer.')) return silence();
    if (timesIn(request, 'gap') > 0) return t.post({ kind: 'halt' }).then(silence);
    return resultsOf(request).length === 0 ? call('agent', { name: 'a', prompt: 'Never answer.' }) : 'Waiting.';
  };
  const t = await withInbox(script, { subagents: true, verify });
  const run = t.agent().run('Go.', { session: 's' });
  await until('all three requests', () => t.requests.length === 3);
  await vi.waitFor(async () => expect((await t.inspect()).step).toBe(2), 40_000);
  await send(t, 'gap');
  expect(await run.result).toMatchObject({ outcome: 'stopped' });
  expect(await t.inspect()).toMatchObject({ state: 'stopped' });
});

test('a message waits out a pause, is not repeated after a crash, and reaches a run that replaces its own', async () => {
  const pay = spy('pay');
  const t = await withInbox([call('pay', { id: 'a' }), call('pay', { id: 'b' }), 'Paid.', 'Next.'], {
    tools: [pay],
    allow: [],
  });
  await t.run();
  await t.post(letter('gap'));
  await t.resume(await approval(t.agent(), 's'));
  expect(timesIn(t.requests[1], 'gap')).toBe(1);

  // As a crash between the journal's write and the withdrawal leaves it.
  await t.post(letter('gap'));
  expect(await t.resume(await approval(t.agent(), 's'))).toMatchObject({ text: 'Paid.' });
  expect([timesIn(t.requests[2], 'gap'), await t.notices()]).toEqual([1, []]);

  await t.post(letter('step'));
  expect(await t.run()).toMatchObject({ text: 'Next.', warnings: [] });
  expect([timesIn(t.requests[3], 'step'), await t.notices()]).toEqual([1, []]);
  expect(JSON.stringify(t.requests[3].messages)).toContain('(Sent before the task above.) Mind the step.');
});

test.each(['a retry', 'a new run'])('a message for a run that then fails reaches %s', async (next) => {
  const t = await withInbox([() => send(t, 'gap').then(() => refusal(400, 'Malformed.')), 'Minded.']);
  expect(await t.run()).toMatchObject({
    outcome: 'failed',
    warnings: [expect.stringContaining('gets it: Mind the gap')],
  });
  expect(await (next === 'a retry' ? t.resume({ retry: true }) : t.run())).toMatchObject({ text: 'Minded.' });
  expect([timesIn(t.requests[1], 'gap'), await t.notices()]).toEqual([1, []]);
});

test('a damaged notice is named, and a stranger among the notices is ignored', async () => {
  const t = await withInbox(['Done.']);
  await t.post(letter('gap'));
  const folder = join(dirname(t.store.capturePath('s', 1)), 'inbox');
  const path = join(folder, readdirSync(folder)[0]);
  writeFileSync(join(folder, '.DS_Store'), '\0');
  expect(await t.notices()).toEqual([letter('gap')]);
  writeFileSync(path, '{"notice":');
  await expect(t.run()).rejects.toThrow(`${path} is damaged. Delete it`);
});

test('a message sent to a killed run reaches the model once, through a second kill', async () => {
  const provider = await startProvider([silence, silence, 'Minded.']);
  const { start, run } = cli({ url: provider.url });
  const killAtRequest = async (count, ...args) => {
    const job = start(args);
    await until('the request', () => provider.requests.length === count);
    await job.kill();
  };
  await killAtRequest(1, 'run', 'Go', '--model', 'openai/m', '--session', 's');
  expect((await run('send', 's', 'Mind the gap.', '--json')).json()).toEqual([{ session: 's', state: 'interrupted' }]);
  await killAtRequest(2, 'resume', 's');
  expect(await run('resume', 's')).toMatchObject({ code: 0, stdout: 'Minded.\n' });
  expect(provider.requests.map((request) => timesIn(request, 'gap'))).toEqual([0, 1, 1]);
  expect(await run('send', 's', 'Too late.')).toMatchObject({ code: 1, stderr: expect.stringContaining('has ended') });
});

test('a message that is sent while the answer is checked holds it back', async () => {
  const stop = async ({ answer }) => void (answer === 'Too early.' && (await send(t, 'gap')));
  const t = await withInbox(['Too early.', 'Minded.'], { hooks: { stop: [stop] }, verify: 'exit 0' });
  expect(await t.run()).toMatchObject({ outcome: 'completed', text: 'Minded.', verified: true, warnings: [] });
  expect(timesIn(t.requests[1], 'gap')).toBe(1);
});

test('a message that arrives as the end is being written is refused, and not taken for sent', async () => {
  const t = await withInbox(['Done.']);
  vi.useFakeTimers({ toFake: ['Date'] });
  onTestFinished(() => void vi.useRealTimers());
  let sent = Promise.resolve();
  const { commit } = Journal.prototype;
  const commits = vi.spyOn(Journal.prototype, 'commit').mockImplementation(async function (events) {
    if (typeof events === 'function' && events().some(({ type }) => type === 'run_ended')) {
      sent = send(t, 'gap').catch((error) => error);
      while (!(await t.notices()).some(({ kind }) => kind === 'letter')) await sleep(10);
      // However long the run stalls here, the sender waits for it.
      vi.setSystemTime(Date.now() + 3_600_000);
      await sleep(250);
    }
    return commit.call(this, events);
  });
  onTestFinished(() => commits.mockRestore());
  expect(await t.run()).toMatchObject({ outcome: 'completed' });
  expect([await sent, await t.notices()]).toMatchObject([{ code: 'refused' }, []]);
});

test('a message that is sent during a back-off reaches the retry', async () => {
  const t = await withInbox([refusal(429, 'Slow down', {}, { 'retry-after': '2' }), 'Minded.']);
  const run = t.agent().run('Go.', { session: 's' });
  for await (const event of run) if (event.type === 'recovery') await sleep(100).then(() => send(t, 'gap'));
  expect(t.requests.map((request) => timesIn(request, 'gap'))).toEqual([0, 1]);
});

test('a message or a stop that follows `run` at once waits for the run to open', async () => {
  const t = await withInbox(() => silence());
  const agent = t.agent();
  const run = agent.run('Go.');
  await Promise.all([agent.send(run.session, 'Mind the gap.'), agent.stop(run.session)]);
  expect((await agent.inspect(run.session)).state).toBe('stopped');
  expect(await run.result).toMatchObject({ outcome: 'stopped' });
});

test('a message leaves a pending approval alone, is stored without secrets, and follows the result', async () => {
  const secret = 'ghp_0123456789abcdefghijklmnopqrstuvwxyz';
  const options = { tools: [spy('pay')], allow: [], env: { GITHUB_TOKEN: secret } };
  const t = await withInbox([call('pay', { id: 'a' }), 'Paid.'], options);
  await t.run();
  await t.agent().send('s', `Mind the gap. ${secret}`);
  await t.agent().stop('s');
  expect(await t.notices()).toMatchObject([{ text: expect.not.stringContaining(secret) }]);
  expect(await t.resume({ approve: true })).toMatchObject({ text: 'Paid.' });
  expect(JSON.stringify(t.requests[1].messages)).toMatch(/pay a.*Mind the gap/);
});

test('what cannot be sent is refused, and nothing is left in the inbox', async () => {
  const t = await withInbox(['Done.']);
  await expect(send(t, 'gap')).rejects.toMatchObject({ code: 'usage' });
  await expect(t.agent().stop('s')).rejects.toMatchObject({ code: 'usage' });
  await t.run();
  await expect(t.agent().send('s', ' \n')).rejects.toThrow('The message is empty');
  await expect(t.agent().send('s', 'x'.repeat(LIMITS.taskBytes + 1))).rejects.toThrow('The message is larger');
  await expect(send(t, 'gap')).rejects.toMatchObject({ code: 'refused' });
  await t.agent().stop('s');
  expect(await t.notices()).toEqual([]);
});
