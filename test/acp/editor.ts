// An editor for the tests: the SDK's own client, connected to the real `belay acp`.
import { Readable, Writable } from 'node:stream';
import * as acp from '@agentclientprotocol/sdk';
import { cli } from '../support/cli.ts';
import { startProvider } from '../support/provider.ts';

export const MODEL = ['--model', 'openai/main'];

/** A workspace, a home and a scripted model. `open` starts an editor there, as often as a test likes. */
export async function world(script, files = {}, env = {}) {
  const provider = await startProvider(script);
  const t = cli({ url: provider.url, files, env });
  return {
    ...t,
    provider,
    requests: provider.requests,
    open: (flags = MODEL, more = {}) => openEditor(t, flags, more),
  };
}

export async function openEditor(t, flags = [], clientCapabilities = {}) {
  // Editors start an agent in any folder, and name the workspace in each session.
  const job = t.start(['acp', ...flags], { cwd: t.root, stdin: null });
  const updates = [];
  const asked = [];
  /** The answers to come: an option's kind, the reply to a form, or a function that gives either. */
  const answers = [];
  function answer(params) {
    asked.push(params);
    const next = answers.shift();
    return typeof next === 'function' ? next() : next;
  }
  const input = Readable.toWeb(job.child.stdout).pipeThrough(new TextEncoderStream());
  const { agent } = acp
    .client({ name: 'test' })
    .onNotification('session/update', ({ params }) => void updates.push(params.update))
    .onRequest('elicitation/create', ({ params }) => answer(params))
    .onRequest('session/request_permission', async ({ params }) => {
      const wanted = await answer(params);
      const option = params.options.find(({ kind }) => kind === wanted);
      return { outcome: option ? { outcome: 'selected', optionId: option.optionId } : { outcome: 'cancelled' } };
    })
    .connect(acp.ndJsonStream(Writable.toWeb(job.child.stdin), input));
  const hello = await agent.request('initialize', { protocolVersion: acp.PROTOCOL_VERSION, clientCapabilities });

  /** Sends a request, and gives its response with what the editor would show for it. */
  async function request(method, params) {
    const [shown, questions] = [updates.length, asked.length];
    const response = await agent.request(method, params);
    return { ...response, ...viewOf(updates.slice(shown)), asked: asked.slice(questions) };
  }
  function sessionOf(sessionId, opened) {
    return {
      ...opened,
      id: sessionId,
      send(prompt, ...given) {
        answers.splice(0, answers.length, ...given);
        const blocks = typeof prompt === 'string' ? [{ type: 'text', text: prompt }] : prompt;
        return request('session/prompt', { sessionId, prompt: blocks });
      },
      setMode: (modeId) => request('session/set_mode', { sessionId, modeId }),
      cancel: () => agent.notify('session/cancel', { sessionId }),
    };
  }
  const workspace = { cwd: t.dir, mcpServers: [] };
  return {
    job,
    hello,
    updates,
    request,
    async create(more = {}) {
      const opened = await request('session/new', { ...workspace, ...more });
      return sessionOf(opened.sessionId, opened);
    },
    load: async (sessionId, more = {}) =>
      sessionOf(sessionId, await request('session/load', { ...workspace, sessionId, ...more })),
  };
}

/** The agent's text, the user's, and each tool call as its last update leaves it. */
function viewOf(updates) {
  const of = (kind) => updates.filter(({ sessionUpdate }) => sessionUpdate === kind);
  const calls = new Map();
  for (const update of updates.filter(({ toolCallId }) => toolCallId)) {
    calls.set(update.toolCallId, { ...calls.get(update.toolCallId), ...update });
  }
  return {
    updates,
    text: of('agent_message_chunk')
      .map(({ content }) => content.text)
      .join(''),
    typed: of('user_message_chunk').map(({ content }) => content.text ?? content.type),
    usage: of('usage_update').at(-1),
    calls: [...calls.values()],
    lines: [...calls.values()].map(({ status, title }) => `${status}: ${title}`),
  };
}
