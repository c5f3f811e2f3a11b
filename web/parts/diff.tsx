import { useMemo, useState } from 'preact/hooks';
import { escapeControls } from '../../src/cli/terminal/sanitize.ts';
import { pluralize } from '../../src/util/text.ts';
import { Icon } from './controls.tsx';

interface Line {
  kind: 'added' | 'removed' | 'same' | 'gap';
  number?: number;
  text: string;
}

interface File {
  name: string;
  lines: Line[];
  /** A change that the lines don't show, such as a new mode. */
  note?: string;
}

const KINDS: Record<string, Line['kind']> = { '+': 'added', '-': 'removed', ' ': 'same' };

/**
 * The server lists files that aren't UTF-8 before the patch, with indented hunks. This makes them part of the patch.
 */
function withRecodedAsPatch(diff: string): string {
  const recoded = /^Not UTF-8, .*?\): (.*)\n((?: {4}[^\n]*\n)+)/gm;
  return diff.replace(
    recoded,
    (_, name: string, hunks: string) => `+++ ${name}\n${hunks.replace(/(?<=^|\n) {4}/g, '')}`,
  );
}

/** Splits a unified diff by file. Lines outside any file, such as the note on a binary one, become `remarks`. */
function parse(diff: string): { remarks: string[]; files: File[] } {
  const remarks: string[] = [];
  const files: File[] = [];
  let [oldLeft, newLeft, number] = [0, 0, 0];
  let isNamed = false;
  for (const row of withRecodedAsPatch(diff).split(/\r?\n/)) {
    const hunk = /^@@ -\d+(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/.exec(row);
    const kind = oldLeft > 0 || newLeft > 0 ? KINDS[row[0] ?? ' '] : undefined;
    const name = /^(?:diff --git .* "?b\/|(?:---|\+\+\+) "?(?:[ab]\/)?)(.*?)"?\t?$/.exec(row)?.[1];
    if (kind) {
      if (kind !== 'added') oldLeft--;
      if (kind !== 'removed') newLeft--;
      files.at(-1)?.lines.push({ kind, text: row.slice(1), number: kind === 'removed' ? undefined : number++ });
    } else if (hunk) {
      if (files.length === 0) files.push({ name: 'Changes', lines: [] });
      if (!isNamed && files.at(-1)?.lines.length) files.at(-1)?.lines.push({ kind: 'gap', text: '' });
      [oldLeft, number, newLeft] = [Number(hunk[1] ?? 1), Number(hunk[2]), Number(hunk[3] ?? 1)];
      isNamed = false;
    } else if (name !== undefined) {
      if (name === '/dev/null' || (isNamed && !row.startsWith('diff '))) continue;
      files.push({ name, lines: [] });
      isNamed = true;
    } else if (/^(new|deleted|old) (file )?mode \d+$/.test(row)) {
      Object.assign(files.at(-1) ?? {}, { note: row.replace(/ file mode.*/, '') });
    } else if (row && !row.startsWith('\\')) remarks.push(row);
  }
  return { remarks, files };
}

/** Each file shows `maxLines` lines until the user asks for the rest. */
export function Diff({ diff, maxLines }: { diff: string; maxLines: number }) {
  const { remarks, files } = useMemo(() => parse(diff), [diff]);
  return (
    <div class="diff">
      {files.map((file, at) => (
        <FileDiff key={at} {...file} maxLines={maxLines} />
      ))}
      {remarks.length > 0 && <pre class="output">{escapeControls(remarks.join('\n'))}</pre>}
    </div>
  );
}

function FileDiff({ name, lines, note, maxLines }: File & { maxLines: number }) {
  const [isWhole, setWhole] = useState(false);
  const shown = isWhole ? lines : lines.slice(0, maxLines);
  const tally = (kind: Line['kind']): number => lines.filter((line) => line.kind === kind).length;
  return (
    <figure class="diff-file">
      <figcaption>
        <Icon name="file" />
        <span class="clip">{escapeControls(name)}</span>
        {note && <small class="muted">{note}</small>}
        <ins>+{tally('added')}</ins>
        <del>−{tally('removed')}</del>
      </figcaption>
      <div class="diff-lines">
        {shown.map(({ kind, number, text }, at) => {
          const Tag = kind === 'added' ? 'ins' : kind === 'removed' ? 'del' : 'span';
          return (
            <div key={at} class={`diff-line ${kind}`} data-number={number}>
              <Tag>{escapeControls(text)}</Tag>
            </div>
          );
        })}
      </div>
      {shown.length < lines.length && (
        <button type="button" class="more" onClick={() => setWhole(true)}>
          Show {pluralize(lines.length - shown.length, 'more line')}
        </button>
      )}
    </figure>
  );
}
