// Tells markup that a model means from markup that it only shows.

/** A fenced block, a quoted line, or inline code. */
const QUOTATION =
  /^[ \t]*(?<fence>`{3,}(?!`)|~{3,}(?!~))[\s\S]*?(?:\k<fence>|$(?![\s\S]))|^[ \t]*>.*|``.*?``|`[^`\n]*`/;
/** How much of a line is read on each side of some markup. */
const CONTEXT_CHARS = 200;

/** Returns a search for the next match of `markup` that lies outside Markdown's quotations and quotation marks. */
export function unquotedMatcher(markup: RegExp): (text: string, from: number) => RegExpExecArray | undefined {
  const pattern = new RegExp(`${QUOTATION.source}|(?<!["'“‘])(?<markup>${markup.source})`, 'gm');
  return (text, from) => {
    pattern.lastIndex = from;
    let match = pattern.exec(text);
    while (match && !match.groups?.markup) match = pattern.exec(text);
    return match ?? undefined;
  };
}

/** Whether prose leads up to the span and goes on after it, on the same line: then it is an example in a sentence. */
export function isMidSentence(text: string, start: number, end: number): boolean {
  const before = text.slice(Math.max(0, start - CONTEXT_CHARS), start);
  const after = text.slice(end, end + CONTEXT_CHARS);
  return /[^\s>][ \t]*$/.test(before) && /^[ \t]*[^\s<]/.test(after);
}
