// The HTTP routes under /sessions.

import { mkdir, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, sep } from 'node:path';
import { type Context, Hono } from 'hono';
import { stream } from 'hono/streaming';
import { checkCallOptions } from '../api/check-options.ts';
import { newSessionName } from '../api/session-name.ts';
import { sendMessage } from '../api/steer.ts';
import { diffChanges, diffRun, undoRun } from '../app/changes.ts';
import { allowAlways } from '../app/launch.ts';
import type { Launcher } from '../app/launcher.ts';
import type { SessionReader, StoredSession } from '../app/session-reader.ts';
import { BelayError } from '../core/errors.ts';
import { decisionsOn } from '../core/outcome.ts';
import { sha256 } from '../util/hash.ts';
import { tail } from '../util/text.ts';
import type { Access } from './access.ts';
import { HttpError } from './errors.ts';
import { SessionFeed, streamEvents } from './event-stream.ts';
import { type Attachment, BODIES, readBody, readSeq } from './input.ts';
import type { UndoResponse } from './protocol.ts';
import type { ActiveRuns } from './runs.ts';

export interface RouteServices {
  launcher: Launcher;
  reader: SessionReader;
  access: Access;
  runs: ActiveRuns;
}

export function sessionRoutes({ launcher, reader, access, runs }: RouteServices): Hono {
  const requests = new RequestDeduplicator(reader);
  const requestId = (c: Context): string | undefined => c.req.header('idempotency-key');
  const once = (c: Context, body: object, session: string, work: (session: string) => Promise<object>) =>
    requests.once({ id: requestId(c), content: [c.req.path, body], session }, work);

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

  async function readStatus(found: StoredSession) {
    const follower = found.follow();
    await follower.advance();
    return follower.sessionStatus();
  }

  async function run(c: Context, continued?: StoredSession): Promise<Response> {
    const body = await readBody(c, BODIES.run);
    const started = once(c, body, continued?.session ?? newSessionName(), async (session) => {
      const task = await launcher.expand(body.text);
      const agent = await launcher.forRun(continued, requestId(c));
      return withUploads(body.attachments, (attachments) =>
        runs.start(session, (signal) => agent.run(task, { session, attachments, signal })),
      );
    });
    return c.json(await started, 202);
  }

  return new Hono()
    .get('/', async (c) => c.json(await reader.list()))
    .post('/', (c) => run(c))
    .post('/:session/runs', async (c) => run(c, await findRoot(c)))
    .get('/:session', async (c) => {
      const { place, session } = await findRoot(c);
      return c.json(await (await launcher.forResume(place, session)).inspect(session));
    })
    .get('/:session/events', async (c) => {
      const afterSeq = readSeq(c.req.header('last-event-id') || '0', 'Last-Event-ID');
      const feed = await SessionFeed.open(await find(c), runs, afterSeq);
      c.header('Content-Type', 'text/event-stream');
      if (c.req.method === 'HEAD') return c.body(null);
      return stream(c, (out) =>
        streamEvents(feed, {
          write: (text) => out.write(text),
          isOpen: () => !out.aborted && !c.req.raw.signal.aborted && access.isAuthorized(c),
        }),
      );
    })
    .post('/:session/resume', async (c) => {
      const found = await findRoot(c);
      const body = await readBody(c, BODIES.resume);
      const { revision, always, ...options } = body;
      const started = once(c, body, found.session, async (session) => {
        // With a revision or a request id, a repeat can't be mistaken for a new request. So `approve: true` can safely
        // mean the calls that are waiting now.
        const sessionStatus =
          revision !== undefined || requestId(c) !== undefined ? await readStatus(found) : undefined;
        if (revision !== undefined && revision !== sessionStatus?.revision) {
          throw new HttpError(409, 'The session has moved on since you looked at it, so nothing was done. Look again.');
        }
        checkCallOptions('resume', options);
        const decisions = sessionStatus && decisionsOn(sessionStatus.request, options);
        if (always) await allowAlways(found.place, session, decisions?.approve ?? options.approve);
        await launcher.prepareResume(found.place, session);
        const agent = await launcher.forResume(found.place, session, requestId(c));
        return runs.start(session, (signal) => agent.resume(session, { ...options, ...decisions, signal }));
      });
      return c.json(await started, 202);
    })
    .post('/:session/messages', async (c) => {
      const { place, session } = await findRoot(c);
      const body = await readBody(c, BODIES.message);
      const id = requestId(c);
      // The message is named after the request, so it arrives once even if the server dies before it can answer.
      const send = async () => ({ session, state: await sendMessage(place, session, body.text, id && sha256(id)) });
      return c.json(await once(c, body, session, send), 202);
    })
    .post('/:session/stop', async (c) => {
      const found = await findRoot(c);
      const stopped = once(c, await readBody(c, BODIES.none), found.session, async (session) => {
        if (runs.has(session)) await runs.stop(session);
        else if ((await readStatus(found)).state === 'running') {
          throw new HttpError(409, `Session ${session} is running in another process. Run: belay stop ${session}`);
        }
        return { session };
      });
      return c.json(await stopped);
    })
    .get('/:session/diff', async (c) => {
      const found = await find(c);
      const { place, root } = found;
      const target = await launcher.targetOf(place, root);
      const asked = c.req.query('seq');
      if (asked === undefined) return c.json({ diff: String(await diffRun(place, root, target, {})) });
      const seq = readSeq(asked, 'seq');
      const entry = (await found.entries(Math.max(0, seq - 1))).find((each) => each.seq === seq);
      const report = entry && ('report' in entry ? entry.report : entry);
      if (!report || !('changes' in report)) throw new HttpError(404, `Entry ${seq} reports no changes.`);
      return c.json({ diff: await diffChanges(place, target, report.changes) });
    })
    .post('/:session/undo', async (c) => {
      const { place, session } = await findRoot(c);
      const body = await readBody(c, BODIES.undo);
      const undone = once(c, body, session, async (): Promise<UndoResponse> => {
        if (runs.has(session))
          throw new HttpError(409, `Session ${session} is running. Wait for it to end, or stop it.`);
        const confirm = async (paths: string[]): Promise<string[]> => (body.commands || body.redo ? paths : []);
        const target = await launcher.targetOf(place, session);
        const { changes, conflicts } = await undoRun(place, session, target, { redo: body.redo, confirm });
        return { reverted: [...new Set(changes.map(({ path }) => path))], conflicts };
      });
      return c.json(await undone);
    });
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

/** Even at three bytes a character, this fits the 255-byte limit on file names. */
const MAX_NAME_CHARS = 80;

/**
 * Writes the uploads to a private folder until `start` resolves, so that it can read them like any other attachment.
 */
async function withUploads<T>(uploads: readonly Attachment[], start: (paths: string[]) => Promise<T>): Promise<T> {
  if (uploads.length === 0) return start([]);
  const root = await mkdtemp(join(tmpdir(), 'belay-upload-'));
  const folders = uploads.map((_, at) => join(root, String(at)) + sep);
  try {
    const paths: string[] = [];
    for (const [at, { name, data }] of uploads.entries()) {
      const folder = folders[at] ?? root;
      const path = folder + tail(name, MAX_NAME_CHARS).replace(/[\p{Cc}<>:"/\\|?*]|[. ]$/gu, '_');
      await mkdir(folder);
      await writeFile(path, data, 'base64');
      paths.push(path);
    }
    return await start(paths);
  } catch (error) {
    if (!(error instanceof BelayError)) throw error;
    const message = folders.reduce((text, folder) => text.replaceAll(folder, ''), error.message);
    throw new BelayError(error.code, message);
  } finally {
    await rm(root, { recursive: true, force: true });
  }
}
