// From a server's result to what the model is shown. The effect has happened by now, so nothing here may throw.

import { inspectImage } from '../../core/images.ts';
import type { ToolOutput } from '../../core/ports/tool.ts';
import type { Redactor } from '../../core/redaction.ts';
import { isRecord } from '../../util/json.ts';

const MOST_IMAGES = 20;
const VALUES_COMPARED = 100;

/** `whyNoImages` is for a caller that can't pass images on. */
export function mcpOutput(
  { content, structuredContent, isError }: Record<string, unknown>,
  { redact }: Redactor,
  whyNoImages?: string,
): ToolOutput {
  const images: { mediaType: string; bytes: Uint8Array }[] = [];

  function show(base64: string, mediaType: unknown): string {
    const bytes = Buffer.from(base64, 'base64');
    const image = inspectImage(bytes);
    const problem = whyNoImages ?? image?.problem ?? (images.length >= MOST_IMAGES ? 'there are too many' : undefined);
    if (!image && /^text\/|json$|xml$/.test(String(mediaType))) return bytes.toString();
    if (!image) return `[${bytes.length} bytes of ${stringify(mediaType ?? 'data')}, which can't be shown]`;
    if (problem) return `[An image that can't be shown: ${problem}]`;
    return `[Image ${images.push({ mediaType: image.mediaType, bytes })}]`;
  }

  function textOf(block: unknown): string {
    if (!isRecord(block)) return stringify(block);
    const { text, data, blob, mimeType, uri } = isRecord(block.resource) ? block.resource : block;
    const base64 = data ?? blob;
    const body = typeof base64 === 'string' ? show(base64, mimeType) : text;
    if (typeof body !== 'string') return stringify(block);
    return typeof uri === 'string' ? `${uri}:\n${body}` : body;
  }

  const blocks = [content ?? []].flat();
  const texts = blocks.map(textOf);
  const hasText = blocks.some((block) => isRecord(block) && block.text);
  if (structuredContent !== undefined && !(hasText && containsValues(texts.join('\n'), structuredContent)))
    texts.push(stringify(structuredContent));
  return { text: redact(texts.join('\n')), images, status: isError === true ? 'error' : 'ok' };
}

/**
 * Whether the text already contains the structured result's values. Most servers that send both repeat them, but some
 * give only a summary as text.
 */
function containsValues(text: string, data: unknown): boolean {
  const values = [data];
  for (let at = 0; at < Math.min(values.length, VALUES_COMPARED); at++) {
    const value = values[at];
    if (typeof value === 'object') values.push(...Object.values(value ?? {}).slice(0, VALUES_COMPARED));
    else if (!text.includes(String(value)) && !text.includes(JSON.stringify(value))) return false;
  }
  return true;
}

function stringify(value: unknown): string {
  try {
    return typeof value === 'string' ? value : JSON.stringify(value);
  } catch {
    return '[Data that nests too deep to be shown]';
  }
}
