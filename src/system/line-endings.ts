// Models see and write LF. These functions give their text the line endings of the file that it goes into.

/** A CR ends lines only in a text with no LF at all, as the old Mac OS saved it. */
function endsLinesWithCr(text: string): boolean {
  return !text.includes('\n') && text.includes('\r');
}

export function toLf(text: string): string {
  return text.replaceAll(endsLinesWithCr(text) ? '\r' : '\r\n', '\n');
}

/** The line end that all of `text` uses: undefined where it has none, and `mixed` where it has both LF and CRLF. */
export function lineEndOf(text: string): '\n' | '\r\n' | '\r' | 'mixed' | undefined {
  if (endsLinesWithCr(text)) return '\r';
  if (!text.includes('\n')) return undefined;
  if (!text.includes('\r\n')) return '\n';
  return /(?<!\r)\n/.test(text) ? 'mixed' : '\r\n';
}

/** `text` with the line ends of the text that it replaces. Where those are mixed, a line that stays keeps its own. */
export function withLineEndsOf(old: string, text: string): string {
  const end = lineEndOf(old);
  if (end === undefined || !text.includes('\n')) return text;
  const lines = text.split(/\r?\n/);
  if (end !== 'mixed') return lines.join(end);

  const oldLines = old.split(/\r?\n/);
  const oldEnds = old.match(/\r?\n/g) as string[];
  const origins = originsOf(lines, oldLines);
  let previous = oldEnds[0];
  const ended = lines.slice(0, -1).map((line, index) => {
    previous = oldEnds[origins[index] ?? -1] ?? previous;
    return line + previous;
  });
  return ended.join('') + lines.at(-1);
}

/** For each new line, the index of the old line that it keeps or replaces. Unlike a real diff, it takes linear time. */
function originsOf(lines: readonly string[], oldLines: readonly string[]): (number | undefined)[] {
  const shortest = Math.min(lines.length, oldLines.length);
  const growth = lines.length - oldLines.length;
  let same = 0;
  while (same < shortest && lines[same] === oldLines[same]) same++;
  let sameAtEnd = 0;
  while (same + sameAtEnd < shortest && lines.at(-1 - sameAtEnd) === oldLines.at(-1 - sameAtEnd)) sameAtEnd++;

  const unused = new Map<string | undefined, number[]>();
  for (let index = oldLines.length - sameAtEnd - 1; index >= same; index--) {
    const places = unused.get(oldLines[index]) ?? [];
    unused.set(oldLines[index], places);
    places.push(index);
  }
  return lines.map((line, index) => {
    if (index < same || (growth === 0 && line === oldLines[index])) return index;
    if (index >= lines.length - sameAtEnd) return index - growth;
    return unused.get(line)?.pop() ?? (index < oldLines.length - sameAtEnd ? index : undefined);
  });
}
