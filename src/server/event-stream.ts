// Streams a session's updates to the page as server-sent events.

import { setTimeout as sleep } from 'node:timers/promises';
import type { StoredSession } from '../app/session-reader.ts';
import type { SessionFollower } from '../session/follower.ts';
import { HttpError, toErrorResponse } from './errors.ts';
import { type Intervention, toIntervention } from './interventions.ts';
import type { FeedEvent } from './protocol.ts';
import type { ActiveRuns, Listener, PartialReply } from './runs.ts';

// One client's view of a session: its journal, and the live things laid over that. Nothing is queued for a client, so
// a slow one costs no memory and misses nothing: whenever it is ready, it gets what it lacks.

const MOST_MARKS = 100;

export class SessionFeed {
  readonly #found: StoredSession;
  readonly #follower: SessionFollower;
  readonly #runs: ActiveRuns;
  readonly #afterSeq: number;
  readonly #marks = new Map<string, Intervention[]>();
  /** By session, the last `status` or `agent` event that was sent. */
  readonly #told = new Map<string, string>();
  readonly #unsent: FeedEvent[] = [];
  #draft: { of: PartialReply | undefined; text: number; reasoning: number } | undefined;

  private constructor(found: StoredSession, runs: ActiveRuns, afterSeq: number) {
    this.#found = found;
    this.#follower = found.follow();
    this.#runs = runs;
    this.#afterSeq = afterSeq;
  }

  /** Reads the journals once, so that what is wrong with them can still be an HTTP status. */
  static async open(found: StoredSession, runs: ActiveRuns, afterSeq: number): Promise<SessionFeed> {
    const feed = new SessionFeed(found, runs, afterSeq);
    await feed.readJournals();
    const last = feed.#follower.seqOf(found.session);
    if (afterSeq > last)
      throw new HttpError(409, `Last-Event-ID is past the journal's end, ${last}. Start again from 0.`);
    return feed;
  }

  /** What the client lacks, as far as the journals have been read. */
  take(): FeedEvent[] {
    this.#readDraft();
    return this.#unsent.splice(0);
  }

  /** Gives the function that ends it. */
  listen(listener: Listener): () => void {
    return this.#runs.listen(this.#found.root, listener);
  }

  async readJournals(): Promise<void> {
    const { session, root } = this.#found;
    const wasHere = this.#runs.has(root);
    for (const [member, entries] of await this.#follower.advance()) {
      const due = member === session ? entries.filter(({ seq }) => seq > this.#afterSeq) : [];
      for (const data of due) this.#unsent.push({ event: 'entry', data });
      if (member === root) continue;
      const marks = [...(this.#marks.get(member) ?? []), ...entries.flatMap((entry) => toIntervention(entry) ?? [])];
      this.#marks.set(member, marks.slice(-MOST_MARKS));
    }
    for (const agent of this.#follower.subagents()) {
      this.#tell(agent.session, { event: 'agent', data: { ...agent, marks: this.#marks.get(agent.session) ?? [] } });
    }
    const here = wasHere || this.#runs.has(root);
    const sessionStatus = this.#follower.sessionStatus();
    const state = here ? 'running' : sessionStatus.state;
    const warnings = [...new Set([...sessionStatus.warnings, ...this.#runs.warningsOf(root)])];
    this.#tell(root, { event: 'status', data: { ...sessionStatus, state, here, warnings } });
  }

  #tell(session: string, event: FeedEvent): void {
    const json = JSON.stringify(event.data);
    if (this.#told.get(session) !== json) this.#unsent.push(event);
    this.#told.set(session, json);
  }

  /** A draft counts only while the journal, as the client has it, lacks that very reply. */
  #readDraft(): void {
    const live = this.#runs.draftOf(this.#found.session);
    const draft = live && this.#follower.isNextStep(live) ? live : undefined;
    const sent = this.#draft?.of === draft ? this.#draft : undefined;
    const { text = '', reasoning = '' } = draft ?? {};
    const data = { text: text.slice(sent?.text), reasoning: reasoning.slice(sent?.reasoning), append: Boolean(sent) };
    if (!sent || data.text || data.reasoning) this.#unsent.push({ event: 'draft', data });
    this.#draft = { of: draft, text: text.length, reasoning: reasoning.length };
  }
}

// Sends a feed as server-sent events, and sets the pace at which it is read.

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
