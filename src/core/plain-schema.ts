// Describes a plain Zod schema as JSON Schema, with the same output as Zod's own converter. That one provides for
// references and cycles, which makes it much slower, and every tool is described before a run's first request.

import type { ZodType } from 'zod';
import type { $ZodChecks, $ZodTypes } from 'zod/v4/core';
import type { Json, JsonObject } from '../util/json.ts';

/** Undefined if any part of the schema is more than a string, number, boolean, enum, array or object with bounds. */
export function describePlainSchema(schema: ZodType): JsonObject | undefined {
  const { description, ...otherMetadata } = schema.meta() ?? {};
  if (Object.keys(otherMetadata).length > 0) return undefined;
  const label: JsonObject = description === undefined ? {} : { description };
  const { def } = (schema as unknown as $ZodTypes)._zod;
  if (def.type === 'optional' || def.type === 'default') {
    const inner = describePlainSchema(def.innerType as ZodType);
    const own = def.type === 'default' ? { default: def.defaultValue as Json, ...label } : label;
    // The wrapper's keys come first, and its values win.
    return inner && { ...own, ...inner, ...own };
  }
  const described = describeType(def);
  return described && { ...described, ...label };
}

function describeType(def: $ZodTypes['_zod']['def']): JsonObject | undefined {
  const bounds = boundsOf((def.checks ?? []) as $ZodChecks[]);
  const format = 'format' in def ? def.format : undefined;
  if (!bounds || (format && format !== 'safeint')) return undefined;
  switch (def.type) {
    case 'boolean':
      return { type: 'boolean' };
    case 'string':
      return defined({ type: 'string', minLength: bounds.least, maxLength: bounds.most });
    case 'number': {
      const { above: exclusiveMinimum, least: minimum, most: maximum } = bounds;
      return defined({ type: format ? 'integer' : 'number', exclusiveMinimum, minimum, maximum });
    }
    case 'enum': {
      const choices = Object.values(def.entries);
      return choices.every((choice) => typeof choice === 'string') ? { type: 'string', enum: choices } : undefined;
    }
    case 'array': {
      const items = describePlainSchema(def.element as ZodType);
      return items && defined({ minItems: bounds.least, maxItems: bounds.most, type: 'array', items });
    }
    case 'object':
      return describeObject(def.shape as Record<string, ZodType>, def.catchall as ZodType | undefined);
    default:
      return undefined;
  }
}

function describeObject(shape: Record<string, ZodType>, others: ZodType | undefined): JsonObject | undefined {
  if (others && (others.type !== 'unknown' || others.meta())) return undefined;
  const properties: JsonObject = {};
  const required: string[] = [];
  for (const [name, field] of Object.entries(shape)) {
    const described = describePlainSchema(field);
    if (!described) return undefined;
    properties[name] = described;
    if (field.type !== 'optional' && field.type !== 'default') required.push(name);
  }
  return {
    type: 'object',
    properties,
    ...(required.length > 0 && { required }),
    ...(others && { additionalProperties: {} }),
  };
}

/** Of a number, or of the length of a string or list. */
type Bounds = Partial<Record<'above' | 'least' | 'most', number>>;

/** Undefined unless there is at most one lower bound and one upper, and no other check that JSON Schema can state. */
function boundsOf(checks: $ZodChecks[]): Bounds | undefined {
  const lower: Bounds[] = [];
  const upper: Bounds[] = [];
  for (const { def } of checks.map((check) => check._zod)) {
    if (def.check === 'min_length') lower.push({ least: def.minimum });
    else if (def.check === 'max_length') upper.push({ most: def.maximum });
    else if (def.check === 'greater_than') lower.push({ [def.inclusive ? 'least' : 'above']: def.value });
    else if (def.check === 'less_than' && def.inclusive) upper.push({ most: Number(def.value) });
    else if (!['custom', 'overwrite'].includes(def.check)) return undefined;
  }
  return lower.length > 1 || upper.length > 1 ? undefined : { ...lower[0], ...upper[0] };
}

function defined(fields: Record<string, Json | undefined>): JsonObject {
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined)) as JsonObject;
}
