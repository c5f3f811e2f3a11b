// What llama.cpp's server and a very small model were seen to do, played back by a script.
import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { describe, expect, onTestFinished, test } from 'vitest';
import { served, statusBlockOf } from '../runtime/harness.ts';
import { call, refusal } from '../support/provider.ts';

const strategiesOf = (result) => result.only('recovery').map(({ strategy }) => strategy);
const rolesOf = ({ messages }) => messages.map(({ role }) => role);

test('a template that wants roles to alternate is satisfied from the first request on', async () => {
  const t = await served([refusal(500, 'Jinja Exception: Conversation roles must alternate user/assistant'), 'Done.']);
  expect(await t.run()).toMatchObject({ outcome: 'completed', text: 'Done.' });
  expect(t.requests.map(rolesOf)).toEqual([['user', 'user'], ['user']]);
  expect(t.requests[1].messages[0].text).toMatch(/^Do the job\.\n\n<belay-status>/);
});

describe('a reply that repeats the status block', () => {
  test('is no answer: the block joins the task, and the model is asked again', async () => {
    const t = await served([statusBlockOf, 'Done.']);
    const result = await t.run();
    expect(result).toMatchObject({ outcome: 'completed', text: 'Done.', steps: 1 });
    expect(strategiesOf(result)).toEqual(['join_tail']);
    expect(rolesOf(t.requests[1])).toEqual(['user']);
  });

  test('counts as empty once the block has been joined', async () => {
    const t = await served([statusBlockOf, statusBlockOf, statusBlockOf, statusBlockOf, 'Done.']);
    const result = await t.run();
    expect(result.text).toBe('Done.');
    expect(strategiesOf(result)).toEqual(['join_tail', 'retry_with_backoff', 'retry_with_backoff', 'nudge_model']);
  });

  test('stands if it says more, or calls a tool', async () => {
    const look = (received) => call('glob', { pattern: '*' }, { text: statusBlockOf(received) });
    const t = await served([look, (received) => `${statusBlockOf(received)} Done.`]);
    const result = await t.run();
    expect(result).toMatchObject({ outcome: 'completed', steps: 2 });
    expect(strategiesOf(result)).toEqual([]);
  });
});

/** Stands before a scripted server, under the name `name`, and describes itself as `props`. */
async function front(upstream, name, props) {
  const asked = [];
  const server = createServer((incoming, response) => {
    if (incoming.method === 'GET') {
      asked.push(incoming.url);
      return void response.end(props);
    }
    const onward = request(upstream + incoming.url, { method: 'POST', headers: incoming.headers }, (reply) =>
      reply.pipe(response.writeHead(reply.statusCode, { ...reply.headers, server: name })),
    );
    incoming.pipe(onward.on('error', () => response.destroy()));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  return { asked, baseUrl: `http://127.0.0.1:${server.address().port}/v1` };
}

const propsWith = (supports_tools) => JSON.stringify({ chat_template_caps: { supports_tools } });

test.each(['openai/main', 'anthropic/main'])('%s: tools that llama.cpp would drop go as text', async (model) => {
  const asText = '<tool_call>{"name": "read", "arguments": {"path": "a.txt"}}</tool_call>';
  const t = await served(['I have no tools.', asText, 'Done.'], { files: { 'a.txt': 'alpha' } });
  const { baseUrl, asked } = await front(t.provider.url, 'llama.cpp', propsWith(false));
  const result = await t.run({ model, baseUrl });
  expect(result).toMatchObject({ outcome: 'completed', text: 'Done.' });
  expect(strategiesOf(result)).toEqual(['text_tools']);
  expect(t.requests[2].source).toContain('alpha');
  expect(asked).toEqual(['/props?model=main']);
});

test.each([
  ['llama.cpp takes them', 'llama.cpp', propsWith(true), 1],
  ['llama.cpp does not say', 'llama.cpp', 'Not found', 1],
  ['the server is another', 'nginx', propsWith(false), 0],
])('tools stay native where %s', async (_, name, props, questions) => {
  const t = await served([call('glob', { pattern: '*' }), 'Done.']);
  const { baseUrl, asked } = await front(t.provider.url, name, props);
  const result = await t.run({ baseUrl });
  expect(result).toMatchObject({ outcome: 'completed', steps: 2 });
  expect(strategiesOf(result)).toEqual([]);
  expect(asked).toHaveLength(questions);
});

test('a summary that leaves no room for the task in a small window is shortened', async () => {
  const overflow = refusal(400, 'The request exceeds the available context size.', { n_ctx: 4000 });
  const t = await served(['One.', overflow, `Summary ${'word '.repeat(400)}`, overflow, 'Two.'], { target: undefined });
  await t.run({}, 'first '.repeat(1500));
  const result = await t.run({}, 'second '.repeat(1500));
  expect(result).toMatchObject({ outcome: 'completed', text: 'Two.' });
  expect(result.only('compaction').map(({ stage }) => stage)).toEqual(['summarise', 'cut']);
  const [long, short] = t.requests.slice(-2).map(({ messages }) => messages[0].text);
  expect(short).toContain('Summary word');
  expect(short.length).toBeLessThan(long.length - 300);
});
