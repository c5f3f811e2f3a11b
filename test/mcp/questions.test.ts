// A server's requests for input, as questions to the user.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { createAgent, mcpServers } from '../../src/index.ts';
import { scriptedModel } from '../../src/testing/index.ts';
import { RUN, world } from '../cli/world.ts';
import { gate, MODEL, world as served } from '../server/support.ts';
import { until } from '../support/cli.ts';
import { call } from '../support/provider.ts';
import { scratch } from '../support/scratch.ts';
import { mcpJson, shopOnStdio, shopOverHttp } from './support.ts';

function agentFor(server: object, tools: string[], ask) {
  const model = scriptedModel([...tools.map((name) => ({ calls: [{ tool: `mcp__shop__${name}` }] })), 'Done.']);
  return {
    model,
    agent: createAgent({ model, home: scratch(), allow: ['*'], ask, tools: [mcpServers({ shop: server })] }),
  };
}

test('a form is asked field by field, with its defaults and checks, and a page is only ever shown', async () => {
  const { url, log } = await shopOverHttp();
  const answers = ['many', '0', ' 3 ', '', 'me', 'me@shop.example', 'no', 'Speed, price', 'skip', 'Done', 'decline'];
  const asked = [];
  const { agent, model } = agentFor(
    { url },
    ['order', 'survey', 'pay', 'order'],
    async (question) => answers[asked.push(question) - 1],
  );
  expect((await agent.run('Shop.').result).outcome).toBe('completed');

  expect(log.filter((line) => !line.endsWith('asked'))).toEqual([
    'order {"action":"accept","content":{"count":3,"size":"l"}}',
    'survey {"action":"accept","content":{"mail":"me@shop.example","again":false,"liked":["speed","price"]}}',
    'pay {"action":"accept"}',
    'order {"action":"decline"}',
  ]);
  expect(asked[0].text).toContain('The MCP server "shop" asks: Fill in the order.\n(1 of 2) How many.');
  expect(asked[2].text).toMatch(/won't do.*1/);
  expect(asked[3]).toMatchObject({
    text: expect.stringContaining('Default: Large.'),
    choices: ['Large', 'Small', 'Decline'],
  });
  expect(asked[9].text).toMatch(/trust pay\.example.*\nhttps:\/\/pay\.example\/card\?id=7$/);
  expect(model.requests.at(-1)?.lastResult).toContain('was declined: "Fill in the order."');
});

test("in the older revisions too, where the user's time doesn't count as the call's, and a page may come first", async () => {
  const answers = ['2', 'small', 'Done'];
  const server = { ...shopOnStdio(), cwd: scratch(), callTimeout: 2 };
  const { agent, model } = agentFor(server, ['order', 'link'], async () => {
    if (answers.length === 3) await sleep(2200);
    return answers.shift();
  });
  await agent.run('Shop.').result;
  expect(model.requests.map(({ lastResult }) => lastResult)).toEqual(['', 'order: accept', 'ran link']);
  expect(answers).toEqual([]);
});

test('a question that the server stops waiting for is withdrawn, and holds up no later one', async () => {
  const { agent, model } = agentFor(
    { ...shopOnStdio(), cwd: scratch() },
    ['hurry', 'pay'],
    async ({ text }, signal) => {
      if (text.includes('Quick!')) await once(signal, 'abort');
      return 'Done';
    },
  );
  expect((await agent.run('Shop.').result).outcome).toBe('completed');
  expect(model.requests.map(({ lastResult }) => lastResult)).toEqual(['', 'too late', 'pay: accept']);
});

test('a program that takes no questions declines them, and one that declines at the pause sends nothing again', async () => {
  const { url, log } = await shopOverHttp();
  await agentFor({ url }, ['order'], undefined).agent.run('Shop.').result;
  expect(log.splice(0)).toEqual(['order asked', 'order {"action":"decline"}']);

  const { agent, model } = agentFor({ url }, ['order'], true);
  const paused = await agent.run('Shop.').result;
  expect(paused).toMatchObject({ outcome: 'paused', reason: 'question', request: { kind: 'clarification' } });
  expect((await agent.resume(paused.session, { deny: true }).result).outcome).toBe('completed');
  expect(log).toEqual(['order asked']);
  expect(model.requests.at(-1)?.lastResult).toMatch(/declined.*cancelled/);
});

test('a call that a pause cancelled is never repeated unannounced, nor over and over', async () => {
  const { url, log } = await shopOverHttp({ numbers: [3, 2, 1] });
  const { agent, model } = agentFor({ url }, ['order'], true);
  const { session } = await agent.run('Shop.').result;
  await agent.resume(session, { answer: '2' }).result;
  const result = await agent.resume(session, { answer: 'Small' }).result;
  expect(result.warnings.pop()).toContain('so it was declined');
  expect(result).toMatchObject({ outcome: 'completed', warnings: [expect.stringContaining('may repeat')] });
  expect(log.splice(0)).toEqual(['order asked', 'order asked', 'order {"action":"decline"}']);
  expect(model.requests.at(-1)?.lastResult).toMatch(/sent again.*order2.*someone at a prompt/s);

  const insistent = agentFor({ url }, ['order', 'order'], true).agent;
  const paused = await insistent.run('Shop.').result;
  expect(await insistent.resume(paused.session, { deny: true }).result).toMatchObject({ reason: 'in_doubt' });
  expect(log).toEqual(['order asked']);
});

test('an answer that arrives twice does not fill the next field of the form too', async () => {
  const { url, log } = await shopOverHttp();
  const { agent } = agentFor({ url }, ['order'], true);
  const answer = ({ session, request }, text: string) =>
    agent.resume(session, { approve: [request.calls[0].id], answer: text }).result;
  const first = await agent.run('Shop.').result;
  const second = await answer(first, '2');
  expect((await answer(first, '2')).request?.message).toBe(second.request?.message);
  expect((await answer(second, 'Small')).outcome).toBe('completed');
  expect(log.at(-1)).toBe('order {"action":"accept","content":{"count":2,"size":"s"}}');
});

const ALLOW = ['--trust', '--allow', 'mcp__shop__*'];

test('with nobody there the run pauses, and the call is sent again once the whole form is answered', async () => {
  const belay = await world([call('mcp__shop__order'), 'Done.'], mcpJson({ shop: shopOnStdio() }));
  const paused = await belay.task(...ALLOW);
  expect(paused.stderr).toMatch(/"shop" asks: Fill in the order\..*How many.*sends it again.*--answer/s);
  expect((await belay.run('resume', 's1', '--answer', '2')).stderr).toContain('(2 of 2)');
  expect(belay.read('orders.log')).toBe('order asked\n');

  expect((await belay.run('resume', 's1', '--answer', 'Small')).code).toBe(0);
  expect(belay.read('orders.log')).toBe(
    'order asked\norder asked\norder {"action":"accept","content":{"count":2,"size":"s"}}\n',
  );
  expect(belay.requests[1]?.lastResult).toBe(
    'order: accept\n[This call was cancelled at a question, and sent again. ' +
      'The MCP server "shop" may repeat what it did before it asked.]',
  );
});

test('a terminal shows the question, a crash at it sends nothing again, and --no-ask declines', async () => {
  const { url, log } = await shopOverHttp();
  const order = call('mcp__shop__order');
  const belay = await world([order, 'Cut off.', order, 'Done.'], mcpJson({ shop: { url } }));
  const job = belay.onTerminal([...RUN, ...ALLOW]);
  await job.answer('How many', '4\r');
  await job.shows('Default: Large');
  const { pid } = job.child;
  process.kill(Number(readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').trim() || pid), 'SIGKILL');
  await until('the terminal to close', () => job.code !== undefined);

  expect((await belay.run('resume', 's1')).code).toBe(0);
  expect(belay.requests[1]?.lastResult).toMatch(/interrupted/i);
  expect(log.splice(0)).toEqual(['order asked']);

  expect((await belay.run('run', 'Shop.', '--model', 'openai/main', '--no-ask', ...ALLOW)).code).toBe(0);
  expect(log).toEqual(['order asked', 'order {"action":"decline"}']);
});

test("the page offers a server's prompts, and takes the answers to its questions", async () => {
  const { url, log } = await shopOverHttp();
  const { serve } = await served([call('mcp__shop__pay'), 'Done.'], { files: mcpJson({ shop: { url } }) });
  const api = await serve(['--model', 'openai/main', ...ALLOW]);
  expect((await api.get('/prompts')).json.commands).toContainEqual(
    expect.objectContaining({ name: 'shop:write-review' }),
  );
  const session = await api.start('/shop:write-review pot');
  const { request, revision } = await (await api.follow(session)).rest();
  expect(request).toMatchObject({
    message: expect.stringContaining('https://pay.example'),
    choices: ['Done', 'Decline'],
  });
  await api.post(`/sessions/${session}/resume`, { answer: 'Done', revision });
  await until('the answer to arrive', () => log.includes('pay {"action":"accept"}'));
});

test("a subagent's form takes one answer for each field while its parent runs on", async () => {
  const { url, log } = await shopOverHttp();
  const busy = gate();
  async function script({ messages }) {
    const isRoot = messages[0].text.includes('Delegate.');
    if (messages.some(({ role }) => role === 'assistant')) return isRoot ? busy.wait().then(() => 'Done.') : 'Bought.';
    return isRoot ? call('agent', { name: 'buyer', prompt: 'Buy.' }) : call('mcp__shop__order');
  }
  const { serve } = await served(script, { files: mcpJson({ shop: { url } }) });
  const api = await serve([...MODEL, ...ALLOW]);
  const session = await api.start('Delegate.');
  const feed = await api.follow(session);
  const request = () => feed.all('status').at(-1)?.request;
  for (const [field, answer] of Object.entries({ '(1 of 2)': '2', '(2 of 2)': 'Small' })) {
    await feed.until(() => request()?.message.includes(field));
    const sent = await api.post(`/sessions/${session}/resume`, { approve: [request().calls[0].id], answer });
    expect(sent.status).toBe(202);
  }
  await until('the order', () => log.some((line) => line.includes('action')));
  expect(log.at(-1)).toBe('order {"action":"accept","content":{"count":2,"size":"s"}}');
  busy.open();
});
