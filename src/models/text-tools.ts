// Tool calling for models that lack it, or that can't be given tools later.

import { TOOL_BATCH } from '../core/calls.ts';
import { LIMITS } from '../core/limits.ts';
import { type AssistantMessage, type Message, type ReplyPart, type ResultsMessage, textOf } from '../core/messages.ts';
import {
  type Model,
  type ModelReply,
  type ModelRequest,
  type RequestOptions,
  TOOL_RUN,
  type ToolSpec,
} from '../core/ports/model.ts';
import { isRecord, nestingOf, tryParseJson } from '../util/json.ts';
import { wrapInTag } from '../util/prompt-tags.ts';
import { disclosedBy } from './encoding.ts';
import { malformedReplyError } from './errors.ts';
import { CLOSE, extractCalls, leaksCall, OPEN, withoutFences } from './text-calls.ts';

// Tools for a model that has none of its own: they are described, called and answered in text.

/** The `<` of a tag that only Belay or the model may write. */
const RESERVED_TAG = /<(?=\s{0,9}\/?\s{0,9}tool_(?:call|response|result))/gi;

const OPENING = /<tool_call>|```json|\{\s*["']name["']/;
/** Matches text at the end that may still grow into an `OPENING`, or else the empty string at the end. */
const UNFINISHED_OPENING = /(?:<\w{0,9}|`{1,3}\w{0,3}|\{\s{0,40}["']?\w{0,4})?$/;

const rewritten = new WeakMap<Message, Message>();

/**
 * Wraps a model so that it calls tools in text when the request sets `textTools`. Otherwise a reply in which a call
 * leaked into the text is an error.
 */
export function withTextTools(model: Model): Model {
  return {
    ...model,
    complete: (request, attempt) =>
      (request.textTools ? completeWithTextTools : completeWithNativeTools)(model, request, attempt),
  };
}

async function completeWithNativeTools(
  model: Model,
  request: ModelRequest,
  attempt: RequestOptions,
): Promise<ModelReply> {
  const { tools, deferredTools = [], tailInResult } = request;
  const needsToolRun = deferredTools.length > 0 && (!model.defersTools || tailInResult);
  const reply = await (needsToolRun ? completeWithToolRun(model, request, attempt) : model.complete(request, attempt));
  if (tools.length && leaksCall(textOf(reply.parts), [...tools, ...deferredTools])) {
    // No body: the classifier must not read the model's own words as the error.
    throw malformedReplyError('A tool call arrived as text, so the server failed to parse it.', '');
  }
  return reply;
}

async function completeWithTextTools(
  model: Model,
  request: ModelRequest,
  attempt: RequestOptions,
): Promise<ModelReply> {
  const { system, tools } = request;
  const messages = request.messages.map((message) => rewrite(describeDisclosed(message, request)));
  const plain = { ...request, system: system + describe(tools, model), tools: [], deferredTools: undefined, messages };
  if (!tools.length) return model.complete(plain, attempt);

  const gate = textGate(attempt);
  const reply = await model.complete(plain, { ...attempt, onContent: gate.onContent });
  const replyText = textOf(reply.parts);
  const { prose, calls } = extractCalls(model.isSmall ? withoutFences(replyText) : replyText);
  gate.finish(prose);
  const ofType = (type: ReplyPart['type']): ReplyPart[] => reply.parts.filter((part) => part.type === type);
  const text: ReplyPart[] = prose ? [{ type: 'text', text: prose }] : [];
  // A server may have parsed a call out of the text by itself.
  return { ...reply, parts: [...ofType('reasoning'), ...text, ...ofType('call'), ...calls] };
}

/** Streams text up to what may be a call, and holds the rest back until the whole reply shows what it was. */
function textGate(attempt: RequestOptions): Pick<RequestOptions, 'onContent'> & { finish(prose: string): void } {
  let shownChars = 0;
  let held = '';
  let isHoldingBack = false;
  return {
    onContent(kind, piece) {
      if (kind !== 'text') return attempt.onContent(kind, piece);
      if (isHoldingBack) return attempt.onContent('call', piece);
      const text = held + piece;
      const opening = text.search(OPENING);
      isHoldingBack = opening >= 0;
      const safeChars = isHoldingBack ? opening : text.search(UNFINISHED_OPENING);
      held = text.slice(safeChars);
      shownChars += safeChars;
      if (safeChars) attempt.onContent('text', text.slice(0, safeChars));
      else attempt.onContent('call', piece);
    },
    finish(prose) {
      if (prose.length > shownChars) attempt.onContent('text', prose.slice(shownChars));
    },
  };
}

/** The tags and the layout are those that most open models are trained on, Qwen, Hermes and SmolLM among them. */
function describe(tools: readonly ToolSpec[], { isSmall }: Model): string {
  if (!tools.length) return '';
  const list = tools.map(({ name, description, parameters }) => JSON.stringify({ name, description, parameters }));
  const where = isSmall ? '' : ', outside any code block';
  return `

### Tools

You can call these functions:

<tools>
${list.join('\n')}
</tools>

To call one, reply with its name and arguments as JSON inside ${OPEN}${CLOSE} tags${where}:
${OPEN}
{"name": "NAME", "arguments": {"ARGUMENT": "VALUE"}}
${CLOSE}
Each result comes back to you, and you go on with the next call. \
When the task is done, give a short answer, with no call.`;
}

function rewrite(message: Message): Message {
  if (message.role === 'user') return message;
  const plain = rewritten.get(message) ?? (message.role === 'results' ? resultsAsText(message) : callsAsText(message));
  rewritten.set(message, plain);
  return plain;
}

function callsAsText({ parts }: AssistantMessage): Message {
  const lines = parts.flatMap((part) => {
    if (part.type !== 'call') return part.type === 'text' ? part.text : [];
    const json = `{"name": ${JSON.stringify(part.name)}, "arguments": ${part.json}}`;
    return [OPEN, json.replace(RESERVED_TAG, '\\u003c'), CLOSE];
  });
  const reasoning = parts.filter((part) => part.type === 'reasoning');
  return { role: 'assistant', parts: [...reasoning, { type: 'text', text: lines.join('\n') }] };
}

function resultsAsText({ results }: ResultsMessage): Message {
  const parts = results.flatMap(({ text, isError, images }) => {
    const body = (isError ? 'Error: ' : '') + text.replace(RESERVED_TAG, '&lt;');
    return [{ type: 'text' as const, text: `<tool_response>\n${body}\n</tool_response>` }, ...images];
  });
  return { role: 'user', parts };
}

// Deferred tools, for protocols that can't add a tool later. Extending the tool list would invalidate the cache of the
// whole conversation. So a tool is described in the result that discloses it, and is called through `tool_run`, which
// is listed from the start.

/** Messages keep their identity from step to step, so that their encodings can be cached. */
const rewrittenForToolRun = new WeakMap<Message, { variant: string; message: Message }>();

async function completeWithToolRun(model: Model, request: ModelRequest, attempt: RequestOptions): Promise<ModelReply> {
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
function describeDisclosed(message: Message, request: ModelRequest): Message {
  const tools = disclosedBy(message, request);
  if (message.role !== 'results' || tools.length === 0) return message;
  const list = tools.map(({ name, description, parameters }) => JSON.stringify({ name, description, parameters }));
  const block = wrapInTag('belay-tools', {}, list.join('\n'));
  return memoized(message, block, () => ({
    role: 'results',
    results: message.results.map((result) =>
      result === message.results.at(-1) ? { ...result, text: `${result.text}\n\n${block}` } : result,
    ),
  }));
}

function wrapCalls(message: AssistantMessage, deferred: ReadonlySet<string>, runner: string): Message {
  const names = message.parts.flatMap((part) => (part.type === 'call' && deferred.has(part.name) ? part.name : []));
  if (names.length === 0) return message;
  return memoized(message, `${runner} ${names}`, () => ({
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
    const meant = parseToolRun(written);
    if (!meant) return part;
    const json = typeof meant.args === 'string' ? meant.args : JSON.stringify(meant.args);
    return unwrapCall({ ...part, name: meant.tool, json }, runner);
  }
  if (!isRecord(written) || !Array.isArray(written.calls)) return part;
  const members: unknown[] = written.calls;
  const calls = members.map((member) => {
    const meant = isRecord(member) && member.tool === runner && parseToolRun(member.args);
    if (!meant) return member;
    const { tool, args } = meant;
    const isReadable = typeof args === 'string' && nestingOf(args) <= LIMITS.jsonNesting;
    return { tool, args: isReadable ? (tryParseJson(args) ?? args) : args };
  });
  if (calls.every((member, index) => member === members[index])) return part;
  return { ...part, json: JSON.stringify({ ...written, calls }) };
}

/** Some models write the arguments as a string, beside the name, or under `args` as in a `tool_batch`. */
function parseToolRun(call: unknown): { tool: string; args: unknown } | undefined {
  if (!isRecord(call) || typeof call.name !== 'string') return undefined;
  const { name, arguments: given, ...beside } = call;
  const isUnderArgs = isRecord(beside.args) && Object.keys(beside).length === 1;
  return { tool: name, args: given ?? (isUnderArgs ? beside.args : beside) };
}

function memoized(original: Message, variant: string, make: () => Message): Message {
  const known = rewrittenForToolRun.get(original);
  const message = known?.variant === variant ? known.message : make();
  rewrittenForToolRun.set(original, { variant, message });
  return message;
}
