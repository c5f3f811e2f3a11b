import type { ToolSpec } from '../../core/ports/model.ts';
import { isMidSentence, unquotedMatcher } from './quotes.ts';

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
