// Large tool sets are left out of requests. The model gets a tool's schema once it has found the tool by searching.
import { z } from 'zod';
import type { Tool } from '../../core/ports/tool.ts';
import { inputOf } from '../../core/schema.ts';
import type { BatchState } from '../../core/state.ts';
import { oneLine, truncateMiddle } from '../../util/text.ts';
import type { AgentCall } from '../calls/execute.ts';
import { finishCall } from '../calls/results.ts';
import type { FailureContext } from '../context.ts';
import { detectedFailure, recover } from '../recover.ts';

export const TOOL_SEARCH = 'tool_search';

const MAX_TOOLS = 40;
const MAX_SCHEMA_CHARS = 60_000;
const MAX_MATCHES = 5;

const input = z.object({ query: z.string().min(1).max(1000) });

export function deferIfMany(tools: readonly Tool[]): readonly Tool[] {
  const chars = tools.reduce((sum, tool) => sum + tool.description.length + JSON.stringify(tool.parameters).length, 0);
  return tools.length > MAX_TOOLS || chars > MAX_SCHEMA_CHARS
    ? tools.map((tool) => ({ ...tool, deferred: true }))
    : tools;
}

export function toolSearch(deferred: readonly Tool[]): Tool<z.infer<typeof input>> {
  return {
    name: TOOL_SEARCH,
    description:
      'Find more tools by name or by what they do. Those found can be called from your next step. ' +
      'Example: {"query":"create issue"}. Usual mistake: guessing the arguments of a tool that you have not found yet. ' +
      `There are: ${truncateMiddle(deferred.map(({ name }) => name).join(', '), 4000)}`,
    readOnly: true,
    ...inputOf(input),
    assess: ({ query }) => ({ effect: 'read', summary: query }),
    async run({ query }, { ctx }: AgentCall) {
      const matches = bestMatches(deferred, query);
      if (matches.length === 0) {
        return { text: 'No tool matches. Try other words, or a name from the description of this tool.' };
      }
      await ctx.journal.record({ type: 'tools_disclosed', tools: matches.map(({ name }) => name) });
      return {
        text: `You can now call:\n${matches.map((tool) => `${tool.name}: ${oneLine(tool.description, 300)}`).join('\n')}`,
      };
    },
  };
}

/** Ranks tools by the query's words. Rare words score higher, and so does a match in the name. */
function bestMatches(tools: readonly Tool[], query: string): Tool[] {
  const words = query.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? [];
  const named = new Set(query.split(/[\s,]+/));
  const rows = tools.map((tool) => ({
    tool,
    name: tool.name.toLowerCase(),
    text: tool.description.toLowerCase(),
    score: named.has(tool.name) ? 100 : 0,
  }));
  for (const word of new Set(words)) {
    const hits = rows.filter(({ name, text }) => name.includes(word) || text.includes(word));
    for (const row of hits) row.score += (row.name.includes(word) ? 2 : 1) * Math.log(1 + rows.length / hits.length);
  }
  const ranked = rows.filter(({ score }) => score > 0).sort((a, b) => b.score - a.score);
  return ranked.slice(0, MAX_MATCHES).map(({ tool }) => tool);
}

/** Rejects calls to tools whose schemas the model hasn't seen. Recovery then sends it those schemas. */
export async function withholdUndisclosed(ctx: FailureContext, { calls }: BatchState): Promise<void> {
  const { resources, state } = ctx;
  const premature = calls.filter(
    ({ tool, result }) => !result && resources.tools.get(tool)?.deferred && !state.disclosed.has(tool),
  );
  const undisclosed = [...new Set(premature.map(({ tool }) => tool))];
  if (undisclosed.length === 0) return;
  const text =
    "This call was not run, as you had not seen the tool's schema. You have it now: check the arguments and call again.";
  for (const call of premature) await finishCall(ctx, { call }, { status: 'invalid', text });
  const message = `The model called ${undisclosed.join(', ')} without having seen the schema.`;
  const failure = detectedFailure(ctx, {
    source: 'tool',
    category: 'tool_undisclosed',
    recoverability: 'repairable',
    message,
  });
  await recover(ctx, failure, { undisclosed });
}
