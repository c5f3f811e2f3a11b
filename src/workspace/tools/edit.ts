// The edit tool: replaces text in a file, or points to the nearest match.

import * as z from 'zod';
import { ToolError } from '../../core/errors.ts';
import type { Tool } from '../../core/ports/tool.ts';
import { REDACTED, type Redactor } from '../../core/redaction.ts';
import { encode } from '../../system/encoding.ts';
import { lineEndOf, toLf, withLineEndsOf } from '../../system/line-endings.ts';
import { head, pluralize } from '../../util/text.ts';
import type { WriteGuards } from '../changes/guards.ts';
import { codePointOf, lookAlikeText } from '../files/look-alikes.ts';
import { isNotebook, sourcesOf, withSources } from '../files/notebook.ts';
import { requireNoOmission } from '../files/omissions.ts';
import { isPdf } from '../files/pdf.ts';
import { splitsPlaceholder, withSecretsOf } from '../files/placeholders.ts';
import type { WorkspaceScope } from '../scope.ts';
import { encodingArgument, lenientInput } from './arguments.ts';
import { type ExistingFile, fileChange, type Revised, requireWithinLimit } from './file-change.ts';

const LISTED_MATCHES = 10;
/** Showing such a file costs less than the step that would read it. */
const SHORT_FILE_CHARS = 1000;

const schema = z.object({
  path: z.string(),
  old_string: z.string().describe('The exact text to replace, with its indentation.'),
  new_string: z.string(),
  replace_all: z.boolean().optional().describe('Replace every match. Otherwise there must be just one.'),
  encoding: encodingArgument,
  allow_errors: z.boolean().optional().describe("Keep the change even if the file then doesn't parse."),
});
type Input = z.infer<typeof schema>;

export function editTool(scope: WorkspaceScope, guards: WriteGuards): Tool<Input> {
  return {
    name: 'edit',
    brief: 'Replace old_string, which is exact text from the file, with new_string.',
    description:
      'Replace exact text in a file. All else stays as it is.\n' +
      'Example: {"path": "src/sum.js", "old_string": "return a - b;", "new_string": "return a + b;"}\n' +
      'Copy old_string exactly, without line numbers, and with enough around it to match only once.',
    ...lenientInput(schema),
    ...fileChange<Input>(scope, guards, {
      verb: 'edit',
      revise: (input, old, shown) =>
        (isNotebook(shown) ? reviseNotebook : revise)(input, editableText(old, shown), shown, scope.host.redactor),
    }),
  };
}

function editableText(old: ExistingFile | undefined, shown: string): string {
  if (!old) throw new ToolError(`${shown} doesn't exist. Find the right path with glob, or create it with write.`);
  if (isPdf(shown, old.bytes)) throw new ToolError(`${shown} is a PDF, so it can't be edited as text.`);
  if (old.text === undefined || !old.encoding || !encode(old.text, old.encoding).equals(old.bytes)) {
    throw new ToolError(`${shown} is binary or damaged, so it can't be edited as text.`);
  }
  return old.text;
}

const BETWEEN_CELLS = '\n[next cell]\n';

/** Edits the cells as `read` shows them. Text that only the JSON around them has, such as metadata, is edited there. */
function reviseNotebook(input: Input, json: string, shown: string, redactor: Redactor): Revised {
  const sources = sourcesOf(json);
  const cells = sources?.join(BETWEEN_CELLS) ?? '';
  if (!sources || (!cells.includes(input.old_string) && json.includes(input.old_string))) {
    return revise(input, json, shown, redactor);
  }
  const revised = revise(input, cells, `the cells of ${shown}`, redactor).text.split(BETWEEN_CELLS);
  if (revised.length !== sources.length) throw new ToolError('An edit must stay within one cell. Nothing was changed.');
  const changed = sources.flatMap((source, at) => (source === revised[at] ? [] : at + 1));
  return { text: withSources(json, revised), report: `Edited ${shown}, in cell ${changed.join(', ')}.` };
}

function revise(input: Input, original: string, shown: string, redactor: Redactor): Revised {
  const wanted = input.old_string.replaceAll('\r\n', '\n');
  if (!wanted) throw new ToolError('old_string is empty. Give the text to replace, or use write for a whole file.');
  if (wanted === input.new_string.replaceAll('\r\n', '\n')) {
    throw new ToolError('old_string and new_string are the same, line ends aside, so there is nothing to change.');
  }

  // The edit is made to the file as the model sees it: redacted, and with LF line ends.
  const text = redactor.redact(original);
  const lfText = toLf(text);
  const starts = occurrences(lfText, wanted, { overlapping: !input.replace_all }).filter(
    (at) => text === original || !(splitsPlaceholder(lfText, at) || splitsPlaceholder(lfText, at + wanted.length)),
  );
  if (starts.length === 0) throw new ToolError(notFoundMessage(lfText, wanted, shown));
  const lines = [...new Set(lineNumbersAt(lfText, starts.slice(0, LISTED_MATCHES)))];
  const where = `${lines.length > 1 ? 'lines' : 'line'} ${lines.join(', ')}${starts.length > LISTED_MATCHES ? ', …' : ''}`;
  if (starts.length > 1 && !input.replace_all) {
    throw new ToolError(
      `old_string matches ${starts.length} times in ${shown} (${where}), so nothing was changed. ` +
        'Add the text around the one you mean, or set replace_all.',
    );
  }

  requireNoOmission(wanted, input.new_string, shown);
  requireWithinLimit(lfText.length + starts.length * (input.new_string.length - wanted.length), `${shown} would be`);
  return {
    text: withSecretsOf(original, replaceSpans(text, starts, wanted.length, input.new_string), shown, redactor),
    report: `Edited ${shown}: ${pluralize(starts.length, 'replacement')}, at ${where}.`,
  };
}

function notFoundMessage(redacted: string, wanted: string, shown: string): string {
  const missed = `old_string was not found in ${shown}, so nothing was changed.`;
  if (redacted.includes(wanted)) return `${missed} ${REDACTED} stands for a secret: match all of it, or none.`;
  const opening = `${missed} ${lookAlikeText(redacted, wanted) ?? ''}`.trim();
  const nearest = nearestText(redacted, wanted)?.toWellFormed();
  if (!nearest) {
    const isShort = redacted.length <= SHORT_FILE_CHARS;
    return `${opening} No similar text was found${isShort ? `. The whole file is:\n${redacted.toWellFormed()}` : ': read the file again.'}`;
  }
  return `${opening} The nearest text, with · for a space and → for a tab:\n${nearest}`;
}

const MAX_MATCHES = 1_000_000;

/** Where `wanted` starts in `text`. Matches that overlap count where they would make an edit ambiguous. */
function occurrences(text: string, wanted: string, { overlapping }: { overlapping: boolean }): number[] {
  const starts: number[] = [];
  for (let at = text.indexOf(wanted); at >= 0; at = text.indexOf(wanted, at + wanted.length)) {
    if (starts.push(at) > MAX_MATCHES) {
      throw new ToolError(`old_string matches more than the limit of ${MAX_MATCHES} times. Nothing was changed.`);
    }
  }
  const [only] = starts;
  if (overlapping && starts.length === 1 && only !== undefined) {
    const next = text.indexOf(wanted, only + 1);
    if (next >= 0) starts.push(next);
  }
  return starts;
}

/**
 * Puts `replacement` in place of the `length` characters at each of `starts`. Those are offsets in `toLf(text)`.
 * Outside the spans, `text` keeps its own line ends.
 */
function replaceSpans(text: string, starts: readonly number[], length: number, replacement: string): string {
  const original = originalOffsets(text);
  const adapted = lineEndAdapter(text, replacement);
  let result = '';
  let copied = 0;
  for (const start of starts) {
    const [from, to] = [original(start), original(start + length)];
    result += text.slice(copied, from) + adapted(from, to);
    copied = to;
  }
  return result + text.slice(copied);
}

/** Maps offsets in `toLf(text)` to offsets in `text`. They must be asked for in order. */
function originalOffsets(text: string): (offset: number) => number {
  let dropped = 0;
  let next = text.indexOf('\r\n');
  return (offset) => {
    while (next >= 0 && next - dropped < offset) {
      dropped++;
      next = text.indexOf('\r\n', next + 2);
    }
    return offset + dropped;
  };
}

/** Returns a function that gives `replacement` the line ends of a span, or if that has none, of the span's line. */
function lineEndAdapter(text: string, replacement: string): (from: number, to: number) => string {
  if (lineEndOf(text) !== 'mixed' || !replacement.includes('\n')) {
    const adapted = withLineEndsOf(text, replacement);
    return () => adapted;
  }
  const lastBreak = text.lastIndexOf('\n');
  let nextBreak = -1;
  return (from, to) => {
    if (nextBreak < from) nextBreak = from > lastBreak ? lastBreak : text.indexOf('\n', from);
    if (nextBreak >= from && nextBreak < to) return withLineEndsOf(text.slice(from, to), replacement);
    return withLineEndsOf(text[nextBreak - 1] === '\r' ? '\r\n' : '\n', replacement);
  };
}

/** The line, from 1, at each of `offsets`, which must be ascending. */
function lineNumbersAt(lfText: string, offsets: readonly number[]): number[] {
  let line = 1;
  let next = lfText.indexOf('\n');
  return offsets.map((offset) => {
    for (; next >= 0 && next < offset; next = lfText.indexOf('\n', next + 1)) line++;
    return line;
  });
}

const SEARCHED_LINES = 200_000;
const SHOWN_LINES = 20;
const SHOWN_CHARS = 300;
/** Below this share of letter pairs in common, a line is no help. */
const MIN_SIMILARITY = 0.3;

/** The lines of `text` that are most like `wanted`, numbered, with whitespace visible. Both have LF line ends. */
function nearestText(text: string, wanted: string): string | undefined {
  const lines = text.split('\n', SEARCHED_LINES);
  const wantedLines = wanted.replace(/\n$/, '').split('\n');
  const start = byEqualLines(lines, wantedLines) ?? bySimilarity(lines, wantedLines);
  if (start === undefined) return undefined;

  // Of a long passage, show the part where it begins to differ.
  const differsAt = wantedLines.findIndex((line, index) => !lines[start + index]?.includes(line));
  const from = Math.max(0, start + (differsAt < SHOWN_LINES ? 0 : differsAt - 2));
  const to = Math.min(start + wantedLines.length, from + SHOWN_LINES);
  return lines
    .slice(from, to)
    .map((line, index) => `${from + index + 1}\t${visible(line)}`)
    .join('\n');
}

function withoutSpaces(line: string): string {
  return line.slice(0, SHOWN_CHARS).replace(/\s+/g, '');
}

/** Each line that equals a wanted one, spacing aside, votes for where the passage would start. */
function byEqualLines(lines: readonly string[], wanted: readonly string[]): number | undefined {
  const places = new Map(wanted.map((line, index) => [withoutSpaces(line), index]));
  const votes = new Map<number, number>();
  // A lone brace equals too many lines to say anything.
  let best = { start: undefined as number | undefined, votes: 3 };
  lines.forEach((line, index) => {
    const key = withoutSpaces(line);
    const place = key ? places.get(key) : undefined;
    if (place === undefined) return;
    const start = index - place;
    const total = (votes.get(start) ?? 0) + key.length;
    votes.set(start, total);
    if (total > best.votes) best = { start, votes: total };
  });
  return best.start;
}

/**
 * Where the passage would start, going by the line most similar to its longest (Dice's coefficient on letter pairs).
 */
function bySimilarity(lines: readonly string[], wanted: readonly string[]): number | undefined {
  const longest = wanted.reduce((best, line) => (line.trim().length > best.trim().length ? line : best));
  const anchor = withoutSpaces(longest);
  const pairAt = (text: string, at: number): number => (text.charCodeAt(at) << 15) ^ text.charCodeAt(at + 1);
  const pairs = new Set(Array.from(anchor.slice(1), (_, at) => pairAt(anchor, at)));
  let best = { index: -1, similarity: MIN_SIMILARITY };
  lines.forEach((line, index) => {
    const candidate = withoutSpaces(line);
    let shared = 0;
    for (let at = 0; at < candidate.length - 1; at++) if (pairs.has(pairAt(candidate, at))) shared++;
    const similarity = (2 * Math.min(shared, pairs.size)) / (anchor.length + candidate.length);
    if (similarity > best.similarity) best = { index, similarity };
  });
  return best.index < 0 ? undefined : best.index - wanted.indexOf(longest);
}

function visible(line: string): string {
  const marked = head(line, SHOWN_CHARS).replace(/[\s\p{Cf}]/gu, (char) => {
    if (char === ' ') return '·';
    return char === '\t' ? '→' : `<${codePointOf(char)}>`;
  });
  return line.length > SHOWN_CHARS ? `${marked}…` : marked;
}
