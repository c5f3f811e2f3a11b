// Deferred tools where the protocol has none. A longer list of tools would void the cache of the whole conversation, so
// a tool is described in the result that discloses it, and called through one tool that is listed from the start.
import { TOOL_BATCH } from '../core/calls.ts';
import { isRecord, nestingOf, tryParseJson } from '../core/json.ts';
import { LIMITS } from '../core/limits.ts';
import type { AssistantMessage, Message, ReplyPart } from '../core/messages.ts';
import { type Model, type ModelReply, type ModelRequest, type RequestOptions, TOOL_RUN } from '../core/ports/model.ts';
import { wrapInTag } from '../core/tags.ts';
import { disclosedBy } from './encoding.ts';

/** Messages keep their identity from step to step, so that their encodings can be cached. */
const rewritten = new WeakMap<Message, { variant: string; message: Message }>();

export async function completeWithToolRun(
  model: Model,
  request: ModelRequest,
  attempt: RequestOptions,
): Promise<ModelReply> {
  const deferred = new Set(request.deferredTools?.map(({ name }) => name));
  // A program may have a tool of that name itself.
  let runner = TOOL_RUN.name;
  while (deferred.has(runner) || request.tools.some(({ name }) => name === runner)) runner += '_';
  const messages = request.messages.map((message) =>
    message.role === 'assistant' ? wrapCalls(message, deferred, runner) : describeDisclosed(message, request),
  );
  const tools = [...request.tools, { ...TOOL_RUN, name: runner }];
  const reply = await model.complete({ ...request, tools, deferredTools: undefined, messages }, attempt);
  return { ...reply, parts: reply.parts.map((part) => unwrapCall(part, runner)) };
}

/** Ends the last result with the definitions of the tools that the step has disclosed. */
export function describeDisclosed(message: Message, request: ModelRequest): Message {
  const tools = disclosedBy(message, request);
  if (message.role !== 'results' || tools.length === 0) return message;
  const list = tools.map(({ name, description, parameters }) => JSON.stringify({ name, description, parameters }));
  const block = wrapInTag('belay-tools', {}, list.join('\n'));
  return remembered(message, block, () => ({
    role: 'results',
    results: message.results.map((result) =>
      result === message.results.at(-1) ? { ...result, text: `${result.text}\n\n${block}` } : result,
    ),
  }));
}

function wrapCalls(message: AssistantMessage, deferred: ReadonlySet<string>, runner: string): Message {
  const names = message.parts.flatMap((part) => (part.type === 'call' && deferred.has(part.name) ? part.name : []));
  if (names.length === 0) return message;
  return remembered(message, `${runner} ${names}`, () => ({
    role: 'assistant',
    parts: message.parts.map((part) =>
      part.type === 'call' && deferred.has(part.name)
        ? { ...part, name: runner, json: `{"name":${JSON.stringify(part.name)},"arguments":${part.json}}` }
        : part,
    ),
  }));
}

/** Permissions, hooks and the journal see the tool that was meant, inside a `tool_batch` too. */
function unwrapCall(part: ReplyPart, runner: string): ReplyPart {
  if (part.type !== 'call' || !(part.name === runner || part.name === TOOL_BATCH)) return part;
  // Such a call is refused later, and writing it out again would overflow the stack.
  if (nestingOf(part.json) > LIMITS.jsonNesting) return part;
  const written = tryParseJson(part.json);
  if (part.name === runner) {
    const meant = meantBy(written);
    if (!meant) return part;
    const json = typeof meant.args === 'string' ? meant.args : JSON.stringify(meant.args);
    return unwrapCall({ ...part, name: meant.tool, json }, runner);
  }
  if (!isRecord(written) || !Array.isArray(written.calls)) return part;
  const members: unknown[] = written.calls;
  const calls = members.map((member) => {
    const meant = isRecord(member) && member.tool === runner && meantBy(member.args);
    if (!meant) return member;
    const { tool, args } = meant;
    const isReadable = typeof args === 'string' && nestingOf(args) <= LIMITS.jsonNesting;
    return { tool, args: isReadable ? (tryParseJson(args) ?? args) : args };
  });
  if (calls.every((member, index) => member === members[index])) return part;
  return { ...part, json: JSON.stringify({ ...written, calls }) };
}

/** Some models write the arguments as a string, beside the name, or under `args` as in a `tool_batch`. */
function meantBy(call: unknown): { tool: string; args: unknown } | undefined {
  if (!isRecord(call) || typeof call.name !== 'string') return undefined;
  const { name, arguments: given, ...beside } = call;
  const isUnderArgs = isRecord(beside.args) && Object.keys(beside).length === 1;
  return { tool: name, args: given ?? (isUnderArgs ? beside.args : beside) };
}

function remembered(original: Message, variant: string, make: () => Message): Message {
  const known = rewritten.get(original);
  const message = known?.variant === variant ? known.message : make();
  rewritten.set(original, { variant, message });
  return message;
}
