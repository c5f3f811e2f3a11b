// Shows file changes as a unified diff that `git apply` accepts.

import { isUtf8 } from 'node:buffer';
import { formatPatch, OMIT_HEADERS, structuredPatch } from 'diff';
import { decode, encodingOf } from '../../system/encoding.ts';
import { isEnvFile, secretsInEnvFile } from '../../system/env-files.ts';
import { displayPath, type WorkspaceScope } from '../scope.ts';
import { COPY_LOST, FileCopies } from './file-copies.ts';
import { type FileChange, gapOf, isSame, type PathState } from './file-state.ts';
import { byPath, mergeConsecutiveChanges } from './history.ts';

/** Once the time is up, a file is shown as wholly replaced. That diff is longer, but still correct. */
const FILE_BUDGET_MS = 1000;
const TOTAL_BUDGET_MS = 5000;
/** The search for a short diff keeps several objects for each line, so it is tried only up to this many. */
const MAX_SEARCHED_LINES = 300_000;
const CONTEXT_LINES = 3;
const LINE_FEED = 0x0a;
const LINK_MODE = '120000';
const NO_NEWLINE = '\n\\ No newline at end of file\n';

type Side = { mode: string; text: string } | undefined;

export async function diffFileChanges(scope: WorkspaceScope, changes: readonly FileChange[]): Promise<string> {
  const copies = new FileCopies(scope.host);
  const deadlineMs = performance.now() + TOTAL_BUDGET_MS;
  const remarks: string[] = [];
  const patches: { name: string; text: string }[] = [];
  const histories = [...byPath(changes)].sort(([a], [b]) => (a < b ? -1 : 1));
  for (const change of histories.flatMap(([, history]) => mergeConsecutiveChanges(history))) {
    if (isSame(change.before, change.after)) continue;
    const name = displayPath(scope, change.path);
    const [before, after] = [await sideOf(change.before, copies), await sideOf(change.after, copies)];
    // An old version may hold secrets that are no longer in the file, so the redactor hasn't seen them.
    for (const side of isEnvFile(change.path) ? [before, after] : []) {
      if (side && 'text' in side) scope.host.redactor.learn(secretsInEnvFile(Buffer.from(side.text)));
    }
    if (before && 'gap' in before) remarks.push(`Not shown: ${quote(name)} changed, but ${before.gap}\n`);
    else if (after && 'gap' in after) remarks.push(`Not shown: ${quote(name)} changed, but ${after.gap}\n`);
    else if (before?.isBinary || after?.isBinary) {
      remarks.push(`Binary files ${label('a', name, before)} and ${label('b', name, after)} differ\n`);
    } else if (before?.isRecoded || after?.isRecoded) remarks.push(nonUtf8Diff(name, before, after, deadlineMs));
    else if (before && after && (before.mode === LINK_MODE) !== (after.mode === LINK_MODE)) {
      patches.push({
        name,
        text: patch(name, before, undefined, deadlineMs) + patch(name, undefined, after, deadlineMs),
      });
    } else patches.push({ name, text: patch(name, before, after, deadlineMs) });
  }
  const { redact } = scope.host.redactor;
  const exact = patches.flatMap(({ name, text }) => {
    const shown = redact(text);
    if (shown === text) return text;
    // Applied, it would write the placeholder in place of the secret.
    const what = /^new file/m.test(text) ? 'new' : /^deleted file/m.test(text) ? 'deleted' : 'changed';
    const lines = prefixLines('    ', shown.slice(shown.indexOf('\n@@ ') + 1));
    remarks.push(`Holds a secret, so not in the patch (${what}): ${quote(name)}\n${lines}`);
    return [];
  });
  // The remarks go first, as `git apply` ignores whatever precedes the first patch.
  return redact(remarks.join('')) + exact.join('');
}

async function sideOf(
  state: PathState,
  copies: FileCopies,
): Promise<(NonNullable<Side> & { isBinary?: boolean; isRecoded?: boolean }) | { gap: string } | undefined> {
  if (state?.kind === 'link') return { mode: LINK_MODE, text: state.target };
  const gap = gapOf(state);
  if (gap) return { gap };
  if (state?.kind !== 'file') return undefined;
  const bytes = await copies.bytesOf(state);
  if (!bytes) return { gap: COPY_LOST };
  const mode = state.mode & 0o100 ? '100755' : '100644';
  const buffer = Buffer.from(bytes);
  if (!buffer.includes(0) && isUtf8(buffer)) return { mode, text: buffer.toString() };
  const encoding = encodingOf(buffer);
  const text = encoding && decode(buffer, encoding).toWellFormed();
  return text === undefined || text.includes('\0')
    ? { mode, text: '', isBinary: true }
    : { mode, text, isRecoded: true };
}

/** The diff of a file that isn't UTF-8. It is indented so that `git apply` skips it: these aren't the file's bytes. */
function nonUtf8Diff(name: string, before: Side, after: Side, deadlineMs: number): string {
  const [oldText, newText] = [before?.text ?? '', after?.text ?? ''];
  const lines = oldText === newText ? '' : prefixLines('    ', hunks(oldText, newText, deadlineMs));
  const what = !before ? 'new' : !after ? 'deleted' : lines ? 'changed' : 'same text, other encoding or mode';
  return `Not UTF-8, so not in the patch (${what}): ${quote(name)}\n${lines}`;
}

/** The header isn't left to `formatPatch`, which escapes names that aren't ASCII and omits the tab after one with spaces. */
function patch(name: string, before: Side, after: Side, deadlineMs: number): string {
  let modes = '';
  if (before && after) modes = before.mode === after.mode ? '' : `old mode ${before.mode}\nnew mode ${after.mode}\n`;
  else if (before) modes = `deleted file mode ${before.mode}\n`;
  else if (after) modes = `new file mode ${after.mode}\n`;

  const [oldText, newText] = [before?.text ?? '', after?.text ?? ''];
  const header = `diff --git ${quote(`a/${name}`)} ${quote(`b/${name}`)}\n${modes}`;
  if (oldText === newText) return modes && header;
  const end = name.includes(' ') ? '\t\n' : '\n';
  const labels = `--- ${label('a', name, before)}${end}+++ ${label('b', name, after)}${end}`;
  return header + labels + hunks(oldText, newText, deadlineMs);
}

function hunks(oldText: string, newText: string, deadlineMs: number): string {
  const { start, endLength } = sharedEnds(oldText, newText);
  const skippedLines = countLines(oldText.slice(0, start));
  const [oldPart, newPart] = [
    oldText.slice(start, oldText.length - endLength),
    newText.slice(start, newText.length - endLength),
  ];
  const [oldLines, newLines] = [countLines(oldPart), countLines(newPart)];
  const timeout = Math.min(FILE_BUDGET_MS, deadlineMs - performance.now());
  const isWorthSearching = oldLines > 0 && newLines > 0 && oldLines + newLines <= MAX_SEARCHED_LINES && timeout > 0;
  const found =
    isWorthSearching && structuredPatch('', '', oldPart, newPart, '', '', { context: CONTEXT_LINES, timeout });
  if (found) {
    for (const hunk of found.hunks) {
      hunk.oldStart += skippedLines;
      hunk.newStart += skippedLines;
    }
    return formatPatch(found, OMIT_HEADERS);
  }
  // Every line between the shared ends is replaced. `git apply` needs the unchanged lines around them as context.
  const inner = sharedEnds(oldText, newText, 0);
  const changed = (text: string): string => text.slice(inner.start, text.length - inner.endLength);
  const range = (lines: number): string => `${skippedLines + Math.min(lines, 1)},${lines}`;
  return (
    `@@ -${range(oldLines)} +${range(newLines)} @@\n` +
    prefixLines(' ', oldText.slice(start, inner.start)) +
    prefixLines('-', changed(oldText)) +
    prefixLines('+', changed(newText)) +
    prefixLines(' ', oldText.slice(oldText.length - inner.endLength, oldText.length - endLength))
  );
}

/** The lengths of the whole lines with which both texts begin and end, less `context` lines of each. */
function sharedEnds(a: string, b: string, context = CONTEXT_LINES): { start: number; endLength: number } {
  const lineStart = (before: number): number => (before > 0 ? a.lastIndexOf('\n', before - 1) + 1 : 0);
  const shorter = Math.min(a.length, b.length);
  let start = 0;
  while (start < shorter && a[start] === b[start]) start++;
  start = lineStart(start);
  let shared = 0;
  while (shared < shorter - start && a[a.length - 1 - shared] === b[b.length - 1 - shared]) shared++;
  const nextLine = (from: number): number => a.indexOf('\n', from) + 1 || a.length;
  const startsLine = (text: string): boolean => text.length === shared || text[text.length - shared - 1] === '\n';
  let end = startsLine(a) && startsLine(b) ? a.length - shared : nextLine(a.length - shared);
  for (let line = 0; line < context; line++) [start, end] = [lineStart(start - 1), nextLine(end)];
  return { start, endLength: a.length - end };
}

function countLines(text: string): number {
  let lines = 0;
  for (let at = 0; at < text.length; at = text.indexOf('\n', at) + 1 || text.length) lines++;
  return lines;
}

/** Works on bytes, as a string for each line of a large file would take many times its size. */
function prefixLines(prefix: string, text: string): string {
  const bytes = Buffer.from(text);
  const result = Buffer.alloc(bytes.length + countLines(text) * prefix.length);
  for (let from = 0, to = 0; from < bytes.length; from++) {
    if (from === 0 || bytes[from - 1] === LINE_FEED) {
      for (let at = 0; at < prefix.length; at++) result[to++] = prefix.charCodeAt(at);
    }
    result[to++] = bytes[from] as number;
  }
  return result.toString() + (text === '' || text.endsWith('\n') ? '' : NO_NEWLINE);
}

const label = (prefix: string, name: string, side: Side): string => (side ? quote(`${prefix}/${name}`) : '/dev/null');

/** As git quotes a name. */
function quote(name: string): string {
  const octal = (char: string): string =>
    [...Buffer.from(char)].map((byte) => `\\${byte.toString(8).padStart(3, '0')}`).join('');
  const escaped = name.replace(/["\\]/g, '\\$&').replace(/\p{Cc}/gu, octal);
  return escaped === name ? name : `"${escaped}"`;
}
