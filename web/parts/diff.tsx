import { useMemo, useState } from 'preact/hooks';
import { escapeControls, pluralize } from '../../src/util/text.ts';
import { type PatchFile, type PatchLine, parsePatch } from '../patch.ts';
import { Icon } from './controls.tsx';
import { Path } from './path.tsx';

interface Props {
  diff: string;
  /** Each file shows this many lines until the user asks for the rest. */
  maxLines: number;
  /** The files to mark as changed during a command. */
  duringCommand?: ReadonlySet<string>;
}

export function Diff({ diff, maxLines, duringCommand }: Props) {
  const { remarks, files } = useMemo(() => parsePatch(diff), [diff]);
  return (
    <div class="diff">
      {files.map((file, at) => (
        <figure key={`${at} ${file.name}`} class="diff-file">
          <figcaption>
            <Icon name="file" />
            <Path path={file.name} />
            {duringCommand?.has(file.name) && <small class="badge amber">during a command</small>}
            <Tally {...file} />
          </figcaption>
          <DiffLines lines={file.lines} maxLines={maxLines} />
        </figure>
      ))}
      {remarks.length > 0 && <pre class="output">{escapeControls(remarks.join('\n'))}</pre>}
    </div>
  );
}

export function Tally({ lines, note }: Omit<PatchFile, 'name'>) {
  const count = (kind: PatchLine['kind']): number => lines.filter((line) => line.kind === kind).length;
  return (
    <>
      {note && <small class="clip">{escapeControls(note)}</small>}
      {lines.length > 0 && <ins>+{count('added')}</ins>}
      {lines.length > 0 && <del>−{count('removed')}</del>}
    </>
  );
}

export function DiffLines({ lines, maxLines }: { lines: PatchLine[]; maxLines: number }) {
  const [isWhole, setWhole] = useState(false);
  const shown = isWhole ? lines : lines.slice(0, maxLines);
  return (
    <>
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
    </>
  );
}
