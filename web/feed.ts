// Follows a session's events. After any break it asks for what came after its last entry.
import { createParser } from 'eventsource-parser';
import { useEffect, useMemo, useReducer } from 'preact/hooks';
import { messageOf } from '../src/core/errors.ts';
import type { AgentUpdate, FeedEvent, Status } from '../src/server/protocol.ts';
import { request } from './api.ts';
import { Conversation } from './conversation.ts';
import { isOutage } from './hooks.ts';

const RETRY_MS = 700;
const NO_DRAFT = { text: '', reasoning: '' };

export class Feed {
  readonly conversation = new Conversation();
  readonly agents = new Map<string, AgentUpdate>();
  /** Comes once the entries so far are all there. */
  status: Status | undefined;
  draft = NO_DRAFT;
  problem: string | undefined;

  take({ event, data }: FeedEvent): void {
    if (event === 'status') this.status = data;
    else if (event === 'agent') this.agents.set(data.session, data);
    else if (event === 'error') this.problem = data.error;
    else if (event === 'draft') {
      const { text, reasoning } = data.append ? this.draft : NO_DRAFT;
      this.draft = { text: text + data.text, reasoning: reasoning + data.reasoning };
    } else {
      this.conversation.add(data);
      if (data.type === 'model_replied') this.draft = NO_DRAFT;
    }
  }
}

export function useFeed(session: string): Feed {
  const feed = useMemo(() => new Feed(), [session]);
  const [, redraw] = useReducer((draws: number, _: undefined) => draws + 1, 0);
  useEffect(() => {
    let controller: AbortController | undefined;
    // A browser keeps six connections to a server, so a tab that nobody sees gives its own up.
    const connect = (): void => {
      controller?.abort();
      controller = new AbortController();
      if (!document.hidden) void follow(session, feed, controller.signal, () => redraw(undefined));
    };
    connect();
    document.addEventListener('visibilitychange', connect);
    return () => {
      controller?.abort();
      document.removeEventListener('visibilitychange', connect);
    };
  }, [session, feed]);
  return feed;
}

async function follow(session: string, feed: Feed, signal: AbortSignal, changed: () => void): Promise<void> {
  while (!signal.aborted && !feed.problem) {
    try {
      const headers = { 'Last-Event-ID': String(feed.conversation.seq) };
      const { body } = await request(`/sessions/${session}/events`, { headers, signal });
      const parser = createParser({
        onEvent: ({ event, data }) => feed.take({ event, data: JSON.parse(data) } as FeedEvent),
      });
      const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
      for (let piece = await reader?.read(); piece?.value; piece = await reader?.read()) {
        parser.feed(piece.value);
        if (feed.status || feed.problem) changed();
      }
    } catch (error) {
      if (!isOutage(error)) feed.problem = messageOf(error);
      changed();
    }
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}
