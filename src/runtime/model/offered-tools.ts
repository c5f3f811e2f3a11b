// The tools that a request lists. A changed list costs the provider's cache and the model's earlier reasoning, so it
// stays as it was first sent until the user chooses other tools. Any other difference, such as an MCP server that
// didn't start, is explained to the model in a status block.

import { TOOL_BATCH } from '../../core/calls.ts';
import type { ToolSpec } from '../../core/ports/model.ts';
import type { Tool } from '../../core/ports/tool.ts';
import { sanitize } from '../../core/redaction.ts';
import type { SessionState } from '../../core/state.ts';
import { truncateMiddle } from '../../util/text.ts';
import { type Capture, fingerprintOf } from '../capture.ts';
import type { ModelStepContext } from '../context.ts';
import type { AgentResources } from '../resources.ts';

const NAMES_CHARS = 4000;

/** How the tools that requests list compare with those that the agent has now. */
interface Comparison {
  listed: readonly (ToolSpec & Pick<Tool, 'deferred'>)[];
  unavailable: string[];
  redefined: Tool[];
  /** Not listed, or listed only as deferred although no search finds them any more. */
  unlisted: Tool[];
}

/** A capture is read once for each context, whose resources are replaced when its tools change. */
const comparisons = new WeakMap<Capture, Comparison & { resources: AgentResources }>();

/** A deferred tool that was disclosed in a step since compacted is listed last, as the history no longer defines it. */
export async function offeredTools(ctx: ModelStepContext): Promise<{ tools: ToolSpec[]; deferredTools: ToolSpec[] }> {
  const { state } = ctx;
  const { listed } = await comparisonOf(ctx);
  const deferred = listed.filter((tool) => tool.deferred);
  const isInHistory = (name: string): boolean =>
    state.turns.some((turn) => turn.kind === 'step' && turn.disclosed?.includes(name));
  const needsListing = ({ name }: ToolSpec): boolean => state.disclosed.has(name) && !isInHistory(name);
  return {
    tools: [...listed.filter((tool) => !tool.deferred), ...deferred.filter(needsListing)],
    deferredTools: deferred.filter((tool) => !needsListing(tool)),
  };
}

/** Paragraphs that tell the model how its real tools differ from the listed ones. */
export async function describeToolChanges(ctx: ModelStepContext): Promise<string[]> {
  const { listed, unavailable, redefined, unlisted } = await comparisonOf(ctx);
  // Providers let a model call only listed tools, but a batch may name any. A small model writes its calls as text.
  const how = listed.some(({ name }) => name === TOOL_BATCH) ? `, which you call inside ${TOOL_BATCH}` : '';
  const names = truncateMiddle(unavailable.join(', '), NAMES_CHARS);
  return [
    names && `These tools are unavailable, so don't call them: ${names}.`,
    defineTools('These tools have new definitions', redefined, ctx.state),
    defineTools(`You also have these tools${how}`, unlisted, ctx.state),
  ].filter(Boolean);
}

/** Leaves out deferred tools until the model has found them. */
function defineTools(title: string, tools: readonly Tool[], { disclosed }: SessionState): string {
  const lines = tools
    .filter(({ name, deferred }) => !deferred || disclosed.has(name))
    .map(({ name, description, parameters }) => JSON.stringify({ name, description, parameters }));
  return lines.length > 0 ? `${title}:\n${lines.join('\n')}` : '';
}

async function comparisonOf(ctx: ModelStepContext): Promise<Comparison> {
  const capture = await ctx.capture();
  const { resources } = ctx;
  const known = comparisons.get(capture);
  if (known?.resources === resources) return known;
  const [model] = await resources.models();
  const comparison = { ...compare(capture, ctx, model.isSmall === true), resources };
  comparisons.set(capture, comparison);
  return comparison;
}

function compare(
  capture: Capture,
  { resources, services, state }: ModelStepContext,
  isSmallModel: boolean,
): Comparison {
  const { tools: atStart, sentTools = atStart } = capture;
  // A tool that appears during a run is listed only if the model would have no other way to call it.
  const canCallUnlisted = isSmallModel || sentTools.some(({ name }) => name === TOOL_BATCH);
  const added = [...state.addedTools].filter((name) => !sentTools.some((tool) => tool.name === name));
  const sent = [...sentTools, ...(canCallUnlisted ? [] : added.flatMap((name) => resources.tools.get(name) ?? []))];
  // A run gains no tool by being resumed.
  const names = new Set([...[...sent, ...atStart].map(({ name }) => name), ...added]);
  const current = [...names].flatMap((name) => resources.tools.get(name) ?? []);
  if (capture.toolChoice !== resources.toolChoice) {
    return { listed: current, unavailable: [], redefined: [], unlisted: [] };
  }
  const sentByName = new Map(sent.map((tool) => [tool.name, tool]));
  const isListed = ({ name, deferred }: Tool): boolean =>
    sentByName.has(name) && (deferred === true || !sentByName.get(name)?.deferred);
  function isRedefined({ name, description, parameters, readOnly }: Tool): boolean {
    const [now, before] = [{ name, description, parameters, readOnly }, sentByName.get(name)];
    // A fast path: the definition is nearly always identical, and redacting and hashing it is slow.
    if (JSON.stringify({ ...before, ...now }) === JSON.stringify(before)) return false;
    return fingerprintOf(sanitize(now, services.redactor)) !== fingerprintOf(before);
  }
  return {
    listed: sent,
    unavailable: sent.map(({ name }) => name).filter((name) => !resources.tools.has(name)),
    redefined: current.filter(isListed).filter(isRedefined),
    unlisted: current.filter((tool) => !isListed(tool)),
  };
}
