// The HTTP routes that show a session's changes and take them back: diff, undo, rewind and fork.

import { type Context, Hono } from 'hono';
import * as z from 'zod';
import { newSessionName } from '../api/session-name.ts';
import { diffChanges, diffRun, forkIntoHome, nameOfPath, rewindRun, undoRun } from '../app/changes.ts';
import { diffTask, listTasks, readEvidence } from '../app/review.ts';
import type { StoredSession } from '../app/session-reader.ts';
import type { UndoReport } from '../core/ports/target.ts';
import type { OutsideEffect } from '../session/cut.ts';
import { HttpError } from './errors.ts';
import { readSeq } from './input.ts';
import type { Reverted, ReviewFacts } from './protocol.ts';
import type { SessionRequests } from './requests.ts';
import type { RouteServices } from './sessions.ts';

const commands = z
  .union([z.boolean(), z.literal('ask'), z.array(z.string())], 'expected a list of paths, true, or "ask"')
  .optional();
const redo = z.boolean().optional();
const run = z.int().min(1).optional();
const step = z.int().min(0);
const UNDO = z.strictObject({ redo, run, commands });
const REWIND = z
  .strictObject({ redo, run, step: step.optional(), commands })
  .refine((body) => (body.step === undefined) === (body.redo === true), 'expected either a step, or redo');
const FORK = z.strictObject({ run, step });

type Confirm = (paths: string[]) => Promise<string[]>;

export function reviewRoutes({ launcher }: RouteServices, requests: SessionRequests): Hono {
  const targetOf = ({ place, root }: StoredSession) => launcher.targetOf(place, root);

  async function diffOf(c: Context, found: StoredSession): Promise<string> {
    const { place, root } = found;
    const target = await targetOf(found);
    const asked = c.req.query('seq');
    if (asked === undefined) {
      const [task, run, afterStep] = ['task', 'run', 'step'].map((name) => numberIn(c, name));
      if (task !== undefined) return diffTask(place, root, target, task);
      return String(await diffRun(place, root, target, { run, afterStep }));
    }
    const seq = readSeq(asked, 'seq');
    const entry = (await found.entries(Math.max(0, seq - 1))).find((each) => each.seq === seq);
    const report = entry && ('report' in entry ? entry.report : entry);
    if (!report || !('changes' in report)) throw new HttpError(404, `Entry ${seq} reports no changes.`);
    return diffChanges(place, root, target, report.changes);
  }

  return new Hono()
    .get('/:session/diff', async (c) => c.json({ diff: await diffOf(c, await requests.find(c)) }))
    .get('/:session/tasks', async (c) => {
      const { place, session } = await requests.findRoot(c);
      return c.json(await listTasks(place, session));
    })
    .get('/:session/review', async (c) => {
      const found = await requests.findRoot(c);
      const { place, session } = found;
      const { revision } = await requests.statusOf(found);
      const evidence = await readEvidence(place, session, await targetOf(found));
      return c.json({ ...evidence, revision } satisfies ReviewFacts);
    })
    .post('/:session/undo', (c) =>
      requests.whileIdle(c, UNDO, async (found, { redo, run, commands }) => {
        const target = await targetOf(found);
        return revert(found, redo || commands, (confirm) =>
          undoRun(found.place, found.session, target, { redo, run, confirm }),
        );
      }),
    )
    .post('/:session/rewind', (c) =>
      requests.whileIdle(c, REWIND, async (found, { run, step, commands }) => {
        const target = await targetOf(found);
        const goal = step === undefined ? { redo: true as const } : { toStep: step, run };
        return revert(found, commands, (confirm) =>
          rewindRun(found.place, found.session, target, { ...goal, confirm }),
        );
      }),
    )
    .post('/:session/fork', (c) =>
      requests.whileIdle(c, FORK, async (found, { run, step }) => {
        const options = { session: newSessionName(), run, toStep: step };
        return forkIntoHome(found.place, found.session, await targetOf(found), options);
      }),
    );
}

function numberIn(c: Context, name: string): number | undefined {
  const given = c.req.query(name);
  if (given === undefined) return undefined;
  if (/^\d{1,9}$/.test(given)) return Number(given);
  throw new HttpError(400, `${name} must be a number, such as 2.`);
}

/** Stops an undo or a rewind at its question, which comes before it has touched anything. */
class NeedsChoice extends Error {
  readonly paths: string[];

  constructor(paths: string[]) {
    super('Some files changed during a command.');
    this.paths = paths;
  }
}

/** `chosen` says which of the files that changed during a command to revert. */
async function revert(
  { place, session }: StoredSession,
  chosen: z.infer<typeof commands>,
  work: (confirm: Confirm) => Promise<UndoReport & { effects?: OutsideEffect[] }>,
): Promise<Reverted> {
  const nameOf = await nameOfPath(place, session);
  const kept: string[] = [];
  const confirm: Confirm = async (paths) => {
    if (chosen === 'ask') throw new NeedsChoice(paths.map(nameOf));
    if (!Array.isArray(chosen)) return chosen ? paths : [];
    const names = new Set(chosen);
    kept.push(...paths.map(nameOf).filter((name) => !names.has(name)));
    return paths.filter((path) => names.has(nameOf(path)));
  };
  try {
    const { changes, conflicts, effects } = await work(confirm);
    const reverted = [...new Set(changes.map(({ path }) => path))];
    return { reverted, conflicts, effects, ...(kept.length > 0 && { kept }) };
  } catch (error) {
    if (error instanceof NeedsChoice) return { reverted: [], conflicts: [], choose: error.paths };
    throw error;
  }
}
