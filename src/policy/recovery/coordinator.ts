// The one place where it is decided what to do about a failure.
import type { RecoveryBudget, RecoveryDecision } from '../../core/failure.ts';
import { formatDuration } from '../../core/text.ts';
import { spendBudget } from './budget.ts';
import { compressContext } from './strategies/compress-context.ts';
import { discloseTool } from './strategies/disclose-tool.ts';
import { dropImages } from './strategies/drop-images.ts';
import { failOver } from './strategies/fail-over.ts';
import { joinStatusBlock } from './strategies/join-tail.ts';
import { nudgeModel } from './strategies/nudge-model.ts';
import { repairThinking } from './strategies/repair-thinking.ts';
import { retryWithBackoff } from './strategies/retry-with-backoff.ts';
import { rotateKey } from './strategies/rotate-key.ts';
import { textTools } from './strategies/text-tools.ts';
import { LONGEST_WAIT_MS, type RecoveryContext, type Strategy } from './strategy.ts';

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
  const unaided = (decision: RecoveryDecision): Recovery => ({ strategy: 'none', decision, budgetAfter: budget });
  if (failure.sideEffect !== 'none') {
    return unaided({ action: 'halt', reason: `not tried again: the effect of the attempt is ${failure.sideEffect}` });
  }

  let overBudget = false;
  for (const strategy of [...userStrategies, ...STRATEGIES]) {
    const decision = strategy.handles.includes(failure.category) ? strategy.decide(situation) : undefined;
    if (!decision) continue;
    // Under a deadline, it is time that bounds the retries of what passes by itself.
    const onTheClock =
      timeLeftMs !== undefined && decision.action === 'retry' && failure.recoverability === 'transient';
    if (onTheClock && decision.waitMs > timeLeftMs) {
      return unaided({ action: 'pause', as: 'deadline', reason: 'the wait would run past the deadline' });
    }
    const budgetAfter =
      spendBudget(budget, decision) ?? (onTheClock && failure.category !== 'empty_reply' ? budget : undefined);
    if (budgetAfter) return { strategy: strategy.name, decision, budgetAfter };
    overBudget = true;
  }
  return unaided(lastResort(situation, overBudget));
}

function lastResort({ failure }: RecoveryContext, overBudget: boolean): RecoveryDecision {
  const { source, category, recoverability, retryAfterMs = 0 } = failure;
  if (source === 'tool') return { action: 'halt', reason: 'not tried again: the model is told' };
  if (recoverability === 'needs_person') {
    return {
      action: 'pause',
      as: category === 'network' ? 'recovery_budget' : category,
      reason: 'only a person can mend this',
    };
  }
  if (recoverability === 'transient' && retryAfterMs > LONGEST_WAIT_MS) {
    return {
      action: 'pause',
      as: 'rate_limit',
      reason: `the provider asks for a wait of ${formatDuration(retryAfterMs)}`,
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
