// The tools, prompt and models that one agent works with. A subagent's tools are a subset of its parent's.

import { TOOL_BATCH } from '../core/calls.ts';
import { BelayError } from '../core/errors.ts';
import type { Ancestry } from '../core/events.ts';
import { LIMITS } from '../core/limits.ts';
import type { Model } from '../core/ports/model.ts';
import type { OutsideAgent } from '../core/ports/outside-agent.ts';
import type { Target } from '../core/ports/target.ts';
import type { Tool, Toolset } from '../core/ports/tool.ts';
import type { RunSettings } from '../core/settings.ts';
import type { Models } from '../policy/recovery/strategy.ts';
import { type PromptParts, systemPrompt } from '../policy/system-prompt.ts';
import { isRecord } from '../util/json.ts';
import { matchesWildcard } from '../util/text.ts';
import { SPAWN } from './builtin/agent-status.ts';
import { giveUpTool } from './builtin/basic-tools.ts';
import { TOOL_SEARCH, toolSearch } from './builtin/tool-search.ts';
import type { AgentConfig } from './config.ts';

export interface AgentResources {
  target: Target | undefined;
  toolsets: readonly Toolset[];
  tools: ReadonlyMap<string, Tool>;
  /** Set if another program's agent takes the steps. */
  outside?: OutsideAgent;
  /** A fingerprint of what the user has decided about tools, as opposed to which tools happen to be available. */
  toolChoice: string;
  /** The system prompt for a run that starts now. With `brief`, a short one that covers only those toolsets. */
  system(brief?: Pick<AgentResources, 'toolsets'>): Promise<string>;
  models(): Promise<Models>;
  summaryModel(): Promise<Model | undefined>;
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
  // If the subagent's type has since been removed from the settings, it gets read-only tools rather than all.
  const kept = type ? type.tools : 'read';
  const isKept = (tool: Tool): boolean =>
    kept === 'read' ? tool.readOnly : (kept?.some((name) => namesTool(name, tool)) ?? true);
  const target = lineage.dir === undefined ? parent.target : await parent.target?.within(lineage.dir);
  const tools = assembleTools(
    [...parent.tools.values()]
      .filter((tool) => isKept(tool) || (tool.name === giveUpTool.name && !tool.external))
      .filter(({ name }) => name !== TOOL_SEARCH && (name !== SPAWN || lineage.depth < LIMITS.subagentDepth))
      .map((tool) => (!tool.external && target?.tools.find(({ name }) => name === tool.name)) || tool),
  );
  return {
    target,
    toolsets,
    tools,
    toolChoice: parent.toolChoice,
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
export async function promptFor(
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

export function withPrices(models: Models, { maxCost }: RunSettings): Models {
  const unpriced = models.find((model) => !model.price && !model.mayReportCost);
  if (maxCost === undefined || !unpriced) return models;
  throw new BelayError(
    'usage',
    `--max-cost (maxCost) needs a price, and none is known for ${unpriced.name}. Give it in the settings, in dollars ` +
      `for a million tokens: "prices": {"${unpriced.name}": {"input": 1, "output": 5}}`,
  );
}

export function once<T>(make: () => Promise<T>): () => Promise<T> {
  let made: Promise<T> | undefined;
  return () => {
    made ??= make();
    return made;
  };
}

// Small models choose badly among many tools and read long prompts slowly. They are shown a few tools, and can search
// for the rest.

/** How many of the target's tools are shown, and how many of the program's. Both list the most useful first. */
const SMALL_MODEL_TOOLS = 6;

/** Looks at the first model only, since a run keeps its tools and prompt when it falls back to another. */
export async function fitToModel(resources: AgentResources, config: AgentConfig): Promise<AgentResources> {
  // Ignore a model that can't be resolved: `inspect` needs none, and a run reports the error later.
  const [model] = await resources.models().catch(() => []);
  if (!model?.isSmall) return resources;

  const all = [...resources.tools.values()].filter(({ name }) => name !== TOOL_BATCH && name !== TOOL_SEARCH);
  const firstOf = (tools: readonly Tool[] = []): string[] =>
    tools.flatMap(({ name }) => (resources.tools.has(name) ? name : [])).slice(0, SMALL_MODEL_TOOLS);
  const shown = [resources.target?.tools, config.tools].flatMap(firstOf);
  const areFew = all.filter(({ name }) => name !== giveUpTool.name).length <= SMALL_MODEL_TOOLS;
  const isShown = ({ name }: Tool): boolean => areFew || name === giveUpTool.name || shown.includes(name);
  const tools = assembleTools(all.map((tool) => (isShown(tool) ? shortenTool(tool) : { ...tool, deferred: true })));
  const toolsets = resources.toolsets.filter((set) => set.tools.length === 0 || set.tools.some(isShown));
  return { ...resources, tools, system: () => resources.system({ toolsets }) };
}

/**
 * Shortens a tool to its brief description and required arguments. Optional ones still work, and a result names one
 * when it is needed.
 */
function shortenTool(tool: Tool): Tool {
  const { required, properties } = tool.parameters;
  if (!tool.brief || !Array.isArray(required) || !isRecord(properties)) return tool;
  const kept = Object.entries(properties).flatMap(([name, schema]) =>
    required.includes(name) && isRecord(schema) ? [[name, { type: schema.type }]] : [],
  );
  const parameters = { type: 'object', properties: Object.fromEntries(kept), required };
  return { ...tool, description: tool.brief, parameters };
}
