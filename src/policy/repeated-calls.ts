// The loop guard, which detects repeated tool calls. Its state is rebuilt from the journal, so it survives crashes and
// compaction.
import { type Call, callDigest } from '../core/calls.ts';
import type { CallResult, Entry } from '../core/events.ts';
import { callOf } from '../core/fold.ts';
import { runOf, type SessionState } from '../core/state.ts';
import { fingerprint } from '../util/hash.ts';

const LONGEST_BLOCK = 10;

const CLOCK_TIME =
  /(?:\d{4}-\d\d-\d\d[T ])?(?<![\d:])\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?![\d:])|\b1[6-9]\d{8}(?:\d{3}){0,3}(?:\.\d+)?\b(?! bytes)/g;
const DURATION =
  /(?<![\w.])(?:\d{1,12}(?:\.\d+)? ?(?:[nµμum]?s|(?:milli)?seconds?|secs?|min(?:ute)?s?|[mh](?= ?\d))){1,4}(?![a-z])|(?<=(?:duration|elapsed|time|took)(?:_ms)?"?[:= ]{1,3})\d+(?:\.\d+)?/gi;

export interface Repeats {
  /** Every call of this run, and every pair of call and result. */
  seen: Set<string>;
  /** How often each pair has occurred since the last new pair or outside input, counted once a step. */
  counts: Map<string, { call: string; tool: string; times: number; step: number }>;
  refusedAtStep?: number;
}

export function noRepeats(): Repeats {
  return { seen: new Set(), counts: new Map() };
}

/** Call it before `entry` is applied to `state`. */
export function trackRepeats(repeats: Repeats, state: SessionState, entry: Entry): void {
  if (entry.type === 'call_finished') {
    countResult(repeats, callOf(state, entry.call), entry.result, runOf(state).steps);
  } else if (entry.type === 'run_started' || entry.type === 'rewound') {
    repeats.seen.clear();
    clear(repeats);
  } else if (isOutsideInput(state, entry)) clear(repeats);
}

function isOutsideInput(state: SessionState, entry: Entry): boolean {
  if (entry.type === 'run_resumed') return runOf(state).suspension?.pause !== undefined;
  return entry.type === 'message_received' || entry.type === 'approval_answered';
}

function clear(repeats: Repeats): void {
  repeats.counts.clear();
  repeats.refusedAtStep = undefined;
}

function countResult(repeats: Repeats, call: Call, result: CallResult, step: number): void {
  if (result.status === 'refused') repeats.refusedAtStep = step;
  // A repeat after a wait is polling, not a loop. The wait budget limits that.
  if (result.waitedMs) clear(repeats);
  if (result.status === 'refused' || result.waitedMs !== undefined) return;

  const digest = callDigest(call);
  const pair = `${digest} ${fingerprint(comparableResult(result))}`;
  if (!repeats.seen.has(pair)) clear(repeats);
  repeats.seen.add(digest).add(pair);
  const before = repeats.counts.get(pair);
  if (before?.step === step) return;
  repeats.counts.set(pair, { call: digest, tool: call.tool, times: (before?.times ?? 0) + 1, step });
}

function comparableResult({ status, text, spill, images = [] }: CallResult): string {
  const steady = (spill ? text.replaceAll(spill, '') : text).replace(CLOCK_TIME, '#').replace(DURATION, '#');
  return [status, steady, ...images.map((image) => image.blob)].join(' ');
}

/** Whether the call has twice given the same result with nothing new since. `alongside` run at the same time. */
export function isThirdOccurrence(repeats: Repeats, call: Call, alongside: readonly Call[]): boolean {
  const twice = [...repeats.counts.values()].filter(({ times }) => times >= 2);
  if (twice.length === 0 || alongside.some((other) => !repeats.seen.has(callDigest(other)))) return false;
  const digest = callDigest(call);
  return twice.some((count) => count.call === digest);
}

/** Whether a refusal now would be the second. Those of one step are one: the model hasn't seen the first yet. */
export function wasRefusedBefore({ refusedAtStep }: Repeats, step: number): boolean {
  return refusedAtStep !== undefined && refusedAtStep < step;
}

export function repeatedTools(repeats: Repeats): { tool: string; times: number; step: number }[] {
  return [...repeats.counts.values()].filter(({ times }) => times >= 2);
}

/** For each call of one reply: whether it completes the third repeat of a block of calls, or continues such a cycle. */
export function cyclesIn(digests: readonly string[]): boolean[] {
  const inCycle = digests.map(() => false);
  for (let length = 1; length <= LONGEST_BLOCK; length++) {
    let matches = 0;
    for (let at = length; at < digests.length; at++) {
      matches = digests[at] === digests[at - length] ? matches + 1 : 0;
      if (matches >= 2 * length) inCycle[at] = true;
    }
  }
  return inCycle;
}
