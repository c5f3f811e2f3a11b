// Sessions in a worktree, over HTTP: starting one, and merging, discarding or syncing its work.

import { Hono } from 'hono';
import * as z from 'zod';
import { checkHasTask } from '../api/check-options.ts';
import { startDetached } from '../app/detached/start.ts';
import type { Launcher } from '../app/launcher.ts';
import { mergeWorktree, syncWorktree, undoMerge } from '../app/merge.ts';
import { SYNC_TASKS } from '../app/next-command.ts';
import type { StoredSession } from '../app/session-reader.ts';
import type { Reporter, Worktree } from '../app/worktree.ts';
import { discardWorktree, startInWorktree, worktreeOf } from '../app/worktree-sessions.ts';
import { HttpError, staleRevision } from './errors.ts';
import { BODIES } from './input.ts';
import type { StartedRun } from './protocol.ts';
import type { SessionRequests } from './requests.ts';
import type { RouteServices } from './sessions.ts';

const revision = z.int().optional();
const MERGE = z.strictObject({ revision, unfinished: z.boolean().optional() });
const DISCARD = z.strictObject({ revision });

/** The run is detached, so it goes on after the server has stopped. */
export async function startWorktreeRun(
  launcher: Launcher,
  { session, request, ...work }: { session: string; request?: string; task: string; attachments: string[] },
): Promise<StartedRun> {
  checkHasTask(work.task);
  const { place } = launcher;
  const launch = await launcher.launchOf(undefined, request);
  const warnings = [...(launch.warnings ?? [])];
  await startInWorktree(place, session, launch.settings, collecting(warnings), (settings) =>
    startDetached({ place, session, launch: { ...launch, settings, warnings }, work: { kind: 'run', ...work } }),
  );
  return { session };
}

const collecting = (warnings: string[]): Reporter => ({ warn: (message) => void warnings.push(message) });

export function worktreeRoutes({ launcher }: RouteServices, requests: SessionRequests): Hono {
  /** With `seen`, it acts only on the work that the user has looked at. */
  async function inWorktree(found: StoredSession, seen: number | undefined, work: (of: Worktree) => Promise<object>) {
    const warnings: string[] = [];
    const worktree = worktreeOf(found.place, found.session, collecting(warnings));
    if (!worktree) throw new HttpError(400, `${found.session} has no worktree: its changes are where it made them.`);
    if (seen !== undefined && seen !== (await requests.statusOf(found)).revision) throw staleRevision();
    return { ...(await work(worktree)), warnings };
  }

  return new Hono()
    .post('/:session/merge', (c) =>
      requests.whileIdle(c, MERGE, (found, { revision, unfinished }) =>
        inWorktree(found, revision, (worktree) => mergeWorktree(worktree, { unfinished })),
      ),
    )
    .post('/:session/discard', (c) =>
      requests.whileIdle(c, DISCARD, (found, { revision }) =>
        inWorktree(found, revision, async (worktree) => ({ discarded: await discardWorktree(worktree) })),
      ),
    )
    .post('/:session/unmerge', (c) =>
      requests.whileIdle(c, BODIES.none, (found) =>
        inWorktree(found, undefined, async (worktree) => {
          const undone = await undoMerge(worktree);
          if (undone) return undone;
          throw new HttpError(409, 'There is no merge to take back, or a later task has to be undone first.');
        }),
      ),
    )
    .post('/:session/sync', (c) =>
      requests.whileIdle(c, BODIES.none, (found) =>
        inWorktree(found, undefined, async (worktree) => {
          const { place, session } = found;
          const goal = SYNC_TASKS[worktree.record.refused ?? 'conflict'];
          const launch = await launcher.launchOf(found, requests.requestId(c));
          const task = `${goal}\n\n${await syncWorktree(worktree)}`.trim();
          await startDetached({ place, session, launch, work: { kind: 'run', task } });
          return { session };
        }),
      ),
    );
}
