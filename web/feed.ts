// Follows a session's event stream. After a disconnect, it resumes from the last entry that it received.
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
  /** Set once all the entries written so far have arrived. */
  status: Status | undefined;
  draft = NO_DRAFT;
  /** The last lines of the running command. */
  output = '';
  problem: string | undefined;

  apply({ event, data }: FeedEvent): void {
    if (event === 'status') this.status = data;
    else if (event === 'agent') this.agents.set(data.session, data);
    else if (event === 'error') this.problem = data.error;
    else if (event === 'output') this.output = data.text;
    else if (event === 'draft') {
      const { text, reasoning } = data.append ? this.draft : NO_DRAFT;
      this.draft = { text: text + data.text, reasoning: reasoning + data.reasoning };
    } else {
      this.conversation.add(data);
      if (data.type === 'model_replied' || data.type === 'call_reported') this.draft = NO_DRAFT;
    }
  }
}

export function useFeed(session: string): Feed {
  const feed = useMemo(() => new Feed(), [session]);
  const [, redraw] = useReducer((draws: number, _: undefined) => draws + 1, 0);
  useEffect(() => {
    let controller: AbortController | undefined;
    // A browser allows six connections to a server, so a hidden tab closes its own.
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
        onEvent: ({ event, data }) => feed.apply({ event, data: JSON.parse(data) } as FeedEvent),
      });
      const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
      for (let chunk = await reader?.read(); chunk?.value; chunk = await reader?.read()) {
        parser.feed(chunk.value);
        if (feed.status || feed.problem) changed();
      }
    } catch (error) {
      if (!isOutage(error)) feed.problem = messageOf(error);
      changed();
    }
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}
