// A request as Anthropic messages.
import {
  type AssistantMessage,
  allowedName,
  type ImagePart,
  type Message,
  type ResultPart,
  type TextPart,
} from '../../core/messages.ts';
import type { ModelRequest, RequestOptions, ToolSpec } from '../../core/ports/model.ts';
import { asCount, asFields, asText, type Fields } from '../../util/json.ts';
import {
  base64Of,
  COMMA,
  cacheControlOf,
  callIds,
  disclosedBy,
  type Encoder,
  encodeBody,
  encodeItems,
  MessageCache,
  placeStatusBlock,
} from '../encoding.ts';
import { type Endpoint, keyAt } from '../endpoint.ts';
import { withProviderOptions } from '../options.ts';
import { thinkingFields } from '../thinking.ts';

const KNOWN_MODEL_MAX_TOKENS = 64_000;
/** The API requires `max_tokens` and refuses a value above the model's limit, so an unknown model gets a low one. */
const UNKNOWN_MODEL_ANSWER_TOKENS = 8192;

const OPEN = {
  user: Buffer.from('{"role":"user","content":['),
  system: Buffer.from('{"role":"system","content":['),
  assistant: Buffer.from('{"role":"assistant","content":['),
};
const CLOSE = Buffer.from(']}');
const NO_REPLY = encodeItems([{ type: 'text', text: '(no reply)' }]);

type Role = keyof typeof OPEN;

/** Whether a tool can be listed with `defer_loading`, and added later by a system message. */
export function claudeDefersTools({ facts }: Endpoint): boolean {
  return facts.maker === 'anthropic' && facts.takesSystemMessages === true && facts.takesToolChanges === true;
}

export function anthropicEncoder(endpoint: Endpoint): Encoder {
  const cache = new MessageCache();

  return async (request, attempt) => {
    const { maker, takesSystemMessages } = endpoint.facts;
    const hasSystemRole = maker === 'anthropic' && takesSystemMessages && !request.tailInResult;
    const { messages, marks } = placeStatusBlock(request, !hasSystemRole);
    const idsOf = callIds('request');
    const runs: [Role, Buffer][] = [];
    for (const [index, message] of messages.entries()) {
      const ids = idsOf(message);
      const isMarked = marks.includes(index);
      const variant = `${isMarked} ${request.longCache} ${request.padReasoning} ${ids}`;
      const blocks =
        cache.get(message, variant) ??
        cache.keep(
          message,
          variant,
          encodeItems(withBreakpoint(await encode(message, ids, request, attempt), isMarked, request)),
        );
      if (message.role === 'assistant') runs.push(['assistant', blocks]);
      else if (message.role === 'user' && message.isStatus && hasSystemRole) runs.push(['system', blocks]);
      else if (message.role === 'user' && message.isBeforeRequest && runs.at(-1)?.[0] === 'system') {
        // The system message is this step's tool addition. It hasn't been sent yet, so the user's can go before it.
        runs.splice(-1, 0, ['user', blocks]);
      } else {
        // Only an assistant message may follow a system message, so a placeholder goes between. Moving the system
        // message instead would change a prefix that is already cached.
        if (runs.at(-1)?.[0] === 'system') runs.push(['assistant', NO_REPLY]);
        runs.push(['user', blocks]);
      }
      const added = disclosedBy(message, request);
      if (added.length > 0) runs.push(['system', encodeItems(added.map(additionOf))]);
    }
    return {
      headers: headersOf(endpoint, request, attempt),
      body: encodeBody(withProviderOptions(fieldsOf(endpoint, request), endpoint, request), joinByRole(runs)),
    };
  };
}

/** Roles must alternate, so blocks of one role in a row share a message. */
function joinByRole(runs: readonly [Role, Buffer][]): Buffer[] {
  const pieces: Buffer[] = [];
  let openRole: Role | undefined;
  for (const [role, blocks] of runs) {
    if (role === openRole) pieces.push(COMMA, blocks);
    else if (openRole) pieces.push(CLOSE, COMMA, OPEN[role], blocks);
    else pieces.push(OPEN[role], blocks);
    openRole = role;
  }
  if (openRole) pieces.push(CLOSE);
  return pieces;
}

function additionOf({ name }: ToolSpec): Fields {
  return { type: 'tool_addition', tool: { type: 'tool_reference', name } };
}

function headersOf(endpoint: Endpoint, request: ModelRequest, attempt: RequestOptions): Record<string, string> {
  const key = keyAt(endpoint, attempt.key);
  const betas = [
    endpoint.facts.bindsThinking && 'thinking-binding-controls-2026-08-01',
    request.deferredTools?.length && 'mid-conversation-tool-changes-2026-07-01',
  ].filter(Boolean);
  return {
    'anthropic-version': '2023-06-01',
    ...(key && { 'x-api-key': key }),
    ...(betas.length > 0 && { 'anthropic-beta': betas.join() }),
  };
}

function fieldsOf(endpoint: Endpoint, request: ModelRequest): object {
  const takesBudget = endpoint.facts.thinking !== 'effort' && endpoint.dialect !== 'deepseek';
  const mustNotThink = takesBudget && !request.padReasoning && isInUnthinkingTurn(request.messages);
  const thinking = thinkingFields(endpoint, mustNotThink ? 0 : request.thinkingBudget);
  const budgetTokens = asCount(asFields(thinking.thinking).budget_tokens);
  // Claude otherwise holds back a long argument until it is whole, which would look like a stall.
  const streaming = endpoint.isOfficial && endpoint.dialect === 'anthropic' && { eager_input_streaming: true };
  const definitionOf = ({ name, description, parameters }: ToolSpec): Fields => ({
    name,
    description,
    input_schema: parameters,
    ...streaming,
  });
  const tools = request.tools.map(definitionOf);
  const deferred = (request.deferredTools ?? []).map((tool) => ({ ...definitionOf(tool), defer_loading: true }));
  const system = request.system.trim() ? [{ type: 'text', text: request.system }] : [];
  const answerTokens = request.maxOutputTokens ?? (endpoint.facts.thinking ? undefined : UNKNOWN_MODEL_ANSWER_TOKENS);
  // `max_tokens` must exceed a budget for thinking, so that comes on top.
  const maxTokens = answerTokens === undefined ? KNOWN_MODEL_MAX_TOKENS : answerTokens + budgetTokens;
  return {
    model: endpoint.id,
    stream: true,
    max_tokens: Math.min(maxTokens, endpoint.facts.maxOutput ?? maxTokens),
    temperature: request.temperature,
    ...thinking,
    // The cache reads tools first, so a breakpoint on the system prompt covers both.
    ...(tools.length > 0 && { tools: [...withBreakpoint(tools, !system.length, request), ...deferred] }),
    ...(system.length > 0 && { system: withBreakpoint(system, true, request) }),
  };
}

/**
 * Whether the current turn of tool calls has no thinking in it, as after a failover from another model. Claude refuses
 * a thinking budget in such a turn. It may think only at the start of a turn, so one reply with thinking is enough.
 */
export function isInUnthinkingTurn(messages: readonly Message[]): boolean {
  let isInTurn = false;
  for (const message of messages.toReversed()) {
    if (message.role !== 'assistant') continue;
    const call = message.parts.find((part) => part.type === 'call');
    if (!call) break;
    if (message.parts.some((part) => part.type === 'reasoning')) return false;
    isInTurn = true;
    if (!call.providerId) break;
  }
  return isInTurn;
}

async function encode(
  message: Message,
  ids: readonly string[],
  request: ModelRequest,
  attempt: RequestOptions,
): Promise<Fields[]> {
  if (message.role === 'results') {
    return Promise.all(message.results.map((result, index) => encodeResult(result, ids[index], attempt)));
  }
  const blocks =
    message.role === 'user' ? await encodeParts(message.parts, attempt) : encodeReply(message, ids, request);
  return blocks.some(isVisible) ? blocks : [...blocks, { type: 'text', text: '(empty)' }];
}

async function encodeResult(result: ResultPart, id: string | undefined, attempt: RequestOptions): Promise<Fields> {
  const text = result.text.trim() ? result.text : '(no output)';
  return {
    type: 'tool_result',
    tool_use_id: id,
    // An error may hold nothing but text.
    ...(result.isError && !result.images.length && { is_error: true }),
    content: await encodeParts([{ type: 'text', text }, ...result.images], attempt),
  };
}

async function encodeParts(parts: readonly (TextPart | ImagePart)[], attempt: RequestOptions): Promise<Fields[]> {
  const blocks: Fields[] = [];
  for (const part of parts) {
    if (part.type === 'text') blocks.push(...textBlocks(part));
    else {
      const source = { type: 'base64', media_type: part.mediaType, data: await base64Of(part, attempt) };
      blocks.push({ type: 'image', source });
    }
  }
  return blocks;
}

function encodeReply({ parts }: AssistantMessage, ids: readonly string[], { padReasoning }: ModelRequest): Fields[] {
  let position = 0;
  const blocks = parts.flatMap((part): Fields[] => {
    if (part.type === 'text') return textBlocks(part);
    if (part.type === 'call') {
      return [{ type: 'tool_use', id: ids[position++], name: allowedName(part.name), input: JSON.parse(part.json) }];
    }
    const { redacted, signature } = asFields(part.native);
    if (redacted) return [{ type: 'redacted_thinking', data: redacted }];
    return [{ type: 'thinking', thinking: part.text, signature: asText(signature) }];
  });
  return padReasoning && blocks.every(isVisible)
    ? [{ type: 'thinking', thinking: '', signature: '' }, ...blocks]
    : blocks;
}

/** A blank text block is refused. */
function textBlocks({ text }: TextPart): Fields[] {
  return text.trim() ? [{ type: 'text', text }] : [];
}

function isVisible({ type }: Fields): boolean {
  return type !== 'thinking' && type !== 'redacted_thinking';
}

/** Thinking can't carry a breakpoint. */
function withBreakpoint(blocks: Fields[], isMarked: boolean, request: ModelRequest): Fields[] {
  if (isMarked) Object.assign(blocks.findLast(isVisible) ?? {}, { cache_control: cacheControlOf(request) });
  return blocks;
}
