// Makes a repeated POST harmless, across restarts too: a request id is claimed in the store, like a business key.
import type { SessionReader } from '../api/archive.ts';
import { sha256 } from '../core/hash.ts';
import { HttpError } from './refusal.ts';

const REQUEST_ID = /^[\x21-\x7e]{1,200}$/;

interface Request {
  id: string | undefined;
  /** All that it asks for. */
  content: unknown;
  /** The session that it acts on. A repeat gets the one that the first attempt named. */
  session: string;
}

export class RequestDeduplicator {
  readonly #reader: SessionReader;
  readonly #turns = new Map<string, Promise<unknown>>();

  constructor(reader: SessionReader) {
    this.#reader = reader;
  }

  /** Does `work`, or gives the answer that it gave before. A request that failed may be tried again. */
  once(request: Request, work: (session: string) => Promise<object>): Promise<object> {
    const { id } = request;
    if (id === undefined) return work(request.session);
    if (!REQUEST_ID.test(id)) throw new HttpError(400, 'Idempotency-Key must be 1 to 200 ASCII characters, no spaces.');
    const answer = Promise.resolve(this.#turns.get(id)).then(() => this.#answer(id, request, work));
    const turn: Promise<void> = Promise.allSettled([answer]).then(() => {
      if (this.#turns.get(id) === turn) this.#turns.delete(id);
    });
    this.#turns.set(id, turn);
    return answer;
  }

  async #answer(id: string, request: Request, work: (session: string) => Promise<object>): Promise<object> {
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
