// Finds tool calls that a model wrote as text.

import { createRequire } from 'node:module';
import { LIMITS } from '../core/limits.ts';
import type { CallPart } from '../core/messages.ts';
import type { ToolSpec } from '../core/ports/model.ts';
import { asFields, asText, nestingOf, tryParseJson } from '../util/json.ts';

// Tells real call markup from markup that the model only quotes as an example.

/** A fenced block, a quoted line, or inline code. */
const QUOTATION =
  /^[ \t]*(?<fence>`{3,}(?!`)|~{3,}(?!~))[\s\S]*?(?:\k<fence>|$(?![\s\S]))|^[ \t]*>.*|``.*?``|`[^`\n]*`/;
/** How much of a line is read on each side of some markup. */
const CONTEXT_CHARS = 200;

/** Returns a search for the next match of `markup` that lies outside Markdown's quotations and quotation marks. */
function unquotedMatcher(markup: RegExp): (text: string, from: number) => RegExpExecArray | undefined {
  const pattern = new RegExp(`${QUOTATION.source}|(?<!["'“‘])(?<markup>${markup.source})`, 'gm');
  return (text, from) => {
    pattern.lastIndex = from;
    let match = pattern.exec(text);
    while (match && !match.groups?.markup) match = pattern.exec(text);
    return match ?? undefined;
  };
}

/** Whether prose leads up to the span and goes on after it, on the same line: then it is an example in a sentence. */
function isMidSentence(text: string, start: number, end: number): boolean {
  const before = text.slice(Math.max(0, start - CONTEXT_CHARS), start);
  const after = text.slice(end, end + CONTEXT_CHARS);
  return /[^\s>][ \t]*$/.test(before) && /^[ \t]*[^\s<]/.test(after);
}

// Reads the calls that a model without native tools has written into its text.

export const OPEN = '<tool_call>';
export const CLOSE = '</tool_call>';

/** Small models often leave the tags out, and begin a line with the call itself. */
const UNTAGGED =
  /^[ \t]*\{(?=\s*["']name["']\s*:\s*["'][^"']{1,64}["']\s*,\s*["'](?:arguments|parameters)["']\s*:\s*\{)/;
const STRAY_END = /[\s}]{0,20}<\/tool_call>|\}*/y;

const nextOpening = unquotedMatcher(new RegExp(`<tool_call>\\s*(?=\\{)|<tool_res(?:ponse|ult)\\b|${UNTAGGED.source}`));

/** A small model puts its calls in code blocks, and seldom means one as an example. */
export function withoutFences(text: string): string {
  return text.replace(/^```json\n([^`]*)\n```$/gm, (block, body: string) => (UNTAGGED.test(body) ? body : block));
}

/** Splits `text` into its calls and the prose around them. */
export function extractCalls(text: string): { prose: string; calls: CallPart[] } {
  const calls: CallPart[] = [];
  let prose = '';
  let kept = 0;
  let match = nextOpening(text, 0);
  // One call past the limit is enough for the reply to be refused.
  while (match && calls.length <= LIMITS.callsInReply) {
    const bodyStart = match.index + match[0].length;
    if (match[0].startsWith('<tool_res')) {
      // The model has invented tool results. The rest of its text builds on them, so it is dropped.
      if (calls.length) return { prose: (prose + text.slice(kept, match.index)).trimEnd(), calls };
      match = nextOpening(text, bodyStart);
      continue;
    }
    const { body, end } = match[0].startsWith(OPEN) ? readBody(text, bodyStart) : readObject(text, bodyStart - 1);
    if (!isMidSentence(text, match.index, end)) {
      prose += text.slice(kept, match.index);
      kept = end;
      calls.push(callOf(body));
    }
    match = nextOpening(text, end);
  }
  prose += text.slice(kept);
  return { prose: calls.length ? prose.trimEnd() : prose, calls };
}

function readObject(text: string, start: number): { body: string; end: number } {
  let depth = 0;
  let quote: string | undefined;
  for (let at = start; at < text.length; at++) {
    const char = text[at];
    if (char === '\\') at++;
    else if (quote) quote = char === quote ? undefined : quote;
    else if (char === '"' || char === "'") quote = char;
    else if (char === '{') depth++;
    else if (char === '}' && --depth === 0) {
      STRAY_END.lastIndex = at + 1;
      STRAY_END.test(text);
      return { body: text.slice(start, at + 1), end: STRAY_END.lastIndex };
    }
  }
  return { body: text.slice(start), end: text.length };
}

/** The body ends at the closing tag, but not at one inside a JSON string, nor after the next call has begun. */
function readBody(text: string, start: number): { body: string; end: number } {
  let isInString = false;
  for (let at = start; at < text.length; at++) {
    const char = text[at];
    if (char === '\\') at++;
    else if (char === '"') isInString = !isInString;
    // No JSON string spans lines, so a lost quotation mark spoils one call and not the rest.
    else if (char === '\n') isInString = false;
    else if (char === '<' && !isInString) {
      if (text.startsWith(CLOSE, at)) return { body: text.slice(start, at), end: at + CLOSE.length };
      if (text.startsWith(OPEN, at)) return { body: text.slice(start, at), end: at };
    }
  }
  return { body: text.slice(start), end: text.length };
}

/** A body that can't be read stays a call, so that the model is told what is wrong with it. */
function callOf(body: string): CallPart {
  const parsed = nestingOf(body) > LIMITS.jsonNesting ? undefined : (tryParseJson(body) ?? parseLoosely(body));
  if (parsed === undefined) {
    return { type: 'call', name: /"name"\s*:\s*"([^"]{1,64})"/.exec(body)?.[1] ?? 'unnamed', json: body };
  }
  const { name, arguments: args, parameters } = asFields(parsed);
  const input = args ?? parameters ?? {};
  return { type: 'call', name: asText(name) || 'unnamed', json: asText(input) || JSON.stringify(input) };
}

/** An escape that JSON lacks. JSON5 would drop its backslash, and so turn the pattern `\d` into `d`. */
const UNKNOWN_ESCAPE = /(?<!\\)(?:\\\\)*\\[^"'\\/bfnrtu]/;

/** Small models write strings in single quotes, and forget the brace after the one that closes the arguments. */
function parseLoosely(body: string): unknown {
  if (UNKNOWN_ESCAPE.test(body)) return undefined;
  const { parse }: typeof import('json5') = createRequire(import.meta.url)('json5');
  for (const text of /\}\s*$/.test(body) ? [body, `${body}}`] : []) {
    try {
      return parse(text);
    } catch {}
  }
  return undefined;
}

/** How each family of models opens a call in its own tokens, up to where the tool's name begins. */
const OPENINGS = [
  /<[｜| ]*DSML[｜| ]*invoke\s+name="/,
  /<(?:\w{1,20}:)?invoke\s+name="/,
  /<｜tool▁call▁begin｜>(?:function<｜tool▁sep｜>)?/,
  /<\|tool_call_begin\|>\s*(?:functions\.)?/,
  /<tool_call>\s*(?:\{\s*"name"\s*:\s*"|(?=[\w-]+\s*<arg_key>|\w.{0,200}<\/tool_call>))/,
  /<function=/,
  /\[TOOL_CALLS\](?:\s*\[\s*\{\s*"name"\s*:\s*")?/,
];
const NAMED_OPENING = new RegExp(`(?:${OPENINGS.map(({ source }) => source).join('|')})(?<tool>[\\w-]+)`);
/** DeepSeek's wrapper alone on its line can be nothing but a call, whatever became of the rest. */
const BARE_WRAPPER = /<[｜| ]*DSML[｜| ]*\w{1,20}>[ \t]*$/;
const LEAK = new RegExp(`${NAMED_OPENING.source}|${BARE_WRAPPER.source}`, 'm');
const nextLeak = unquotedMatcher(LEAK);
const MARKUP_CHARS = 2000;

/** Whether `text` holds a call that the server should have parsed, rather than a mention of one. */
export function leaksCall(text: string, tools: readonly ToolSpec[]): boolean {
  if (!LEAK.test(text)) return false;
  for (let match = nextLeak(text, 0); match; match = nextLeak(text, match.index + match[0].length)) {
    const tool = match.groups?.tool;
    if (tool && !tools.some(({ name }) => name === tool)) continue;
    // The markup runs to the last closing bracket on its line.
    const markup = /^.*[>}\]]/.exec(text.slice(match.index, match.index + MARKUP_CHARS))?.[0] ?? '';
    const isCut = markup.length < match[0].length || /[<{"]/.test(text.charAt(match.index + markup.length));
    if (isCut || !isMidSentence(text, match.index, match.index + markup.length)) return true;
  }
  return false;
}
