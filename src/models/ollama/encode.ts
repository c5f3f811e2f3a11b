// A request's messages and tools as Ollama's /api/chat takes them.
import { isRecord, tryParseJson } from '../../core/json.ts';
import { allowedName, type ImagePart, type Message, type TextPart, textOf } from '../../core/messages.ts';
import type { ModelRequest, RequestOptions, ToolSpec } from '../../core/ports/model.ts';
import { callIds } from '../call-ids.ts';
import { base64Of, imagesOfResults } from '../encoding.ts';
import type { Fields } from '../loose.ts';
import { placeStatusBlock } from '../tail.ts';

export async function encodeMessages(request: ModelRequest, attempt: RequestOptions): Promise<Fields[]> {
  const idsOf = callIds('reply');
  // Many chat templates leave out all reasoning before the last user message, so a status block must not be one.
  const { messages } = placeStatusBlock(request, true);
  const encoded = await Promise.all(messages.map((message) => encode(message, idsOf(message), attempt)));
  return [...(request.system ? [{ role: 'system', content: request.system }] : []), ...encoded.flat()];
}

export function encodeTools(tools: readonly ToolSpec[]): Fields[] {
  return tools.map(({ name, description, parameters }) => ({
    type: 'function',
    function: { name, description, parameters: withObjectProperties(parameters) },
  }));
}

async function encode(message: Message, ids: readonly string[], attempt: RequestOptions): Promise<Fields[]> {
  if (message.role === 'user') return [await encodeUser(message.parts, attempt)];
  if (message.role === 'results') {
    const results = message.results.map(({ name, text }, index) => ({
      role: 'tool',
      content: text || '(no output)',
      tool_name: allowedName(name),
      tool_call_id: ids[index],
    }));
    const images = imagesOfResults(message);
    return images.length ? [...results, await encodeUser(images, attempt)] : results;
  }
  const thinking = message.parts.map((part) => (part.type === 'reasoning' ? part.text : '')).join('');
  const calls = message.parts
    .filter((part) => part.type === 'call')
    .map(({ name, json }, index) => ({
      id: ids[index],
      function: { name: allowedName(name), arguments: tryParseJson(json) },
    }));
  const content = textOf(message.parts);
  return [
    { role: 'assistant', content, ...(thinking && { thinking }), ...(calls.length > 0 && { tool_calls: calls }) },
  ];
}

async function encodeUser(parts: readonly (TextPart | ImagePart)[], attempt: RequestOptions): Promise<Fields> {
  const content = parts.flatMap((part) => (part.type === 'text' ? part.text : [])).join('\n\n');
  const images = await Promise.all(parts.flatMap((part) => (part.type === 'image' ? base64Of(part, attempt) : [])));
  return { role: 'user', content, ...(images.length > 0 && { images }) };
}

/** JSON Schema allows `true` for "anything", and Ollama refuses the whole request for it. */
function withObjectProperties(schema: unknown): Fields {
  if (!isRecord(schema)) return {};
  const { properties, anyOf } = schema;
  const mended: Fields = { ...schema };
  if (isRecord(properties)) {
    const entries = Object.entries(properties).map(([name, each]) => [name, withObjectProperties(each)]);
    mended.properties = Object.fromEntries(entries);
  }
  if (Array.isArray(anyOf)) mended.anyOf = anyOf.map(withObjectProperties);
  return mended;
}
