// Reads a unified diff, Belay's or git's, into files and lines.

export interface PatchLine {
  kind: 'added' | 'removed' | 'same' | 'gap';
  number?: number;
  text: string;
}

export interface PatchFile {
  name: string;
  lines: PatchLine[];
  /** A change that the lines don't show, such as a new mode. */
  note?: string;
}

const KINDS: Record<string, PatchLine['kind']> = { '+': 'added', '-': 'removed', ' ': 'same' };
const HUNK = /^@@ -\d+(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/;
/** The server lists a file that `git apply` couldn't reproduce before the patch, with its hunks indented. */
const RECODED = /^(Not UTF-8|Holds a secret), so not in the patch \((.*?)\): (.*)$/;
const RECODED_INDENT = '    ';
const UNSHOWN = /^(index |(dis)?similarity index |new mode |\\)/;
const ESCAPES: Record<string, string> = { a: '\x07', b: '\b', f: '\f', n: '\n', r: '\r', t: '\t', v: '\v' };

/** Lines outside any file, such as the note on a binary one, become `remarks`. */
export function parsePatch(diff: string): { remarks: string[]; files: PatchFile[] } {
  const remarks: string[] = [];
  const files: PatchFile[] = [];
  let file: PatchFile | undefined;
  let [oldLeft, newLeft, number] = [0, 0, 0];
  let format: 'plain' | 'git' | 'recoded' | 'binary' = 'plain';
  let oldName = '';
  const begin = (name: string, note?: string): PatchFile => {
    files.push({ name, lines: [], note });
    return files.at(-1) as PatchFile;
  };

  for (const whole of diff.split(/\r?\n/)) {
    const row: string = format === 'recoded' && whole.startsWith(RECODED_INDENT) ? whole.slice(4) : whole;
    const kind = oldLeft > 0 || newLeft > 0 ? KINDS[row[0] ?? ' '] : undefined;
    if (kind) {
      if (kind !== 'added') oldLeft--;
      if (kind !== 'removed') newLeft--;
      file?.lines.push({ kind, text: row.slice(1), number: kind === 'removed' ? undefined : number++ });
      continue;
    }
    const [hunk, recoded] = [HUNK.exec(row), RECODED.exec(row)];
    const note = noteIn(row);
    if (row.startsWith('diff --git ')) [file, format] = [begin(nameInHeader(row.slice('diff --git '.length))), 'git'];
    else if (format === 'binary' || UNSHOWN.test(row)) continue;
    else if (recoded)
      [file, format] = [
        begin(unquote(recoded[3] ?? ''), `${recoded[2]}, ${recoded[1]?.replace(/^./, (first) => first.toLowerCase())}`),
        'recoded',
      ];
    else if (hunk) {
      file ??= begin('Changes');
      if (file.lines.length > 0) file.lines.push({ kind: 'gap', text: '' });
      [oldLeft, number, newLeft] = [Number(hunk[1] ?? 1), Number(hunk[2]), Number(hunk[3] ?? 1)];
    } else if (row.startsWith('--- ')) oldName = nameInLabel(row);
    else if (row.startsWith('+++ ')) {
      if (format !== 'git' || file?.lines.length) file = begin(plainName(oldName, nameInLabel(row)));
    } else if (file && row.startsWith('rename to ')) file.name = unquote(row.slice('rename to '.length));
    else if (file && note) {
      file.note = [file.note, note].filter(Boolean).join(', ');
      if (note === 'binary') format = 'binary';
    } else if (row) remarks.push(row);
  }
  return { remarks, files };
}

function noteIn(row: string): string | undefined {
  if (row === 'GIT binary patch') return 'binary';
  if (row.startsWith('rename from ')) return `was ${unquote(row.slice('rename from '.length))}`;
  if (/^old mode \d+$/.test(row)) return 'mode changed';
  return /^(new|deleted) file mode \d+$/.exec(row)?.[1];
}

/** `a/NAME b/NAME` is cut in the middle, as a name may itself hold " b/". A rename's own line then corrects it. */
function nameInHeader(names: string): string {
  return unquote(names.slice(Math.ceil(names.length / 2))).slice('b/'.length);
}

/** A tab ends the name, which is quoted if it holds one. */
const nameInLabel = (row: string): string => unquote(row.slice('+++ '.length).replace(/\t.*/, ''));

/** Without git's header, `a/` and `b/` are prefixes only where the two sides differ by them. */
function plainName(before: string, after: string): string {
  if (before === after) return after;
  return after === '/dev/null' ? before.replace(/^a\//, '') : after.replace(/^b\//, '');
}

/** Reverses git's quoting, in which octal escapes are bytes of UTF-8. */
function unquote(name: string): string {
  if (!/^".*"$/s.test(name)) return name;
  return name.slice(1, -1).replace(/((?:\\[0-7]{3})+)|\\(.)/g, (_, octals: string | undefined, char: string) => {
    if (!octals) return ESCAPES[char] ?? char;
    const digits = octals.split('\\').slice(1);
    return new TextDecoder().decode(Uint8Array.from(digits, (byte) => Number.parseInt(byte, 8)));
  });
}
