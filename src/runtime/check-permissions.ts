// A rule that can match nothing leaves a guard off, or a run waiting for an approval that was meant to be given.
import { BelayError } from '../core/errors.ts';
import { problemWithRule } from '../policy/permissions.ts';
import { TOOL_SEARCH } from './builtin/tool-search.ts';
import type { Invocation } from './config.ts';
import { rootResources } from './root-resources.ts';

/** A rule may name these although a run doesn't offer them, as with no terminal or no skills. */
const OPTIONAL_TOOLS = ['ask_user', 'give_up', 'skill'];

/**
 * Throws a usage error for a rule that can't work, and gives warnings for those that mustn't stop a run: the ones that
 * a session brought along, and the ones for an MCP server that didn't start.
 */
export async function checkRules(invocation: Invocation, purpose: 'run' | 'resume'): Promise<string[]> {
  const { config } = invocation;
  const { allow, deny, keptRules = [] } = config;
  if (allow.length + deny.length === 0) return [];
  const sharedResources = await invocation.sharedResources();
  const { tools } = rootResources({ ...config, deny: [] }, sharedResources, config.settings);
  const known = {
    tools: [
      ...[...tools.values()].filter(({ name }) => name !== TOOL_SEARCH),
      ...OPTIONAL_TOOLS.filter((name) => !tools.has(name)).map((name) => ({ name })),
    ],
    leftOut: sharedResources.toolsets.flatMap((toolset) => toolset.leftOut ?? []),
  };
  // A program gives all of its rules again for a resume, so none is known to be new.
  const isKept = (rule: string): boolean => keptRules.includes(rule) || (purpose === 'resume' && !config.launch);
  return (['allow', 'deny'] as const).flatMap((kind) =>
    config[kind].flatMap((rule) => {
      const problem = problemWithRule(kind, rule, known);
      if (problem && !problem.mayBeRight && !isKept(rule)) throw new BelayError('usage', problem.message);
      return problem?.message ?? [];
    }),
  );
}
