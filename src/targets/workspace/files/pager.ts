import { LIMITS } from '../../../core/limits.ts';
import { head, pluralize } from '../../../core/text.ts';

/** Leaves room in a result for the note on how to go on. */
const PAGE_CHARS = LIMITS.resultChars - 1000;
const LINE_CHARS = 10_000;

interface PageRequest {
  offset?: number;
  limit?: number;
  column?: number;
}

/** One page of numbered lines from a text that comes in pieces. Holds no more than the page, and stops once it is full. */
export async function readPage(
  pieces: Iterable<string> | AsyncIterable<string>,
  { offset = 1, limit = Number.POSITIVE_INFINITY, column = 1 }: PageRequest,
): Promise<string> {
  const rows: string[] = [];
  let room = PAGE_CHARS;
  let number = 1;
  let line = { kept: '', chars: 0 };
  const skipped = (): number => (number === offset ? column - 1 : 0);

  function extend(part: string): void {
    if (number >= offset && line.kept.length <= LINE_CHARS) {
      const from = Math.max(0, skipped() - line.chars);
      line.kept += part.slice(from, from + LINE_CHARS + 1);
    }
    line.chars += part.length;
  }

  /** False where the line is for the next page. */
  function endLine(): boolean {
    if (number >= offset) {
      const row = `${number}\t${shorten(line.kept, number, skipped(), line.chars)}`;
      if (rows.length >= limit || row.length >= room) return false;
      rows.push(row);
      room -= row.length + 1;
    }
    number++;
    line = { kept: '', chars: 0 };
    return true;
  }

  const unfinished = (): string => `${rows.join('\n')}\n[There is more. Go on with offset=${number}.]`;
  for await (const piece of pieces) {
    let at = 0;
    for (let end = piece.indexOf('\n'); end >= 0; at = end + 1, end = piece.indexOf('\n', at)) {
      extend(piece.slice(at, end));
      if (!endLine()) return unfinished();
    }
    extend(piece.slice(at));
  }
  if (line.chars > 0 && !endLine()) return unfinished();
  if (rows.length > 0) return rows.join('\n');
  return number === 1
    ? '[It is empty.]'
    : `[Offset ${offset} is past the end: it has ${pluralize(number - 1, 'line')}.]`;
}

function shorten(kept: string, number: number, skipped: number, chars: number): string {
  const line = kept.replace(/\r$/, '');
  if (line.length <= LINE_CHARS) return line;
  const shown = head(line, LINE_CHARS);
  const next = `offset=${number} column=${skipped + shown.length + 1}`;
  return `${shown}[… line cut: it has ${chars} characters. Read on with ${next}.]`;
}
