// Renders operators as text, so that their changes can be shown as a unified diff.
import { createTwoFilesPatch, FILE_HEADERS_ONLY } from 'diff';
import { isRecord, type Json } from '../util/json.ts';
import { operatorPathOf } from './history.ts';
import type { OperatorChange, OperatorFields } from './protocol.ts';

const DIFF_TIMEOUT_MS = 1000;

export function diffOperators(changes: readonly OperatorChange[]): string {
  const sorted = changes.toSorted((a, b) => (operatorPathOf(a) < operatorPathOf(b) ? -1 : 1));
  return sorted.map(patchOf).join('');
}

function patchOf({ before, after, extras }: OperatorChange): string {
  const shown = before && after ? extras : undefined;
  const [from, to] = [before ? `a${before.path}` : '/dev/null', after ? `b${after.path}` : '/dev/null'];
  const options = { headerOptions: FILE_HEADERS_ONLY, timeout: DIFF_TIMEOUT_MS };
  const patch = createTwoFilesPatch(
    from,
    to,
    formatOperator(before && { ...before, ...shown?.before }),
    formatOperator(after && { ...after, ...shown?.after }),
    undefined,
    undefined,
    options,
  );
  return patch ?? `Not shown: ${to} changed too much to compare.\n`;
}

function formatOperator(fields: OperatorFields | null): string {
  if (!fields) return '';
  const { path, type, text, rows, ...rest } = fields;
  const lines = [
    `${type} ${path}`,
    ...Object.keys(rest)
      .sort()
      .map((field) => `${field} = ${formatValue(rest[field])}`),
    ...(typeof text === 'string' ? text.split('\n').map((line) => `| ${line}`) : []),
    ...(Array.isArray(rows) ? rows.map((row) => `| ${JSON.stringify(row)}`) : []),
  ];
  return `${lines.join('\n')}\n`;
}

function formatValue(value: Json | undefined): string {
  if (!isRecord(value) || !value.mode) return JSON.stringify(value);
  if (value.mode === 'CONSTANT') return JSON.stringify(value.value);
  return `${String(value.mode).toLowerCase()} ${(value.mode === 'BIND' ? value.bind : value.expr) ?? ''}`;
}
