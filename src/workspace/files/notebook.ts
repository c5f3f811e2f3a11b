// Jupyter notebooks as text: their cells and outputs for `read`, and their cells' sources for `edit`.

import { createRequire } from 'node:module';
import { stripVTControlCharacters } from 'node:util';
import { withLineEndsOf } from '../../system/line-endings.ts';
import { isRecord, type Json, type JsonObject, tryParseJson } from '../../util/json.ts';
import { truncateMiddle } from '../../util/text.ts';

const OUTPUT_CHARS = 4000;
const DATA_URL = /(data:[\w/+.-]+;base64,)[\w+/=]{200,}/g;

export const isNotebook = (path: string): boolean => /\.ipynb$/i.test(path);

/** Undefined for a notebook that is broken, which is then treated as plain text so that it can be repaired. */
function cellsOf(json: string): JsonObject[] | undefined {
  const notebook = tryParseJson(json);
  const cells = isRecord(notebook) ? notebook.cells : undefined;
  return Array.isArray(cells) && cells.length > 0 && cells.every(isRecord) ? (cells as JsonObject[]) : undefined;
}

/** The format allows a text as one string, or as a list of lines. */
const textOf = (value: unknown): string => [value ?? ''].flat().join('');

export const sourcesOf = (json: string): string[] | undefined => cellsOf(json)?.map(({ source }) => textOf(source));

/** `redact` is applied before an output is cut, which could leave half of a secret. */
export function notebookText(json: string, redact: (text: string) => string): string | undefined {
  const cells = cellsOf(json)?.flatMap(({ cell_type: type, source, outputs }, at) => [
    `[cell ${at + 1}: ${type || 'no type'}]`,
    textOf(source).replace(DATA_URL, '$1…'),
    ...[outputs ?? []].flat().map((output) => {
      const text = redact(stripVTControlCharacters(outputText(output))).replace(DATA_URL, '$1…');
      return `[output]\n${truncateMiddle(text.trimEnd(), OUTPUT_CHARS)}`;
    }),
  ]);
  return cells?.join('\n');
}

function outputText(output: Json): string {
  if (!isRecord(output)) return '';
  const { text, data, traceback, ename, evalue } = output;
  if (ename) return Array.isArray(traceback) && traceback.length > 0 ? traceback.join('\n') : `${ename}: ${evalue}`;
  if (!isRecord(data)) return textOf(text);
  const shown = ['text/markdown', 'text/plain', 'text/latex', 'text/html'].find((type) => type in data);
  const others = Object.keys(data).filter((type) => !type.startsWith('text/'));
  return [shown && textOf(data[shown]), ...others.map((type) => `[${type} is left out]`)].filter(Boolean).join('\n');
}

/** The notebook with these sources in its cells. All else stays byte for byte. */
export function withSources(json: string, sources: readonly string[]): string {
  const { parseTree, findNodeAtLocation }: typeof import('jsonc-parser') = createRequire(import.meta.url)(
    'jsonc-parser',
  );
  const tree = parseTree(json);
  const old = sourcesOf(json) ?? [];
  return sources.reduceRight((result, source, at) => {
    const node = tree && source !== old[at] && findNodeAtLocation(tree, ['cells', at, 'source']);
    if (!node) return result;
    const end = node.offset + node.length;
    const value = node.type === 'string' ? JSON.stringify(source) : lineList(source, json.slice(node.offset, end));
    return result.slice(0, node.offset) + withLineEndsOf(json, value) + result.slice(end);
  }, json);
}

/** A list of the source's lines, laid out like the list that it replaces. */
function lineList(source: string, replaced: string): string {
  const lines = (source.match(/[^\n]*\n|[^\n]+/g) ?? []).map((line) => JSON.stringify(line));
  const [opening = '', closing = ''] = [/^\[(\s*)/.exec(replaced)?.[1], /"(\s*)\]$/.exec(replaced)?.[1]];
  return lines.length === 0 ? '[]' : `[${opening}${lines.join(`,${opening}`)}${closing}]`;
}
