// What every route under /sessions does with a request: finds its session, and acts once however often it is sent.

import type { Context } from 'hono';
import type * as z from 'zod';
import type { SessionReader, StoredSession } from '../app/session-reader.ts';
import type { SessionStatus } from '../session/follower.ts';
import { sha256 } from '../util/hash.ts';
import { HttpError, stillRunning } from './errors.ts';
import { readBody } from './input.ts';
import type { ActiveRuns } from './runs.ts';

export type SessionRequests = ReturnType<typeof sessionRequests>;

export function sessionRequests(reader: SessionReader, runs: ActiveRuns) {
  const deduplicator = new RequestDeduplicator(reader);
  const requestId = (c: Context): string | undefined => c.req.header('idempotency-key');
  const once = (c: Context, body: object, session: string, work: (session: string) => Promise<object>) =>
    deduplicator.once({ id: requestId(c), content: [c.req.path, body], session }, work);

  async function find(c: Context): Promise<StoredSession> {
    const session = c.req.param('session') ?? '';
    const found = await reader.find(session);
    if (!found) throw new HttpError(404, `There is no session ${session}.`);
    return found;
  }

  async function findRoot(c: Context): Promise<StoredSession> {
    const found = await find(c);
    if (found.root === found.session) return found;
    throw new HttpError(400, `Session ${found.session} is a subagent. Use the session of its tree, ${found.root}.`);
  }

  async function statusOf(found: StoredSession): Promise<SessionStatus> {
    const follower = found.follow();
    await follower.advance();
    return follower.sessionStatus();
  }

  /** Answers a POST that can't be done while the session runs. */
  async function whileIdle<Body extends object>(
    c: Context,
    schema: z.ZodType<Body>,
    work: (found: StoredSession, body: Body) => Promise<object>,
  ): Promise<Response> {
    const found = await findRoot(c);
    const body = await readBody(c, schema);
    const answer = once(c, body, found.session, async (session) => {
      if (runs.has(session)) throw stillRunning(session);
      return work(found, body);
    });
    return c.json(await answer);
  }

  return { requestId, once, find, findRoot, statusOf, whileIdle };
}

const REQUEST_ID = /^[\x21-\x7e]{1,200}$/;

interface IdempotentRequest {
  id: string | undefined;
  /** Everything that it asks for, to detect an id that is reused for a different request. */
  content: unknown;
  /** The session that it acts on. A repeat uses the session of the first attempt instead. */
  session: string;
}

/** Makes a repeated POST harmless, even across restarts, by claiming its Idempotency-Key in the store. */
class RequestDeduplicator {
  readonly #reader: SessionReader;
  readonly #inFlight = new Map<string, Promise<unknown>>();

  constructor(reader: SessionReader) {
    this.#reader = reader;
  }

  /** Runs `work`, or returns the answer stored for this id. A request that failed can be tried again. */
  once(request: IdempotentRequest, work: (session: string) => Promise<object>): Promise<object> {
    const { id } = request;
    if (id === undefined) return work(request.session);
    if (!REQUEST_ID.test(id)) throw new HttpError(400, 'Idempotency-Key must be 1 to 200 ASCII characters, no spaces.');
    const answer = Promise.resolve(this.#inFlight.get(id)).then(() => this.#answer(id, request, work));
    const settled: Promise<void> = Promise.allSettled([answer]).then(() => {
      if (this.#inFlight.get(id) === settled) this.#inFlight.delete(id);
    });
    this.#inFlight.set(id, settled);
    return answer;
  }

  async #answer(id: string, request: IdempotentRequest, work: (session: string) => Promise<object>): Promise<object> {
    const { store } = this.#reader;
    const key = `HTTP request ${id}`;
    const holder = sha256(JSON.stringify(request.content));
    const claim = await store.claim(key, { session: request.session, holder });
    const { session, result } = claim;
    if (claim.holder !== holder) throw new HttpError(422, 'This Idempotency-Key was used for a different request.');
    if (result !== undefined) return JSON.parse(result);

    let answer: object;
    try {
      answer = (await this.#isJournaled(id, session)) ? { session } : await work(session);
    } catch (error) {
      await store.updateClaim(key, holder, undefined);
      throw error;
    }
    await store.updateClaim(key, holder, { ...claim, result: JSON.stringify(answer) });
    return answer;
  }

  /** A server may have died after the run began, and before it could record its answer. */
  async #isJournaled(id: string, session: string): Promise<boolean> {
    const entries = (await (await this.#reader.find(session))?.entries()) ?? [];
    return entries.some((entry) => 'launch' in entry && entry.launch?.request === id);
  }
}
