// Resumes one paused agent while the rest of its tree is still running, by the same plan as any other resume.
import { BelayError } from '../../core/errors.ts';
import type { UserDecision } from '../../core/ports/inbox.ts';
import type { OpenTree } from '../tree.ts';
import { routeDecisions } from './decisions.ts';
import { planAgent } from './plan.ts';

/** Journals the decision and withdraws it. One that can't be applied goes back to the inbox, with the reason. */
export async function applyDecision(tree: OpenTree, decision: UserDecision): Promise<void> {
  const { inbox } = tree.invocation.services.store;
  tree.invocation.config.reloadRules?.();
  const problem = await resumeAddressed(tree, decision).catch((error: unknown) => {
    if (error instanceof BelayError && error.code !== 'store') return error.message;
    throw error;
  });
  if (problem) await inbox.post(tree.root.id, { ...decision, problem });
  else await inbox.withdraw(tree.root.id, decision);
}

/** Returns why an agent can't go on, if one can't. */
async function resumeAddressed(tree: OpenTree, { approve, deny, answer }: UserDecision): Promise<string | undefined> {
  const { decisions } = routeDecisions(tree.sessions, tree.root, [], { approve, deny, answer });
  for (const [state, own] of decisions) {
    const { seq } = state;
    if (!state.runs.at(-1)?.suspension?.pause) continue;
    const plan = await planAgent(tree, state, own, false);
    if (!plan) continue;
    if ('drift' in plan) return plan.drift.request.message;
    // Its parent may have stopped it while the plan was being made.
    await tree.journalOf(state).commit(() => (state.seq === seq ? plan.events : []));
    for (const message of plan.warnings) tree.invocation.warnings.add(message);
  }
  return undefined;
}
