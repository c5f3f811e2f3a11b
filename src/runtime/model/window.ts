// Looks at the context window of a session that is at rest, or compacts it because the user asks.

import { planSummaryOfAll, tokensOfText } from '../../policy/compaction.ts';
import { activeModel } from '../../policy/recovery/strategy.ts';
import { checkIsKnownRoot } from '../../session/read-tree.ts';
import type { Invocation } from '../config.ts';
import type { ModelStepContext } from '../context.ts';
import { withLease } from '../lifecycle.ts';
import { Supervisor } from '../scheduler.ts';
import { buildRequest, type OutgoingRequest } from './request.ts';
import { compact } from './step.ts';

/** Estimated tokens of the next request. The four parts add up to `tokens`. */
export interface ContextUsage {
  model: string;
  window: number;
  tokens: number;
  instructions: number;
  tools: number;
  summary: number;
  conversation: number;
}

export function measureContext(invocation: Invocation, session: string): Promise<ContextUsage> {
  return withNextRequest(invocation, session, async (_, { model, window, tokens, estimate, request, conversation }) => {
    const fixed = conversation.measure(undefined, []);
    const summary = conversation.measure(conversation.summary, []) - fixed;
    const instructions = Math.round((tokensOfText(request.system) * tokens) / estimate);
    const parts = { instructions, tools: fixed - instructions, summary, conversation: tokens - fixed - summary };
    return { model: model.name, window, tokens, ...parts };
  });
}

/** Returns the tokens before and after. Undefined if a summary would save nothing. */
export function compactContext(
  invocation: Invocation,
  session: string,
): Promise<{ before: number; after: number } | undefined> {
  return withNextRequest(invocation, session, async (ctx, outgoing) => {
    const plan = planSummaryOfAll(outgoing.conversation, outgoing.window);
    return plan && compact(ctx, outgoing, plan);
  });
}

function withNextRequest<T>(
  invocation: Invocation,
  session: string,
  work: (ctx: ModelStepContext, outgoing: OutgoingRequest) => Promise<T>,
): Promise<T> {
  return withLease(invocation, session, 'resume', async (tree) => {
    checkIsKnownRoot(tree.root);
    const ctx = await new Supervisor(tree).agentFor(tree.root, invocation.signal);
    const model = activeModel(ctx.state, await ctx.resources.models(), ctx.services.now());
    return work(ctx, await buildRequest(ctx, model));
  });
}
