// Picks the checker for a file and runs it.

import { extname, sep } from 'node:path';
import picomatch from 'picomatch';
import { decode, decodeUnicode, encodingOf } from '../../system/encoding.ts';
import { oneLine } from '../../util/text.ts';
import {
  type CheckedFile,
  CheckerUnavailable,
  type CheckOptions,
  type Language,
  lineAt,
  type ParseError,
  type SourceFile,
  type SyntaxVerdict,
} from './language.ts';

const UNKNOWN: SyntaxVerdict = { verdict: 'unknown' };

const LANGUAGES: [extension: RegExp, load: () => Promise<Language>][] = [
  [/^\.(?:[cm]?js|jsx)$/, async () => (await import('./languages/javascript.ts')).javascript],
  [/^\.(?:[cm]?ts|tsx)$/, async () => (await import('./languages/javascript.ts')).typescript],
  [/^\.(?:jsonc?|ipynb)$/, async () => (await import('./languages/json.ts')).json],
  [/^\.ya?ml$/, async () => (await import('./languages/yaml.ts')).yaml],
  [/^\.toml$/, async () => (await import('./languages/toml.ts')).toml],
  [/^\.py[iw]?$/, async () => (await import('./languages/python.ts')).python],
  [/^\.(?:ba)?sh$/, async () => (await import('./languages/shell.ts')).shell],
  [/^\.go$/, async () => (await import('./languages/go.ts')).go],
  [/^\.(?:glsl|vert|frag|geom|comp|tes[ce])$/, async () => (await import('./languages/glsl.ts')).glsl],
];

const withSlashes = (path: string): string => path.replaceAll(sep, '/');

function loaderFor(relativePath: string): (() => Promise<Language>) | undefined {
  const extension = extname(relativePath).toLowerCase();
  return LANGUAGES.find(([pattern]) => pattern.test(extension))?.[1];
}

const matchers = new Map<string, (path: string) => boolean>();

/** The command of the first pattern that matches. A pattern without a slash matches in any folder. */
export function checkerCommandFor(relativePath: string, commands: Record<string, string> = {}): string | undefined {
  return Object.entries(commands).find(([glob]) => {
    if (glob && !matchers.has(glob)) matchers.set(glob, picomatch(glob, { dot: true, basename: !glob.includes('/') }));
    return matchers.get(glob)?.(withSlashes(relativePath));
  })?.[1];
}

/** Whether a file of this name has a checker. Reads nothing. */
export function isCheckable(relativePath: string, commands?: Record<string, string>): boolean {
  return loaderFor(relativePath) !== undefined || checkerCommandFor(relativePath, commands) !== undefined;
}

/** Lets the parser of a file that is about to be edited start while the edit is being made. */
export async function warmUpChecker(
  relativePath: string,
  { commands, env }: Pick<CheckOptions, 'commands' | 'env'>,
): Promise<void> {
  if (checkerCommandFor(relativePath, commands) === undefined) (await loaderFor(relativePath)?.())?.warmUp?.(env);
}

async function checkText(text: string, language: Language, source: SourceFile): Promise<SyntaxVerdict> {
  const errors = await language.parse(text, source);
  if (!errors) return UNKNOWN;
  const [first] = errors;
  if (!first) return { verdict: 'fine' };
  if (await language.isDialect?.(text, first, source)) return UNKNOWN;
  if (await isTemplate(text, first, language, source)) return UNKNOWN;
  // A parser's later errors mostly follow from its first, and change with unrelated edits, so only the first is kept.
  return { verdict: 'broken', errors: [{ line: lineAt(text, first.offset), message: oneLine(first.message, 160) }] };
}

/** Whether `file.bytes` parse. It says `broken` only where no dialect, template or limit could explain the error. */
export async function checkSyntax(
  { bytes, path, relativePath }: CheckedFile,
  options: CheckOptions,
): Promise<SyntaxVerdict> {
  const command = checkerCommandFor(relativePath, options.commands);
  if (command !== undefined) {
    const { checkWithCommand } = await import('./command.ts');
    return checkWithCommand(command, { bytes, path, relativePath }, options);
  }
  const language = await loaderFor(relativePath)?.();
  if (language && bytes.length > language.maxBytes) {
    return { verdict: 'unknown', unchecked: 'It is too large to check.' };
  }
  const text = language && decodeSource(bytes);
  if (!language || text === undefined) return UNKNOWN;
  try {
    return await checkText(text, language, {
      ...options,
      path: withSlashes(path),
      relativePath: withSlashes(relativePath),
    });
  } catch (error) {
    if (error instanceof RangeError) return { verdict: 'unknown', unchecked: 'It nests too deeply to check.' };
    if (error instanceof CheckerUnavailable) return { verdict: 'unknown', unchecked: error.message };
    throw error;
  }
}

/** In Shift JIS, GBK or Big5 that wasn't detected, the second byte of a character could be mistaken for this syntax. */
const AMBIGUOUS_SYNTAX = /[^\0-\x7f][\\`{}[\]]/;

/** A file's text as parsers want it, without a BOM and with LF line ends. Undefined where it may not be text. */
export function decodeSource(bytes: Uint8Array): string | undefined {
  const text = decodeUnicode(bytes) ?? decodeAsAscii(Buffer.from(bytes));
  return text?.includes('\0') ? undefined : text?.replace(/\r\n?/g, '\n');
}

/** The encoding is a guess, so every character outside ASCII becomes a letter, which is valid wherever it was. */
function decodeAsAscii(bytes: Buffer): string | undefined {
  const encoding = encodingOf(bytes);
  if (!encoding || encoding.name.startsWith('utf-16')) return undefined;
  const text = decode(bytes, encoding);
  const isAmbiguous = AMBIGUOUS_SYNTAX.test(encoding.isGuess ? bytes.toString('latin1') : text);
  return isAmbiguous ? undefined : text.replace(/[^\0-\x7f]/g, 'x');
}

/** A tag's body ends before the next opener, which keeps the search linear. */
const tag = (open: string, close: string): string => `${open}(?:(?!${open})[^]){0,2000}?${close}`;

/** `{{` also opens an object inside a JSX attribute: `style={{ top: 0 }}`, `{{ a, b }}`, `{{ ...rest }}`. */
const NO_OBJECT = String.raw`(?!\s*(?:\.\.\.|\[|/[/*]|[\w$]+\s*[:,]|['"][^'"\n]*['"]\s*:))`;

/** Jinja, Liquid, Go, Helm, Handlebars, EJS, ERB, Copier and PHP. `${{ }}` is left to the languages. */
const TAGS = new RegExp(
  [
    tag(String.raw`(?<!\$)\{\{${NO_OBJECT}`, String.raw`\}\}\}?`),
    tag(String.raw`\{%`, String.raw`%\}`),
    tag(String.raw`\{#[\s-]`, String.raw`#\}`),
    tag('<%', '%>'),
    tag(String.raw`\[%`, String.raw`%\]`),
    tag(String.raw`<\?(?:php|=)`, String.raw`\?>`),
  ].join('|'),
  'g',
);

/** `@NAME@` of Autoconf, CMake and Maven, Python's `%(name)s`, `%NAME%`, `${NAME}` and Backstage's `${{ values.name }}`. */
const PLACEHOLDERS =
  /@@?\w[\w.:-]*@@?|%\(\w+\)[sdr]|%%?[A-Z][A-Z\d_]+%%?|\$\{[A-Z][A-Z\d_]*(?::?-[^{}\n]*)?\}|\$\{\{-? *(?:values|parameters|cookiecutter)\.[^{}\n]*\}\}/g;

/** A control-flow tag, which prints nothing. */
const CONTROL = /^(?:[{[]%|\{#|<%(?![=-])|<\?php|\{\{[-~]?\s*(?:[#/^!]|(?:if|else|end|range|with|define)\b))/;
const TEMPLATE_PATH = /(?:^|[/_.-])(?:templates?|tmpl|tpl|skeleton|blueprints?)[/_.-]|\{\{|\{%/i;
/** Jekyll and Eleventy run a file of any kind through a template engine if it starts like this. */
const FRONT_MATTER = /^---\n(?:.*\n){0,50}?---\n/;

const overwrite = (text: string, filler: string): string => text.replace(/[^\n]/g, filler);

/** The text as it might be rendered, with everything else at its old offset. */
function render(text: string, filler: string): string {
  return text.replace(TAGS, (found: string, at: number) => {
    const standsAlone =
      /(?:^|\n)[ \t]*$/.test(text.slice(Math.max(0, at - 100), at)) && text[at + found.length] === '\n';
    if (standsAlone || CONTROL.test(found)) return overwrite(found, ' ');
    return found.replace(/^.*|[^\n]/g, (piece: string, offset: number) => overwrite(piece, offset ? ' ' : filler));
  });
}

/**
 * Whether a template's tags are why `text` doesn't parse. A tag in a string or a comment doesn't count: without it,
 * the first error stays where it was.
 */
async function isTemplate(text: string, error: ParseError, language: Language, source: SourceFile): Promise<boolean> {
  if (error.offset <= 4 && FRONT_MATTER.test(text)) return true;
  const tags = [...text.matchAll(TAGS)];
  if (TEMPLATE_PATH.test(source.relativePath) && tags.some(([found]) => CONTROL.test(found))) return true;
  if (tags.some(({ index, 0: found }) => error.offset >= index && error.offset < index + found.length)) return true;

  const rendered = render(text, language.filler);
  if (rendered !== text) {
    const [next] = (await language.parse(rendered, source)) ?? [];
    if (!next || next.offset > error.offset) return true;
  }

  // A typo such as a lost backtick can look like a placeholder, so these count only if filling them in fixes the file.
  const fill = (found: string): string => overwrite(found, language.filler);
  const filled = (language.placeholders ? rendered.replace(language.placeholders, fill) : rendered).replace(
    PLACEHOLDERS,
    fill,
  );
  return filled !== rendered && !(await language.parse(filled, source))?.length;
}
