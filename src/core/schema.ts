// Validates values against a Standard Schema, and describes one to a model as JSON Schema.

import type { StandardJSONSchemaV1, StandardSchemaV1 } from '@standard-schema/spec';
import type { ZodType } from 'zod';
import { isRecord, type Json, type JsonObject } from '../util/json.ts';
import { oneLine } from '../util/text.ts';
import { BelayError, messageOf, ToolError } from './errors.ts';
import { describePlainSchema } from './plain-schema.ts';
import type { Tool } from './ports/tool.ts';

/** A schema that both validates and describes itself, such as one of Zod 4.2 or later. */
export type Schema<Output = unknown> = StandardSchemaV1<unknown, Output> & StandardJSONSchemaV1<unknown, Output>;

/** Throws a usage error, starting with `name`, if the schema holds something that JSON can't, such as a date. */
export function jsonSchemaOf(schema: Schema, name = 'A schema'): JsonObject {
  try {
    const { $schema: _dialect, ...described } = schema['~standard'].jsonSchema.input({ target: 'draft-07' });
    return JSON.parse(JSON.stringify(described, (key, value) => (isSafeIntegerBound(key, value) ? undefined : value)));
  } catch (cause) {
    const advice = 'A model writes JSON, so take a string or a number, and transform it.';
    throw new BelayError('usage', `${name} can't be described to a model: ${messageOf(cause)}. ${advice}`, { cause });
  }
}

/** Zod puts these bounds on every integer. They cost tokens, and a small model copies them into its calls. */
function isSafeIntegerBound(key: string, value: unknown): boolean {
  return /^(max|min)imum$/.test(key) && (value === Number.MAX_SAFE_INTEGER || value === Number.MIN_SAFE_INTEGER);
}

export async function validateSchema<Output>(
  schema: Schema<Output>,
  value: unknown,
): Promise<{ value: Output } | { problems: string }> {
  const result = await schema['~standard'].validate(value);
  if (!result.issues) return { value: result.value };
  const lines = result.issues.slice(0, 10).map(({ path = [], message }) => {
    const where = path.map((step) => String(typeof step === 'object' ? step.key : step)).join('.');
    return where ? `${where}: ${message}` : message;
  });
  return { problems: lines.join('; ') };
}

type ToolInput<Input> = Pick<Tool<Input>, 'parameters' | 'parse'>;

/** A tool's `parameters` and `parse`, derived from one schema, which alone decides what becomes of unknown arguments. */
export function customInputOf<Input>(schema: Schema<Input>, name?: string): ToolInput<Input> {
  const parameters = jsonSchemaOf(schema, name);
  return {
    parameters,
    async parse(args: Json): Promise<Input> {
      const result = await validateSchema(schema, args);
      if ('value' in result) return result.value;
      throw invalidArguments(result.problems, parameters);
    },
  };
}

/**
 * The same for a built-in tool: `{ name, ...inputOf(schema), run }`. It refuses an argument that it doesn't know, since
 * the call would otherwise do something else than the model meant.
 */
export function inputOf<Input>(schema: ZodType<Input>): ToolInput<Input> {
  const parameters = describePlainSchema(schema) ?? jsonSchemaOf(schema);
  return {
    parameters,
    async parse(args) {
      const result = await validateSchema(schema, args);
      const unknown = oneLine(unknownKeys(args, parameters).join(', '), 200);
      if ('value' in result && !unknown) return result.value;
      const problems = [unknown && `unknown: ${unknown}`, 'problems' in result && result.problems];
      throw invalidArguments(problems.filter(Boolean).join('; '), parameters);
    },
  };
}

function invalidArguments(problems: string, parameters: JsonObject): ToolError {
  const names = Object.keys(parameters.properties ?? {}).join(', ') || 'none';
  return new ToolError(`Invalid arguments (${problems}). This tool's arguments are: ${names}.`);
}

/** The paths in `value` that the JSON Schema has no place for. A null says nothing, so it doesn't count. */
function unknownKeys(value: unknown, schema: unknown, prefix = ''): string[] {
  if (!isRecord(schema) || typeof value !== 'object' || value === null) return [];
  const choices = schema.anyOf ?? schema.oneOf;
  if (Array.isArray(choices)) {
    const fitting = choices.filter((choice) => choice.type === (Array.isArray(value) ? 'array' : 'object'));
    return fitting.map((choice) => unknownKeys(value, choice, prefix)).sort((a, b) => a.length - b.length)[0] ?? [];
  }
  if (Array.isArray(value)) return value.flatMap((item, at) => unknownKeys(item, schema.items, `${prefix}${at}.`));
  const { properties, additionalProperties } = schema;
  if (!isRecord(properties) || additionalProperties) return [];
  return Object.entries(value).flatMap(([key, inner]) => {
    if (Object.hasOwn(properties, key)) return unknownKeys(inner, properties[key], `${prefix}${key}.`);
    return inner === null ? [] : prefix + key;
  });
}
