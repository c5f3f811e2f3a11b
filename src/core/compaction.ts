// Applies a recorded compaction to the turns in memory. The journal itself keeps everything.

import { truncateMiddle } from '../util/text.ts';
import type { Call, CallSlot } from './calls.ts';
import type { Compaction } from './events.ts';
import type { ShownText } from './ports/tool.ts';
import { isInstruction, type StepTurn, type Turn } from './state.ts';

const OMISSION_NOTE = 'left out to save room';

/** Drops and shortens old turns. A call and its result are in the same turn, so one is never kept without the other. */
export function compactTurns(turns: readonly Turn[], { drop, trim }: Compaction, task: number): Turn[] {
  const unanswered = new Set<Turn>(unansweredMessages(turns));
  return turns
    .filter((turn) => !drop || turn.seq >= drop.before || isLive(turn, task))
    .map((turn) => {
      if (!trim || turn.seq >= trim.before) return turn;
      if (turn.kind === 'step') return trimStep(turn, trim.keepChars);
      if (!unanswered.has(turn)) return turn;
      return {
        ...turn,
        message: { ...turn.message, text: truncateMiddle(turn.message.text, trim.keepChars, OMISSION_NOTE) },
      };
    });
}

/**
 * The reports and notices that arrived after the last step. The model hasn't read them yet, so they may be shortened
 * but never summarised.
 */
export function unansweredMessages(turns: readonly Turn[]): Turn[] {
  const sinceLastStep = turns.slice(turns.findLastIndex((turn) => turn.kind === 'step') + 1);
  return sinceLastStep.filter((turn) => turn.kind === 'input' && !turn.status && !isInstruction(turn.message));
}

/** Whether the turn is the current task, or an instruction added to it since. Compaction always keeps these. */
export function isLive(turn: Turn, task: number): boolean {
  return turn.kind === 'input' && turn.task === task && isInstruction(turn.message);
}

/** The tool results and background texts that the model can still read in full, as no compaction has shortened them. */
export function shownWhole(turns: readonly Turn[]): ShownText[] {
  return turns.flatMap((turn): ShownText[] => {
    if (turn.kind === 'input') return (turn.message.background ?? []).map(({ kind, text }) => ({ source: kind, text }));
    return turn.slots
      .flatMap(({ calls }) => calls)
      .flatMap(({ tool, result }) =>
        result && !result.text.includes(OMISSION_NOTE) ? { source: tool, text: result.text } : [],
      );
  });
}

function trimStep(turn: StepTurn, keepChars: number): StepTurn {
  const slots = turn.slots.map((slot) => trimSlot(slot, keepChars));
  const trimmedParts = new Map(slots.map(({ part }) => [part.id, part]));
  const parts = turn.parts.map((part) => (part.type === 'call' ? (trimmedParts.get(part.id) ?? part) : part));
  return { ...turn, parts, slots };
}

function trimSlot({ part, calls }: CallSlot, keepChars: number): CallSlot {
  const shorten = (_: string, value: unknown): unknown =>
    typeof value === 'string' ? truncateMiddle(value, keepChars, OMISSION_NOTE) : value;
  const isLong = part.json.length > keepChars && !calls[0]?.unreadable;
  const json = isLong ? JSON.stringify(JSON.parse(part.json), shorten) : part.json;
  return { part: { ...part, json }, calls: calls.map((call) => trimResult(call, keepChars)) };
}

function trimResult(call: Call, keepChars: number): Call {
  if (!call.result) return call;
  const { text, images, ...rest } = call.result;
  const imageNote = images?.length ? `\n[image ${OMISSION_NOTE}]` : '';
  return {
    ...call,
    args: call.args,
    unreadable: call.unreadable,
    result: { ...rest, text: truncateMiddle(text, keepChars, OMISSION_NOTE) + imageNote },
  };
}
