// Checks the allow and deny rules before a run. A deny rule that can match nothing leaves a tool switched on, and such
// an allow rule leaves the run waiting for an approval that the user meant to give.
import { BelayError } from '../core/errors.ts';
import { problemWithRule } from '../policy/permissions.ts';
import { TOOL_SEARCH } from './builtin/tool-search.ts';
import type { Invocation } from './config.ts';
import { rootResources } from './root-resources.ts';

/** A rule may name these tools even if this run doesn't offer them, as when there is no terminal or no skill. */
const OPTIONAL_TOOLS = ['ask_user', 'give_up', 'skill'];

/**
 * Throws a usage error for a rule that can't work, or a sandbox that is required and missing. Only returns a warning if
 * the rule was saved with the session, or is for an MCP server that didn't start.
 */
export async function checkRules(invocation: Invocation, purpose: 'run' | 'resume'): Promise<string[]> {
  const { config } = invocation;
  const { allow, deny, keptRules = [] } = config;
  if (allow.length + deny.length === 0 && !config.target?.needsSandbox) return [];
  const sharedResources = await invocation.sharedResources();
  await sharedResources.target?.sandbox?.require();
  const { tools } = rootResources({ ...config, deny: [] }, sharedResources, config.settings);
  const known = {
    tools: [
      ...[...tools.values()].filter(({ name }) => name !== TOOL_SEARCH),
      ...OPTIONAL_TOOLS.filter((name) => !tools.has(name)).map((name) => ({ name })),
    ],
    leftOut: sharedResources.toolsets.flatMap((toolset) => toolset.leftOut ?? []),
  };
  // A library caller passes all its rules again on a resume, so we can't tell which are new, and refuse none.
  const isKept = (rule: string): boolean => keptRules.includes(rule) || (purpose === 'resume' && !config.launch);
  return (['allow', 'deny'] as const).flatMap((kind) =>
    config[kind].flatMap((rule) => {
      const problem = problemWithRule(kind, rule, known);
      if (problem && !problem.mayBeRight && !isKept(rule)) throw new BelayError('usage', problem.message);
      return problem?.message ?? [];
    }),
  );
}
