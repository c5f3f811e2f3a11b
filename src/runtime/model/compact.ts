// Carries out compaction: ahead of a full window, or because recovery asked for it.
import { BelayError, messageOf } from '../../core/errors.ts';
import type { EntryOf, Event } from '../../core/events.ts';
import type { CompactionStage } from '../../core/failure.ts';
import { changesOf } from '../../core/family.ts';
import { compactTurns, shownWhole } from '../../core/fold/compaction.ts';
import { textOf } from '../../core/messages.ts';
import type { Turn } from '../../core/state.ts';
import { clip } from '../../core/text.ts';
import { priced, type Usage } from '../../core/usage.ts';
import { type Plan, planAhead, planStage, STAGES } from '../../policy/compaction.ts';
import { journalSummary, SUMMARY_PREFACE, summaryRequest } from '../../policy/summary.ts';
import type { Agent } from '../agent.ts';
import { attempt } from './attempt.ts';
import type { Outgoing } from './outgoing.ts';

type Summary = { text: string } & Pick<EntryOf<'context_compacted'>, 'summaryBy' | 'usage'>;

/** Says whether it compacted, in which case the request must be built anew. */
export async function compactIfDue(agent: Agent, outgoing: Outgoing): Promise<boolean> {
  const { conversation, tokens, window } = outgoing;
  const decision = agent.run.compacted ? undefined : agent.run.streak.at(-1)?.decision;
  const asked = decision?.action === 'transform' ? decision.compress : undefined;
  const plan = (asked && planStage(conversation, asked, window)) || planAhead(conversation, tokens, window);
  if (!plan) return false;

  const { stage, trim } = plan;
  const summary = plan.drop && (await summarise(agent, outgoing, stage, plan.drop));
  const drop = plan.drop && summary && { before: plan.drop.before, summary: SUMMARY_PREFACE + summary.text };
  const left = compactTurns(conversation.turns, { drop, trim }, conversation.task);
  const after = conversation.measure(drop?.summary ?? conversation.summary, left);
  const { summaryBy, usage } = summary ?? {};
  const sizes = { before: tokens, after };
  const event: Event = { type: 'context_compacted', stage, drop, trim, summaryBy, usage, tokens: sizes };
  await agent.journal.record([event, ...remindersAfter(agent, conversation.turns, left)]);
  agent.announce(event);
  return true;
}

/** A reminder that the model can still read isn't given again. */
function remindersAfter({ kit, state }: Agent, before: readonly Turn[], after: readonly Turn[]): Event[] {
  const compacted = { before: shownWhole(before), after: shownWhole(after), memos: state.memos };
  // Where only a reminder was shortened, another would be shortened in turn, without end.
  if (after.length === before.length && compacted.after.length === compacted.before.length) return [];
  return kit.toolsets
    .flatMap((toolset) => toolset.afterCompaction?.(compacted) ?? [])
    .filter((text) => !after.some((turn) => turn.kind === 'input' && turn.message.text === text))
    .map((text) => ({ type: 'model_nudged', text }));
}

/** The first stage that would gain something, after those already tried since the last good reply. */
export function nextStage({ run }: Agent, { conversation, window }: Outgoing): CompactionStage | undefined {
  const tried = run.streak.flatMap(({ decision }) => (decision.action === 'transform' && decision.compress) || []);
  const untried = STAGES.slice(Math.max(-1, ...tried.map((stage) => STAGES.indexOf(stage))) + 1);
  return untried.find((stage) => planStage(conversation, stage, window));
}

/** A model gets one attempt. Whatever goes wrong with it, the journal's own summary serves. */
async function summarise(
  agent: Agent,
  outgoing: Outgoing,
  stage: CompactionStage,
  drop: NonNullable<Plan['drop']>,
): Promise<Summary> {
  const { conversation, stallTimeoutMs } = outgoing;
  const chars = drop.summaryChars - SUMMARY_PREFACE.length;
  let usage: Usage | undefined;
  if (stage === 'summarise') {
    try {
      const model = (await agent.kit.summaryModel()) ?? outgoing.model;
      const request = summaryRequest(conversation, drop.turns, chars, Math.min(outgoing.window, model.contextWindow));
      const reply = await attempt(agent, { model, request, stallTimeoutMs }, false);
      const text = textOf(reply.parts).trim();
      usage = priced(reply, model.price);
      if (text && reply.finish !== 'refusal') return { text: clip(text, chars), summaryBy: 'model', usage };
    } catch (error) {
      if (agent.signal.aborted || (error instanceof BelayError && error.code === 'store')) throw error;
      agent.warn(`The summary request failed, so the journal's own summary is used: ${messageOf(error)}`);
    }
  }
  const changed = new Set(changesOf(agent.state.runs.flatMap((run) => run.changes)).map((change) => change.path));
  return { text: journalSummary(conversation.summary, drop.turns, [...changed], chars), summaryBy: 'journal', usage };
}
