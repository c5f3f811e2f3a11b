// Picks a recovery strategy within the budget, or explains why the run gives up.

import type { EntryOf } from '../../core/events.ts';
import type { RecoveryBudget, RecoveryDecision } from '../../core/failure.ts';
import { formatDuration, pluralize } from '../../util/text.ts';
import {
  compressContext,
  discloseTool,
  dropImages,
  failOver,
  joinStatusBlock,
  nudgeModel,
  repairThinking,
  retryWithBackoff,
  rotateKey,
  textTools,
} from './strategies.ts';
import type { RecoveryContext, Strategy } from './strategy.ts';

/** By priority. */
const STRATEGIES: readonly Strategy[] = [
  compressContext,
  dropImages,
  failOver,
  rotateKey,
  repairThinking,
  textTools,
  joinStatusBlock,
  discloseTool,
  nudgeModel,
  retryWithBackoff,
];

export interface Recovery {
  strategy: string;
  decision: RecoveryDecision;
  budgetAfter: RecoveryBudget;
}

export function chooseRecovery(situation: RecoveryContext, userStrategies: readonly Strategy[]): Recovery {
  const { failure, budget, timeLeftMs } = situation;
  const withoutStrategy = (decision: RecoveryDecision): Recovery => ({
    strategy: 'none',
    decision,
    budgetAfter: budget,
  });
  if (failure.sideEffect !== 'none') {
    return withoutStrategy({
      action: 'halt',
      reason: `not tried again: the effect of the attempt is ${failure.sideEffect}`,
    });
  }

  let overBudget = false;
  for (const strategy of [...userStrategies, ...STRATEGIES]) {
    const decision = strategy.handles.includes(failure.category) ? strategy.decide(situation) : undefined;
    if (!decision) continue;
    // With a deadline, transient failures are retried until time runs out, even once the budget is spent.
    const isBoundByDeadline =
      timeLeftMs !== undefined && decision.action === 'retry' && failure.recoverability === 'transient';
    if (isBoundByDeadline && decision.waitMs > timeLeftMs) {
      return withoutStrategy({ action: 'pause', as: 'deadline', reason: 'the wait would run past the deadline' });
    }
    const budgetAfter =
      spendBudget(budget, decision) ?? (isBoundByDeadline && failure.category !== 'empty_reply' ? budget : undefined);
    if (budgetAfter) return { strategy: strategy.name, decision, budgetAfter };
    overBudget = true;
  }
  return withoutStrategy(lastResort(situation, overBudget));
}

function lastResort({ failure, maxWaitMs }: RecoveryContext, overBudget: boolean): RecoveryDecision {
  const { source, category, recoverability, retryAfterMs = 0 } = failure;
  if (source === 'tool') return { action: 'halt', reason: 'not tried again: the model is told' };
  if (recoverability === 'needs_person') {
    return {
      action: 'pause',
      as: category === 'network' ? 'recovery_budget' : category,
      reason: 'only a person can mend this',
    };
  }
  if (recoverability === 'transient' && retryAfterMs > maxWaitMs) {
    return {
      action: 'pause',
      as: 'rate_limit',
      reason: `the provider asks for a wait of ${formatDuration(retryAfterMs)}, which is more than --max-wait`,
    };
  }
  if (overBudget || recoverability === 'transient') {
    return { action: 'pause', as: 'recovery_budget', reason: 'the recovery budget is spent' };
  }
  return {
    action: 'halt',
    reason: recoverability === 'fatal' ? 'trying again would not help' : 'no repair is left to try',
  };
}

export const FULL_BUDGET: RecoveryBudget = { attemptsLeft: 12, retriesLeft: 8, rotationsLeft: 3, failoversLeft: 2 };

/** What is left after `decision`, or undefined where it can't be afforded. */
function spendBudget(budget: RecoveryBudget, { action }: RecoveryDecision): RecoveryBudget | undefined {
  if (action === 'pause' || action === 'halt') return budget;
  const after: RecoveryBudget = {
    attemptsLeft: budget.attemptsLeft - 1,
    retriesLeft: budget.retriesLeft - Number(action === 'retry'),
    rotationsLeft: budget.rotationsLeft - Number(action === 'rotate'),
    failoversLeft: budget.failoversLeft - Number(action === 'failover'),
  };
  return Object.values(after).every((left) => left >= 0) ? after : undefined;
}

/**
 * Tells a person why recovery gave up: the failure, what was tried, and the budget left. `last` is the decision to give
 * up.
 */
export function giveUpReport(
  earlier: readonly EntryOf<'recovery_decided'>[],
  last: Omit<EntryOf<'recovery_decided'>, 'seq' | 'at'>,
): string {
  const { failure, decision, budget } = last;
  const times = new Map<string, number>();
  for (const { strategy } of earlier) times.set(strategy, (times.get(strategy) ?? 0) + 1);
  const tried = [...times].map(([strategy, n]) => (n > 1 ? `${strategy} ×${n}` : strategy)).join(', ');
  const { attemptsLeft, retriesLeft, rotationsLeft, failoversLeft } = budget.after;
  const left = [
    pluralize(retriesLeft, 'retry', 'retries'),
    pluralize(rotationsLeft, 'rotation'),
    pluralize(failoversLeft, 'failover'),
  ];
  const kind = [failure.category, failure.status].filter(Boolean).join(', ');
  const who = failure.source === 'model' ? failure.model : 'Belay';
  return [
    `${who} failed (${kind}): ${failure.message}`,
    `Gave up: ${decision.reason}. Nothing is lost.`,
    `Tried: ${tried || 'nothing'}. Budget left: ${pluralize(attemptsLeft, 'attempt')} (${left.join(', ')}).`,
  ].join('\n');
}
