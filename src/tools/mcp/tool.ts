// Adapts one tool of an MCP server to a Belay tool: its schema and its effect.

import { ToolError } from '../../core/errors.ts';
import type { Effect, Tool, ToolOutput } from '../../core/ports/tool.ts';
import { sanitize } from '../../core/redaction.ts';
import { isRecord, type Json, type JsonObject } from '../../util/json.ts';
import { oneLine, truncateMiddle } from '../../util/text.ts';
import { convertArguments, resolveRef } from './arguments.ts';
import { mayHaveRun, NOT_SENT, sendCall } from './call.ts';
import { mcpToolName } from './names.ts';
import type { ManagedServer } from './server.ts';

const DESCRIPTION_CHARS = 4000;

/** A batch is parsed before any of it runs, so `timeouts` shows which calls were queued when a time-out came. */
interface Input {
  args: JsonObject;
  timeouts: number;
}

/** Throws, with the reason, if the tool can't be used. */
export function adaptMcpTool(server: ManagedServer, listed: Record<string, unknown> & { name: string }): Tool<Input> {
  const effect = effectOf(listed.annotations);
  const parameters = sanitize(parametersOf(listed.inputSchema), server.redactor);
  const description = [listed.description, listed.title, listed.name].find((text) => text && typeof text === 'string');

  /** An approval, or the lack of one, holds only for the effect that the tool had when the call was planned. */
  function checkIsOffered(): void {
    const now = server.connection.tools.filter(isRecord).find(({ name }) => name === listed.name);
    if (now && effectOf(now.annotations) === effect) return;
    throw new ToolError(
      `${NOT_SENT} The MCP server "${server.name}" ${now ? 'has changed' : 'no longer offers'} this tool.`,
    );
  }

  return {
    name: mcpToolName(server.name, listed.name),
    description: truncateMiddle(server.redactor.redact(String(description)), DESCRIPTION_CHARS),
    parameters,
    readOnly: effect === 'read',
    external: true,
    async parse(args) {
      if (!isRecord(args)) throw new ToolError('The arguments must be an object.');
      const missing = ((parameters.required ?? []) as string[]).filter((name) => !(name in args));
      if (missing.length > 0) throw new ToolError(`Invalid arguments (missing: ${missing.join(', ')}).`);
      return { args: convertArguments(args, parameters), timeouts: server.timeouts };
    },
    assess: ({ args }) => ({
      effect,
      needsApproval: effect !== 'read',
      summary: oneLine(JSON.stringify(args), 200),
      preview: JSON.stringify(args, null, 2),
    }),
    async run({ args, timeouts }, call): Promise<ToolOutput> {
      if (server.timeouts > timeouts) throw new ToolError(`${NOT_SENT} ${server.diagnosis}`);
      return sendCall(
        server,
        call,
        effect,
        (connection, signal) => connection.callTool(listed, args, signal),
        checkIsOffered,
      );
    },
    readBack: async (_, { notes }) => (mayHaveRun(notes) ? undefined : { happened: false }),
  };
}

function effectOf(annotations: unknown): Effect {
  const hints = isRecord(annotations) ? annotations : {};
  if (hints.readOnlyHint === true && hints.destructiveHint !== true) return 'read';
  return hints.idempotentHint === true ? 'idempotent' : 'once';
}

// A single schema that a provider refuses makes every request fail. So each schema is loosened to what all providers
// accept. The server still checks the arguments against the original.

const MAX_DEPTH = 32;
const MOST_CHARS = 100_000;
const PROPERTY_NAME = /^[\w.-]{1,64}$/;
const TYPES: readonly unknown[] = ['object', 'array', 'string', 'number', 'integer', 'boolean', 'null'];
const COMBINERS = ['allOf', 'anyOf', 'oneOf'];
const SCHEMA_MAP_KEYWORDS = ['properties', 'patternProperties', '$defs', 'definitions'];
const SCHEMA_KEYWORDS = ['items', 'additionalProperties', 'propertyNames', 'contains', 'not', 'if', 'then', 'else'];
const NUMBER_KEY = /^((exclusiveM|m)(in|ax)imum|(min|max)(Length|Items|Properties)|multipleOf)$/;

/** Throws where the tool must be set aside. The message completes "its schema …". */
function parametersOf(given: unknown): JsonObject {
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
  const mended: JsonObject = Object.fromEntries(pairs.filter(([, value]) => value !== undefined));
  return [mended.type].flat().includes('array') ? { items: {}, ...mended } : mended;
}

const listOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);

const namesIn = (value: unknown): string[] => [...new Set(listOf(value).filter((name) => typeof name === 'string'))];
