// Deferred tools where the protocol has none. A longer list of tools would void the cache of the whole conversation, so
// a tool is described in the result that discloses it, and called through one tool that is listed from the start.
import { isRecord, tryParseJson } from '../core/json.ts';
import type { AssistantMessage, Message, ReplyPart } from '../core/messages.ts';
import type { Attempt, Model, ModelRequest, Reply, ToolSpec } from '../core/ports/model.ts';
import { tagged } from '../core/tags.ts';
import { disclosedBy } from './encoding.ts';

const TOOL_RUN: ToolSpec = {
  name: 'tool_run',
  description:
    'Call a tool that tool_search has found. Its parameters are in the belay-tools block of that result. ' +
    'Example: {"name":"create_issue","arguments":{"title":"Crash at start"}}.',
  parameters: {
    type: 'object',
    properties: { name: { type: 'string' }, arguments: { type: 'object', additionalProperties: true } },
    required: ['name', 'arguments'],
  },
};

/** Messages keep their identity from step to step, so that their encodings can be cached. */
const rewritten = new WeakMap<Message, { variant: string; message: Message }>();

export async function completeWithToolRun(model: Model, request: ModelRequest, attempt: Attempt): Promise<Reply> {
  const deferred = new Set(request.deferredTools?.map(({ name }) => name));
  const messages = request.messages.map((message) =>
    message.role === 'assistant' ? wrapCalls(message, deferred) : describeDisclosed(message, request),
  );
  const tools = [...request.tools, TOOL_RUN];
  const reply = await model.complete({ ...request, tools, deferredTools: undefined, messages }, attempt);
  return { ...reply, parts: reply.parts.map(unwrapCall) };
}

/** Ends the last result with the definitions of the tools that the step has disclosed. */
export function describeDisclosed(message: Message, request: ModelRequest): Message {
  const tools = disclosedBy(message, request);
  if (message.role !== 'results' || tools.length === 0) return message;
  const list = tools.map(({ name, description, parameters }) => JSON.stringify({ name, description, parameters }));
  const block = tagged('belay-tools', {}, list.join('\n'));
  return remembered(message, block, () => ({
    role: 'results',
    results: message.results.map((result) =>
      result === message.results.at(-1) ? { ...result, text: `${result.text}\n\n${block}` } : result,
    ),
  }));
}

function wrapCalls(message: AssistantMessage, deferred: ReadonlySet<string>): Message {
  const names = message.parts.flatMap((part) => (part.type === 'call' && deferred.has(part.name) ? part.name : []));
  if (names.length === 0) return message;
  return remembered(message, names.join(), () => ({
    role: 'assistant',
    parts: message.parts.map((part) =>
      part.type === 'call' && deferred.has(part.name)
        ? { ...part, name: TOOL_RUN.name, json: `{"name":${JSON.stringify(part.name)},"arguments":${part.json}}` }
        : part,
    ),
  }));
}

/** Permissions, hooks and the journal see the tool that was meant. Some models write the arguments as a string. */
function unwrapCall(part: ReplyPart): ReplyPart {
  if (part.type !== 'call' || part.name !== TOOL_RUN.name) return part;
  const call = tryParseJson(part.json);
  if (!isRecord(call) || typeof call.name !== 'string') return part;
  const { name, arguments: given, ...beside } = call;
  const args = given ?? beside;
  return { ...part, name, json: typeof args === 'string' ? args : JSON.stringify(args) };
}

function remembered(original: Message, variant: string, make: () => Message): Message {
  const known = rewritten.get(original);
  const message = known?.variant === variant ? known.message : make();
  rewritten.set(original, { variant, message });
  return message;
}
