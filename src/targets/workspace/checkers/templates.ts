import type { Language, ParseError, SourceFile } from './language.ts';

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

/** Autoconf's and CMake's `@NAME@`, Python's `%(name)s`, `%NAME%`, `${NAME}` and Backstage's `${{ values.name }}`. */
const PLACEHOLDERS =
  /@\w+@|%\(\w+\)[sdr]|%%?[A-Z][A-Z\d_]+%%?|\$\{[A-Z][A-Z\d_]*(?::?-[^{}\n]*)?\}|\$\{\{-? *(?:values|parameters|cookiecutter)\.[^{}\n]*\}\}/g;

/** A tag that steers the template, and prints nothing. */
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
 * Whether a template's tags are why `text` doesn't parse. A tag in a string or a comment is no excuse: take it away,
 * and the first fault stays where it was.
 */
export async function isTemplate(
  text: string,
  fault: ParseError,
  language: Language,
  source: SourceFile,
): Promise<boolean> {
  if (fault.offset <= 4 && FRONT_MATTER.test(text)) return true;
  const tags = [...text.matchAll(TAGS)];
  if (TEMPLATE_PATH.test(source.relativePath) && tags.some(([found]) => CONTROL.test(found))) return true;
  if (tags.some(({ index, 0: found }) => fault.offset >= index && fault.offset < index + found.length)) return true;

  const rendered = render(text, language.filler);
  if (rendered !== text) {
    const [next] = (await language.parse(rendered, source)) ?? [];
    if (!next || next.offset > fault.offset) return true;
  }

  // Placeholders look too much like damage, such as a lost backtick, to excuse a file that is still wrong without them.
  const fill = (found: string): string => overwrite(found, language.filler);
  const filled = (language.placeholders ? rendered.replace(language.placeholders, fill) : rendered).replace(
    PLACEHOLDERS,
    fill,
  );
  return filled !== rendered && !(await language.parse(filled, source))?.length;
}
