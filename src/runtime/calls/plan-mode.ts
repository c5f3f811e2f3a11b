// Plan mode: the agent and its subagents may read, and every other call is denied. The tools stay listed, so that
// switching the mode keeps the provider's cache.

import { isReady, type PreparedCall } from './plan.ts';

/** These act only on subagents, which are in plan mode too. */
const AGENT_TOOLS = ['agent', 'agent_send', 'agent_stop'];

const DENIED_IN_PLAN =
  'Plan mode is on, so this call was not run. Only tools that read work. Finish your plan, and give it as your answer.';

/** It comes before approvals, so that no rule and no answer can let a change through. */
export function denyUnlessRead(item: PreparedCall): PreparedCall {
  if (!isReady(item)) return item;
  const { call, tool, assessment, inCycle } = item;
  if (assessment.effect === 'read' || (AGENT_TOOLS.includes(tool.name) && !tool.external)) return item;
  return { call, assessment, inCycle, problem: DENIED_IN_PLAN, isDenied: true };
}
