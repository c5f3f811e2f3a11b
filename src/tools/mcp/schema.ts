// An MCP tool's JSON Schema: repaired for the providers, and used to convert a call's arguments to its types.

import { LIMITS } from '../../core/limits.ts';
import { isRecord, type Json, type JsonObject, nestingOf, tryParseJson } from '../../util/json.ts';

const MAX_DEPTH = 32;
const MOST_CHARS = 100_000;
const PROPERTY_NAME = /^[\w.-]{1,64}$/;
const TYPES: readonly unknown[] = ['object', 'array', 'string', 'number', 'integer', 'boolean', 'null'];
const COMBINERS = ['allOf', 'anyOf', 'oneOf'];
const SCHEMA_MAP_KEYWORDS = ['properties', 'patternProperties', '$defs', 'definitions'];
const SCHEMA_KEYWORDS = ['items', 'additionalProperties', 'propertyNames', 'contains', 'not', 'if', 'then', 'else'];
const NUMBER_KEY = /^((exclusiveM|m)(in|ax)imum|(min|max)(Length|Items|Properties)|multipleOf)$/;

/**
 * A single schema that a provider refuses makes every request fail, so each is loosened to what all providers accept.
 * The server still checks the arguments against the original. Throws a message that completes "its schema …".
 */
export function parametersOf(given: unknown): JsonObject {
  const root = (given ?? {}) as JsonObject;
  if (!isRecord(root) || ![root.type ?? 'object'].flat().includes('object')) throw new Error('is not of an object');
  const { properties, required } = flattenSchema(root, root, 0);
  const odd = Object.keys(properties).find((name) => !PROPERTY_NAME.test(name));
  if (odd !== undefined) throw new Error(`has a property name that providers refuse: ${JSON.stringify(odd)}`);

  const { $defs, definitions, additionalProperties } = root;
  const isMerged = ['$ref', ...COMBINERS].some((key) => key in root);
  const kept = { $defs, definitions, additionalProperties: isMerged ? undefined : additionalProperties };
  const flat = { type: 'object', properties, ...(required.length > 0 && { required }), ...kept } as JsonObject;
  const parameters = repairSchema(flat, flat, 0);
  if (JSON.stringify(parameters).length > MOST_CHARS) throw new Error(`is longer than ${MOST_CHARS} characters`);
  return parameters;
}

/**
 * No provider accepts `anyOf`, `oneOf` or `allOf` at the top level, so the branches' properties are merged. A property
 * stays required if every choice requires it.
 */
function flattenSchema(
  schema: unknown,
  root: JsonObject,
  depth: number,
): { properties: JsonObject; required: string[] } {
  if (!isRecord(schema)) return { properties: {}, required: [] };
  // Kept low, as references can make the work grow with the power of the depth.
  if (depth > 6) throw new Error('refers to itself, or nests its choices too deep');
  const partsOf = (parts: unknown) => listOf(parts).map((part) => flattenSchema(part, root, depth + 1));
  const own = { properties: isRecord(schema.properties) ? schema.properties : {}, required: namesIn(schema.required) };
  const always = [own, ...partsOf([...listOf(schema.allOf), resolveRef(schema.$ref, root)].filter(Boolean))];
  const choices = [partsOf(schema.anyOf), partsOf(schema.oneOf)];

  const forms = new Map<string, Map<string, Json>>();
  for (const { properties } of [...always, ...choices.flat()]) {
    for (const [name, form] of Object.entries(properties))
      forms.set(name, (forms.get(name) ?? new Map()).set(JSON.stringify(form), form));
  }
  const required = [
    ...always.flatMap((part) => part.required),
    ...choices.flatMap(
      (parts) => parts[0]?.required.filter((name) => parts.every((p) => p.required.includes(name))) ?? [],
    ),
  ];
  const oneFor = ([first, ...others]: Json[]): Json | undefined =>
    others.length > 0 ? { anyOf: [first as Json, ...others] } : first;
  const properties = Object.fromEntries([...forms].map(([name, each]) => [name, oneFor([...each.values()])]));
  return { properties: properties as JsonObject, required: [...new Set(required)] };
}

/** Leaves out each keyword that isn't valid in the 2020-12 draft, and gives every array its `items`. */
function repairSchema(schema: unknown, root: JsonObject, depth: number): JsonObject {
  if (!isRecord(schema)) return {};
  if (depth > MAX_DEPTH) throw new Error(`nests deeper than ${MAX_DEPTH} levels`);
  const inner = (child: unknown): JsonObject => repairSchema(child, root, depth + 1);

  function repairKeyword(key: string, value: unknown): unknown {
    if (SCHEMA_MAP_KEYWORDS.includes(key))
      return isRecord(value) ? Object.fromEntries(Object.entries(value).map(([k, v]) => [k, inner(v)])) : undefined;
    if (COMBINERS.includes(key) || key === 'prefixItems')
      return listOf(value).length ? listOf(value).map(inner) : undefined;
    if (key === 'items' && Array.isArray(value)) return value.length > 0 ? { anyOf: value.map(inner) } : {};
    if (SCHEMA_KEYWORDS.includes(key)) return typeof value === 'boolean' && key !== 'items' ? value : inner(value);
    if (NUMBER_KEY.test(key)) return typeof value === 'number' ? value : undefined;
    if (key === 'type') return [value].flat().every((type) => TYPES.includes(type)) ? value : undefined;
    if (key === 'required') return Array.isArray(value) ? namesIn(value) : undefined;
    if (key === 'enum') return listOf(value).length > 0 ? value : undefined;
    if (key === '$ref') return resolveRef(value, root) && value;
    if (/^(description|title|pattern|format)$/.test(key)) return typeof value === 'string' ? value : undefined;
    return /^(\$schema|\$id|id)$/.test(key) ? undefined : value;
  }
  const pairs = Object.entries(schema).map(([key, value]) => [
    key,
    value === undefined ? value : repairKeyword(key, value),
  ]);
  const repaired: JsonObject = Object.fromEntries(pairs.filter(([, value]) => value !== undefined));
  return [repaired.type].flat().includes('array') ? { items: {}, ...repaired } : repaired;
}

const listOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);

const namesIn = (value: unknown): string[] => [...new Set(listOf(value).filter((name) => typeof name === 'string'))];

/**
 * Models often put a number, a boolean or a whole list in quotes, and servers refuse that. A value that the schema allows,
 * or that can't be converted without loss, stays as it is, for the server to judge.
 */
export function convertArguments(args: JsonObject, root: JsonObject): JsonObject {
  function convert(given: Json, schemas: unknown[]): Json {
    const forms = formsOf(schemas, root);
    const value = toAllowedType(given, forms.flatMap(typesOf));
    if (Array.isArray(value)) {
      const itemSchemas = (at: number) => forms.map((form) => (form.prefixItems as Json[])?.[at] ?? form.items);
      return value.map((item, at) => convert(item, itemSchemas(at)));
    }
    if (!isRecord(value)) return value;
    const fieldSchemas = (key: string) =>
      forms.map((form) => (form.properties as JsonObject)?.[key] ?? form.additionalProperties);
    return Object.fromEntries(Object.entries(value).map(([key, field]) => [key, convert(field, fieldSchemas(key))]));
  }
  return convert(args, [root]) as JsonObject;
}

/** The schemas that a value may follow, with references and choices opened. */
function formsOf(schemas: unknown[], root: JsonObject): JsonObject[] {
  const forms = new Set(schemas.filter(isRecord) as JsonObject[]);
  for (const { $ref, allOf, anyOf, oneOf } of forms) {
    for (const inner of [resolveRef($ref, root), allOf, anyOf, oneOf].flat()) {
      if (isRecord(inner)) forms.add(inner as JsonObject);
    }
  }
  return [...forms];
}

function typesOf(form: JsonObject): Json[] {
  if (form.type) return [form.type].flat();
  if (form.properties) return ['object'];
  return ((form.enum as Json[]) ?? (form.const === undefined ? [] : [form.const])).map(typeOf);
}

function typeOf(value: Json): string {
  if (value === null) return 'null';
  if (Array.isArray(value)) return 'array';
  return Number.isInteger(value) ? 'integer' : typeof value;
}

function toAllowedType(value: Json, types: Json[]): Json {
  const isAllowed = (each: Json): boolean =>
    types.includes(typeOf(each)) || (typeof each === 'number' && types.includes('number'));
  if (types.length === 0 || isAllowed(value)) return value;
  if (Number.isSafeInteger(value) && types.includes('string')) return String(value);
  if (typeof value !== 'string' || nestingOf(value) > LIMITS.jsonNesting) return value;
  const parsed = tryParseJson(/^(true|false)$/i.test(value) ? value.toLowerCase() : value);
  const losesDigits = Number.isInteger(parsed) && !Number.isSafeInteger(parsed);
  return parsed !== undefined && isAllowed(parsed) && !losesDigits ? parsed : value;
}

/** What a reference within the schema points at. Nothing is fetched. */
function resolveRef(reference: unknown, root: JsonObject): JsonObject | undefined {
  if (typeof reference !== 'string' || !/^#($|\/)/.test(reference)) return undefined;
  let found: unknown = root;
  for (const step of reference.split('/').slice(1))
    found = (found as JsonObject | null | undefined)?.[step.replaceAll('~1', '/').replaceAll('~0', '~')];
  return isRecord(found) ? (found as JsonObject) : undefined;
}
