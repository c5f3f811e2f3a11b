// Classifies a failure, chooses how to recover and journals the decision. The retry budget is counted from those
// entries, so it survives a crash.
import type { EntryOf } from '../core/events.ts';
import type { Failure } from '../core/failure.ts';
import type { Effect } from '../core/ports/tool.ts';
import type { Usage } from '../core/usage.ts';
import { classifyFailure } from '../policy/recovery/classify.ts';
import { chooseRecovery, FULL_BUDGET, type Recovery } from '../policy/recovery/coordinator.ts';
import type { RecoveryContext } from '../policy/recovery/strategy.ts';
import type { AgentContext, FailureContext } from './context.ts';

export type Decided = Omit<EntryOf<'recovery_decided'>, 'seq' | 'at'>;
type Origin = Pick<Failure, 'source' | 'provider' | 'model' | 'tool'> & { effect?: Effect };
type FailureDetails = Partial<Pick<RecoveryContext, 'route' | 'request' | 'undisclosed'>> & { usage?: Usage };

const DEFAULT_MAX_WAIT_SECONDS = { attended: 15 * 60, detached: 6 * 3600 };

export function toFailure({ run, services, recovery }: FailureContext, error: unknown, origin: Origin): Failure {
  const { redact } = services.redactor;
  return classifyFailure(
    error,
    { ...origin, attempt: run.streak.length + 1, nowMs: services.now(), redact },
    recovery.rules,
  );
}

/** Builds a failure that Belay detected itself, with no thrown error to classify. */
export function detectedFailure(ctx: AgentContext, failure: Omit<Failure, 'attempt' | 'sideEffect'>): Failure {
  return Object.freeze({ ...failure, sideEffect: 'none', attempt: ctx.run.streak.length + 1 });
}

export async function recover(ctx: FailureContext, failure: Failure, details: FailureDetails = {}): Promise<Decided> {
  let decided!: Decided;
  // Decide inside the journal's write queue, so that two concurrent failures can't spend the same budget.
  await ctx.journal.commit(() => {
    const situation = recoveryContextOf(ctx, failure, details);
    const { strategy, decision, budgetAfter } = chooseRecoverySafely(ctx, situation);
    const budget = { before: situation.budget, after: budgetAfter };
    decided = { type: 'recovery_decided', failure, strategy, decision, budget, usage: details.usage };
    return [decided];
  });
  return decided;
}

function recoveryContextOf(
  { run, services, settings, recovery, deadlineAt }: FailureContext,
  failure: Failure,
  details: FailureDetails,
): RecoveryContext {
  const { route = { spareModels: [], adaptations: {} }, request, undisclosed = [] } = details;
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
    timeLeftMs: deadlineAt && Math.max(0, deadlineAt - services.now()),
    maxWaitMs: 1000 * (settings.maxWait ?? DEFAULT_MAX_WAIT_SECONDS[recovery.detached ? 'detached' : 'attended']),
    jitter: services.random(),
  };
}

/** Falls back to the built-in strategies if one of the user's throws. */
function chooseRecoverySafely(ctx: FailureContext, situation: RecoveryContext): Recovery {
  try {
    return chooseRecovery(situation, ctx.recovery.strategies);
  } catch (error) {
    ctx.warn(`A recovery strategy threw, so only the built-in ones were asked: ${error}`);
    return chooseRecovery(situation, []);
  }
}
