import { LONGEST_WAIT_MS, type RecoveryContext, type Strategy } from '../strategy.ts';

const RETRIES_FIRST = 2;
const COOLDOWN_MS = 60_000;

/** A blip isn't worth a cold cache, so what may pass gets a few retries first, and a spare key comes before a spare model. */
export const failOver: Strategy = {
  name: 'fail_over',
  handles: [
    'rate_limit',
    'overloaded',
    'server_error',
    'network',
    'stall',
    'auth',
    'billing',
    'model_not_found',
    'context_overflow',
    'content_filter',
    'repetition',
  ],
  decide(situation) {
    const { failure, route, request } = situation;
    // Harmless work is declined too, but a request that a provider has stopped by policy is not taken elsewhere.
    if (!request || (failure.category === 'content_filter' && !failure.isRefusal)) return undefined;
    const needed = failure.category === 'context_overflow' ? request.tokens : 0;
    const spare = route.spareModels.find((model) => model.contextWindow > needed);
    if (!spare || !isHopeless(situation)) return undefined;
    const cooldownMs = failure.retryAfterMs ?? (failure.recoverability === 'transient' ? COOLDOWN_MS : LONGEST_WAIT_MS);
    return { action: 'failover', model: spare.name, cooldownMs, reason: `going on with ${spare.name}` };
  },
};

function isHopeless({ failure, route, budget, tried, timeLeftMs = LONGEST_WAIT_MS }: RecoveryContext): boolean {
  if (failure.category === 'repetition') return tried.length >= RETRIES_FIRST;
  const isTheKeys = ['auth', 'billing', 'rate_limit'].includes(failure.category);
  if (isTheKeys && route.spareKey !== undefined && budget.rotationsLeft > 0) return false;
  const isTooLongToWait = (failure.retryAfterMs ?? 0) > Math.min(timeLeftMs, LONGEST_WAIT_MS);
  if (failure.recoverability !== 'transient' || isTooLongToWait) return true;
  return budget.retriesLeft === 0 || tried.filter(({ action }) => action === 'retry').length >= RETRIES_FIRST;
}
