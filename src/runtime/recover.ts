// Takes a failure to the coordinator and journals the decision, which is what spends the budget.
import type { EntryOf } from '../core/events.ts';
import type { Failure } from '../core/failure.ts';
import type { Effect } from '../core/ports/tool.ts';
import type { Usage } from '../core/usage.ts';
import { forFailure } from '../policy/pauses.ts';
import { FULL_BUDGET } from '../policy/recovery/budget.ts';
import { classify } from '../policy/recovery/classify.ts';
import { coordinate, type Recovery } from '../policy/recovery/coordinator.ts';
import { givingUp } from '../policy/recovery/report.ts';
import type { Situation } from '../policy/recovery/strategy.ts';
import type { Agent } from './agent.ts';
import { endRun, suspend } from './ending.ts';

type Decided = Omit<EntryOf<'recovery_decided'>, 'seq' | 'at'>;
type Origin = Pick<Failure, 'source' | 'provider' | 'model' | 'tool'> & { effect?: Effect };
type Circumstances = Partial<Pick<Situation, 'route' | 'request' | 'undisclosed'>> & { usage?: Usage };

export function failureOf({ run, world, blueprint }: Agent, error: unknown, origin: Origin): Failure {
  const { redact } = world.redactor;
  return classify(error, { ...origin, attempt: run.streak.length + 1, nowMs: world.now(), redact }, blueprint.rules);
}

/** A failure that Belay finds for itself, with no error to classify. */
export function diagnosed(agent: Agent, failure: Omit<Failure, 'attempt' | 'sideEffect'>): Failure {
  return Object.freeze({ ...failure, sideEffect: 'none', attempt: agent.run.streak.length + 1 });
}

export async function recover(agent: Agent, failure: Failure, circumstances: Circumstances = {}): Promise<Decided> {
  let decided!: Decided;
  // Decided in the journal's turn, so that failures side by side can't spend the same budget twice.
  await agent.journal.commit(() => {
    const situation = situationOf(agent, failure, circumstances);
    const { strategy, decision, budgetAfter } = coordinateSafely(agent, situation);
    const budget = { before: situation.budget, after: budgetAfter };
    decided = { type: 'recovery_decided', failure, strategy, decision, budget, usage: circumstances.usage };
    return [decided];
  });
  agent.announce(decided);
  return decided;
}

/** Pauses or fails the run where that is the decision. `advice` joins the final message. */
export async function giveUp(agent: Agent, decided: Decided, advice?: string): Promise<void> {
  const { decision, failure } = decided;
  const message = [givingUp(agent.run.streak.slice(0, -1), decided), advice].filter(Boolean).join('\n');
  if (decision.action === 'pause') await suspend(agent, forFailure(decision.as, message));
  else if (decision.action === 'halt') await endRun(agent, { outcome: 'failed', reason: failure.category, message });
}

function situationOf({ run, world, crew }: Agent, failure: Failure, circumstances: Circumstances): Situation {
  const { route = { spareModels: [], adaptations: {} }, request, undisclosed = [] } = circumstances;
  const sameSource = run.streak.filter(
    (entry) => entry.failure.model === failure.model && entry.failure.tool === failure.tool,
  );
  return {
    failure,
    budget: run.streak.at(-1)?.budget.after ?? FULL_BUDGET,
    tried: sameSource.map((entry) => entry.decision),
    route,
    request,
    undisclosed,
    timeLeftMs: crew.deadlineAt && Math.max(0, crew.deadlineAt - world.now()),
    jitter: world.random(),
  };
}

/** A user's strategy that throws must not take the built-in ones down with it. */
function coordinateSafely(agent: Agent, situation: Situation): Recovery {
  try {
    return coordinate(situation, agent.blueprint.strategies);
  } catch (error) {
    agent.warn(`A recovery strategy threw, so only the built-in ones were asked: ${error}`);
    return coordinate(situation, []);
  }
}
