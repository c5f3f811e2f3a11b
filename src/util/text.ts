// Text helpers: clipping, formatting, near misses and wildcard patterns.

const isLowSurrogate = (text: string, at: number): boolean => (text.charCodeAt(at) & 0xfc00) === 0xdc00;

/** At most the first `chars` characters, never ending in half an emoji. */
export function head(text: string, chars: number): string {
  return text.slice(0, isLowSurrogate(text, chars) ? chars - 1 : chars);
}

/** At most the last `chars` characters, never starting in half an emoji. */
export function tail(text: string, chars: number): string {
  const start = Math.max(0, text.length - chars);
  return text.slice(isLowSurrogate(text, start) ? start + 1 : start);
}

/** Fits `text` into `chars` by cutting out its middle. `rest` says where the missing part can be found. */
export function truncateMiddle(text: string, chars: number, rest = ''): string {
  if (text.length <= chars) return text;
  const marker = (cut: number): string => `\n[… ${cut} characters cut${rest && `; ${rest}`} …]\n`;
  const half = Math.max(0, (chars - marker(text.length).length) >> 1);
  return head(text, half) + marker(text.length - 2 * half) + tail(text, half);
}

/** `text` as a single line of at most `chars` characters. */
export function oneLine(text: string, chars = 120): string {
  const line = head(text.trimStart(), chars * 4)
    .replace(/\s+/g, ' ')
    .trimEnd();
  return line.length > chars ? `${head(line, chars - 1)}…` : line;
}

const INVISIBLE = /(?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

/** For text that the user must review, such as a command: invisible characters are spelled out, not dropped. */
export function escapeControls(text: string): string {
  return text.replace(INVISIBLE, (char) => `\\u{${char.codePointAt(0)?.toString(16)}}`);
}

export function escapeRegExp(text: string): string {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
}

/** `1 step`, `2 steps`. */
export function pluralize(n: number, singular: string, plural = `${singular}s`): string {
  return `${n} ${n === 1 ? singular : plural}`;
}

/** Shares out `room` so that small sizes get all they need and large ones equal parts of the rest. */
export function fairShares(sizes: readonly number[], room: number): number[] {
  let left = room;
  for (const [served, size] of sizes.toSorted((a, b) => a - b).entries()) {
    const share = Math.floor(left / (sizes.length - served));
    if (size > share) return sizes.map((each) => Math.min(each, share));
    left -= size;
  }
  return [...sizes];
}

/** `40 kB`, `386 MB`, `2.5 GB`. */
export function formatSize(bytes: number): string {
  if (bytes < 1e6) return `${Math.ceil(bytes / 1e3)} kB`;
  return bytes < 1e9 ? `${Math.round(bytes / 1e6)} MB` : `${(bytes / 1e9).toFixed(1)} GB`;
}

/** `250 ms`, `7 s`, `15 min`, `24 h`. */
export function formatDuration(ms: number): string {
  if (ms < 1000) return `${Math.max(0, Math.round(ms))} ms`;
  if (ms < 120_000) return `${Number((ms / 1000).toFixed(ms < 10_000 ? 1 : 0))} s`;
  return ms < 7_200_000 ? `${Math.round(ms / 60_000)} min` : `${Math.round(ms / 3_600_000)} h`;
}

/** The one of `known` that `word` is probably a typo of. */
export function closestMatch(word: string, known: readonly string[]): string | undefined {
  const normalize = (text: string): string => text.toLowerCase().replace(/[-_\s]/g, '');
  const typed = normalize(word.slice(0, 100));
  const [best] = known
    .map((key) => ({ key, edits: editDistance(typed, normalize(key)) }))
    .sort((a, b) => a.edits - b.edits);
  return best && best.edits <= Math.max(2, typed.length / 3) ? best.key : undefined;
}

function editDistance(a: string, b: string): number {
  let row = Array.from({ length: b.length + 1 }, (_, at) => at);
  for (let i = 0; i < a.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < b.length; j++) {
      next.push(Math.min((next[j] ?? 0) + 1, (row[j + 1] ?? 0) + 1, (row[j] ?? 0) + (a[i] === b[j] ? 0 : 1)));
    }
    row = next;
  }
  return row[b.length] ?? 0;
}

/** `*` stands for any text, and nothing else is special. */
export function matchesWildcard(pattern: string, text: string): boolean {
  const [first = '', ...middle] = pattern.split('*');
  const last = middle.pop();
  if (last === undefined) return text === first;
  if (!text.startsWith(first)) return false;
  let at = first.length;
  for (const piece of middle) {
    const found = text.indexOf(piece, at);
    if (found < 0) return false;
    at = found + piece.length;
  }
  return text.length - last.length >= at && text.endsWith(last);
}

/** `text`, and then `note` in brackets on a line of its own. */
export function withNote(text: string, note: string): string {
  return `${text}${text && !text.endsWith('\n') ? '\n' : ''}[${note}]`;
}
