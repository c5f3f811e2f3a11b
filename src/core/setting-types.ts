// The types that a setting's value can have, and the schemas that check them. Each type has two. Flags and files take
// what people type, such as "5" for 5 or one item for a list. Library options take exactly the TypeScript type.

import { z } from 'zod';
import type { JsonObject } from '../util/json.ts';
import { closestMatch } from '../util/text.ts';
import { isHostRule } from './hosts.ts';
import { RULE } from './limits.ts';
import { keysOf, type Scope, type ScopedSettings, SETTINGS } from './settings.ts';
import type { Price } from './usage.ts';

/** The TypeScript type of each value type. */
export interface PlainValues {
  switch: boolean;
  text: string;
  texts: string[];
  textByName: Record<string, string>;
  commandOrOff: string | false;
  rules: string[];
  hosts: string[];
  url: string;
  count: number;
  positiveCount: number;
  seconds: number;
  dollars: number;
  temperature: number;
  providerOptions: Record<string, JsonObject>;
  /** `Readonly` turns the interface into a plain object type, which TypeScript accepts as JSON. */
  prices: Record<string, Readonly<Price>>;
}

/** Functions, because building a schema takes start-up time, and a command needs only a few of them. */
interface Schemas<Value> {
  /** For flags and files. Each message completes a sentence such as "maxSteps …". */
  typed(): z.ZodType<Value>;
  /** For library options. */
  option(): z.ZodType<Value>;
}

/** Timers overflow at 2^31 ms. */
const MAX_SECONDS = 2_000_000;

const HOST_RULE = 'one host, with no scheme or path, as in example.org, *.example.com or 127.0.0.1:5432';

export const PLAIN_TYPES: { [Name in keyof PlainValues]: Schemas<PlainValues[Name]> } = {
  switch: { typed: () => z.boolean({ error: 'must be true or false' }), option: () => z.boolean() },
  text: { typed: text, option: () => z.string() },
  texts: { typed: () => list(text()), option: () => z.array(z.string()) },
  textByName: { typed: () => byName(text()), option: () => z.record(z.string(), z.string()) },
  commandOrOff: {
    typed: () => z.union([text(), z.literal(false)], { error: 'must be a string that is not empty' }),
    option: () => z.union([z.string().trim().min(1), z.literal(false)], 'expected a command, or false'),
  },
  rules: {
    typed: () => list(string("a tool's name or TOOL:PATTERN, as in 'shell:npm test*'", (value) => RULE.test(value))),
    option: () => z.array(z.string().regex(RULE, 'expected a rule such as "refund" or "shell:npm test*"')),
  },
  hosts: {
    typed: () => list(string(HOST_RULE, isHostRule)),
    option: () => z.array(z.string().refine(isHostRule, `expected ${HOST_RULE}`)),
  },
  url: { typed: () => string('an http or https URL with no password in it', isServerUrl), option: () => z.string() },
  count: {
    typed: () => number('a whole number, 0 or more', (value) => Number.isSafeInteger(value) && value >= 0),
    option: () => z.int().nonnegative(),
  },
  positiveCount: {
    typed: () => number('a whole number, 1 or more', (value) => Number.isSafeInteger(value) && value > 0),
    option: () => z.int().positive(),
  },
  seconds: {
    typed: () =>
      number(`a number of seconds above 0, up to ${MAX_SECONDS}`, (value) => value > 0 && value <= MAX_SECONDS),
    option: () => z.number().positive(),
  },
  dollars: {
    typed: () => number('a number of US dollars above 0', (value) => value > 0),
    option: () => z.number().positive(),
  },
  temperature: {
    typed: () => number('a number from 0 to 2', (value) => value >= 0 && value <= 2),
    option: () => z.number().min(0).max(2),
  },
  providerOptions: { typed: providerOptions, option: providerOptions },
  prices: {
    typed: () => byName(object(priceFields(number('US dollars for a million tokens', (value) => value >= 0)))),
    option: () => z.record(z.string(), z.object(priceFields(z.number().nonnegative()))),
  },
};

/** The schemas of a scope's library options, by name. Each is optional. */
export function optionSchemas<S extends Scope>(scope: S): Record<keyof ScopedSettings<S>, z.ZodType> {
  const schemas = keysOf(scope).map((key) => {
    const { type } = SETTINGS[key];
    const schema = typeof type === 'string' ? PLAIN_TYPES[type as keyof PlainValues].option() : z.enum(type);
    return [key, schema.optional()];
  });
  return Object.fromEntries(schemas);
}

// The parts that the schemas for flags and files are built from.

export function string(expected: string, fits: (value: string) => boolean): z.ZodType<string> {
  const error = `must be ${expected}`;
  return z
    .string({ error })
    .refine(fits, error)
    .refine((value) => !value.includes('\0'), 'must not hold a NUL character');
}

export function text(): z.ZodType<string> {
  return string('a string that is not empty', (value) => value.trim() !== '');
}

/** A flag's value is always a string, so digits count as a number. */
export function number(expected: string, fits: (value: number) => boolean): z.ZodType<number> {
  const error = `must be ${expected}`;
  const parse = (value: unknown): unknown =>
    typeof value === 'string' && /^\d*\.?\d+$/.test(value) ? Number(value) : value;
  return z.preprocess(parse, z.number({ error }).refine(fits, error));
}

export function oneOf<const Choice extends string>(choices: readonly Choice[]): z.ZodType<Choice> {
  return z.enum(choices, {
    error: () => `must be ${new Intl.ListFormat('en', { type: 'disjunction' }).format(choices)}`,
  });
}

/** A single item may stand for a list of one. */
export function list<Item>(item: z.ZodType<Item>): z.ZodType<Item[]> {
  return z.preprocess((value) => (Array.isArray(value) ? value : [value]), z.array(item));
}

/** An object whose keys the user chooses. */
export function byName<Value>(value: z.ZodType<Value>): z.ZodType<Record<string, Value>> {
  return z.record(z.string(), value, { error: 'must be an object' });
}

/** An object with fixed keys. `known` are the keys to suggest for a misspelt one. */
export function object<Shape extends z.ZodRawShape>(
  shape: Shape,
  known: string[] = Object.keys(shape),
): z.ZodObject<Shape, z.core.$strict> {
  return z.strictObject(shape, {
    error: (issue) =>
      issue.code === 'unrecognized_keys' ? unknownKey(issue.keys[0] ?? '', known) : 'must be an object',
  });
}

/** Says that `key` is none of `known`, and which one was probably meant. */
function unknownKey(key: string, known: readonly string[]): string {
  if (/api.?key/i.test(key)) return 'is not a setting. Keys come from the environment, as in OPENAI_API_KEY';
  const meant = closestMatch(key, known);
  return meant ? `is unknown. Did you mean "${meant}"?` : `is unknown. The keys here are ${known.join(', ')}`;
}

function isServerUrl(text: string): boolean {
  const url = URL.canParse(text) && new URL(text);
  return url && /^https?:$/.test(url.protocol) && !url.username && !url.password;
}

/** The journal would no longer say what the model was sent, if options could replace these. */
const OWN_FIELDS = ['model', 'system', 'messages', 'input', 'tools', 'stream'];

function providerOptions(): z.ZodType<Record<string, JsonObject>> {
  const fields = z
    .record(z.string(), z.json().optional(), { error: "must be an object: options go under their provider's name" })
    .refine((given) => !OWN_FIELDS.some((name) => name in given), `must not set ${OWN_FIELDS.join(', ')}`);
  return byName(fields) as z.ZodType<Record<string, JsonObject>>;
}

function priceFields(price: z.ZodType<number>) {
  return { input: price, output: price, cacheRead: price.optional(), cacheWrite: price.optional() };
}
