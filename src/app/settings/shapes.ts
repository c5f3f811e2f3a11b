// The schemas that settings are validated with.

import * as z from 'zod';
import { MODEL_CATEGORIES } from '../../core/failure.ts';
import { RULE } from '../../core/limits.ts';
import { EFFORTS, isStoreChoice, STORE_CHOICES } from '../../core/settings.ts';
import { providersShape } from '../../models/custom-providers.ts';
import { serverShape } from '../../tools/mcp/config.ts';
import { closestMatch } from '../../util/text.ts';
import { TARGET_NAMES } from '../targets.ts';

// What the value of a setting may be, from a flag or a file alike. Each message completes "maxSteps …".

/** Timers overflow at 2^31 ms. */
const MOST_SECONDS = 2_000_000;

/** `known` are the keys to suggest for a misspelt one. */
export function object<Shape extends z.ZodRawShape>(shape: Shape, known: string[] = Object.keys(shape)) {
  return z.strictObject(shape, {
    error: (issue) =>
      issue.code === 'unrecognized_keys' ? unknownKey(issue.keys[0] ?? '', known) : 'must be an object',
  });
}

function number(expected: string, fits: (value: number) => boolean) {
  const error = `must be ${expected}`;
  const spelled = (value: unknown) => (typeof value === 'string' && /^\d*\.?\d+$/.test(value) ? Number(value) : value);
  return z.preprocess(spelled, z.number({ error }).refine(fits, error));
}

function string(expected: string, fits: (value: string) => boolean) {
  const error = `must be ${expected}`;
  return z
    .string({ error })
    .refine(fits, error)
    .refine((value) => !value.includes('\0'), 'must not hold a NUL character');
}

/** A single item may stand for a list of one. */
const list = <Item extends z.ZodType>(item: Item) =>
  z.preprocess((value) => (Array.isArray(value) ? value : [value]), z.array(item));

const entries = <Value extends z.ZodType>(value: Value) => z.record(z.string(), value, { error: 'must be an object' });

const oneOf = <const Choices extends readonly string[]>(choices: Choices) =>
  z.enum(choices, { error: () => `must be ${new Intl.ListFormat('en', { type: 'disjunction' }).format(choices)}` });

/** `/too (long|big)/i` is a regular expression; any other text stands for itself. */
export function patternOf(text: string): string | RegExp {
  const [, source, flags] = text.match(/^\/(.+)\/([imsu]*)$/s) ?? [];
  return source === undefined ? text : new RegExp(source, flags);
}

function isPattern(text: string): boolean {
  try {
    return patternOf(text) !== '';
  } catch {
    return false;
  }
}

function isServerUrl(text: string): boolean {
  const url = URL.canParse(text) && new URL(text);
  return url && /^https?:$/.test(url.protocol) && !url.username && !url.password;
}

const text = string('a string that is not empty', (value) => value.trim() !== '');
const model = string('PROVIDER/ID, as in ollama/qwen3 or local/FILE.gguf', (value) =>
  /^local$|^[^/\s]+\/\S/.test(value),
);

// A run's start pays for every schema that is built, and few people have these settings.
const prices = z.lazy(() => {
  const price = number('US dollars for a million tokens', (value) => value >= 0);
  return entries(object({ input: price, output: price, cacheRead: price.optional(), cacheWrite: price.optional() }));
});

const hooks = z.lazy(() => {
  const commands = list(text).optional();
  return object({ stop: commands, beforeTool: commands, afterTool: commands });
});

const recovery = z.lazy(() => {
  const pattern = string('some text, or a valid /regular expression/', isPattern).optional();
  const status = number('an HTTP status', (value) => Number.isInteger(value) && value >= 100 && value < 600);
  const rule = object({
    category: oneOf(MODEL_CATEGORIES),
    status: list(status).optional(),
    code: pattern,
    message: pattern,
  });
  const needs = 'needs a status, a code or a message';
  return object({ rules: list(rule.refine(({ status, code, message }) => status ?? code ?? message, needs)) });
});

export const agentType = z.lazy(() => {
  // `read` alone stands for every call that changes nothing. Other text is names with commas between them.
  const tools = z.preprocess(
    (value) => (typeof value === 'string' && value !== 'read' ? value.split(/[,\s]+/).filter(Boolean) : value),
    z.union([z.literal('read'), z.array(text)], { error: 'must be "read", or a list of tool names' }),
  );
  return object({ description: text, instructions: text.optional(), model: model.optional(), tools: tools.optional() });
});

export const SHAPES = {
  text,
  textOrOff: z.union([text, z.literal(false)], { error: 'must be a string that is not empty' }),
  texts: list(text),
  rules: list(string("a tool's name or TOOL:PATTERN, as in 'shell:npm test*'", (value) => RULE.test(value))),
  model,
  models: list(model),
  switch: z.boolean({ error: 'must be true or false' }),
  url: string('an http or https URL with no password in it', isServerUrl),
  count: number('a whole number, 0 or more', (value) => Number.isSafeInteger(value) && value >= 0),
  positiveCount: number('a whole number, 1 or more', (value) => Number.isSafeInteger(value) && value > 0),
  seconds: number(`a number of seconds above 0, up to ${MOST_SECONDS}`, (value) => value > 0 && value <= MOST_SECONDS),
  dollars: number('a number of US dollars above 0', (value) => value > 0),
  store: string(STORE_CHOICES, isStoreChoice),
  target: z.enum(TARGET_NAMES, { error: `must be ${TARGET_NAMES.join(' or ')}` }),
  effort: oneOf(EFFORTS),
  prices,
  providers: providersShape,
  checkers: entries(text),
  hooks,
  recovery,
  agents: entries(agentType),
  mcpServers: entries(serverShape),
};

export type Values = { [Name in keyof typeof SHAPES]: z.output<(typeof SHAPES)[Name]> };

/** Says that `word` is none of `known`, and which one was probably meant. */
function unknownKey(word: string, known: readonly string[]): string {
  if (/api.?key/i.test(word)) return 'is not a setting. Keys come from the environment, as in OPENAI_API_KEY';
  const meant = closestMatch(word, known);
  return meant ? `is unknown. Did you mean "${meant}"?` : `is unknown. The keys here are ${known.join(', ')}`;
}
