import { expect } from 'vitest';
import type { Message, ReplyPart } from '../../src/core/messages.ts';
import {
  type Model,
  type ModelReply,
  type ModelRequest,
  ProviderError,
  type RequestOptions,
} from '../../src/core/ports/model.ts';
import { resolveModel } from '../../src/models/resolve.ts';
import { type ServerReply, type ServerStep, startProvider } from '../support/provider.ts';

export const WIRES = ['openai', 'anthropic'] as const;
export const STATUS = '<belay-status>Step 2.</belay-status>';
export const IMAGE = { type: 'image', mediaType: 'image/png', blob: 'pixels' } as const;
export const IMAGE_BASE64 = Buffer.from('pixels').toString('base64');
export const TOOLS = ['read', 'shell'].map((name) => ({
  name,
  description: `The ${name} tool.`,
  parameters: { type: 'object', properties: { path: { type: 'string' } } },
}));

export const user = (text: string): Message => ({ role: 'user', parts: [{ type: 'text', text }] });

export const status = (): Message => ({ role: 'user', parts: [{ type: 'text', text: STATUS }], isStatus: true });

let callCount = 0;

/** A reply as it stands in the history, followed by a result for each of its calls. */
export function turn(parts: ReplyPart[], result = {}): Message[] {
  const identified = parts.map((part) => (part.type === 'call' ? { ...part, id: `c${++callCount}` } : part));
  const results = identified.flatMap((part) =>
    part.type === 'call' ? { id: part.id, name: part.name, text: 'ok', isError: false, images: [], ...result } : [],
  );
  const reply: Message = { role: 'assistant', parts: identified };
  return results.length ? [reply, { role: 'results', results }] : [reply];
}

export const readCall = (providerId?: string): ReplyPart => ({ type: 'call', name: 'read', json: '{}', providerId });

export const callsOf = ({ parts }: ModelReply) =>
  parts.flatMap((part) => (part.type === 'call' ? [[part.name, part.json]] : []));

/** Asks `model` as the runtime does, and records what it reports on the way. */
export function drive(model: Model) {
  const content: [kind: string, piece: string][] = [];
  const warnings: string[] = [];
  const ask = (request: Partial<ModelRequest> = {}, attempt: Partial<RequestOptions> = {}) =>
    model.complete(
      { system: 'Be brief.', tools: TOOLS, messages: [user('Go.')], ...request },
      {
        signal: new AbortController().signal,
        key: 0,
        loadImage: async (blob) => Buffer.from(blob),
        onContent: (kind, piece) => content.push([kind, piece]),
        onWarning: (message) => warnings.push(message),
        ...attempt,
      },
    );
  const shown = () => content.flatMap(([kind, piece]) => (kind === 'text' ? piece : [])).join('');
  return { model, ask, content, warnings, shown };
}

/** A model named `name` (or `wire/main`), served by a script. */
export async function serve(name: string, script: Parameters<typeof startProvider>[0], path?: string) {
  const provider = await startProvider(script);
  const baseUrl =
    provider.url + (path ?? { anthropic: '', ollama: '/v1/chat/completions' }[name.replace(/\/.*/, '')] ?? '/v1');
  const model = await resolveModel(name.includes('/') ? name : `${name}/main`, { env: provider.env, baseUrl });
  return { ...provider, ...drive(model) };
}

export async function replyTo(wire: string, reply: ServerReply): Promise<ModelReply> {
  return (await serve(wire, [reply])).ask();
}

export async function errorOf(pending: Promise<unknown>): Promise<ProviderError> {
  const error = await pending.catch((thrown) => thrown);
  expect(error).toBeInstanceOf(ProviderError);
  return error;
}

export async function faultOf(wire: string, reply: ServerReply) {
  return (await errorOf(replyTo(wire, reply))).fault;
}

/** The reply to `step`, and that reply as the next request spells it. */
export async function roundTrip(wire: string, step: ServerStep) {
  const { ask, requests } = await serve(wire, [step, 'Done.']);
  const reply = await ask();
  await ask({ messages: [user('Go.'), ...turn(JSON.parse(JSON.stringify(reply.parts))), status()] });
  return { reply, echo: requests[1].body.messages.find(({ role }) => role === 'assistant') };
}
