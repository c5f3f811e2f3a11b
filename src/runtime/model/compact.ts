// Carries out compaction: ahead of a full window, or because recovery asked for it.
import { BelayError, messageOf } from '../../core/errors.ts';
import type { EntryOf, Event } from '../../core/events.ts';
import type { CompactionStage } from '../../core/failure.ts';
import { treeChanges } from '../../core/family.ts';
import { compactTurns, shownWhole } from '../../core/fold/compaction.ts';
import { textOf } from '../../core/messages.ts';
import type { Turn } from '../../core/state.ts';
import { truncateMiddle } from '../../core/text.ts';
import { priceUsage, type Usage } from '../../core/usage.ts';
import { type CompactionPlan, planCompaction, planStage, STAGES } from '../../policy/compaction.ts';
import { journalSummary, SUMMARY_PREFACE, summaryRequest } from '../../policy/summary.ts';
import type { RunContext } from '../agent.ts';
import { attemptRequest } from './attempt.ts';
import type { OutgoingRequest } from './outgoing.ts';

type Summary = { text: string } & Pick<EntryOf<'context_compacted'>, 'summaryBy' | 'usage'>;

/** Says whether it compacted, in which case the request must be built anew. */
export async function compactIfDue(ctx: RunContext, outgoing: OutgoingRequest): Promise<boolean> {
  const { conversation, tokens, window } = outgoing;
  const decision = ctx.run.compacted ? undefined : ctx.run.streak.at(-1)?.decision;
  const asked = decision?.action === 'transform' ? decision.compress : undefined;
  const plan = (asked && planStage(conversation, asked, window)) || planCompaction(conversation, tokens, window);
  if (!plan) return false;

  const { stage, trim } = plan;
  const summary = plan.drop && (await summarise(ctx, outgoing, stage, plan.drop));
  const drop = plan.drop && summary && { before: plan.drop.before, summary: SUMMARY_PREFACE + summary.text };
  const left = compactTurns(conversation.turns, { drop, trim }, conversation.task);
  const after = conversation.measure(drop?.summary ?? conversation.summary, left);
  const { summaryBy, usage } = summary ?? {};
  const sizes = { before: tokens, after };
  const event: Event = { type: 'context_compacted', stage, drop, trim, summaryBy, usage, tokens: sizes };
  await ctx.journal.record([event, ...remindersAfter(ctx, conversation.turns, left)]);
  ctx.announce(event);
  return true;
}

/** A reminder that the model can still read isn't given again. */
function remindersAfter({ resources, state }: RunContext, before: readonly Turn[], after: readonly Turn[]): Event[] {
  const compacted = { before: shownWhole(before), after: shownWhole(after), memos: state.memos };
  // Where only a reminder was shortened, another would be shortened in turn, without end.
  if (after.length === before.length && compacted.after.length === compacted.before.length) return [];
  return resources.toolsets
    .flatMap((toolset) => toolset.afterCompaction?.(compacted) ?? [])
    .filter((text) => !after.some((turn) => turn.kind === 'input' && turn.message.text === text))
    .map((text) => ({ type: 'model_nudged', text }));
}

/** The first stage that would gain something, after those already tried since the last good reply. */
export function nextStage({ run }: RunContext, { conversation, window }: OutgoingRequest): CompactionStage | undefined {
  const tried = run.streak.flatMap(({ decision }) => (decision.action === 'transform' && decision.compress) || []);
  const untried = STAGES.slice(Math.max(-1, ...tried.map((stage) => STAGES.indexOf(stage))) + 1);
  return untried.find((stage) => planStage(conversation, stage, window));
}

/** A model gets one attempt. Whatever goes wrong with it, the journal's own summary serves. */
async function summarise(
  ctx: RunContext,
  outgoing: OutgoingRequest,
  stage: CompactionStage,
  drop: NonNullable<CompactionPlan['drop']>,
): Promise<Summary> {
  const { conversation, stallTimeoutMs } = outgoing;
  const chars = drop.summaryChars - SUMMARY_PREFACE.length;
  let usage: Usage | undefined;
  if (stage === 'summarise') {
    try {
      const model = (await ctx.resources.summaryModel()) ?? outgoing.model;
      const request = summaryRequest(conversation, drop.turns, chars, Math.min(outgoing.window, model.contextWindow));
      const reply = await attemptRequest(ctx, { model, request, stallTimeoutMs }, false);
      const text = textOf(reply.parts).trim();
      usage = priceUsage(reply, model.price);
      if (text && reply.finish !== 'refusal') return { text: truncateMiddle(text, chars), summaryBy: 'model', usage };
    } catch (error) {
      if (ctx.signal.aborted || (error instanceof BelayError && error.code === 'store')) throw error;
      ctx.warn(`The summary request failed, so the journal's own summary is used: ${messageOf(error)}`);
    }
  }
  const changed = new Set(treeChanges(ctx.state.runs.flatMap((run) => run.changes)).map((change) => change.path));
  return { text: journalSummary(conversation.summary, drop.turns, [...changed], chars), summaryBy: 'journal', usage };
}
