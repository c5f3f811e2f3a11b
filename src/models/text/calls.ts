// Reads the calls that a model without native tools has written into its text.
import { nestingOf, tryParseJson } from '../../core/json.ts';
import { LIMITS } from '../../core/limits.ts';
import type { CallPart } from '../../core/messages.ts';
import { asFields, asText } from '../loose.ts';
import { isMidSentence, unquotedMatcher } from './quotes.ts';

export const OPEN = '<tool_call>';
export const CLOSE = '</tool_call>';

/** Small models often leave the tags out, and begin a line with the call itself. */
const UNTAGGED = /^[ \t]*\{(?=\s*"name"\s*:\s*"[^"]{1,64}"\s*,\s*"(?:arguments|parameters)"\s*:\s*\{)/;
const STRAY_END = /[\s}]{0,20}<\/tool_call>|\}*/y;

const nextOpening = unquotedMatcher(new RegExp(`<tool_call>\\s*(?=\\{)|<tool_res(?:ponse|ult)\\b|${UNTAGGED.source}`));

/** A small model puts its calls in code blocks, and seldom means one as an example. */
export function withoutFences(text: string): string {
  return text.replace(/^```json\n([^`]*)\n```$/gm, (block, body: string) => (UNTAGGED.test(body) ? body : block));
}

/** Parts `text` into its calls and the prose around them. */
export function extractCalls(text: string): { prose: string; calls: CallPart[] } {
  const calls: CallPart[] = [];
  let prose = '';
  let kept = 0;
  let match = nextOpening(text, 0);
  // One call past the limit is enough for the reply to be refused.
  while (match && calls.length <= LIMITS.callsInReply) {
    const bodyStart = match.index + match[0].length;
    if (match[0].startsWith('<tool_res')) {
      // The model has gone on to imagine its results, and all that it says from here rests on them.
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
  let isInString = false;
  for (let at = start; at < text.length; at++) {
    const char = text[at];
    if (char === '\\') at++;
    else if (char === '"') isInString = !isInString;
    else if (char === '{' && !isInString) depth++;
    else if (char === '}' && !isInString && --depth === 0) {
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
  const parsed = nestingOf(body) > LIMITS.jsonNesting ? undefined : tryParseJson(body);
  if (parsed === undefined) {
    return { type: 'call', name: /"name"\s*:\s*"([^"]{1,64})"/.exec(body)?.[1] ?? 'unnamed', json: body };
  }
  const { name, arguments: args, parameters } = asFields(parsed);
  const input = args ?? parameters ?? {};
  return { type: 'call', name: asText(name) || 'unnamed', json: asText(input) || JSON.stringify(input) };
}
