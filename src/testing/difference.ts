// Compares a step's results with those in the recording, and words the first difference.

import { isAbsolute } from 'node:path';
import type { Call } from '../core/calls.ts';
import type { ResultPart } from '../core/messages.ts';
import { escapeControls, oneLine } from '../util/text.ts';
import { type RecordedStep, resultsOf } from './recording.ts';

export type Result = Pick<ResultPart, 'text' | 'isError'>;

/** Belay's own tools whose results hold ids, times or a person's words. Only whether they failed is compared. */
const VARYING = /^(agent(_send|_stop|_status|_list)?|wait|ask_user)$/;
/** Stands in the middle of a result that was too long. It names a file in the home. */
const CUT = /\n\[… \d+ characters cut.*…\]\n/;

const SHOWN_LINES = 10;
const SHOWN_COLUMNS = 160;

/** Undefined if `today` matches. Text that matches one of `ignore`, each a global pattern, is not compared. */
export function differenceIn(
  step: RecordedStep,
  today: readonly (Result | undefined)[],
  ignore: readonly RegExp[],
): string | undefined {
  const masked = (text: string): string => ignore.reduce((rest, pattern) => rest.replace(pattern, '[ignored]'), text);
  const recorded = resultsOf(step);
  for (const [index, { part, calls }] of step.turn.slots.entries()) {
    const [then, now] = [recorded[index], today[index]];
    if (!then || !now || calls.every(wasCutOff)) continue;
    const [old = '', todays = ''] = [then, now].map(({ text }) => masked(comparablePart(text, calls)));
    const [before, after] = alignCuts(withTodaysFolder(old, todays, step.run.ownership.target?.location), todays);
    if (before === after && (then.isError === now.isError || calls.some(wasCutOff))) continue;
    const change = now.isError ? 'fails today, and succeeded then' : 'succeeds today, and failed then';
    const title = `${oneLine(`${part.name} ${part.json}`, 200)} ${then.isError === now.isError ? 'gives another result' : change}:`;
    return [title, '- recorded', '+ today', '', ...differingLines(before, after)].map(escapeControls).join('\n');
  }
  return undefined;
}

/** A call that a crash or a stop cut off has no result to compare. */
export function wasCutOff({ result }: Call): boolean {
  return !result || result.status === 'interrupted';
}

/** Leaves out the results that can't be compared. In that of a `tool_batch`, each call's begins `[N] tool`. */
function comparablePart(text: string, calls: readonly Call[]): string {
  if (calls.length === 1) return calls.some(varies) ? '' : text;
  return calls.reduce((rest, call, at) => {
    if (!varies(call) && !wasCutOff(call)) return rest;
    return rest.replace(new RegExp(String.raw`(?<=^|\n\n)\[${at + 1}\] [^]*?(?=\n\n\[${at + 2}\] |$)`), '');
  }, text);
}

function varies({ tool, approval }: Call): boolean {
  return VARYING.test(tool) || approval?.reason !== undefined;
}

/**
 * Returns `now` if the two results differ only in the workspace's path, as a test rarely runs in the recording's folder.
 * Today's path is inferred from where the recorded one stood, and from the difference in length.
 */
function withTodaysFolder(then: string, now: string, folder: string | undefined): string {
  const pieces = folder && isAbsolute(folder) ? then.split(folder) : [];
  if (pieces.length < 2) return then;
  const start = pieces[0]?.length ?? 0;
  const todays = now.slice(start, start + (now.length - pieces.join('').length) / (pieces.length - 1));
  return isAbsolute(todays) && !todays.includes('\n') && pieces.join(todays) === now ? now : then;
}

/** How much of a long result is kept depends on the length of the home's path. */
function alignCuts(then: string, now: string): [string, string] {
  const [a, b] = [then.split(CUT), now.split(CUT)];
  if (a.length !== 2 || b.length !== 2) return [then, now];
  const [head = 0, tail = 0] = [0, 1].map((half) => Math.min(a[half]?.length ?? 0, b[half]?.length ?? 0));
  const shortened = ([start = '', end = '']: string[]): string =>
    `${start.slice(0, head)}\n…\n${end.slice(end.length - tail)}`;
  return [shortened(a), shortened(b)];
}

/** From the first line that differs to the last, after one line of context. */
function differingLines(then: string, now: string): string[] {
  const [a, b] = [then.split('\n'), now.split('\n')];
  const first = commonLength(a, b);
  const last = commonLength(a.slice(first).reverse(), b.slice(first).reverse());
  // A result is often one long line of JSON, so lines are shown from just before the difference.
  const column = commonLength(a[first] ?? '', b[first] ?? '');
  const clip = (line: string, from = 0): string =>
    `${from > 0 ? '…' : ''}${line.slice(from, from + SHOWN_COLUMNS)}${line.length > from + SHOWN_COLUMNS ? '…' : ''}`;
  const side = (sign: string, all: string[]): string[] => {
    const lines = all.slice(first, all.length - last);
    const from = column > SHOWN_COLUMNS * 0.75 ? column - SHOWN_COLUMNS / 2 : 0;
    const shown = lines.slice(0, SHOWN_LINES).map((line, index) => `${sign} ${clip(line, index === 0 ? from : 0)}`);
    return lines.length > SHOWN_LINES ? [...shown, `${sign} … and ${lines.length - SHOWN_LINES} more`] : shown;
  };
  return [...(first > 0 ? [`  ${clip(a[first - 1] ?? '')}`] : []), ...side('-', a), ...side('+', b)];
}

function commonLength(a: ArrayLike<string>, b: ArrayLike<string>): number {
  let length = 0;
  while (length < a.length && a[length] === b[length]) length++;
  return length;
}
