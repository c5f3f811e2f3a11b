// Sanitizes text from a model, a tool, a file or a provider, so that it can't control the terminal.
// biome-ignore-all lint/suspicious/noControlCharactersInRegex: control characters are what this file is about

const BIDI = String.raw`\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069`;
const CONTROL = new RegExp(String.raw`[\0-\x08\x0b-\x1f\x7f-\x9f${BIDI}]`, 'g');
const CONTROL_IN_JSON = new RegExp(String.raw`[\x7f-\x9f\u2028\u2029${BIDI}]`, 'g');

/** Whole escape sequences, removed so that no `[31m` is left behind. That is cosmetic: CONTROL makes the text safe. */
const SEQUENCE =
  /(?:\x1b\[|\x9b)[0-?]{0,64}[ -/]{0,8}[@-~]|\x1b[\]PX^_][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\)|\x1b[ -/]{0,8}[0-~]/g;
/** The start of an escape sequence or of a surrogate pair, at the end of the text. */
const UNFINISHED =
  /(?:(?:\x1b\[|\x9b)[0-?]{0,64}[ -/]{0,8}|\x1b[\]PX^_][^\x07\x1b\n]{0,2000}\x1b?|\x1b[ -/]{0,8}|[\ud800-\udbff])$/;

/** `text` without escape sequences and control characters, but for line feeds and tabs. */
export function stripControls(text: string): string {
  return text.replace(SEQUENCE, '').replace(CONTROL, '');
}

/** `stripControls` for streamed text. An ending that may be half a sequence or half an emoji waits for the next piece. */
export function plainStream(): (piece: string) => string {
  let held = '';
  return (piece) => {
    const text = held + piece;
    const end = text.match(UNFINISHED)?.index ?? text.length;
    held = text.slice(end);
    return stripControls(text.slice(0, end));
  };
}

/** JSON that reads back as the same value, with the controls that `JSON.stringify` lets through escaped too. */
export function safeJson(value: unknown): string {
  const escaped = (char: string): string => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return JSON.stringify(value).replace(CONTROL_IN_JSON, escaped);
}
