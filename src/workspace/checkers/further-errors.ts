// Finds a syntax error that a change added to a file which was already broken. A parser's report is reliable only up to
// its first error. So the statement with the old error is blanked out: if the rest parsed before the change and doesn't
// after it, the change added an error.

import { checkerCommandFor, checkSyntax, decodeSource } from './check.ts';
import type { CheckedFile, CheckOptions, SyntaxVerdict } from './language.ts';

type Errors = Extract<SyntaxVerdict, { verdict: 'broken' }>['errors'];

/** Lines, counted from 0, up to but not including `to`. */
interface Span {
  from: number;
  to: number;
}

/** In these languages a top-level statement parses the same without its neighbours. */
const SEPARABLE = /\.(?:[cm]?[jt]s|[jt]sx|py[iw]?)$/i;
const STARTS_STATEMENT = /^(?!(?:else|elif|except|catch|finally)\b)[\w$@]/;
const BRACKETS = ['()', '[]', '{}'];
/** One more or less of these can turn much of a file from text into code, with whatever errors that had. */
const DELIMITERS = ['`', '"""', "'''", '/*', '*/', '</'];

/** The error that a change added to a file which was broken as `before`. None where there is any doubt. */
export async function furtherErrors(before: Uint8Array, file: CheckedFile, options: CheckOptions): Promise<Errors> {
  if (!SEPARABLE.test(file.relativePath) || checkerCommandFor(file.relativePath, options.commands) !== undefined)
    return [];
  const [old, now] = [decodeSource(before)?.split('\n'), decodeSource(file.bytes)?.split('\n')];
  if (!old || !now) return [];
  const checkLines = (lines: string[]): Promise<SyntaxVerdict> =>
    checkSyntax({ ...file, bytes: Buffer.from(lines.join('\n')) }, options);

  const oldLine = lineOf(await checkLines(old));
  if (oldLine === undefined) return [];
  const flawed = statementAt(old, oldLine);
  const changed = changedSpan(old, now);
  const isAbove = changed.to <= flawed.from;
  // Text right after the broken statement may be its missing end, so the change must be inside a later statement.
  const isBelow = changed.from > flawed.to;
  if (!(isAbove || isBelow) || mayBeRepair(old.join('\n'), now.join('\n'), isBelow)) return [];
  if ((await checkLines(without(old, flawed))).verdict !== 'fine') return [];

  const shift = isAbove ? now.length - old.length : 0;
  const rest = await checkLines(without(now, { from: flawed.from + shift, to: flawed.to + shift }));
  const newLine = lineOf(rest);
  if (rest.verdict !== 'broken' || newLine === undefined) return [];
  // The whole file must fail at the upper of the two errors, or else they have to do with each other.
  const isApart = isAbove ? newLine < flawed.from + shift : newLine >= flawed.to;
  return isApart && lineOf(await checkLines(now)) === Math.min(newLine, oldLine + shift) ? rest.errors : [];
}

function lineOf(result: SyntaxVerdict): number | undefined {
  const line = result.verdict === 'broken' ? result.errors[0]?.line : undefined;
  return line && line - 1;
}

/**
 * Guessed from indentation, as the text doesn't parse. After a wrong guess the rest won't parse, and none is reported.
 */
function statementAt(lines: readonly string[], line: number): Span {
  const from = lines.findLastIndex((text, at) => at <= line && STARTS_STATEMENT.test(text));
  const to = lines.findIndex((text, at) => at > line && STARTS_STATEMENT.test(text));
  return { from: Math.max(from, 0), to: to < 0 ? lines.length : to };
}

/** The old lines from the first that differs to the last. */
function changedSpan(old: readonly string[], now: readonly string[]): Span {
  const shortest = Math.min(old.length, now.length);
  let [same, sameAtEnd] = [0, 0];
  while (same < shortest && old[same] === now[same]) same++;
  while (same + sameAtEnd < shortest && old.at(-1 - sameAtEnd) === now.at(-1 - sameAtEnd)) sameAtEnd++;
  return { from: same, to: old.length - sameAtEnd };
}

/** Below the flawed statement, a closing bracket may be one that it lacked. */
function mayBeRepair(old: string, now: string, isBelow: boolean): boolean {
  const gained = (token: string): number => now.split(token).length - old.split(token).length;
  return (
    (isBelow && BRACKETS.some((pair) => gained(pair.charAt(1)) > gained(pair.charAt(0)))) ||
    DELIMITERS.some((delimiter) => gained(delimiter) !== 0)
  );
}

/** Blanks the span, so that the other lines keep their numbers. */
const without = (lines: readonly string[], { from, to }: Span): string[] =>
  lines.map((text, at) => (at >= from && at < to ? '' : text));
