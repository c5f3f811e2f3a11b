// A stored session as a test: recorded with a scripted model, then replayed against other tools.
import { cpSync, existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { createAgent, workspace } from '../../src/index.ts';
import { recordedModel, scriptedModel } from '../../src/testing/index.ts';
import { approval, spy, together } from '../runtime/harness.ts';
import { BELAY, startProgram } from '../support/cli.ts';
import { call } from '../support/provider.ts';
import { scratch } from '../support/scratch.ts';

const look = (run) => spy('look', { effect: 'read', run });

async function record(steps, options, home = scratch()) {
  const agent = createAgent({ model: scriptedModel(steps), home, ...options });
  return { agent, home, result: await agent.run('Help me.', { session: 'incident' }).result };
}

async function replay(from, options, session = 'incident') {
  const model = await recordedModel(session, from);
  return model.replay(createAgent({ model, ...options }));
}

test.each(['sqlite', 'file'])('several runs replay with their approvals, answers and messages (%s)', async (store) => {
  const refund = () => spy('refund', { key: ({ id }) => id });
  const steps = [
    call('ask_user', { question: 'Which?' }),
    together(['refund', { id: '17' }], ['refund', { id: '18' }]),
    async () => agent.send('incident', 'Hurry.').then(() => 'Refunded 17.'),
    'As fast as I could.',
    call('refund', { id: '17' }),
    'That was done already.',
  ];
  const { agent, home } = await record(steps, { store, ask: true, tools: [refund()] });
  const { request } = await agent.resume('incident', { answer: 'Both.' }).result;
  await agent.resume('incident', { approve: [request.calls[0].id], deny: [request.calls[1].id] }).result;
  await agent.run('Again.', { session: 'incident' }).result;
  expect((await agent.resume('incident', await approval(agent, 'incident')).result).outcome).toBe('completed');

  // Twice, since a replay must not find the keys of the recording or of an earlier replay.
  for (const today of [refund(), refund()]) {
    const result = await replay({ home, store }, { ask: true, tools: [today] });
    expect(result).toMatchObject({ outcome: 'completed', text: 'That was done already.' });
    expect(today.seen.map(({ id }) => id)).toEqual(['17']);
  }
});

test('the first step whose result differs fails the run, and nothing after it runs', async () => {
  const order = (total, at) => () => `order 17\ntotal ${total}\nread at ${at}`;
  const steps = [call('look', { id: '17' }), call('refund'), 'Done.'];
  const { home } = await record(steps, { tools: [look(order(40, '10:00')), spy('refund')], allow: ['refund'] });
  const from = { home, ignore: [/\d\d:\d\d/] };
  const refund = spy('refund');

  const model = await recordedModel('incident', from);
  await expect(
    createAgent({ model, tools: [look(order(4000, '11:30')), refund] }).run('Help me.').result,
  ).rejects.toThrow(
    [
      'The replay of incident differs at step 1 of run 1.',
      '',
      'look {"id":"17"} gives another result:',
      '- recorded',
      '+ today',
      '',
      '  order 17',
      '- total 40',
      '+ total 4000',
    ].join('\n'),
  );
  expect(refund.seen).toEqual([]);

  const same = look(order(40, '11:30'));
  await expect(replay(from, { tools: [same] })).rejects.toThrow(/step 2 of run 1.\n\nrefund {} fails today/);
  const hooks = { stop: [() => ({ block: 'Say sorry.' })] };
  await expect(replay(from, { tools: [same, refund], hooks })).rejects.toThrow(/sent back today:\n.*Say sorry/s);
  expect((await replay(from, { tools: [same, refund] })).text).toBe('Done.');
  await expect(recordedModel('incident', { home, store: 'file' })).rejects.toThrow(
    'There is no session called incident',
  );
});

test('an answer that a check sent back then, and passes today, is a difference', async () => {
  const hooks = { stop: [({ blocks }) => (blocks === 0 ? { block: 'More.' } : undefined)] };
  const { home } = await record(['Short.', 'Longer.'], { hooks });
  expect((await replay({ home }, { hooks })).text).toBe('Longer.');
  await expect(replay({ home }, {})).rejects.toThrow('before step 2 of run 1, which was never asked for');
});

test('a recording that failed, or was never approved, ends the same way', async () => {
  const failed = await record([call('look'), { error: { status: 400, body: 'Bad request.' } }], { tools: [look()] });
  expect(failed.result.outcome).toBe('failed');
  expect((await replay({ home: failed.home }, { tools: [look()] })).message).toContain('The recorded run failed here');

  const paused = await record([call('refund')], { tools: [spy('refund')] });
  const refund = spy('refund');
  expect((await replay({ home: paused.home }, { tools: [refund] })).outcome).toBe('paused');
  expect(refund.seen).toEqual([]);
  expect((await replay({ home: paused.home }, { tools: [refund], allow: ['refund'] })).outcome).toBe('stopped');
});

test('a call that a new run left unanswered is not approved', async () => {
  const { agent, home } = await record([call('refund'), 'Never mind, then.'], { tools: [spy('refund')] });
  await agent.run('Forget it.', { session: 'incident' }).result;
  const refund = spy('refund');
  expect([(await replay({ home }, { tools: [refund] })).text, refund.seen]).toEqual(['Never mind, then.', []]);
});

test('the results of a step that no request follows are compared', async () => {
  const { home, result } = await record([call('look'), call('look', { id: '2' })], { tools: [look()], maxSteps: 2 });
  expect((await replay({ home }, { tools: [look()], maxSteps: 2 })).reason).toBe(result.reason);
  const changed = look(({ id }) => (id ? 'gone' : 'look done'));
  await expect(replay({ home }, { tools: [changed], maxSteps: 2 })).rejects.toThrow(/step 2 of run 1.*\+ gone/s);
});

test('a rewound session replays the way that it went in the end', async () => {
  const steps = [call('look', { id: 'a' }), call('look', { id: 'wrong' }), 'Wrong.', 'Still wrong.'];
  const { agent, home } = await record([...steps, call('look', { id: 'b' }), 'Right.', 'Yes.'], { tools: [look()] });
  await agent.run('Sure?', { session: 'incident' }).result;
  await agent.rewind('incident', { run: 1, toStep: 1 });
  await agent.resume('incident').result;
  await agent.run('Sure now?', { session: 'incident' }).result;
  const today = look();
  expect((await replay({ home }, { tools: [today] })).text).toBe('Yes.');
  expect(today.seen.map(({ id }) => id)).toEqual(['a', 'b']);
});

test.each(['approve', 'deny'])('a pause for changed checks gets the same answer (%s)', async (decision) => {
  const options = () => ({
    target: workspace({ dir: scratch({ 'check.mjs': 'process.exit(1);\n' }) }),
    verify: 'node check.mjs',
    stopBlockCap: 0,
  });
  const steps = [call('edit', { path: 'check.mjs', old_string: '1', new_string: '0' }), 'Done.', 'I cannot.'];
  const { agent, home, result } = await record(steps, options());
  expect(result.reason).toBe('changed_checks');
  const { resume } = result.request.actions.find((action) => action.resume[decision]);
  const { outcome, verified, text } = await agent.resume('incident', resume).result;
  expect(verified).toBe(decision === 'approve');
  expect(await replay({ home }, options())).toMatchObject({ outcome, verified, text });
});

test('subagents replay in the recorded order, and a difference in one fails the whole run', async () => {
  const gates = Object.fromEntries(['a', 'b'].map((name) => [name, {}]));
  for (const gate of Object.values(gates)) gate.opened = new Promise((open) => Object.assign(gate, { open }));
  const opening = (name, text) => () => {
    gates[name].open();
    return text;
  };
  const root = [
    together(...['a', 'b'].map((name) => ['agent', { name, prompt: `Be ${name}.` }])),
    opening('b', 'Waiting.'),
    opening('a', 'One is in.'),
    'Both are in.',
  ];
  const step = async (request) => {
    const name = /subagent "(.)"/.exec(request.system)?.[1];
    if (!name) return typeof root[0] === 'function' ? root.shift()() : root.shift();
    return request.lastResult ? gates[name].opened.then(() => `Saw ${name}.`) : call('look', { id: name });
  };
  const options = { subagents: true, allow: ['*'] };
  const { home, result } = await record(Array(8).fill(step), { ...options, tools: [look()] });
  expect(result.text).toBe('Both are in.');

  expect((await replay({ home }, { ...options, tools: [look()] })).text).toBe('Both are in.');
  const changed = look(({ id }) => (id === 'b' ? 'gone' : `look ${id}`));
  await expect(replay({ home }, { ...options, tools: [changed] })).rejects.toThrow(/of the subagent b\..*\+ gone/s);
});

test('another folder, a long result and compaction are no differences', async () => {
  const long = (id) => Array.from({ length: 6000 }, (_, line) => `${id} row ${line}`).join('\n');
  const options = (dir) => ({
    target: workspace({ dir }),
    contextWindow: 30_000,
    tools: [look(({ id }) => (id ? long(id) : `at ${dir}/a.js and ${dir}/b.js`))],
  });
  const calls = [call('look'), ...[...'abcde'].map((id) => call('look', { id })), 'Done.'];
  const steps = Array(20).fill(({ tools }) => (tools.length > 0 ? calls.shift() : 'A summary.'));
  const { home } = await record(steps, options(scratch()), join(scratch(), 'a-home-with-a-longer-path'));
  const model = await recordedModel('incident', { home });
  expect((await model.replay(createAgent({ model, ...options(join(scratch({ 'sub/a': '' }), 'sub')) }))).text).toBe(
    'Done.',
  );
  expect(JSON.stringify(model.requests.at(-1)).length).toBeLessThan(5 * model.requests[2].lastResult.length);
});

test.each(['sqlite', 'file'])('a session of format 1 replays (%s)', async (store) => {
  const home = scratch();
  cpSync(fileURLToPath(new URL('../fixtures/format-1', import.meta.url)), home, { recursive: true });
  const refund = (text) => [
    spy('refund', { input: z.object({ order: z.string() }), run: ({ order }) => `${text} ${order}` }),
  ];
  expect((await replay({ home, store }, { tools: refund('receipt for') }, `paused-${store}`)).outcome).toBe('paused');
  await expect(replay({ home, store }, { tools: refund('no') }, `paused-${store}`)).rejects.toThrow(
    '- receipt for 17\n+ no 17',
  );
});

test('scripted agents of one process share a home, which no later process sees', async () => {
  const [home, temporary] = [scratch(), scratch()];
  const from = (name) => JSON.stringify(new URL(name, pathToFileURL(BELAY)));
  const program = `
    import { createAgent } from ${from('index.js')};
    import { scriptedModel } from ${from('testing.js')};
    for (const _ of [1, 2]) {
      const model = scriptedModel([({ messages }) => String(messages.filter(({ role }) => role === 'assistant').length)]);
      console.log((await createAgent({ model }).run('Count.', { session: 's' }).result).text);
    }`;
  const env = { HOME: home, USERPROFILE: home, TMPDIR: temporary, TEMP: temporary };
  const { stdout } = await startProgram(process.execPath, ['--input-type=module', '-e', program], { env }).done;
  expect(stdout).toBe('0\n1\n');
  expect([existsSync(join(home, '.belay')), readdirSync(temporary)]).toEqual([false, []]);
});

test('a result in a batch is compared, though that of a wait beside it is not', async () => {
  const calls = [{ tool: 'wait', args: { seconds: 0.01 } }, { tool: 'look' }];
  const options = (total) => ({ tools: [look(() => `total ${total}`)], subagents: true });
  const { home } = await record([call('tool_batch', { calls }), 'Done.'], options(40));
  expect((await replay({ home }, options(40))).outcome).toBe('completed');
  await expect(replay({ home }, options(4000))).rejects.toThrow('+ total 4000');
});
