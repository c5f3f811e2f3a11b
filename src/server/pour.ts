// Sends a feed as server-sent events, and sets the pace at which it is read.
import { setTimeout as sleep } from 'node:timers/promises';
import type { SessionFeed } from './feed.ts';
import type { FeedEvent } from './protocol.ts';
import { toErrorResponse } from './refusal.ts';

/** How soon the work of another process shows. */
const POLL_MS = 300;
/** Deltas that come faster than this travel together. */
const FRAME_MS = 25;
const HEARTBEAT_MS = 15_000;
const EVENTS_IN_WRITE = 500;
const LONG_AGO = Number.NEGATIVE_INFINITY;

interface Client {
  write(text: string): Promise<unknown>;
  isWelcome(): boolean;
}

export async function streamEvents(feed: SessionFeed, client: Client): Promise<void> {
  // Something may have happened since the feed was opened.
  let readAt = LONG_AGO;
  let isStirred = true;
  let wake = (): void => {};
  const unlisten = feed.listen((change) => {
    if (change === 'journal') readAt = LONG_AGO;
    isStirred = true;
    wake();
  });

  async function waitForNews(): Promise<void> {
    await sleep(FRAME_MS);
    if (!isStirred) {
      await new Promise<void>((resolve) => {
        wake = resolve;
        setTimeout(resolve, POLL_MS);
      });
    }
    isStirred = false;
    if (performance.now() - readAt < POLL_MS) return;
    readAt = performance.now();
    await feed.readJournals();
  }

  const send = senderTo(client);
  try {
    while (client.isWelcome()) {
      await send(feed.take());
      await waitForNews();
    }
  } catch (error) {
    await send([{ event: 'error', data: { error: toErrorResponse(error).error } }]);
  } finally {
    unlisten();
  }
}

/** Given no events for a while, it sends a comment, which keeps the connection open. */
function senderTo(client: Client): (events: FeedEvent[]) => Promise<void> {
  let wroteAt = performance.now();
  return async (events) => {
    if (events.length === 0 && performance.now() - wroteAt < HEARTBEAT_MS) return;
    if (events.length === 0) await client.write(':\n\n');
    for (let at = 0; at < events.length; at += EVENTS_IN_WRITE) {
      const frames = events.slice(at, at + EVENTS_IN_WRITE).map(frameOf);
      await client.write(frames.join(''));
    }
    wroteAt = performance.now();
  };
}

function frameOf({ event, data }: FeedEvent): string {
  return `event: ${event}\n${event === 'entry' ? `id: ${data.seq}\n` : ''}data: ${JSON.stringify(data)}\n\n`;
}
