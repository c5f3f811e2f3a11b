// Converts a call's arguments to the types that the tool's JSON Schema asks for. Models often put a number, a boolean
// or a whole list in quotes, and servers refuse that.

import { LIMITS } from '../../core/limits.ts';
import { isRecord, type Json, type JsonObject, nestingOf, tryParseJson } from '../../util/json.ts';

/** A value that the schema allows, or that can't be converted without loss, stays as it is, for the server to judge. */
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
export function resolveRef(reference: unknown, root: JsonObject): JsonObject | undefined {
  if (typeof reference !== 'string' || !/^#($|\/)/.test(reference)) return undefined;
  let found: unknown = root;
  for (const step of reference.split('/').slice(1))
    found = (found as JsonObject | null | undefined)?.[step.replaceAll('~1', '/').replaceAll('~0', '~')];
  return isRecord(found) ? (found as JsonObject) : undefined;
}
