// `belay worker`: takes runs from Temporal, and builds each one's agent from its stored settings.

import type { Agent } from '../../api/options.ts';
import { buildAgent, storedLaunch } from '../../app/launch.ts';
import { type Flags, settingsOfFlags } from '../../app/settings/validate.ts';
import { BelayError } from '../../core/errors.ts';
import { nameOfStore } from '../../core/store-choice.ts';
import { startWorkerIn } from '../../fleet/worker.ts';
import { storeLocationOf } from '../locations.ts';
import { note } from '../terminal/streams.ts';

export async function worker(flags: Flags): Promise<number> {
  const {
    temporal: address,
    taskQueue,
    concurrency,
  } = flags as { temporal: string; taskQueue?: string; concurrency?: number };
  const place = storeLocationOf(settingsOfFlags(flags).store ?? 'sqlite');

  async function agentFor(session: string): Promise<Agent> {
    const launch = await storedLaunch(place, session);
    if (launch) return buildAgent(place, launch);
    const advice = 'Serve it with startWorker, on a task queue of its own.';
    throw new BelayError('refused', `A program started ${session}, and "belay worker" lacks its tools. ${advice}`);
  }

  const { done } = await startWorkerIn(place, agentFor, { address, taskQueue, concurrency });
  note(`Taking runs from ${address}, with their journals in ${nameOfStore(place.store)}. SIGTERM or Ctrl-C drains.`);
  await done;
  return 0;
}
