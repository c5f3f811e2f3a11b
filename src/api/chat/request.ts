// Reads what the AI SDK's `useChat` sends. The client isn't trusted, so of the history that comes with each request only
// the new message, or the answers to approvals, is used. The conversation itself is the journal's.

import { z } from 'zod';
import { BelayError } from '../../core/errors.ts';
import { MB, SESSION_ID } from '../../core/limits.ts';
import type { Task } from '../../runtime/lifecycle.ts';
import { fingerprint } from '../../util/hash.ts';
import { isRecord, tryParseJson } from '../../util/json.ts';
import { oneLine } from '../../util/text.ts';
import { attachBytes, checkTaskSize } from '../check-options.ts';

const BODY_BYTES = 32 * MB;
const CHAT_ID_CHARS = 64;

/** A request that is turned down. The message is for the client. */
export class HttpError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

export interface ChatMessage {
  kind: 'message';
  /** As the journal names it. */
  id: string;
  task: Task;
  /** It comes from `regenerate()`. */
  isRetry: boolean;
}

export interface ChatApprovals {
  kind: 'approvals';
  /** The assistant's message that the response continues, and the calls that it shows. */
  replyId: string;
  shown: string[];
  answers: { id: string; call: string; approved: boolean; reason?: string }[];
}

export type ChatRequest = { chatId: string } & (ChatMessage | ChatApprovals | { kind: 'reconnect' });

// A message's id in the journal holds a hash of its content, which tells a repeated message from an edited one.

const MESSAGE_ID = /^chat:\w+:(.+)$/s;

/** The client's id for a message of the journal or the inbox. Undefined if no chat sent it. */
export function clientIdOf(id: string | undefined): string | undefined {
  return id?.match(MESSAGE_ID)?.[1];
}

/** The SDK gives an answer to the first message with its approval's id, and several replies may show the same request. */
export function approvalIdIn(replyId: string, pendingId: string): string {
  return `${pendingId}#${replyId}`;
}

const name = z.string().min(1).max(300);
const messageShape = z.object({
  id: name,
  role: z.enum(['user', 'assistant']),
  parts: z.array(z.looseObject({ type: z.string() })),
});
const bodyShape = z.object({
  id: z.string(),
  messages: z.array(z.unknown()).min(1),
  trigger: z.enum(['submit-message', 'regenerate-message']).optional(),
  messageId: z.string().nullish(),
});
const userPartShape = z.discriminatedUnion('type', [
  z.object({ type: z.literal('text'), text: z.string() }),
  z.object({ type: z.literal('file'), url: z.string(), filename: z.string().optional() }),
]);
const answerShape = z.object({
  toolCallId: name,
  approval: z.object({ id: z.string(), approved: z.boolean(), reason: z.string().max(2000).optional() }),
});

export async function readChatRequest(request: Request): Promise<ChatRequest> {
  if (request.method === 'GET') {
    const id = /\/([^/]+)\/stream\/?$/.exec(new URL(request.url).pathname)?.[1];
    if (id === undefined) throw new HttpError(400, 'To resume a chat, GET a path that ends in /CHAT_ID/stream.');
    return { kind: 'reconnect', chatId: checkChatId(id) };
  }
  if (request.method !== 'POST') throw new HttpError(405, 'A chat takes GET and POST.');

  const { id, messages, trigger, messageId } = parse(bodyShape, await readJson(request), 'body');
  const chatId = checkChatId(id);
  const named = messages.findLastIndex((each) => isRecord(each) && each.role === 'assistant' && each.id === messageId);
  const index = named >= 0 ? named : messages.length - 1;
  const where = `body.messages.${index}`;
  const message = parse(messageShape, messages[index], where);
  if (message.role === 'assistant') return { chatId, ...readApprovals(message, where) };
  return { chatId, ...(await readMessage(message, where)), isRetry: trigger === 'regenerate-message' };
}

type UIMessage = z.infer<typeof messageShape>;

async function readMessage(message: UIMessage, where: string): Promise<Omit<ChatMessage, 'isRetry'>> {
  // Data parts are the application's own, and the SDK doesn't show them to a model either.
  const parts = message.parts.flatMap((part, n) =>
    part.type.startsWith('data-') ? [] : parse(userPartShape, part, `${where}.parts.${n}`),
  );
  const task: Task = { text: parts.flatMap((part) => (part.type === 'text' ? part.text : [])).join('\n'), images: [] };
  const files = parts.filter((part) => part.type === 'file');
  if (!task.text.trim()) {
    if (files.length === 0) throw new HttpError(400, 'The message is empty.');
    task.text = 'See the attachment.';
  }
  try {
    for (const { url, filename = 'file' } of files) await attachBytes(task, oneLine(filename, 200), bytesOf(url));
    checkTaskSize(Buffer.byteLength(task.text));
  } catch (error) {
    throw error instanceof BelayError ? new HttpError(400, error.message) : error;
  }
  return { kind: 'message', id: `chat:${fingerprint(JSON.stringify(parts))}:${message.id}`, task };
}

/** Any other URL would have the server fetch an address of the client's choice. */
function bytesOf(url: string): Buffer {
  const header = /^data:[^,]*;base64,/.exec(url)?.[0];
  if (!header) throw new HttpError(400, 'A file must be sent as a base64 data: URL.');
  return Buffer.from(url.slice(header.length), 'base64');
}

function readApprovals({ id: replyId, parts }: UIMessage, where: string): ChatApprovals {
  const answers = parts.flatMap((part, n) => {
    if (part.state !== 'approval-responded') return [];
    const { toolCallId, approval } = parse(answerShape, part, `${where}.parts.${n}`);
    return { ...approval, id: approval.id.replace(/#.*/s, ''), call: toolCallId };
  });
  if (answers.length === 0) {
    const ways = 'Send a message, answer an approval, or call regenerate() to try again.';
    throw new HttpError(400, `The last message is the assistant's, and answers no approval. ${ways}`);
  }
  if (new Set(answers.map(({ id }) => id)).size < answers.length) {
    throw new HttpError(400, 'The message answers the same approval twice.');
  }
  const shown = parts.flatMap(({ toolCallId }) => (typeof toolCallId === 'string' ? toolCallId : []));
  return { kind: 'approvals', replyId, shown, answers };
}

async function readJson({ headers, body }: Request): Promise<unknown> {
  // Another site's form can post text with the user's cookies, but not with this type.
  if (!/^application\/json\s*(;|$)/i.test(headers.get('content-type') ?? '')) {
    throw new HttpError(400, 'The content-type must be application/json.');
  }
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  for await (const chunk of body ?? []) {
    bytes += chunk.length;
    if (bytes > BODY_BYTES) throw new HttpError(413, `The body is larger than ${BODY_BYTES / MB} MB, the limit.`);
    chunks.push(chunk);
  }
  const json = tryParseJson(new TextDecoder().decode(Buffer.concat(chunks)));
  if (json === undefined) throw new HttpError(400, "The body isn't JSON.");
  return json;
}

function checkChatId(id: string): string {
  if (SESSION_ID.test(id) && id.length <= CHAT_ID_CHARS) return id;
  throw new HttpError(400, `The chat's id must be 1 to ${CHAT_ID_CHARS} letters, digits, "_" or "-".`);
}

function parse<Value>(shape: z.ZodType<Value>, given: unknown, where: string): Value {
  const { data, error } = shape.safeParse(given);
  if (!error) return data;
  const [issue] = error.issues;
  throw new HttpError(400, `${[where, ...(issue?.path ?? [])].join('.')}: ${issue?.message}.`);
}
