// Tools for a model that has none of its own: they are described, called and answered in text.
import {
  type AssistantMessage,
  type Message,
  type ReplyPart,
  type ResultsMessage,
  textOf,
} from '../../core/messages.ts';
import type { Model, ModelReply, ModelRequest, RequestOptions, ToolSpec } from '../../core/ports/model.ts';
import { completeWithToolRun, describeDisclosed } from '../deferred-tools.ts';
import { malformedReplyError } from '../faults.ts';
import { CLOSE, extractCalls, OPEN, withoutFences } from './calls.ts';
import { leaksCall } from './leaks.ts';

/** The `<` of a tag that only Belay or the model may write. */
const RESERVED_TAG = /<(?=\s{0,9}\/?\s{0,9}tool_(?:call|response|result))/gi;

const OPENING = /<tool_call>|```json|\{\s*"name"/;
/** What may yet become one, or else the end. */
const UNFINISHED_OPENING = /(?:<\w{0,9}|`{1,3}\w{0,3}|\{\s{0,40}"?\w{0,4})?$/;

const rewritten = new WeakMap<Message, Message>();

/** Honours `textTools`, and without it refuses a reply in which a call came as text. */
export function withTextTools(model: Model): Model {
  return {
    ...model,
    complete: (request, attempt) => (request.textTools ? inText : natively)(model, request, attempt),
  };
}

async function natively(model: Model, request: ModelRequest, attempt: RequestOptions): Promise<ModelReply> {
  const { tools, deferredTools = [], tailInResult } = request;
  const needsToolRun = deferredTools.length > 0 && (!model.defersTools || tailInResult);
  const reply = await (needsToolRun ? completeWithToolRun(model, request, attempt) : model.complete(request, attempt));
  if (tools.length && leaksCall(textOf(reply.parts), [...tools, ...deferredTools])) {
    // No body: the classifier must not read the model's own words as the error.
    throw malformedReplyError('A tool call arrived as text, so the server failed to parse it.', '');
  }
  return reply;
}

async function inText(model: Model, request: ModelRequest, attempt: RequestOptions): Promise<ModelReply> {
  const { system, tools } = request;
  const messages = request.messages.map((message) => rewrite(describeDisclosed(message, request)));
  const plain = { ...request, system: system + describe(tools, model), tools: [], deferredTools: undefined, messages };
  if (!tools.length) return model.complete(plain, attempt);

  const gate = textGate(attempt);
  const reply = await model.complete(plain, { ...attempt, onContent: gate.onContent });
  const said = textOf(reply.parts);
  const { prose, calls } = extractCalls(model.isSmall ? withoutFences(said) : said);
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
  let isShut = false;
  return {
    onContent(kind, piece) {
      if (kind !== 'text') return attempt.onContent(kind, piece);
      if (isShut) return attempt.onContent('call', piece);
      const text = held + piece;
      const opening = text.search(OPENING);
      isShut = opening >= 0;
      const safeChars = isShut ? opening : text.search(UNFINISHED_OPENING);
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
