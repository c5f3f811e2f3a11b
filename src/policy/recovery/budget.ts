import type { RecoveryBudget, RecoveryDecision } from '../../core/failure.ts';

export const FULL_BUDGET: RecoveryBudget = { attemptsLeft: 12, retriesLeft: 8, rotationsLeft: 3, failoversLeft: 2 };

/** What is left after `decision`, or undefined where it can't be afforded. */
export function spendBudget(budget: RecoveryBudget, { action }: RecoveryDecision): RecoveryBudget | undefined {
  if (action === 'pause' || action === 'halt') return budget;
  const after: RecoveryBudget = {
    attemptsLeft: budget.attemptsLeft - 1,
    retriesLeft: budget.retriesLeft - Number(action === 'retry'),
    rotationsLeft: budget.rotationsLeft - Number(action === 'rotate'),
    failoversLeft: budget.failoversLeft - Number(action === 'failover'),
  };
  return Object.values(after).every((left) => left >= 0) ? after : undefined;
}
