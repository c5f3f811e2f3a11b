// Shows file changes as a unified diff that `git apply` accepts.

import { isUtf8 } from 'node:buffer';
import { formatPatch, OMIT_HEADERS, type StructuredPatch, structuredPatch } from 'diff';
import { decode, encodingOf } from '../../system/encoding.ts';
import { isEnvFile, secretsInEnvFile } from '../../system/env-files.ts';
import { displayPath, type WorkspaceScope } from '../scope.ts';
import { COPY_LOST, FileCopies } from './file-copies.ts';
import { type FileChange, gapOf, isSame, type PathState } from './file-state.ts';
import { byPath, mergeConsecutiveChanges } from './history.ts';

/** Once the time is up, a file is shown as wholly replaced. That diff is longer, but still correct. */
const FILE_BUDGET_MS = 1000;
const TOTAL_BUDGET_MS = 5000;
const LINK_MODE = '120000';
const NO_NEWLINE = '\n\\ No newline at end of file';

type Side = { mode: string; text: string } | undefined;

export async function diffFileChanges(scope: WorkspaceScope, changes: readonly FileChange[]): Promise<string> {
  const copies = new FileCopies(scope.host);
  const deadlineMs = performance.now() + TOTAL_BUDGET_MS;
  const remarks: string[] = [];
  const patches: string[] = [];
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
      patches.push(patch(name, before, undefined, deadlineMs), patch(name, undefined, after, deadlineMs));
    } else patches.push(patch(name, before, after, deadlineMs));
  }
  // The remarks go first, as `git apply` ignores whatever precedes the first patch.
  return scope.host.redactor.redact(remarks.join('') + patches.join(''));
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
  const lines = oldText === newText ? '' : hunks(oldText, newText, deadlineMs).replace(/[^\n]*\n/g, '    $&');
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
  const timeout = Math.min(FILE_BUDGET_MS, deadlineMs - performance.now());
  const isWorthSearching = oldText !== '' && newText !== '' && timeout > 0;
  const found = isWorthSearching && structuredPatch('', '', oldText, newText, '', '', { context: 3, timeout });
  return formatPatch(found || wholeReplacement(oldText, newText), OMIT_HEADERS);
}

/** A patch that removes every old line and adds every new one. */
function wholeReplacement(oldText: string, newText: string): StructuredPatch {
  const [removed, added] = [prefixLines('-', oldText), prefixLines('+', newText)];
  const hunk = { oldStart: 1, oldLines: removed.length, newStart: 1, newLines: added.length };
  const names = { oldFileName: '', newFileName: '', oldHeader: '', newHeader: '' };
  return { ...names, hunks: [{ ...hunk, lines: [...removed, ...added] }] };
}

function prefixLines(sign: string, text: string): string[] {
  const lines = text.match(/[^\n]*\n|[^\n]+/g) ?? [];
  return lines.map((line) => sign + (line.endsWith('\n') ? line.slice(0, -1) : line + NO_NEWLINE));
}

const label = (prefix: string, name: string, side: Side): string => (side ? quote(`${prefix}/${name}`) : '/dev/null');

/** As git quotes a name. */
function quote(name: string): string {
  const octal = (char: string): string =>
    [...Buffer.from(char)].map((byte) => `\\${byte.toString(8).padStart(3, '0')}`).join('');
  const escaped = name.replace(/["\\]/g, '\\$&').replace(/\p{Cc}/gu, octal);
  return escaped === name ? name : `"${escaped}"`;
}
