// Markdown with YAML front matter: agent types, skills, commands and memories.
import { readdirSync } from 'node:fs';
import { BelayError, codeOf, messageOf } from '../core/errors.ts';
import { isRecord } from '../util/json.ts';
import { lineAt, readSettingsText } from './text-file.ts';

export const MARKDOWN = /\.(md|markdown)$/i;

/** YAML's check for duplicate keys takes quadratic time. */
const MAX_FRONT_MATTER_CHARS = 32_000;
const OPENING = /^\s*-{3,}[^\S\n]*\n/;
const CLOSING = /^(?:-{3,}|\.{3})[^\S\n]*$/m;
/** A line such as `key: value`. */
const FIELD = /^[ \t]*["']?[\w-]+["']?[^\S\n]?:/m;
/** Front matter of one plain field, as Belay writes for a memory. It is read without the slow-loading YAML parser. */
const SINGLE_FIELD = /^([a-z]+): ([a-z]+)\n$/;
/** People write these as prose, with the colons, brackets and `#12` that YAML would read as syntax. */
const PROSE_FIELD = /^((?:name|title|description|argument[-_]?hint)[ \t]*:)[ \t]*([^\s"'|>].*(?:\n[ \t]+\S.*)*)/gim;
/** Prose that only begins with a quotation, as in `"<a>" or "<b>"`. */
const QUOTED_START =
  /^((?:description|argument[-_]?hint)[ \t]*:)[ \t]*((?:"(?:[^"\\\n]|\\.)*"|'(?:[^'\n]|'')*'(?!'))[ \t]*[^\s#].*)/gim;

export interface MarkdownFile {
  /** By key in lower case, without those left empty. */
  fields: Record<string, unknown>;
  body: string;
  /** `PATH, line N:` for a field, or for the front matter as a whole. */
  placeOf(key?: string): string;
}

/** The visible entries of a folder, sorted, without its README. None where there is no such folder. */
export function entriesIn(folder: string, warn: (message: string) => void): string[] {
  try {
    return readdirSync(folder)
      .filter((name) => !/^(\.|~\$|readme\.)/i.test(name))
      .sort();
  } catch (error) {
    if (codeOf(error) !== 'ENOENT' && codeOf(error) !== 'ENOTDIR') warn(`${folder} can't be read: ${messageOf(error)}`);
    return [];
  }
}

/**
 * Throws a usage error that names the file, and the line where there is one. Files are shared with other programs,
 * which are less strict, so with `usedKeys` a mistake in any other field doesn't count.
 */
export async function readMarkdown(path: string, usedKeys?: RegExp): Promise<MarkdownFile> {
  const text = readSettingsText(path)?.replace(/\r\n?/g, '\n');
  if (text === undefined) throw new BelayError('usage', `${path} is gone, or is a link that leads nowhere.`);
  const start = OPENING.exec(text)?.[0].length ?? 0;
  const rest = text.slice(start);
  const closing = start > 0 ? CLOSING.exec(rest) : null;
  const matter = rest.slice(0, closing?.index);
  const at = (line: number): string => `${path}, line ${line}:`;

  // A leading `---` is a horizontal rule if no field follows it. With a closing `---`, it takes an empty line too.
  const isRule = closing ? /^[^\S\n]*\n/.test(matter) && !FIELD.test(matter) : matter.trimStart().search(FIELD) !== 0;
  if (start === 0 || isRule) return { fields: {}, body: text.trim(), placeOf: () => at(1) };
  const firstLine = lineAt(text, start);
  if (!closing) throw new BelayError('usage', `${at(firstLine - 1)} the front matter never ends. Add a line of ---.`);
  const parse = (fields: string) => parseFields(fields, (line) => at(firstLine + line - 1));
  return {
    ...(await parse(matter).catch((error) => {
      if (!usedKeys || matter.length > MAX_FRONT_MATTER_CHARS) throw error;
      return parse(onlyFields(matter, usedKeys));
    })),
    body: rest.slice(closing.index + closing[0].length).trim(),
  };
}

/** Empties the lines of all other fields, so that line numbers stay. `metadata` stays if it holds a used key. */
function onlyFields(matter: string, usedKeys: RegExp): string {
  const keyOf = (line: string): string | undefined => /^\s*["']?([\w -]+?)["']?[ \t]*:/.exec(line)?.[1];
  const blank = (text: string): string => text.replace(/.+/g, '');
  return matter
    .split(/^(?=["']?\w[\w -]*["']?[ \t]*:)/m)
    .map((field) => {
      const key = keyOf(field);
      if (key === undefined || usedKeys.test(key) || /^\s/.test(field)) return field;
      const hasUsedKey = key === 'metadata' && field.split('\n').some((line) => usedKeys.test(keyOf(line) ?? ''));
      return hasUsedKey ? field : blank(field);
    })
    .join('');
}

async function parseFields(matter: string, at: (line: number) => string): Promise<Omit<MarkdownFile, 'body'>> {
  if (matter.length > MAX_FRONT_MATTER_CHARS) {
    throw new BelayError(
      'usage',
      `${at(1)} the front matter has more than ${MAX_FRONT_MATTER_CHARS} characters, the limit.`,
    );
  }
  const [, key, word] = SINGLE_FIELD.exec(matter) ?? [];
  if (key) return { fields: { [key]: word }, placeOf: () => at(1) };

  const { isMap, isScalar, parseDocument } = await import('yaml');
  const yaml = matter
    // Text copied from a web page has no-break spaces, and YAML takes neither those nor tabs for indentation.
    .replaceAll('\u00a0', ' ')
    .replace(/^\t+/gm, (tabs) => '  '.repeat(tabs.length))
    .replace(/^([\w-]+):(?=[^\s/])/gm, '$1: ')
    .replace(QUOTED_START, (_, key: string, value: string) => `${key} '${value.trim().replaceAll("'", "''")}'`)
    .replace(
      PROSE_FIELD,
      (_, key: string, value: string) => `${key} '${value.replace(/ # .*/, '').trim().replaceAll("'", "''")}'`,
    );
  const place = (offset = 0): string => at(lineAt(yaml, offset));
  const document = parseDocument(yaml, { prettyErrors: false, logLevel: 'error' });
  const [error] = document.errors;
  if (error) {
    const problem =
      error.code === 'BLOCK_AS_IMPLICIT_KEY' ? 'put quotes around a value that holds ": "' : error.message;
    throw new BelayError('usage', `${place(Math.min(error.pos[0], yaml.length - 1))} ${problem}.`);
  }

  let parsed: unknown;
  try {
    parsed = document.toJS() ?? {};
  } catch (cause) {
    throw new BelayError(
      'usage',
      `${place(Math.max(0, yaml.search(/(?<=[:,[-] *)\*/)))} ${messageOf(cause)}. Put quotes around a value that begins with *.`,
    );
  }
  if (!isRecord(parsed)) throw new BelayError('usage', `${place()} the front matter must be lines of "key: value".`);
  const keys = isMap(document.contents) ? document.contents.items.map(({ key }) => key) : [];
  const filled = Object.entries(parsed).filter(([, value]) => value !== null);
  return {
    fields: Object.fromEntries(filled.map(([key, value]) => [key.toLowerCase(), value])),
    placeOf: (name) => place(keys.find((key) => isScalar(key) && String(key.value).toLowerCase() === name)?.range[0]),
  };
}

/** A field that must be text, if it is there. */
export function textField({ fields, placeOf }: MarkdownFile, key: string): string | undefined {
  const value = fields[key];
  if (typeof value === 'object') throw new BelayError('usage', `${placeOf(key)} "${key}" must be text.`);
  return String(value ?? '').trim() || undefined;
}

/** A field that is a list, or text with commas. */
export function listField({ fields, placeOf }: MarkdownFile, key: string): string[] {
  const value = fields[key] ?? [];
  const items: unknown[] = Array.isArray(value) ? value : typeof value === 'string' ? value.split(/[,;，、]/) : [value];
  if (items.some((item) => item !== null && typeof item === 'object')) {
    throw new BelayError('usage', `${placeOf(key)} "${key}" must be a list of words, such as [one, two].`);
  }
  return items.map((item) => String(item ?? '').trim()).filter(Boolean);
}

/** The `description` field, or else the first line of the text. */
export function descriptionOf(file: MarkdownFile): string {
  return textField(file, 'description') ?? /^[#\s-]*(.*)/.exec(file.body)?.[1] ?? '';
}
