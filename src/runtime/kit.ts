// What one agent of a tree works with. A subagent's kit is cut from its parent's, so it can never hold more.
import { BelayError } from '../core/errors.ts';
import type { Ancestry } from '../core/events.ts';
import { LIMITS } from '../core/limits.ts';
import type { Model } from '../core/ports/model.ts';
import type { Target } from '../core/ports/target.ts';
import type { Tool } from '../core/ports/tool.ts';
import type { Toolset } from '../core/ports/toolset.ts';
import { jsonSchemaOf } from '../core/schema.ts';
import type { RunSettings } from '../core/settings.ts';
import { matchesWildcard } from '../core/wildcard.ts';
import { type PromptParts, systemPrompt } from '../policy/prompt.ts';
import type { Models } from '../policy/recovery/route.ts';
import { agentTools, SPAWN } from './builtin/agents.ts';
import { AGENT_LIST, AGENT_STATUS } from './builtin/agents-view.ts';
import { askUser } from './builtin/ask-user.ts';
import { giveUpTool } from './builtin/give-up.ts';
import { toolBatch } from './builtin/tool-batch.ts';
import { deferIfMany, TOOL_SEARCH, toolSearch } from './builtin/tool-search.ts';
import { wait } from './builtin/wait.ts';
import type { AgentConfig, SharedResources } from './setup.ts';

export interface AgentResources {
  target: Target | undefined;
  toolsets: readonly Toolset[];
  tools: ReadonlyMap<string, Tool>;
  /** As it would be for a run that began now. A `brief` one has the instructions of its `toolsets` alone. */
  system(brief?: Pick<AgentResources, 'toolsets'>): Promise<string>;
  models(): Promise<Models>;
  summaryModel(): Promise<Model | undefined>;
}

export function rootResources(
  config: AgentConfig,
  sharedResources: SharedResources,
  settings: RunSettings,
): AgentResources {
  const { target } = sharedResources;
  const { instructions, output, ask, subagentTypes, deny } = config;
  const denied = deny.some((name) => matchesWildcard(name, AGENT_LIST)) ? [...deny, AGENT_STATUS] : deny;
  const isOffered = (tool: Tool): boolean => !denied.some((name) => namesTool(name, tool));
  // Denying all of a toolset's tools turns off its instructions and background too.
  const toolsets = sharedResources.toolsets.filter((set) => set.tools.length === 0 || set.tools.some(isOffered));
  const tools = assembleTools(
    [
      ...(target ? [...target.tools, toolBatch, wait] : []),
      ...(ask ? [askUser] : []),
      // A program's own tool of that name wins.
      ...(config.mayGiveUp && !config.tools.some(({ name }) => name === giveUpTool.name) ? [giveUpTool] : []),
      ...(subagentTypes ? agentTools(subagentTypes) : []),
      ...deferIfMany(config.tools.map((tool) => ({ ...tool, external: true }))),
      ...toolsets.flatMap((toolset) => deferIfMany(toolset.tools)),
    ].filter(isOffered),
  );
  return {
    target,
    toolsets,
    tools,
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
  };
}

export const namesTool = (pattern: string, { name }: Tool): boolean =>
  matchesWildcard(pattern.toLowerCase(), name.toLowerCase());

export async function childResources(
  config: AgentConfig,
  parent: AgentResources,
  lineage: Ancestry,
  settings: RunSettings,
): Promise<AgentResources> {
  const { toolsets } = parent;
  const type = config.subagentTypes?.get(lineage.type);
  // A type that has gone since the child began must not leave it with more than it had.
  const kept = type ? type.tools : 'read';
  const isKept = (tool: Tool): boolean =>
    kept === 'read' ? tool.readOnly : (kept?.some((name) => namesTool(name, tool)) ?? true);
  const target = lineage.dir === undefined ? parent.target : await parent.target?.within(lineage.dir);
  const tools = assembleTools(
    [...parent.tools.values()]
      .filter((tool) => isKept(tool) || (tool.name === giveUpTool.name && !tool.external))
      .filter(({ name }) => name !== TOOL_SEARCH && (name !== SPAWN || lineage.depth < LIMITS.subagentDepth))
      .map((tool) => target?.tools.find(({ name }) => name === tool.name) ?? tool),
  );
  return {
    target,
    toolsets,
    tools,
    system: (brief) =>
      promptFor({ target, toolsets, tools }, brief, {
        instructions: [config.instructions, type?.instructions],
        name: lineage.name,
      }),
    models: once(async () => {
      const inherited = await parent.models();
      const own = await type?.model?.(settings);
      return own
        ? withPrices([own, ...inherited.slice(1).filter(({ name }) => name !== own.name)], settings)
        : inherited;
    }),
    summaryModel: parent.summaryModel,
  };
}

/** `own` is what this agent adds to the instructions of its target and toolsets. */
async function promptFor(
  { target, toolsets, tools }: Pick<AgentResources, 'target' | 'toolsets' | 'tools'>,
  brief: Pick<AgentResources, 'toolsets'> | undefined,
  own: Pick<PromptParts, 'instructions' | 'outputSchema' | 'name'>,
): Promise<string> {
  return systemPrompt({
    ...own,
    isBrief: brief !== undefined,
    tools: [...tools.keys()],
    target: await target?.instructions(),
    instructions: [...(brief?.toolsets ?? toolsets).map((toolset) => toolset.instructions), ...own.instructions],
  });
}

export function assembleTools(tools: readonly Tool[]): Map<string, Tool> {
  const deferred = tools.filter((tool) => tool.deferred);
  const byName = new Map<string, Tool>();
  for (const tool of deferred.length > 0 ? [...tools, toolSearch(deferred)] : tools) {
    if (byName.has(tool.name)) throw new BelayError('usage', `Two tools are called ${tool.name}. Rename yours.`);
    byName.set(tool.name, tool);
  }
  return byName;
}

function withPrices(models: Models, { maxCost }: RunSettings): Models {
  const unpriced = models.find((model) => !model.price && !model.mayReportCost);
  if (maxCost === undefined || !unpriced) return models;
  throw new BelayError(
    'usage',
    `--max-cost (maxCost) needs a price, and none is known for ${unpriced.name}. Give it in the settings, in dollars ` +
      `for a million tokens: "prices": {"${unpriced.name}": {"input": 1, "output": 5}}`,
  );
}

function once<T>(make: () => Promise<T>): () => Promise<T> {
  let made: Promise<T> | undefined;
  return () => {
    made ??= make();
    return made;
  };
}
