import JSON5 from 'json5';
import { printParseErrorCode, visit } from 'jsonc-parser';
import { MB } from '../../../core/limits.ts';
import { tryParseJson } from '../../../util/json.ts';
import type { Language, ParseError } from '../language.ts';

/** Files whose programs accept only strict JSON. */
const STRICT = /(?:^|\/)(?:package|package-lock|npm-shrinkwrap|composer|bower|vercel)\.json$|\.ipynb$/;
/** Files whose programs also accept comments and trailing commas, but nothing more. */
const JSONC =
  /\.jsonc$|(?:^|\/)(?:[jt]sconfig[^/]*|\.?devcontainer|deno|\.eslintrc|tslint|turbo|rush|\.vscode\/[^/]+)\.json$/;

/** Mongo's shell writes `ObjectId("…")`, and some readers skip lines that start with `#`. */
const FOREIGN_VALUES = /\b(?:ObjectId|ISODate|Number[A-Z]\w+|UUID)\([^()\n]*\)|^[ \t]*#.*/gm;

function firstError(text: string, path: string): ParseError[] {
  const isStrict = STRICT.test(path);
  const errors: ParseError[] = [];
  visit(
    text,
    {
      onError(code, offset) {
        const name = printParseErrorCode(code);
        // TypeScript reads a tab inside a string.
        if (errors.length > 0 || (name === 'InvalidCharacter' && JSONC.test(path))) return;
        const isTrailingComma = /[}\]]/.test(text[offset] ?? '') && text.slice(0, offset).trimEnd().endsWith(',');
        const words = name.replace(/\B[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`);
        errors.push({ offset, message: isStrict && isTrailingComma ? 'Trailing comma' : words });
      },
    },
    { disallowComments: isStrict, allowTrailingComma: !isStrict, allowEmptyContent: !isStrict },
  );
  return errors;
}

function isJson5(text: string): boolean {
  try {
    // The parser would print a warning for each of these two.
    JSON5.parse(text.replace(/[\u2028\u2029]/g, ' '));
    return true;
  } catch {
    return false;
  }
}

/** One value a line, or whole values one after another as `jq` prints them. */
function isSequence(text: string): boolean {
  const allParse = (pieces: string[]): boolean => pieces.every((piece) => tryParseJson(piece) !== undefined);
  return allParse(text.split('\n').filter((line) => line.trim())) || allParse(text.split(/(?<=[}\]])\n+(?=[{[])/));
}

export const json: Language = {
  maxBytes: 5 * MB,
  filler: '1',
  placeholders:
    /\$\{[^{}\n]+\}|\$\([\w.]+\)|%%?[a-z][\w.]*%%?|@@\w+|\$[a-z_]\w*|#\{[^{}\n]+\}#?|\b__[A-Z_]+__\b|\[\[ *[a-z_.][\w. |]*\]\]/gi,
  parse(text, { path }) {
    if (tryParseJson(text) !== undefined) return [];
    const errors = firstError(text, path);
    // It is JSONC, and the program that reads it may or may not accept that.
    return errors.length === 0 && !JSONC.test(path) ? undefined : errors;
  },
  isDialect(text, _fault, { path }) {
    if (STRICT.test(path) || JSONC.test(path)) return false;
    return (
      isSequence(text) ||
      isJson5(text) ||
      isJson5(text.replace(FOREIGN_VALUES, (found) => (/^\w/.test(found) ? '0' : '')))
    );
  },
};
