// Reads and validates HTTP requests.

import type { Context } from 'hono';
import * as z from 'zod';
import { isOnlyKey, KEY_NOT_SENT } from '../app/keys.ts';
import { LIMITS, MB } from '../core/limits.ts';
import { decodeText } from '../system/text-file.ts';
import { isRecord, nestingOf, tryParseJson } from '../util/json.ts';
import { oneLine } from '../util/text.ts';
import { HttpError } from './errors.ts';
import { MAX_ATTACHMENTS } from './protocol.ts';

const MAX_BODY_BYTES = 32 * MB;

const attachment = z.strictObject({
  name: z.string().min(1).max(255),
  // A single character class, because a pattern with groups overflows the stack on megabytes of input.
  data: z.string().refine((data) => !/[^A-Za-z\d+/]/.test(data.replace(/={1,2}$/, '')), 'expected base64'),
});
const message = z.string().refine((text) => Buffer.byteLength(text) <= LIMITS.taskBytes, {
  error: `larger than ${LIMITS.taskBytes / MB} MB, the limit`,
  params: { isTooLarge: true },
});
const flag = z.boolean().optional();
const decision = z.union([z.boolean(), z.array(z.string())], 'expected a list of call ids, or true').optional();

export const BODIES = {
  run: z.strictObject({
    text: message,
    attachments: z
      .array(attachment)
      .max(MAX_ATTACHMENTS, `a message takes at most ${MAX_ATTACHMENTS} attachments`)
      .default([]),
  }),
  resume: z.strictObject({
    retry: flag,
    approve: decision,
    deny: decision,
    always: flag,
    answer: message.optional(),
    revision: z.int().optional(),
    model: z.string().optional(),
  }),
  message: z.strictObject({ text: message }),
  key: z.strictObject({ key: z.string() }),
  none: z.strictObject({}),
};

export async function readBody<Body>(c: Context, schema: z.ZodType<Body>): Promise<Body> {
  const text = decodeText(await readBytes(c), 'The body');
  if (text && !/^application\/json\s*(;|$)/i.test(c.req.header('content-type') ?? '')) {
    throw new HttpError(415, 'Send the body with "Content-Type: application/json".');
  }
  const value = nestingOf(text) > LIMITS.jsonNesting ? undefined : tryParseJson(text || '{}');
  if (!isRecord(value)) throw new HttpError(400, 'The body is not a JSON object.');
  if ([value.text, value.answer].some((each) => typeof each === 'string' && isOnlyKey(each))) {
    throw new HttpError(400, `${KEY_NOT_SENT} Paste it into the field for a key.`);
  }
  const { data, error } = schema.safeParse(value);
  const [issue] = error?.issues ?? [];
  if (!issue) return data as Body;
  const where = issue.path.length > 0 ? `The field "${issue.path.join('.')}"` : 'The body';
  const status = issue.code === 'custom' && issue.params?.isTooLarge ? 413 : 400;
  throw new HttpError(status, `${where} is wrong: ${oneLine(issue.message, 200)}.`);
}

async function readBytes(c: Context): Promise<Buffer> {
  const check = (bytes: number): void => {
    if (bytes > MAX_BODY_BYTES)
      throw new HttpError(413, `The body is larger than ${MAX_BODY_BYTES / MB} MB, the limit.`);
  };
  check(Number(c.req.header('content-length')));
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  for await (const chunk of c.req.raw.body?.values({ preventCancel: true }) ?? []) {
    bytes += chunk.length;
    check(bytes);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

export function readSeq(text: string, name: string): number {
  if (!/^\d{1,9}$/.test(text)) throw new HttpError(400, `${name} must be the seq of an entry, such as 12.`);
  return Number(text);
}
