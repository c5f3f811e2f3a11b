// The limits of a run. Each is checked before a request, and is reset when the run is resumed from its pause.

import type { Pause } from '../core/outcome.ts';
import { runsOfTask, type SessionTree } from '../core/session-tree.ts';
import { runOf, type SessionState } from '../core/state.ts';
import { pluralize } from '../util/text.ts';
import { guidancePause, limitPause } from './pauses.ts';

const DEFAULT_MAX_STEPS = 200;
const MAX_TRUNCATIONS = 20;
export const WAIT_BUDGET_MS = 30 * 60_000;
export const RESUMES_WITHOUT_PROGRESS = 3;

/** A subagent that hits one of these ends and reports, as its parent can do something about it. */
export const OWN_LIMITS: readonly string[] = ['step_limit', 'wait_budget', 'stuck'];

export function limitReached(sessions: SessionTree, state: SessionState): Pause | undefined {
  const run = runOf(state);
  const { maxSteps = DEFAULT_MAX_STEPS, maxCost } = run.ownership.settings;
  if (run.stuck) {
    return guidancePause('stuck', 'The model is stuck: it went on repeating itself after a repeat was refused.');
  }
  if (run.truncations >= MAX_TRUNCATIONS) {
    return guidancePause('stuck', `The model's last ${MAX_TRUNCATIONS} replies were all cut off by its token limit.`);
  }
  if (run.waitedMs >= WAIT_BUDGET_MS) {
    return guidancePause('wait_budget', `The model has spent ${WAIT_BUDGET_MS / 60_000} minutes waiting.`);
  }
  if (state.stepsSinceInstruction >= maxSteps) {
    return limitPause('step_limit', `The run has reached its limit of ${pluralize(maxSteps, 'step')}.`);
  }
  if (maxCost === undefined) return undefined;
  if (run.cost.hasUnknown) {
    const problem = `A reply came without its cost, and no price is known, so the limit of $${maxCost} can't be kept.`;
    const advice = state.outside ? 'Only the agent can report it.' : `Give the model's price in the setting "prices".`;
    return limitPause('cost_limit', `${problem} ${advice}`);
  }
  return costReached(sessions, run.task, maxCost);
}

function costReached(sessions: SessionTree, task: number, maxCost: number): Pause | undefined {
  const costs = runsOfTask(sessions, task).map((run) => run.cost);
  const spentUsd = costs.reduce((sum, { knownUsd }) => sum + knownUsd, 0);
  const forgivenUsd = costs.reduce((most, cost) => Math.max(most, cost.forgivenUsd), 0);
  if (spentUsd - forgivenUsd < maxCost) return undefined;
  const message = `The run has cost about $${Number(spentUsd.toPrecision(3))}, and its limit is $${maxCost}.`;
  return { ...limitPause('cost_limit', message), spentUsd };
}

export function deadlinePassed(seconds: number): Pause {
  return limitPause('deadline', `The deadline of ${pluralize(seconds, 'second')} has passed.`);
}
