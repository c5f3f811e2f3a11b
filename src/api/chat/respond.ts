// Answers a request of the AI SDK's `useChat` with a UI message stream. docs/use-chat.md describes it.

import { z } from 'zod';
import { BelayError, checkOptionsOf, messageOf } from '../../core/errors.ts';
import { checkIsRoot, checkSessionId } from '../../session/read-tree.ts';
import type { RespondOptions } from '../options.ts';
import { openServices, type StoreLocation } from '../services.ts';
import { applyRequest, type Chat, type SessionDriver, waitingMessageIds } from './apply.ts';
import { type Following, followReply } from './follow.ts';
import { type Ending, Reply } from './reply.ts';
import { type ChatRequest, clientIdOf, HttpError, readChatRequest } from './request.ts';
import { Transcript } from './transcript.ts';

const HEADERS = {
  'content-type': 'text/event-stream',
  'cache-control': 'no-store, no-transform',
  'x-vercel-ai-ui-message-stream': 'v1',
  'x-accel-buffering': 'no',
};
/** Proxies close a connection that is silent for long, as one is while a slow tool runs. */
const KEEP_ALIVE_MS = 15_000;

const optionsShape = z.strictObject({
  context: z.unknown().optional(),
  session: z.custom((value) => typeof value === 'function', "expected a function of the chat's id").optional(),
  mayApprove: z.boolean().optional(),
  onError: z.custom((value) => typeof value === 'function', 'expected a function').optional(),
});

export async function respond(
  place: StoreLocation,
  driverOf: (session: string) => SessionDriver,
  request: Request,
  options: RespondOptions,
): Promise<Response> {
  checkOptionsOf('respond', optionsShape, options);
  if (typeof request?.headers?.get !== 'function') {
    throw new BelayError('usage', "respond takes a Request of the Fetch API, not one of Node's http module.");
  }
  if (request.bodyUsed)
    throw new BelayError('usage', "The request's body has been read. Read request.clone() instead.");
  // The prefix keeps a client from naming a session that no chat began.
  const { session: sessionOf = (chatId) => `chat-${chatId}`, mayApprove = true } = options;
  let chat: Chat | undefined;
  try {
    const asked = await readChatRequest(request);
    if (asked.kind === 'approvals' && !mayApprove) throw new HttpError(403, "This chat can't answer approvals.");
    const session = sessionOf(asked.chatId);
    checkSessionId(session);
    const services = await openServices(place);
    chat = { services, transcript: new Transcript(services.store, session), driver: driverOf(session) };
    const begun = await begin(chat, asked, options);
    if (!begun) return new Response(null, { status: 204, headers: { 'cache-control': 'no-store' } });
    const body = streamOf(chat, begun, mayApprove);
    // From here on the stream closes the store.
    chat = undefined;
    return new Response(body, { headers: HEADERS });
  } catch (error) {
    if (!(error instanceof HttpError)) throw error;
    const headers = { 'x-content-type-options': 'nosniff', ...(error.status === 405 && { allow: 'GET, POST' }) };
    return new Response(error.message, { status: error.status, headers });
  } finally {
    await chat?.services.store.close();
  }
}

type Begun = Pick<Following, 'reply' | 'findStart' | 'events'>;

/** Undefined if there is nothing to reconnect to. */
async function begin(chat: Chat, asked: ChatRequest, { onError }: RespondOptions): Promise<Begun | undefined> {
  const { transcript } = chat;
  // Read before the journal, so that a message which is delivered meanwhile is in one or the other.
  const waiting = asked.kind === 'reconnect' ? await waitingMessageIds(chat) : [];
  await transcript.catchUp();
  checkIsRoot(transcript.tree.root);
  const events = asked.kind === 'reconnect' ? undefined : await applyRequest(chat, asked);

  if (asked.kind === 'approvals') {
    // The client has all that came before the first of these answers, whoever gave it.
    const calls = new Set(asked.answers.map(({ call }) => call));
    const answered = transcript.items.findIndex((item) => item.type === 'approval' && calls.has(item.call.id));
    const paused = transcript.items.findLastIndex(
      ({ type }, n) => type === 'suspended' && (answered < 0 || n < answered),
    );
    const start = paused < 0 ? transcript.items.length : paused;
    return { reply: new Reply(asked.replyId, onError, asked), findStart: () => start, events };
  }
  const id = asked.kind === 'message' ? asked.id : (waiting.at(-1) ?? transcript.messageIds.at(-1));
  if (id === undefined) return undefined;
  return {
    reply: new Reply(`reply-${clientIdOf(id) ?? id}`, onError),
    findStart: () => transcript.startOf(id),
    events,
  };
}

/** Writes whether or not the client reads, so that one which hangs can't keep the store open after the run. */
function streamOf(chat: Chat, begun: Begun, mayApprove: boolean): ReadableStream<Uint8Array> {
  const gone = new AbortController();
  const { signal } = gone;

  async function pump(controller: ReadableStreamDefaultController<Uint8Array>): Promise<void> {
    const write = (text: string): void => void (text && !signal.aborted && controller.enqueue(Buffer.from(text)));
    const flush = (): void => {
      for (const chunk of begun.reply.takeChunks()) write(`data: ${JSON.stringify(chunk)}\n\n`);
    };
    const keepAlive = setInterval(() => write(':\n\n'), KEEP_ALIVE_MS);
    const ending = await followReply(chat, { ...begun, signal, flush })
      .finally(() => chat.services.store.close())
      .catch((error: unknown): Ending => {
        process.emitWarning(`Session ${chat.transcript.tree.root.id}: ${messageOf(error)}`, 'BelayWarning');
        return { type: 'problem', text: "The server couldn't go on with the run." };
      });
    clearInterval(keepAlive);
    begun.reply.end(ending, mayApprove);
    flush();
    write('data: [DONE]\n\n');
    if (!signal.aborted) controller.close();
  }

  return new ReadableStream({ start: (controller) => void pump(controller), cancel: () => gone.abort() });
}
