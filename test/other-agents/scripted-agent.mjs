// An ACP agent that follows a script. Usage: scripted-agent.mjs FOLDER
// FOLDER/script.json holds `turns`, one list of actions for each prompt. Each message that the agent gets is added to
// FOLDER/received, so a new process goes on where the last one stopped.
import { exec } from 'node:child_process';
import { appendFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';

const folder = process.argv[2];
const { turns, loads = true, errors = {} } = JSON.parse(readFileSync(join(folder, 'script.json'), 'utf8'));
const received = join(folder, 'received');
const count = (method) => readFileSync(received, 'utf8').split(`"method":"${method}"`).length - 1;
const send = (message) => console.log(JSON.stringify({ jsonrpc: '2.0', ...message }));
const update = (update) => send({ method: 'session/update', params: { sessionId: 'any', update } });
const say = (text) => update({ sessionUpdate: 'agent_message_chunk', content: { type: 'text', text } });
const waiting = new Map();
const next = (key) => new Promise((resolve) => waiting.set(key, resolve));
const options = ['allow_always', 'allow_once', 'reject_once'].map((kind) => ({ kind, name: kind, optionId: kind }));
let calls = 0;

async function run(command, asks) {
  const toolCallId = `call-${++calls}`;
  const toolCall = {
    toolCallId,
    title: command,
    kind: 'execute',
    rawInput: { command, description: `${process.pid}` },
  };
  update({ sessionUpdate: 'tool_call', ...toolCall, status: 'in_progress' });
  if (asks) {
    send({ id: toolCallId, method: 'session/request_permission', params: { sessionId: 'any', toolCall, options } });
    const { outcome } = await next(toolCallId);
    if (outcome.optionId !== 'allow_once')
      return update({ sessionUpdate: 'tool_call_update', toolCallId, status: 'failed' });
  }
  const text = await new Promise((resolve) => exec(command, (_, stdout, stderr) => resolve(stdout + stderr)));
  const content = [{ type: 'content', content: { type: 'text', text } }];
  update({ sessionUpdate: 'tool_call_update', toolCallId, status: 'completed', content });
}

const ACTIONS = {
  say,
  run: (command) => run(command, false),
  ask: (command) => run(command, true),
  async edit(path) {
    const toolCall = {
      toolCallId: 'edit',
      kind: 'edit',
      content: [{ type: 'diff', path, oldText: 'a', newText: 'b' }],
    };
    send({ id: 'edit', method: 'session/request_permission', params: { sessionId: 'any', toolCall, options } });
    say(`${path}: ${(await next('edit')).outcome.optionId}`);
  },
  /** Asks for a call under a new id, title and description each time, and says what the answer was. */
  async reword({ rawInput, ...call }) {
    const id = `${process.pid}-${++calls}`;
    const toolCall = { ...call, toolCallId: id, title: id, rawInput: { ...rawInput, description: id, call_id: id } };
    send({ id, method: 'session/request_permission', params: { sessionId: 'any', toolCall, options } });
    say(`${(await next(id)).outcome.optionId} `);
  },
  update,
  print: (text) => console.log(text),
  hang: () => new Promise(() => {}),
  die(words) {
    console.error(words);
    process.exit(7);
  },
};

async function prompt() {
  let isCancelled = false;
  const cancelled = next('session/cancel').then(() => (isCancelled = true));
  for (const action of turns[count('session/prompt') - 1]) {
    const [[name, value]] = Object.entries(action);
    if (name === 'stop') return { stopReason: value };
    await Promise.race([ACTIONS[name](value), cancelled]);
    if (isCancelled) return { stopReason: 'cancelled' };
  }
  return { stopReason: 'end_turn' };
}

const METHODS = {
  initialize: () => ({ protocolVersion: 1, agentCapabilities: { loadSession: loads } }),
  'session/new': () => ({ sessionId: `session-${count('session/new')}` }),
  'session/load': () => say('Replayed history.') ?? {},
  'session/prompt': prompt,
};

createInterface({ input: process.stdin })
  .on('close', () => process.exit())
  .on('line', async (line) => {
    appendFileSync(received, `${line}\n`);
    const { id, method, result } = JSON.parse(line);
    if (id === undefined || !method) waiting.get(method ?? id)?.(result);
    else send(errors[method] ? { id, error: errors[method] } : { id, result: await METHODS[method]() });
  });
