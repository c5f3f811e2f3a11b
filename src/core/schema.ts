// Validates values against a Standard Schema, and describes one to a model as JSON Schema.

import type { StandardJSONSchemaV1, StandardSchemaV1 } from '@standard-schema/spec';
import type { Json, JsonObject } from '../util/json.ts';
import { BelayError, messageOf, ToolError } from './errors.ts';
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

/** A tool's `parameters` and `parse`, derived from one schema: `{ name, ...inputOf(schema), run }`. */
export function inputOf<Input>(schema: Schema<Input>, name?: string): Pick<Tool<Input>, 'parameters' | 'parse'> {
  const parameters = jsonSchemaOf(schema, name);
  const names = Object.keys(parameters.properties ?? {}).join(', ') || 'none';
  return {
    parameters,
    async parse(args: Json): Promise<Input> {
      const result = await validateSchema(schema, args);
      if ('value' in result) return result.value;
      throw new ToolError(`Invalid arguments (${result.problems}). This tool's arguments are: ${names}.`);
    },
  };
}
