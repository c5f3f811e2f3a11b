// The HTTP routes under /sessions.

import { type Context, Hono } from 'hono';
import { stream } from 'hono/streaming';
import * as z from 'zod';
import { checkCallOptions } from '../api/check-options.ts';
import { newSessionName } from '../api/session-name.ts';
import { sendMessage } from '../api/steer.ts';
import { allowAlways, buildAgent } from '../app/launch.ts';
import type { Launcher } from '../app/launcher.ts';
import type { SessionReader, StoredSession } from '../app/session-reader.ts';
import { withUploads } from '../app/uploads.ts';
import { decisionsOn } from '../core/outcome.ts';
import { sha256 } from '../util/hash.ts';
import type { Access } from './access.ts';
import { staleRevision } from './errors.ts';
import { SessionFeed, streamEvents } from './event-stream.ts';
import { BODIES, readBody, readSeq } from './input.ts';
import { sessionRequests } from './requests.ts';
import { reviewRoutes } from './review.ts';
import type { ActiveRuns } from './runs.ts';
import { answerIfRunning, resumeRun, stopAnywhere } from './steering.ts';
import { startWorktreeRun, worktreeRoutes } from './worktrees.ts';

export interface RouteServices {
  launcher: Launcher;
  reader: SessionReader;
  access: Access;
  runs: ActiveRuns;
}

const FIRST_RUN = BODIES.run.extend({ worktree: z.boolean().optional() });

export function sessionRoutes(services: RouteServices): Hono {
  const { launcher, reader, access, runs } = services;
  const requests = sessionRequests(reader, runs);
  const { find, findRoot, once, requestId, statusOf } = requests;

  async function run(c: Context, continued?: StoredSession): Promise<Response> {
    const body: z.infer<typeof FIRST_RUN> = await readBody(c, continued ? BODIES.run : FIRST_RUN);
    const started = once(c, body, continued?.session ?? newSessionName(), async (session) => {
      const task = await launcher.expand(body.text);
      if (body.worktree) {
        return withUploads(body.attachments, (attachments) =>
          startWorktreeRun(launcher, { session, request: requestId(c), task, attachments }),
        );
      }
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
      return c.json(await buildAgent(place, await launcher.launchOfResume(place, session)).inspect(session));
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
      const { revision, always, model, ...options } = body;
      const started = once(c, body, found.session, async (session) => {
        // With a revision or a request id, a repeat can't be mistaken for a new request. So `approve: true` can safely
        // mean the calls that are waiting now.
        const sessionStatus = revision !== undefined || requestId(c) !== undefined ? await statusOf(found) : undefined;
        if (revision !== undefined && revision !== sessionStatus?.revision) throw staleRevision();
        checkCallOptions('resume', options);
        const decisions = sessionStatus && decisionsOn(sessionStatus.request, options);
        if (always) await allowAlways(found.place, session, decisions?.approve ?? options.approve);
        if (await answerIfRunning(found, runs, { ...options, ...decisions })) return { session };
        await launcher.prepareResume(found.place, session);
        const launch = await launcher.launchOfResume(found.place, session, requestId(c), model);
        return resumeRun(found, runs, launch, { ...options, ...decisions });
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
        await stopAnywhere(found, runs);
        return { session };
      });
      return c.json(await stopped);
    })
    .route('/', reviewRoutes(services, requests))
    .route('/', worktreeRoutes(services, requests));
}
