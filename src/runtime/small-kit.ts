// A small model chooses badly among many tools, and reads slowly. It is shown few, and can search for the rest.
import { TOOL_BATCH } from '../core/calls.ts';
import { isRecord } from '../core/json.ts';
import type { Tool } from '../core/ports/tool.ts';
import { giveUpTool } from './builtin/give-up.ts';
import { TOOL_SEARCH } from './builtin/tool-search.ts';
import { type AgentResources, assembleTools } from './kit.ts';
import type { AgentConfig } from './setup.ts';

/** Of the target's tools, and as many of the program's own. Both list theirs with the most useful first. */
const FEW = 6;

/** Goes by the first model, since a run keeps its tools and its prompt through a failover. */
export async function fitToModel(resources: AgentResources, config: AgentConfig): Promise<AgentResources> {
  // A model that can't be found is reported where one is needed, and an inspection needs none.
  const [model] = await resources.models().catch(() => []);
  if (!model?.isSmall) return resources;

  const all = [...resources.tools.values()].filter(({ name }) => name !== TOOL_BATCH && name !== TOOL_SEARCH);
  const firstOf = (tools: readonly Tool[] = []): string[] =>
    tools.flatMap(({ name }) => (resources.tools.has(name) ? name : [])).slice(0, FEW);
  const shown = [resources.target?.tools, config.tools].flatMap(firstOf);
  const areFew = all.filter(({ name }) => name !== giveUpTool.name).length <= FEW;
  const isShown = ({ name }: Tool): boolean => areFew || name === giveUpTool.name || shown.includes(name);
  const tools = assembleTools(all.map((tool) => (isShown(tool) ? inBrief(tool) : { ...tool, deferred: true })));
  const toolsets = resources.toolsets.filter((set) => set.tools.length === 0 || set.tools.some(isShown));
  return { ...resources, tools, system: () => resources.system({ toolsets }) };
}

/** The other arguments still work, and a result that calls for one names it. */
function inBrief(tool: Tool): Tool {
  const { required, properties } = tool.parameters;
  if (!tool.brief || !Array.isArray(required) || !isRecord(properties)) return tool;
  const kept = Object.entries(properties).flatMap(([name, schema]) =>
    required.includes(name) && isRecord(schema) ? [[name, { type: schema.type }]] : [],
  );
  const parameters = { type: 'object', properties: Object.fromEntries(kept), required };
  return { ...tool, description: tool.brief, parameters };
}
