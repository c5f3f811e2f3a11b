// A small model chooses badly among many tools, and reads slowly. It is shown few, and can search for the rest.
import { TOOL_BATCH } from '../core/calls.ts';
import { isRecord } from '../core/json.ts';
import type { Tool } from '../core/ports/tool.ts';
import { giveUpTool } from './builtin/give-up.ts';
import { TOOL_SEARCH } from './builtin/tool-search.ts';
import { type Kit, toolbox } from './kit.ts';
import type { Blueprint } from './setup.ts';

/** Of the target's tools, and as many of the program's own. Both list theirs with the most useful first. */
const FEW = 6;

/** Goes by the first model, since a run keeps its tools and its prompt through a failover. */
export async function fitToModel(kit: Kit, blueprint: Blueprint): Promise<Kit> {
  // A model that can't be found is reported where one is needed, and an inspection needs none.
  const [model] = await kit.models().catch(() => []);
  if (!model?.isSmall) return kit;

  const all = [...kit.tools.values()].filter(({ name }) => name !== TOOL_BATCH && name !== TOOL_SEARCH);
  const firstOf = (tools: readonly Tool[] = []): string[] =>
    tools.flatMap(({ name }) => (kit.tools.has(name) ? name : [])).slice(0, FEW);
  const shown = [kit.target?.tools, blueprint.tools].flatMap(firstOf);
  const areFew = all.filter(({ name }) => name !== giveUpTool.name).length <= FEW;
  const isShown = ({ name }: Tool): boolean => areFew || name === giveUpTool.name || shown.includes(name);
  const tools = toolbox(all.map((tool) => (isShown(tool) ? inBrief(tool) : { ...tool, deferred: true })));
  const toolsets = kit.toolsets.filter((set) => set.tools.length === 0 || set.tools.some(isShown));
  return { ...kit, tools, system: () => kit.system({ toolsets }) };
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
