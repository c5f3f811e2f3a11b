// Builds a run for `--agent`, where another program's agent takes the place of Belay's model and tools.

import type { AgentOptions } from '../api/options.ts';
import { BelayError } from '../core/errors.ts';
import type { ToolsetSource } from '../core/ports/tool.ts';
import type { AgentConfig } from '../runtime/config.ts';
import { analyse } from '../workspace/tools/shell.ts';
import type { Settings } from './settings/validate.ts';

const NO_AGENT_DIR =
  "In the sandbox the agent can't see its settings or its login. If it needs them, give each run --agent-dir.";

/** What to lay over the options and the configuration of an ordinary run. */
export function outsideAgent(
  command: string,
  settings: Settings,
): { options: Partial<AgentOptions>; extras: Pick<AgentConfig, 'models' | 'warnings' | 'keptRules'> } {
  const { dir = '.', allow } = settings;
  const load = () => import('../acp/client/agent.ts');
  const toolset: ToolsetSource = {
    open: async (host, location = dir) => (await load()).agentToolset(command, host, location, analyse),
  };
  const ignored = Object.entries({
    '--fallback-model': settings.fallbackModel?.length,
    '--effort': settings.effort,
    '--thinking-budget': settings.thinkingBudget,
    'the MCP servers in your settings': Object.keys(settings.mcpServers ?? {}).length,
  }).flatMap(([name, isSet]) => (isSet ? name : []));
  return {
    options: { tools: [toolset], subagents: false, ask: false, summaryModel: undefined },
    extras: {
      // Asked only where a turn is due, so that diff, undo and a replay work on without the agent.
      async models() {
        refuseUnenforceableGuards(settings);
        return [(await load()).agentAsModel(command, dir)];
      },
      warnings: [
        ...(ignored.length > 0 ? [`The agent has settings of its own, and doesn't get ${ignored.join(', ')}.`] : []),
        ...(settings.sandbox === 'always' && !settings.agentDir?.length ? [NO_AGENT_DIR] : []),
      ],
      // The same settings serve Belay's own model, so a rule for a tool that the agent lacks is no error.
      keptRules: allow,
    },
  };
}

/** These guards act on Belay's own tool calls. Ignoring them would leave the user believing that they are enforced. */
function refuseUnenforceableGuards({ denyTool, hooks, target = 'workspace', plan, agentDir, sandbox }: Settings): void {
  if (agentDir?.length && sandbox !== 'always') {
    throw new BelayError(
      'usage',
      '--agent-dir is for an agent in the sandbox, and this one would run outside. Add --sandbox always.',
    );
  }
  if (target !== 'workspace') throw new BelayError('usage', `--agent works on a folder, and not on ${target}.`);
  const [guard] = Object.entries({
    '--deny-tool': denyTool?.length,
    '--plan': plan,
    'a beforeTool hook': hooks?.beforeTool?.length,
    'an afterTool hook': hooks?.afterTool?.length,
  }).flatMap(([name, isSet]) => (isSet ? name : []));
  if (!guard) return;
  throw new BelayError(
    'usage',
    `With --agent, ${guard} can't be enforced, as the agent runs its own tools. Take it out, and use the agent's ` +
      'own settings, --protect or --sandbox always.',
  );
}
