// The features and faults that a seed selects. Each seed switches on only some: with all of them at once, the common
// ones would crowd out the rare.

import type { RunSettings } from '../../src/core/settings.ts';
import type { Random } from './random.ts';

export type Scenario = ReturnType<typeof drawScenario>;

export function drawScenario(random: Random) {
  const sometimes = <T>(odds: number, value: T): T | undefined => (random.chance(odds) ? value : undefined);
  const hasTarget = random.chance(0.6);
  const hasSubagents = random.chance(0.45);
  const settings: RunSettings = {
    maxSteps: sometimes(0.15, 4),
    deadline: sometimes(0.1, 20),
    approvalTimeout: sometimes(0.15, 60),
    stopBlockCap: sometimes(0.3, 1),
    verify: hasTarget ? sometimes(0.4, 'check') : undefined,
  };
  return {
    store: random.pick(['sqlite', 'file'] as const),
    /** They run side by side, each in processes of its own, and share the business keys. */
    sessions: random.chance(0.3) ? ['left', 'right'] : ['only'],
    /** How many replies with calls the model gives, across all agents. */
    steps: random.between(4, hasSubagents ? 24 : 12),
    /** The faults stop once this many processes have started. */
    faultyProcesses: random.between(6, 30),
    settings,
    hasTarget,
    hasSubagents,
    hasHooks: random.chance(0.3),
    needsApproval: random.chance(0.3),
    /** Someone answers at a prompt, so that the run needn't pause. */
    hasPrompt: random.chance(0.25),
    models: random.between(1, 4),
    keys: random.between(1, 5),
    contextWindow: random.pick([5000, 100_000]),
    /** How often someone at another terminal sends a message or a stop. */
    visits: random.pick([0, 0, 3, 10]),
    notifiers: ['first', 'second'].slice(0, random.pick([0, 1, 2])),
    odds: {
      /** The odds that a crash is a power cut, which ends every process and loses unsynced writes. */
      powerCut: random.pick([0, 0.5]),
      fullDisk: random.pick([0, 0, 0.01]),
      slowStore: random.pick([0, 0.3]),
      stop: random.pick([0, 0.3]),
      newRun: random.pick([0, 0.2]),
      providerFault: random.pick([0, 0.1, 0.3]),
      toolFault: random.pick([0, 0.2]),
      notifierFault: random.pick([0, 0.3]),
    },
  };
}
