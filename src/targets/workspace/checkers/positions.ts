/** How much of a line is looked at on each side of a fault. A minified file is all one line. */
const CONTEXT_CHARS = 300;

/** The line, from 1, that holds `offset`. The end of the text belongs to its last line. */
export function lineAt(text: string, offset: number): number {
  const end = Math.min(offset, text.length - 1);
  let line = 1;
  for (let at = text.indexOf('\n'); at >= 0 && at < end; at = text.indexOf('\n', at + 1)) line++;
  return line;
}

/** The offset of a line and column, both from 1. */
export function offsetOf(text: string, line: number, column = 1): number {
  let start = 0;
  for (let passed = 1; passed < line; passed++) {
    start = text.indexOf('\n', start) + 1;
    if (start === 0) return text.length;
  }
  return start + column - 1;
}

/** The line that holds `offset`, and its two halves. */
export function splitLineAt(text: string, offset: number): { before: string; after: string; line: string } {
  const lead = text.slice(Math.max(0, offset - CONTEXT_CHARS), offset);
  const before = lead.slice(lead.lastIndexOf('\n') + 1);
  const [after = ''] = text.slice(offset, offset + CONTEXT_CHARS).split('\n', 1);
  return { before, after, line: before + after };
}
