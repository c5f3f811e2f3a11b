// A rule that can match nothing leaves a guard off, or a run waiting for an approval that was meant to be given.
import { BelayError } from '../core/errors.ts';
import { problemWithRule } from '../policy/permissions.ts';
import { TOOL_SEARCH } from './builtin/tool-search.ts';
import { rootKit } from './kit.ts';
import type { Setup } from './setup.ts';

/** A rule may name these although a run doesn't offer them, as with no terminal or no skills. */
const OPTIONAL_TOOLS = ['ask_user', 'give_up', 'skill'];

/**
 * Throws a usage error for a rule that can't work, and gives warnings for those that mustn't stop a run: the ones that
 * a session brought along, and the ones for an MCP server that didn't start.
 */
export async function checkRules(setup: Setup, purpose: 'run' | 'resume'): Promise<string[]> {
  const { blueprint } = setup;
  const { allow, deny, keptRules = [] } = blueprint;
  if (allow.length + deny.length === 0) return [];
  const equipment = await setup.equipment();
  const { tools } = rootKit({ ...blueprint, deny: [] }, equipment, blueprint.settings);
  const known = {
    tools: [
      ...[...tools.values()].filter(({ name }) => name !== TOOL_SEARCH),
      ...OPTIONAL_TOOLS.filter((name) => !tools.has(name)).map((name) => ({ name })),
    ],
    leftOut: equipment.toolsets.flatMap((toolset) => toolset.leftOut ?? []),
  };
  // A program gives all of its rules again for a resume, so none is known to be new.
  const isKept = (rule: string): boolean => keptRules.includes(rule) || (purpose === 'resume' && !blueprint.launch);
  return (['allow', 'deny'] as const).flatMap((kind) =>
    blueprint[kind].flatMap((rule) => {
      const problem = problemWithRule(kind, rule, known);
      if (problem && !problem.mayBeRight && !isKept(rule)) throw new BelayError('usage', problem.message);
      return problem?.message ?? [];
    }),
  );
}
