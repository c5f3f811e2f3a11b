import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { call, silence } from '../support/provider.ts';
import { scratch } from '../support/scratch.ts';
import { gate, MODEL, PNG, world } from './support.ts';

test('events are the journal with a live draft over it, and resume by id without loss or repeat', async () => {
  const [broken, whole] = [gate(), gate()];
  const { serve, run } = await world([
    { text: 'Wrong start.', interrupt: () => broken.wait().then(() => 'reset') },
    call('write', { path: 'a.txt', content: 'alpha\n' }),
    { text: 'First half, the rest.', interrupt: whole.wait },
  ]);
  const api = await serve();
  const session = await api.start('Write it.');
  const first = await api.follow(session);
  await first.until(() => first.draft() === 'Wrong ');
  broken.open();
  await first.until(() => first.draft() === 'First half');
  first.close();
  expect((await api.post(`/sessions/${session}/runs`, { text: 'More.' })).status).toBe(409);

  const second = await api.follow(session, { 'last-event-id': first.events.findLast(({ id }) => id)?.id });
  await second.until(() => second.draft() === 'First half');
  whole.open();
  expect(await second.rest()).toMatchObject({ state: 'completed', steps: 2, changes: 'made' });
  await second.until(() => second.draft() === '');
  const journal = (await run('log', session, '--json')).json();
  expect([...first.all('entry'), ...second.all('entry')]).toEqual(journal);
  expect(second.events.flatMap(({ id }) => id ?? [])).toEqual(second.all('entry').map(({ seq }) => String(seq)));

  expect((await api.get(`/sessions/${session}/events`, { 'last-event-id': '999' })).status).toBe(409);
  expect((await api.get(`/sessions/${session}/events`, { 'last-event-id': '-1' })).status).toBe(400);
});

test('a repeated POST starts one run: at once, after a restart, and where the answer was never recorded', async () => {
  const { serve, home, provider } = await world(['One.', 'Two.']);
  const flags = [...MODEL, '--store', 'file'];
  const [body, id] = [{ text: 'Once.' }, { 'idempotency-key': 'first' }];
  const api = await serve(flags);
  const answers = await Promise.all([1, 2, 3].map(() => api.post('/sessions', body, id)));
  const { session } = answers[0].json;
  expect(answers.map(({ status, json }) => [status, json])).toEqual(Array(3).fill([202, { session }]));
  await api.rest(session);
  const followUp = [`/sessions/${session}/runs`, { text: 'Again.' }, { 'idempotency-key': 'second' }] as const;
  await api.post(...followUp);
  await api.rest(session);
  await api.job.kill();

  const next = await serve(flags);
  expect((await next.post('/sessions', body, id)).json).toEqual({ session });
  expect((await next.post('/sessions', { text: 'Other.' }, id)).status).toBe(422);
  rmSync(join(home, 'file', 'claims'), { recursive: true });
  expect((await next.post(...followUp)).json).toEqual({ session });
  expect((await next.get('/stats')).json).toMatchObject({ sessions: 1, runs: 2, states: { completed: 1 } });
  expect(provider.requests).toHaveLength(2);
});

test('an approval goes only to the pause that was seen, and changes can be shown, undone and redone', async () => {
  const { serve, dir } = await world([
    call('write', { path: 'a.txt', content: 'alpha\n' }),
    call('shell', { command: 'echo beta > b.txt' }),
    'Done.',
  ]);
  const api = await serve();
  const session = await api.start('Make them.');
  const path = `/sessions/${session}`;
  const { request, revision } = await api.rest(session);
  expect(request.calls).toMatchObject([{ summary: 'echo beta > b.txt' }]);
  expect((await api.get(path)).json).toMatchObject({ state: 'paused', next: { action: 'await_input' } });
  expect((await api.post(`${path}/resume`)).json.request).toEqual(request);
  expect((await api.post(`${path}/resume`, { approve: true, revision: revision - 1 })).status).toBe(409);
  expect(existsSync(join(dir, 'b.txt'))).toBe(false);
  await api.post(`${path}/resume`, { approve: true, revision });
  const feed = await api.follow(session);
  await feed.rest();

  const { seq } = feed.all('entry').find(({ type }) => type === 'batch_checked');
  expect((await api.get(`${path}/diff?seq=${seq}`)).json.diff.match(/^\+\w+/gm)).toEqual(['+alpha']);
  expect((await api.get(`${path}/diff`)).json.diff.match(/^\+\w+/gm)).toEqual(['+alpha', '+beta']);
  expect((await api.get(`${path}/diff?seq=1`)).status).toBe(404);
  expect((await api.post(`${path}/undo`)).json).toMatchObject({ reverted: ['a.txt'], conflicts: [{}] });
  expect((await api.post(`${path}/undo`, { commands: true })).json.reverted).toContain('b.txt');
  expect((await api.rest(session)).changes).toBe('undone');
  await api.post(`${path}/undo`, { redo: true });
  expect(readFileSync(join(dir, 'b.txt'), 'utf8')).toBe('beta\n');
});

test("a bare approval of a subagent's call is refused while the others work, and taken after a stop", async () => {
  const busy = gate();
  const { serve, dir } = await world(async ({ messages }) => {
    const isRoot = messages[0].text.includes('Delegate.');
    if (messages.some(({ role }) => role === 'assistant')) return isRoot ? busy.wait().then(() => 'Done.') : 'Made.';
    return isRoot ? call('agent', { name: 'maker', prompt: 'Make.' }) : call('shell', { command: 'echo x > x.txt' });
  });
  const api = await serve();
  const session = await api.start('Delegate.');
  const feed = await api.follow(session);
  await feed.until(() => feed.all('agent').at(-1)?.state === 'paused');
  expect((await api.post(`/sessions/${session}/resume`, { approve: true })).status).toBe(409);

  await api.post(`/sessions/${session}/stop`);
  expect(await api.rest(session)).toMatchObject({ state: 'paused', request: { calls: [{ agent: 'maker' }] } });
  busy.open();
  await api.post(`/sessions/${session}/resume`, { approve: true });
  expect((await api.rest(session)).state).toBe('completed');
  expect(existsSync(join(dir, 'x.txt'))).toBe(true);
});

test("a subagent's calls are answered by id while another process still runs its parent", async () => {
  const busy = gate();
  const calls = [
    { tool: 'write', args: { path: 'a.txt', content: 'made' } },
    ...['x', 'y'].map((name) => ({ tool: 'shell', args: { command: `echo ${name} > ${name}.txt` } })),
  ];
  const { serve, start, provider, dir } = await world(async ({ messages }) => {
    const isRoot = messages[0].text.includes('Delegate.');
    if (messages.some(({ role }) => role === 'assistant')) return isRoot ? busy.wait().then(() => 'Done.') : 'Made.';
    return isRoot ? call('agent', { name: 'maker', prompt: 'Make.' }) : { calls };
  });
  const api = await serve();
  start(['run', 'Delegate.', ...MODEL, '--session', 's']);
  await provider.request(0);
  const feed = await api.follow('s');
  await feed.until(() => feed.all('status').at(-1)?.request);
  const [x, y] = feed
    .all('status')
    .at(-1)
    .request.calls.map(({ id }: { id: string }) => id);
  const answer = (body: object) => api.post('/sessions/s/resume', body);

  writeFileSync(join(dir, 'a.txt'), 'mine');
  expect((await answer({ approve: [x] })).json.error).toContain('a.txt changed during the pause');
  rmSync(join(dir, 'a.txt'));
  expect((await answer({ approve: [x] })).status).toBe(202);
  expect((await answer({ approve: [x] })).json.error).toContain('none of those calls waits');
  expect((await answer({ deny: [y], answer: 'One is enough.' })).status).toBe(202);
  await feed.until(() => feed.all('agent').at(-1).state === 'completed');
  expect(feed.all('status').at(-1).state).toBe('running');
  expect(['x.txt', 'y.txt'].map((name) => existsSync(join(dir, name)))).toEqual([true, false]);
  expect(JSON.stringify(provider.requests.at(-1)?.messages)).toContain('One is enough.');
  busy.open();
  expect((await feed.rest()).state).toBe('completed');
});

test('/stats equals the sum of the steps, of subagents and the command line too, in both stores', async () => {
  let served = 0;
  const { serve, run } = await world(({ messages }) => {
    const usage = { input: 100 * ++served, output: served };
    const spawns = !messages.some(({ role }) => role === 'assistant') && messages[0].text.includes('Delegate.');
    return spawns ? call('agent', { name: 'scout', prompt: 'Look.' }, { usage }) : { text: 'Done.', usage };
  });
  const api = await serve();
  expect((await api.get('/stats')).json).toMatchObject({ sessions: 0, steps: 0 });
  await run('run', 'Alone.', ...MODEL, '--store', 'file');
  const session = await api.start('Delegate.');
  await api.get('/stats');
  const feed = await api.follow(session);
  await feed.rest();
  const scout = feed.all('agent').at(-1);
  expect(scout).toMatchObject({ path: 'scout', state: 'completed', steps: 1 });
  expect((await api.post(`/sessions/${scout.session}/resume`)).json.error).toContain('is a subagent');

  const sum = (served * (served + 1)) / 2;
  expect((await api.get('/stats')).json).toMatchObject({
    sessions: 2,
    steps: served,
    usage: { inputTokens: 100 * sum, outputTokens: sum },
  });
});

test('a run of another process is followed and stopped, and one of another folder is not continued', async () => {
  const { serve, start, provider } = await world([silence]);
  const api = await serve();
  start(['run', 'Go.', ...MODEL, '--session', 'outside'], { cwd: scratch() });
  await provider.request(0);
  const feed = await api.follow('outside');
  await feed.until(() => feed.all('status').length > 0);
  expect(feed.all('status')).toMatchObject([{ state: 'running', here: false }]);
  expect((await api.post('/sessions/outside/stop')).status).toBe(200);
  expect((await feed.rest()).state).toBe('stopped');
  expect((await api.post('/sessions/outside/runs', { text: 'More.' })).json.error).toContain('Run belay serve there');
});

test('attachments and commands reach the model, and a stop or a shutdown leaves the run to be resumed', async () => {
  const files = { '.belay/commands/greet.md': 'Say hello to $1.' };
  const { serve, run, provider } = await world([silence, silence, 'Hello.'], { files });
  const api = await serve();
  expect((await api.get('/prompts')).json.commands).toContainEqual(expect.objectContaining({ name: 'greet' }));
  const attachments = [
    { name: 'dot.png', data: PNG.toString('base64') },
    { name: 'note.txt', data: btoa('A note.') },
  ];
  const session = await api.start('/greet everyone', { attachments });
  const { images, messages } = await provider.request(0);
  expect(images).toBe(1);
  expect(messages[0].text).toContain('Say hello to everyone.\n\n<attachment name="note.txt">A note.');

  await api.post(`/sessions/${session}/stop`);
  const feed = await api.follow(session);
  expect((await feed.rest()).state).toBe('stopped');
  const [{ blob }] = feed.all('entry')[1].input.images;
  expect(await api.get(`/images/${blob}`)).toMatchObject({ bytes: PNG, headers: { 'content-type': 'image/png' } });

  await api.post(`/sessions/${session}/resume`);
  await provider.request(1);
  expect((await api.job.kill('SIGTERM')).code).toBe(0);
  expect((await run('sessions', '--json')).stdout).toContain('"stopped"');
  expect((await run('resume', session)).stdout).toBe('Hello.\n');
});

test('a bare yes that may be a repeat is refused, unless a revision or an Idempotency-Key tells', async () => {
  const names = ['a', 'b', 'c', 'd'];
  const { serve, dir } = await world([...names.map((name) => call('shell', { command: `echo > ${name}` })), 'Done.']);
  const made = () => names.filter((name) => existsSync(join(dir, name))).join('');
  const api = await serve();
  const session = await api.start('Make them.');
  const answer = async (body, headers) => {
    const { status } = await api.post(`/sessions/${session}/resume`, body, headers);
    await api.rest(session);
    return [status, made()];
  };
  await api.rest(session);
  expect(await answer({ approve: true })).toEqual([202, 'a']);
  expect(await answer({ approve: true })).toEqual([409, 'a']);
  const { request } = await api.rest(session);
  for (const _ of [1, 2]) expect(await answer(request.actions[0].resume)).toEqual([202, 'ab']);
  for (const _ of [1, 2]) expect(await answer({ approve: true }, { 'idempotency-key': 'k' })).toEqual([202, 'abc']);
  expect(await answer({ approve: true, revision: (await api.rest(session)).revision })).toEqual([202, 'abcd']);
});

test('a message reaches a run once, however often its request is repeated', async () => {
  const held = gate();
  const { serve, provider } = await world([() => held.wait().then(() => 'Too early.'), 'Minded.']);
  const api = await serve();
  const { session } = (await api.post('/sessions', { text: 'Go.' })).json;
  await provider.request(0);
  const send = (text, headers) => api.post(`/sessions/${session}/messages`, { text }, headers);
  for (let n = 0; n < 2; n++) {
    expect(await send('Mind the gap.', { 'Idempotency-Key': 'a' })).toMatchObject({ status: 202, json: { session } });
  }
  expect((await send(' ')).status).toBe(400);
  held.open();
  expect((await (await api.follow(session)).rest()).state).toBe('completed');
  expect(provider.requests[1].source.split('Mind the gap.')).toHaveLength(2);
  expect((await send('Too late.')).status).toBe(409);
});
