// One simulation: the real runtime on a real store, with time, randomness, the model and the tools driven by a seed.

import { existsSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Entry } from '../../src/core/events.ts';
import { checkJournals } from './invariants/journals.ts';
import { checkMessages, checkUserMessages } from './invariants/messages.ts';
import { checkNotifications } from './invariants/notifications.ts';
import { realStore } from './store.ts';
import { type Options, Universe } from './universe.ts';
import { runToCompletion } from './user.ts';
import { visit } from './visitor.ts';

/** A RAM disk if there is one: the power cuts are simulated, so waiting for a real disk would prove nothing. */
const SCRATCH = existsSync('/dev/shm') ? '/dev/shm' : tmpdir();

export type Report = Pick<Universe, 'crashes' | 'crashPoints' | 'tally'>;

/** Rejects where an invariant is broken, and says how to see it again. Only one may run at a time. */
export async function simulate(seed: number, options: Options = {}): Promise<Report> {
  const home = mkdtempSync(join(SCRATCH, 'belay-simulation-'));
  const universe = new Universe(seed, home, options);
  options.trace?.(JSON.stringify(universe.scenario));
  const store = realStore(universe);

  async function play(): Promise<void> {
    const { sessions } = universe.scenario;
    await Promise.all(sessions.map((session) => runToCompletion(universe, session, visit(universe, session))));
    const journals = new Map<string, Entry[]>();
    for (const session of await store.sessions()) journals.set(session, (await store.read(session)).entries);
    checkJournals(universe, journals);
    checkMessages(universe, journals);
    checkUserMessages(universe, journals);
    checkNotifications(universe, journals);
    for (const entry of [...journals.values()].flat()) for (const what of coverageOf(entry)) universe.count(what);
  }

  try {
    await universe.clock.run(() => Promise.race([universe.violation, play()]));
    return universe;
  } catch (cause) {
    const replay = `npm run simulate -- --seed ${seed}${options.crashAt ? ` --crash-at ${options.crashAt}` : ''}`;
    throw new Error(`Seed ${seed}: ${(cause as Error).message}\nReplay it with: ${replay}`, { cause });
  } finally {
    await Promise.all([...universe.processes].map((process) => process.end()));
    await store.close();
    rmSync(home, { recursive: true, force: true });
  }
}

/** Plays a seed once for every point at which it can crash, and crashes it there. */
export async function* sweep(seed: number, options: Options = {}): AsyncGenerator<Report> {
  const { crashPoints } = await simulate(seed, { ...options, crashAt: 0 });
  for (let crashAt = 1; crashAt <= crashPoints; crashAt++) yield simulate(seed, { ...options, crashAt });
}

function coverageOf(entry: Entry): string[] {
  if (entry.type === 'recovery_decided') return [`failure ${entry.failure.category}`, `strategy ${entry.strategy}`];
  if (entry.type === 'run_suspended') return [`pause ${entry.pause?.reason ?? 'by a stop'}`];
  if (entry.type === 'run_ended') return [`outcome ${entry.outcome}`];
  if (entry.type === 'call_finished') return [`result ${entry.result.status}`];
  return entry.type === 'context_compacted' ? [`compaction ${entry.stage}`] : [];
}
