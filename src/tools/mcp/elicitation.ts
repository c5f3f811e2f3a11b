// Puts an MCP server's request for input to the user, as plain questions: one for each field of a form, or one for a
// page to visit.

import type { ElicitRequestParams, ElicitResult } from '@modelcontextprotocol/client';
// Not the bundled `zod`, in which `fromJSONSchema` would keep every kind of schema for each run to load.
import * as z from 'zod/v4';
import { REDACTED } from '../../core/redaction.ts';
import { oneLine, truncateMiddle } from '../../util/text.ts';

/** Resolves to undefined if the question is declined. */
export type Ask = (text: string, choices?: string[]) => Promise<string | undefined>;

type Value = NonNullable<ElicitResult['content']>[string];

/** The parts of JSON Schema that a form's field may use. The client has checked them. */
interface Field {
  type: string;
  title?: string;
  description?: string;
  default?: Value;
  enum?: string[];
  enumNames?: string[];
  oneOf?: { const: string; title: string }[];
  anyOf?: Field['oneOf'];
  items?: Partial<Field>;
}

const MESSAGE_CHARS = 4000;
const MOST_FIELDS = 50;
/** A program that answers would otherwise give the same wrong answer for ever. */
const TRIES = 3;
const DECLINE = 'Decline';
const SKIP = 'Skip';
const YES = /^(y|yes|true|ok|done|accept)$/i;
const NO = /^(n|no|false)$/i;

export async function elicit(server: string, request: ElicitRequestParams, ask: Ask): Promise<ElicitResult> {
  const heading = `The MCP server "${server}" asks: ${truncateMiddle(request.message.trim(), MESSAGE_CHARS)}`;
  if (request.mode === 'url') {
    const url = new URL(request.url);
    if (!/^https?:$/.test(url.protocol)) return { action: 'decline' };
    // The host stands apart, since a long address can be made to look like another site's.
    return confirm(
      `${heading}\nIf you trust ${url.host}, open this page, and then answer Done:\n${url.href}`,
      'Done',
      ask,
    );
  }
  const { properties, required = [] } = request.requestedSchema;
  const fields = Object.entries(properties) as [string, Field][];
  if (fields.length > MOST_FIELDS) return { action: 'decline' };
  if (fields.length === 0) {
    const result = await confirm(heading, 'Accept', ask);
    return result.action === 'accept' ? { ...result, content: {} } : result;
  }
  const content: [string, Value][] = [];
  for (const [at, [name, field]] of fields.entries()) {
    const count = fields.length > 1 ? `(${at + 1} of ${fields.length}) ` : '';
    const answer = await askField(`${heading}\n${count}`, name, field, required.includes(name), ask);
    if (!answer) return { action: 'decline' };
    if (answer.value !== undefined) content.push([name, answer.value]);
  }
  return { action: 'accept', content: Object.fromEntries(content) };
}

async function confirm(text: string, yes: string, ask: Ask): Promise<ElicitResult> {
  const answer = await ask(text, [yes, DECLINE]);
  return { action: YES.test(answer?.trim() ?? '') ? 'accept' : 'decline' };
}

/** Undefined if the user declines the whole form. */
async function askField(
  heading: string,
  name: string,
  field: Field,
  isRequired: boolean,
  ask: Ask,
): Promise<{ value?: Value } | undefined> {
  const options = optionsOf(field);
  const labelOf = (value: unknown): string => options.find((option) => option.value === value)?.label ?? String(value);
  const preset = field.default === undefined ? '' : [field.default].flat().map(labelOf).join(', ');
  const maySkip = !isRequired && !preset;
  const offered = [...new Set([preset, ...options.map(({ label }) => label), maySkip ? SKIP : ''])].filter(Boolean);
  const text = [
    oneLine([field.title ?? name, field.description].filter(Boolean).join(': '), 1000).replace(/[^.?!]$/, '$&.'),
    field.type === 'array' && 'Name any number of them, with commas between.',
    preset && `Default: ${preset}.`,
    offered.length === 0 && `To refuse, answer ${DECLINE}.`,
  ]
    .filter(Boolean)
    .join(' ');

  let problem = '';
  for (let tries = 0; tries < TRIES; tries++) {
    const choices = offered.length > 0 ? [...new Set([...offered, DECLINE])] : undefined;
    const answer = (await ask(heading + text + problem, choices))?.trim();
    if (answer === undefined) return undefined;
    const isWord = (word: string): boolean => isSame(answer, word) && !findOption(options, word);
    if (isWord(DECLINE)) return undefined;
    if (field.default !== undefined && (answer === '' || answer === preset)) return { value: field.default };
    if (!isRequired && (answer === '' || isWord(SKIP))) return {};
    const value = parseAnswer(answer, field, options);
    const fault = faultOf(value, field, options);
    if (!fault) return { value };
    problem = `\nThat answer won't do. ${fault}`;
  }
  return undefined;
}

interface Option {
  value: string | boolean;
  label: string;
}

function optionsOf(field: Field): Option[] {
  if (field.type === 'boolean') return [true, false].map((value) => ({ value, label: value ? 'Yes' : 'No' }));
  const { enum: values = [], enumNames, oneOf, anyOf = oneOf } = field.items ?? field;
  return (
    anyOf?.map((option) => ({ value: option.const, label: option.title })) ??
    values.map((value, at) => ({ value, label: enumNames?.[at] ?? value }))
  );
}

const isSame = (a: string, b: string): boolean => a.toLowerCase() === b.toLowerCase();

function findOption(options: Option[], word: string): Option | undefined {
  return (
    options.find(({ label }) => label === word) ??
    options.find(({ value }) => value === word) ??
    options.find(({ label, value }) => isSame(label, word) || isSame(String(value), word))
  );
}

/** What can't be converted stays text, for `faultOf` to refuse. */
function parseAnswer(answer: string, { type }: Field, options: Option[]): Value {
  const chosen = (word: string): string => String(findOption(options, word.trim())?.value ?? word);
  if (type === 'boolean') return YES.test(answer) || (NO.test(answer) ? false : answer);
  if (type === 'number' || type === 'integer')
    return /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(answer) ? Number(answer) : answer;
  if (type !== 'array') return chosen(answer);
  return findOption(options, answer)
    ? [chosen(answer)]
    : answer
        .split(',')
        .filter((word) => word.trim())
        .map(chosen);
}

function faultOf(value: Value, field: Field, options: Option[]): string | undefined {
  if (value === '') return 'It needs an answer.';
  // An answer that was given to a paused run comes back from the journal.
  if (String(value).includes(REDACTED)) return "It holds a secret, and Belay can't store those.";
  if (options.length > 0 && ![value].flat().every((each) => options.some((option) => option.value === each)))
    return `Choose from: ${options.map(({ label }) => label).join(', ')}.`;
  const { error } = z.fromJSONSchema(field as z.core.JSONSchema.JSONSchema).safeParse(value);
  return error && `${error.issues[0]?.message}.`;
}
