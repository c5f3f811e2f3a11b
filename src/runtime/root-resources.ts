// The root agent's tools and prompt. Each subagent's are derived from these.

import type { Tool } from '../core/ports/tool.ts';
import { jsonSchemaOf } from '../core/schema.ts';
import type { RunSettings } from '../core/settings.ts';
import { fingerprint } from '../util/hash.ts';
import { matchesWildcard } from '../util/text.ts';
import { AGENT_LIST, AGENT_STATUS } from './builtin/agent-status.ts';
import { agentTools } from './builtin/agents.ts';
import { askUser, giveUpTool, toolBatch, wait } from './builtin/basic-tools.ts';
import { deferIfMany } from './builtin/tool-search.ts';
import { fingerprintOf } from './capture.ts';
import type { AgentConfig, SharedResources } from './config.ts';
import { type AgentResources, assembleTools, namesTool, once, promptFor, withPrices } from './resources.ts';

export function rootResources(
  config: AgentConfig,
  sharedResources: SharedResources,
  settings: RunSettings,
): AgentResources {
  const { target } = sharedResources;
  const { instructions, output, ask, subagentTypes, deny } = config;
  const denied = deny.some((name) => matchesWildcard(name, AGENT_LIST)) ? [...deny, AGENT_STATUS] : deny;
  const isOffered = (tool: Tool): boolean => !denied.some((name) => namesTool(name, tool));
  // `move` and `delete` would undo the point of denying `write` or `edit`.
  const mayChangeFiles = target?.tools.every((tool) => !['write', 'edit'].includes(tool.name) || isOffered(tool));
  // A program's own tool replaces the target's of that name, so that a new built-in tool breaks no program.
  const ownTools = [...config.tools, ...sharedResources.toolsets.flatMap(({ tools }) => tools)];
  const targetTools = target?.tools
    .filter(({ name }) => mayChangeFiles || !['move', 'delete'].includes(name))
    .filter(({ name }) => !ownTools.some((own) => own.name === name));
  // Denying all of a toolset's tools turns off its instructions and background too.
  const toolsets = sharedResources.toolsets.filter((set) => set.tools.length === 0 || set.tools.some(isOffered));
  const tools = assembleTools(
    [
      ...(targetTools ? [...targetTools, toolBatch, wait] : []),
      ...(ask ? [askUser] : []),
      // A program's own tool of that name wins.
      ...(config.mayGiveUp && !config.tools.some(({ name }) => name === giveUpTool.name) ? [giveUpTool] : []),
      ...(subagentTypes ? agentTools(subagentTypes) : []),
      ...deferIfMany(config.tools.map((tool) => ({ ...tool, external: true }))),
      ...toolsets.flatMap((toolset) => deferIfMany(toolset.tools)),
    ].filter(isOffered),
  );
  const outsideToolset = toolsets.find((toolset) => toolset.outside);
  return {
    target,
    toolsets,
    tools,
    toolChoice: toolChoiceOf(config, sharedResources),
    system: async (brief) =>
      promptFor({ target, toolsets, tools }, brief, {
        instructions: [instructions],
        outputSchema: output && jsonSchemaOf(output),
      }),
    models: once(async () => withPrices(await config.models(settings), settings)),
    summaryModel: once(async () => {
      const model = await config.summaryModel?.(settings);
      return model && withPrices([model], settings)[0];
    }),
    // An outside agent has its own tools and its own system prompt.
    ...(outsideToolset && {
      outside: outsideToolset.outside,
      tools: assembleTools(outsideToolset.tools),
      system: async () => '',
    }),
  };
}

function toolChoiceOf(config: AgentConfig, { target, toolsets }: SharedResources): string {
  const { deny, tools, mayGiveUp, subagentTypes } = config;
  const own = tools.map((tool) => [fingerprintOf(tool), tool.deferred]);
  const configured = toolsets.map((toolset) => toolset.configured);
  return fingerprint(JSON.stringify([deny.toSorted(), own, configured, target?.name, mayGiveUp, !subagentTypes]));
}
