// What the page's tests don't reach: the refusals of the routes for reviews, worktrees and models.
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { call, startProvider } from '../support/provider.ts';
import { MODEL, world } from './support.ts';

test('a request that makes no sense names its cause, and changes nothing', async () => {
  const { serve, dir, home } = await world([call('write', { path: 'a.txt', content: 'a' }), 'Done.']);
  const api = await serve();
  const session = await api.start('Write it.');
  await api.rest(session);
  const at = `/sessions/${session}`;
  const refusals: [string, string, object | undefined, RegExp][] = [
    ['POST', '/sessions', { text: 'Go.', worktree: true }, /needs a git repository/],
    ['POST', `${at}/undo`, { run: 7 }, /has no run 7/],
    ['POST', `${at}/undo`, { commands: 'all' }, /a list of paths/],
    ['POST', `${at}/rewind`, {}, /either a step, or redo/],
    ['POST', `${at}/fork`, { step: 9 }, /no step 9/],
    ['POST', `${at}/merge`, {}, /has no worktree/],
    ['GET', `${at}/diff?task=x`, undefined, /task must be a number/],
    ['PUT', '/model', { model: 'gemini/any' }, /no key for gemini/],
    ['DELETE', '/keys/nobody', undefined, /no such provider/],
  ];
  for (const [method, path, body, cause] of refusals) {
    const { status, json } = await api.send(method, path, body);
    expect([path, status, json.error]).toEqual([path, 400, expect.stringMatching(cause)]);
  }
  expect(readdirSync(dir)).toEqual(['a.txt']);
  expect(existsSync(join(home, 'worktrees'))).toBe(false);
  expect((await api.get('/sessions')).json).toHaveLength(1);
});

test('a task is undone once a later undo has reverted what the first one kept', async () => {
  const { serve, dir } = await world([
    call('shell', { command: 'echo a > a.txt; echo b > b.txt' }),
    'Made.',
    call('shell', { command: 'echo c > c.txt' }),
    'Made more.',
  ]);
  const api = await serve([...MODEL, '--yes']);
  const session = await api.start('First.');
  const at = `/sessions/${session}`;
  await api.rest(session);
  await api.post(`${at}/runs`, { text: 'Second.' });
  await api.rest(session);
  async function statesAfter(undo: object) {
    await api.post(`${at}/undo`, undo);
    return (await api.get(`${at}/tasks`)).json.tasks.map(({ state, canRedo }) => `${state}${canRedo ? ', redo' : ''}`);
  }
  expect(await statesAfter({ run: 1, commands: ['a.txt', 'c.txt'] })).toEqual(['partly_undone, redo', 'undone, redo']);
  expect(await statesAfter({ commands: true })).toEqual(['undone, redo', 'undone']);
  expect(readdirSync(dir)).toEqual([]);
  expect(await statesAfter({ redo: true })).toEqual(['partly_undone, redo', 'undone, redo']);
  expect(readdirSync(dir)).toEqual(['b.txt']);
});

test("a session that used a server of its own isn't sent to the default provider", async () => {
  const own = await startProvider(['One.', 'Two.']);
  const { serve, run, provider } = await world(['Three.']);
  const [api] = await Promise.all([
    serve([]),
    run('run', 'Hi.', ...MODEL, '--base-url', `${own.url}/v1`, '--session', 's'),
  ]);
  async function followUp() {
    await api.post('/sessions/s/runs', { text: 'More.' });
    await api.rest('s');
    return [own.requests.length, provider.requests.length];
  }
  expect(await followUp()).toEqual([2, 0]);
  await api.send('PUT', '/model', { model: 'anthropic/other' });
  expect(await followUp()).toEqual([2, 1]);
});

test("a named model stays when a key is saved, and its server never gets another provider's key", async () => {
  const own = await startProvider([]);
  const { serve, provider } = await world(['Hello.'], { env: { ANTHROPIC_API_KEY: undefined } });
  const api = await serve([...MODEL, '--base-url', `${own.url}/v1`]);
  const key = 'sk-ant-0123456789abcdef';
  await api.send('PUT', '/keys/anthropic', { key });
  const models = await api.get('/models');
  expect(models.json.model).toBe('openai/main');
  expect(String(models.bytes)).not.toContain(key);

  await api.send('PUT', '/model', { model: 'anthropic/other' });
  await api.rest(await api.start('Hi.'));
  expect([own.requests.length, provider.requests[0].key]).toEqual([0, key]);
});
