import { randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { inject, onTestFinished } from 'vitest';
import { readLog } from '../../src/app/sessions.ts';
import { connect } from '../../src/fleet/index.ts';
import type { AgentOptions } from '../../src/index.ts';
import { until as untilWithin } from '../support/cli.ts';
import { scratch } from '../support/scratch.ts';
import { agentAt, effectsIn } from './agent.ts';
import { newDatabase } from './servers.ts';

export const PATIENCE_MS = 400_000;
export const until = (what: string, holds: () => unknown) => untilWithin(what, holds, PATIENCE_MS);

/** A database, a task queue and a folder of the test's own, and a client for them. */
export async function newFleet(more: Partial<AgentOptions<string>> = {}, server = inject('postgres')) {
  // One home for all, so that the workflow is bundled once.
  const site = { store: await newDatabase(server), folder: scratch(), home: join(inject('buildFolder'), 'home') };
  const options = { address: inject('temporal'), taskQueue: randomUUID() };
  const agent = agentAt(site, more);
  const fleet = await connect(agent, options);
  onTestFinished(() => fleet.close());
  const effects = () => effectsIn(site.folder);
  const names = () => effects().map(({ name }) => name);
  const log = (session: string) => readLog(site, session);
  return {
    ...{ site, options, agent, fleet, effects, names },
    effect: (name: string) => until(`the effect ${name}`, () => names().includes(name)),
    open: (gate: string) => writeFileSync(join(site.folder, gate), ''),
    log,
    statusesOf: async (session: string) =>
      (await log(session)).flatMap((entry) => (entry.type === 'call_finished' ? entry.result.status : [])),
  };
}
