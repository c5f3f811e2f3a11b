// Streams a session's updates to the page as server-sent events.

import { setTimeout as sleep } from 'node:timers/promises';
import type { StoredSession } from '../app/session-reader.ts';
import { noticesOfKind } from '../core/ports/inbox.ts';
import type { SessionFollower } from '../session/follower.ts';
import { HttpError, toErrorResponse } from './errors.ts';
import { InterventionLog } from './interventions.ts';
import type { FeedEvent, LiveOutput } from './protocol.ts';
import type { ActiveRuns, Listener, PartialReply } from './runs.ts';

const MAX_INTERVENTIONS = 100;

/**
 * One client's view of a session: journal entries, status, and the reply in progress. It reads only when the client is
 * ready for more, so a slow client builds up no backlog in memory and misses nothing.
 */
export class SessionFeed {
  readonly #stored: StoredSession;
  readonly #follower: SessionFollower;
  readonly #runs: ActiveRuns;
  readonly #afterSeq: number;
  readonly #interventions = new Map<string, InterventionLog>();
  /** By session, the last `status` or `agent` event that was sent. */
  readonly #lastSent = new Map<string, string>();
  readonly #unsent: FeedEvent[] = [];
  /** The draft that was last sent, and how many characters of each part. */
  #draft: { reply: PartialReply | undefined; text: number; reasoning: number } | undefined;
  #output: LiveOutput | undefined;

  private constructor(stored: StoredSession, runs: ActiveRuns, afterSeq: number) {
    this.#stored = stored;
    this.#follower = stored.follow();
    this.#runs = runs;
    this.#afterSeq = afterSeq;
  }

  /** Reads the journals once before streaming starts, so that a damaged one can still get an HTTP error status. */
  static async open(stored: StoredSession, runs: ActiveRuns, afterSeq: number): Promise<SessionFeed> {
    const feed = new SessionFeed(stored, runs, afterSeq);
    await feed.readJournals();
    const last = feed.#follower.seqOf(stored.session);
    if (afterSeq > last)
      throw new HttpError(409, `Last-Event-ID is past the journal's end, ${last}. Start again from 0.`);
    return feed;
  }

  /** Removes and returns the events that the client hasn't been sent yet. */
  take(): FeedEvent[] {
    this.#readDraft();
    const output = this.#runs.outputOf(this.#stored.session);
    if (output !== this.#output) this.#unsent.push({ event: 'output', data: output ?? { id: '', text: '' } });
    this.#output = output;
    return this.#unsent.splice(0);
  }

  /** Returns a function that unsubscribes. */
  listen(listener: Listener): () => void {
    return this.#runs.listen(this.#stored.root, listener);
  }

  async readJournals(): Promise<void> {
    const { session, root } = this.#stored;
    const wasHere = this.#runs.has(root);
    // Read first, so that a message on its way from the inbox to the journal is in at least one of the two.
    const messages = noticesOfKind(await this.#stored.notices(), 'letter').map(({ id, text }) => ({ id, text }));
    for (const [member, entries] of await this.#follower.advance()) {
      const unseen = member === session ? entries.filter(({ seq }) => seq > this.#afterSeq) : [];
      for (const data of unseen) this.#unsent.push({ event: 'entry', data });
      if (member === root) continue;
      const log = this.#interventions.get(member) ?? new InterventionLog();
      this.#interventions.set(member, log);
      for (const entry of entries) log.add(entry);
    }
    for (const agent of this.#follower.subagents()) {
      this.#queueIfChanged(agent.session, {
        event: 'agent',
        data: { ...agent, marks: this.#interventions.get(agent.session)?.all.slice(-MAX_INTERVENTIONS) ?? [] },
      });
    }
    const here = wasHere || this.#runs.has(root);
    const sessionStatus = this.#follower.sessionStatus();
    const state = here ? 'running' : sessionStatus.state;
    const warnings = [...new Set([...sessionStatus.warnings, ...this.#runs.warningsOf(root)])].filter(isLasting);
    this.#queueIfChanged(root, { event: 'status', data: { ...sessionStatus, state, here, warnings, messages } });
  }

  #queueIfChanged(session: string, event: FeedEvent): void {
    const json = JSON.stringify(event.data);
    if (this.#lastSent.get(session) !== json) this.#unsent.push(event);
    this.#lastSent.set(session, json);
  }

  /** A draft is the reply that the model is still writing. It is sent only until the journal holds that reply. */
  #readDraft(): void {
    const live = this.#runs.draftOf(this.#stored.session);
    const draft = live && this.#follower.isNextStep(live) ? live : undefined;
    const sent = this.#draft?.reply === draft ? this.#draft : undefined;
    const { text = '', reasoning = '' } = draft ?? {};
    const data = { text: text.slice(sent?.text), reasoning: reasoning.slice(sent?.reasoning), append: Boolean(sent) };
    if (!sent || data.text || data.reasoning) this.#unsent.push({ event: 'draft', data });
    this.#draft = { reply: draft, text: text.length, reasoning: reasoning.length };
  }
}

/** A subagent's pause is in the status for as long as it holds. The warning of it would stay after the answer. */
const isLasting = (warning: string): boolean => !/^Subagent \S+: Paused: /.test(warning);

/** How often the journals are polled for entries that another process has written. */
const POLL_MS = 300;
/** Deltas that arrive within this time are sent together. */
const BATCH_MS = 25;
const HEARTBEAT_MS = 15_000;
const EVENTS_PER_WRITE = 500;
const LONG_AGO = Number.NEGATIVE_INFINITY;

interface Client {
  write(text: string): Promise<unknown>;
  /** False once the client has disconnected, or is no longer authorized. */
  isOpen(): boolean;
}

/** Sends the feed to the client until it disconnects or a read fails. */
export async function streamEvents(feed: SessionFeed, client: Client): Promise<void> {
  // Something may have happened since the feed was opened.
  let readAt = LONG_AGO;
  let hasUpdate = true;
  let wake = (): void => {};
  const unsubscribe = feed.listen((change) => {
    if (change === 'journal') readAt = LONG_AGO;
    hasUpdate = true;
    wake();
  });

  async function waitForUpdate(): Promise<void> {
    await sleep(BATCH_MS);
    if (!hasUpdate) {
      await new Promise<void>((resolve) => {
        wake = resolve;
        setTimeout(resolve, POLL_MS);
      });
    }
    hasUpdate = false;
    if (performance.now() - readAt < POLL_MS) return;
    readAt = performance.now();
    await feed.readJournals();
  }

  const send = senderTo(client);
  try {
    while (client.isOpen()) {
      await send(feed.take());
      await waitForUpdate();
    }
  } catch (error) {
    await send([{ event: 'error', data: { error: toErrorResponse(error).error } }]);
  } finally {
    unsubscribe();
  }
}

/** Returns a function that sends events. After a quiet spell it sends a comment, to keep the connection open. */
function senderTo(client: Client): (events: FeedEvent[]) => Promise<void> {
  let wroteAt = performance.now();
  return async (events) => {
    if (events.length === 0 && performance.now() - wroteAt < HEARTBEAT_MS) return;
    if (events.length === 0) await client.write(':\n\n');
    for (let at = 0; at < events.length; at += EVENTS_PER_WRITE) {
      const frames = events.slice(at, at + EVENTS_PER_WRITE).map(frameOf);
      await client.write(frames.join(''));
    }
    wroteAt = performance.now();
  };
}

function frameOf({ event, data }: FeedEvent): string {
  return `event: ${event}\n${event === 'entry' ? `id: ${data.seq}\n` : ''}data: ${JSON.stringify(data)}\n\n`;
}
