// Someone at another terminal, who sends messages and stops. The process that sends them can crash like any other.
import { postMessage, postStop } from '../../src/api/steer.ts';
import { BelayError } from '../../src/core/errors.ts';
import { Process } from './process.ts';
import type { Universe } from './universe.ts';

export async function visit(universe: Universe, session: string): Promise<void> {
  const { clock, random, scenario } = universe;
  for (let count = 0; count < scenario.visits; count++) {
    await clock.sleep(random.pick([0, 1, 20, 300, 2000]));
    universe.visitsBegun++;
    const process = new Process(universe);
    const visiting = universe.injects('stop') ? stop(process, session) : send(process, session);
    await Promise.race([visiting, process.death]);
    await process.end();
    universe.visitsEnded++;
  }
}

async function send(process: Process, session: string): Promise<void> {
  const { universe, services } = process;
  const text = universe.name('steer');
  universe.sent.set(text, 'unknown');
  try {
    await postMessage(services, session, { kind: 'letter', id: text, text });
    universe.sent.set(text, 'accepted');
  } catch (error) {
    if (!(error instanceof BelayError)) throw error;
    if (error.code !== 'store') universe.sent.set(text, 'refused');
  }
  process.trace(`send ${session} ${text}: ${universe.sent.get(text)}`);
  universe.count(`message ${universe.sent.get(text)}`);
}

async function stop(process: Process, session: string): Promise<void> {
  const { universe, services } = process;
  try {
    const state = await postStop(services, session);
    process.trace(`stop ${session}: ${state}`);
    universe.count(`stop leaves it ${state}`);
  } catch (error) {
    // Before the session exists, and on a full disk.
    if (!(error instanceof BelayError) || error.code === 'refused') throw error;
  }
}
