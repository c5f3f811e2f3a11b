// How the scripted server reads a request, and what it refuses.
import type { IncomingHttpHeaders, IncomingMessage } from 'node:http';

// biome-ignore lint/suspicious/noExplicitAny: tests look freely into what was sent
type Loose = any;

export interface Turn {
  /** On both wires, each result is a `tool` turn of its own. */
  role: 'user' | 'assistant' | 'tool';
  text: string;
  images: number;
  calls: { id: string; tool: string; args: unknown }[];
  /** The call that a `tool` turn answers. */
  answers?: string;
}

export interface Received {
  /** Counts from 0. */
  index: number;
  wire: 'openai' | 'anthropic' | 'responses';
  url: string;
  headers: IncomingHttpHeaders;
  key: string | undefined;
  source: string;
  body: Loose;
  model: string;
  system: string;
  tools: string[];
  messages: Turn[];
  lastResult: string;
  images: number;
  /** Settles once the response has ended or the client has hung up. */
  closed: Promise<unknown>;
}

const ROUTES = { '/chat/completions': 'openai', '/v1/messages': 'anthropic', '/responses': 'responses' } as const;

const listOf = (content: Loose): Loose[] =>
  typeof content === 'string' ? [{ type: 'text', text: content }] : (content ?? []);

function turn(role: Turn['role'], content: Loose, more: Partial<Turn> = {}): Turn {
  const blocks = listOf(content);
  const text = blocks.flatMap((block) => (block.type === 'text' ? block.text : [])).join('\n');
  return { role, text, images: blocks.filter(({ type }) => type.startsWith('image')).length, calls: [], ...more };
}

function openAiTurns({ role, content, tool_calls = [], tool_call_id }: Loose): Turn[] {
  const calls = tool_calls.map(({ id, function: f }: Loose) => ({ id, tool: f.name, args: JSON.parse(f.arguments) }));
  return role === 'system' ? [] : [turn(role, content, { calls, answers: tool_call_id })];
}

function anthropicTurns({ role, content }: Loose): Turn[] {
  const blocks = listOf(content);
  if (role === 'system' && blocks.every(({ type }) => type === 'tool_addition')) return [];
  const results = blocks.filter(({ type }) => type === 'tool_result');
  if (blocks.slice(0, results.length).some(({ type }) => type !== 'tool_result')) throw new Error('results come first');
  const calls = blocks.flatMap(({ type, id, name, input }) =>
    type === 'tool_use' ? { id, tool: name, args: input } : [],
  );
  return [
    ...results.map((result) => turn('tool', result.content, { answers: result.tool_use_id })),
    ...(results.length && results.length === blocks.length ? [] : [turn(role, blocks, { calls })]),
  ];
}

export function receive(incoming: IncomingMessage, source: string, index: number, closed: Promise<unknown>): Received {
  const { url = '', headers } = incoming;
  const wire = Object.entries(ROUTES).find(([route]) => url.split('?')[0].endsWith(route))?.[1];
  if (!wire) throw new Error(`nothing is served at ${url}`);
  const body = JSON.parse(source, (_, value) => {
    if (typeof value === 'string' && !value.isWellFormed()) throw new Error('a string holds a lone surrogate');
    return value;
  });
  const messages: Turn[] = (body.messages ?? []).flatMap(wire === 'openai' ? openAiTurns : anthropicTurns);
  const system = body.system ?? body.messages?.find(({ role }: Loose) => role === 'system')?.content;
  return {
    index,
    wire,
    url,
    headers,
    key: (headers['x-api-key'] as string | undefined) ?? headers.authorization?.slice('Bearer '.length),
    source,
    body,
    model: body.model,
    system: turn('user', system).text,
    tools: (body.tools ?? []).map((tool: Loose) => (tool.function ?? tool).name),
    messages,
    lastResult: messages.findLast(({ role }) => role === 'tool')?.text ?? '',
    images: messages.reduce((sum, { images }) => sum + images, 0),
    closed,
  };
}

/** Why a real provider would refuse the request, if it would. */
export function faultIn(request: Received): string | undefined {
  let unanswered: string[] = [];
  for (const { role, text, images, calls, answers } of request.messages) {
    if (role === 'tool') {
      if (answers !== unanswered.shift()) return `the result for ${answers} is out of place`;
      if (images && request.wire === 'openai') return 'a tool message holds an image';
      continue;
    }
    if (unanswered.length) break;
    if (!text && !images && !calls.length) return `a message of the ${role} is empty`;
    unanswered = calls.map(({ id }) => id);
    if (new Set(unanswered.filter(Boolean)).size < calls.length) return 'the calls of a reply need distinct ids';
  }
  if (unanswered.length) return `the call ${unanswered[0]} has no result`;
  const calls = request.messages.flatMap(({ calls }) => calls);
  if ([...request.tools, ...calls.map(({ tool }) => tool)].some((name) => !/^[\w-]{1,64}$/.test(name))) {
    return 'a tool has a name that is not allowed';
  }
  return request.wire === 'anthropic' ? anthropicFaultIn(request.body, calls) : undefined;
}

function anthropicFaultIn(body: Loose, calls: Turn['calls']): string | undefined {
  const contents = [body.system, ...body.messages.map(({ content }: Loose) => content)];
  const blocks = contents.flatMap(listOf).flatMap((block) => [block, ...listOf(block.content)]);
  if (!(body.max_tokens > (body.thinking?.budget_tokens ?? 0))) return 'max_tokens must exceed the thinking budget';
  if (body.thinking?.budget_tokens < 1024) return 'the thinking budget is under 1024';
  if (blocks.some(({ type, text }) => type === 'text' && !text.trim())) return 'a text block is blank';
  if (blocks.filter((block) => block.cache_control).length > 4) return 'there are over 4 cache breakpoints';
  if (calls.some(({ id }) => !/^[\w-]+$/.test(id))) return 'a call has an id that is not allowed';
  if (new Set(calls.map(({ id }) => id)).size < calls.length) return 'two calls share an id';
  return undefined;
}
