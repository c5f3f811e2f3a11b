// What to leave out when the context is too large. Each stage loses more than the one before.
import type { Compaction } from '../core/events.ts';
import type { CompactionStage } from '../core/failure.ts';
import { compactTurns, isLive, unansweredMessages } from '../core/fold/compaction.ts';
import type { Turn } from '../core/state.ts';
import { BYTES_PER_TOKEN } from './tokens.ts';

export const STAGES: readonly CompactionStage[] = ['trim', 'summarise', 'cut'];

/** As parts of the window. */
const FULL = 0.8;
const ROOMY = 0.5;
const KEPT_WHOLE = 0.2;
const WORTH_IT = 0.1;
const SUMMARY = 0.08;

const TRIMMED_CHARS = 1000;
const FEWEST_CHARS = 200;
const LONGEST_SUMMARY_CHARS = 16_000;

export interface CompactionInput {
  turns: readonly Turn[];
  summary: string | undefined;
  task: number;
  /** The tokens of a whole request with this content. */
  measure(summary: string | undefined, turns: readonly Turn[]): number;
}

export interface CompactionPlan {
  stage: CompactionStage;
  trim?: Compaction['trim'];
  /** The turns to replace by a summary of at most `summaryChars`. */
  drop?: { before: number; turns: Turn[]; summaryChars: number };
  /** At most. */
  tokensAfter: number;
}

/** Before a request: nothing while there is room, and nothing that would only have to be done again next step. */
export function planCompaction(
  conversation: CompactionInput,
  tokens: number,
  window: number,
): CompactionPlan | undefined {
  if (tokens <= window * FULL || fixedTokens(conversation) > window) return undefined;
  const plans = STAGES.flatMap((stage) => planStage(conversation, stage, window) ?? []);
  const worthwhile = plans.filter((plan) => tokens > window || tokens - plan.tokensAfter >= window * WORTH_IT);
  return worthwhile.find((plan) => plan.tokensAfter <= window * FULL) ?? worthwhile.at(-1);
}

/** What no compaction can remove: the instructions, the tools and the live task. */
export function fixedTokens({ turns, task, measure }: CompactionInput): number {
  return measure(
    undefined,
    turns.filter((turn) => isLive(turn, task)),
  );
}

/** Undefined where the stage would gain nothing. */
export function planStage(
  conversation: CompactionInput,
  stage: CompactionStage,
  window: number,
): CompactionPlan | undefined {
  const { turns, summary, measure } = conversation;
  const tokens = measure(summary, turns);
  // The provider may refuse what we think fits, so aim below whichever is less.
  const room = Math.min(window, tokens);
  const plan = stage === 'trim' ? trimOlderHalf(conversation, room) : dropOlder(conversation, stage, room);
  return plan && plan.tokensAfter < tokens ? plan : undefined;
}

/** Trimming forgets without a summary, so it serves only where a few old results or images are the bulk. */
function trimOlderHalf({ turns, summary, task, measure }: CompactionInput, room: number): CompactionPlan | undefined {
  const steps = turns.filter((turn) => turn.kind === 'step');
  const trim = { before: steps[steps.length >> 1]?.seq ?? 0, keepChars: TRIMMED_CHARS };
  const tokensAfter = measure(summary, compactTurns(turns, { trim }, task));
  return tokensAfter <= room * ROOMY ? { stage: 'trim', trim, tokensAfter } : undefined;
}

function dropOlder(conversation: CompactionInput, stage: CompactionStage, room: number): CompactionPlan | undefined {
  const before = keepFrom(conversation, stage === 'cut' ? 0 : room * KEPT_WHOLE);
  const plan = dropBefore(conversation, stage, room, before);
  const last = conversation.turns.findLast((turn) => turn.kind === 'step');
  if (stage !== 'cut' || !plan || !last || plan.tokensAfter < room) return plan;
  // Reasoning goes back whole or not at all, so a step can be too large even when shortened. Then it goes too.
  const without = dropBefore(conversation, stage, room, Math.max(before, last.seq + 1));
  return without && plan.tokensAfter - without.tokensAfter > room * KEPT_WHOLE ? without : plan;
}

function dropBefore(
  conversation: CompactionInput,
  stage: CompactionStage,
  room: number,
  before: number,
): CompactionPlan | undefined {
  const { turns, summary, task, measure } = conversation;
  const dropped = turns.filter((turn) => turn.seq < before && !isLive(turn, task));
  if (stage === 'summarise' && dropped.length === 0) return undefined;

  const charsFor = (tokens: number): number => Math.max(FEWEST_CHARS, Math.floor(tokens * BYTES_PER_TOKEN));
  const summaryChars = Math.min(LONGEST_SUMMARY_CHARS, charsFor(room * (stage === 'cut' ? SUMMARY / 2 : SUMMARY)));
  // With no turn left to drop, it may be the last summary that doesn't fit.
  const gains = dropped.length > 0 || (summary?.length ?? 0) > summaryChars;
  const drop = gains ? { before, turns: dropped, summaryChars } : undefined;
  const lastCalls = turns.findLast((turn) => turn.kind === 'step')?.slots.length ?? 0;
  const keepChars = charsFor((room * WORTH_IT) / (lastCalls + unansweredMessages(turns).length || 1));
  const trim = stage === 'cut' ? { before: (turns.at(-1)?.seq ?? 0) + 1, keepChars } : undefined;
  const left = compactTurns(turns, { drop: drop && { before, summary: '' }, trim }, task);
  return { stage, drop, trim, tokensAfter: measure(drop ? ' '.repeat(summaryChars) : summary, left) };
}

/** The `seq` from which turns stay: what the model has yet to answer, and as many before that as fit in `tokens`. */
function keepFrom({ turns, task, measure }: CompactionInput, tokens: number): number {
  const lastStep = turns.findLastIndex((turn) => turn.kind === 'step');
  const last = turns[lastStep];
  const awaitsReply = last?.kind === 'step' && last.slots.length > 0;
  const fixed = measure(undefined, []);
  // What an earlier task left unanswered awaits nothing, and may be the very thing that didn't fit.
  const taskBegins = turns.findIndex((turn) => isLive(turn, task));
  let first = Math.max(awaitsReply ? lastStep : lastStep + 1, taskBegins);
  let kept = measure(undefined, turns.slice(first)) - fixed;
  while (first > 0) {
    kept += measure(undefined, turns.slice(first - 1, first)) - fixed;
    if (kept > tokens) break;
    first--;
  }
  return turns[first]?.seq ?? Number.MAX_SAFE_INTEGER;
}
