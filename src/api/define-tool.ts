// `defineTool`: checks a user's tool definition, and adapts it to the runtime's `Tool` interface.

import { inspect } from 'node:util';
import { BelayError, ToolError } from '../core/errors.ts';
import { inspectImage } from '../core/images.ts';
import type { CallContext, Effect, Tool as RuntimeTool, ToolOutput } from '../core/ports/tool.ts';
import { customInputOf, type Schema } from '../core/schema.ts';
import { oneLine } from '../util/text.ts';

export interface ToolContext<Context = unknown> {
  session: string;
  /** The same for every attempt at this call, and for every call with the same `key`. Pass it on to the service. */
  idempotencyKey: string;
  /** Aborts when the run stops. */
  signal: AbortSignal;
  /** The value that the run was given. */
  context: Context;
}

declare const needs: unique symbol;

/** A tool from `defineTool`. It fits only an agent whose context has all of `Context`. */
export interface Tool<Context = unknown> extends RuntimeTool {
  /** Only for the compiler. */
  readonly [needs]?: (context: Context) => void;
}

// Its functions are properties, since TypeScript checks the parameters of methods only loosely.
interface ToolDefinition<Input, Context = unknown> {
  /** 1 to 64 letters, digits, `_` or `-`. */
  name: string;
  description: string;
  /** An object schema, such as `z.object({ … })`. */
  input: Schema<Input>;
  /** Default `once`. All but `read` need approval. */
  effect?: Effect;
  /**
   * A business key: the tool runs once for it in the whole store. A repeat gets the first result in the same session or
   * its subagents, and is only told that it was done in any other. With other arguments it is an error.
   */
  key?: (input: Input, call: Pick<ToolContext<Context>, 'context'>) => string;
  /** Gives the stored result of a `key` to every session. */
  shareResult?: boolean;
  /** Set this for a tool that is called repeatedly to wait for something, so that the loop guard allows it. */
  polling?: boolean;
  /** Keeps its schema out of requests until the model finds it with `tool_search`. */
  deferred?: boolean;
  /**
   * Gives text, the bytes of an image, or any value, which is sent as JSON. Throwing tells the model that the call
   * failed, and frees its `key`; a time-out or a cut connection leaves it in doubt instead.
   */
  run: (input: Input, call: ToolContext<Context>) => unknown;
  /** Finds out whether an interrupted call took effect. Undefined where it can't tell. */
  readBack?: (input: Input, call: ToolContext<Context>) => ReadBackResult | Promise<ReadBackResult>;
}

type ReadBackResult = { happened: true; result?: unknown } | { happened: false } | undefined;

const EFFECTS: readonly Effect[] = ['read', 'idempotent', 'once'];
const OPTIONAL_FIELDS = {
  key: 'function',
  shareResult: 'boolean',
  readBack: 'function',
  polling: 'boolean',
  deferred: 'boolean',
};

export function defineTool<Input, Context = unknown>(definition: ToolDefinition<Input, Context>): Tool<Context> {
  const { name, description, effect = 'once', key, shareResult, polling, deferred, readBack } = definition;
  const schema = checkedInputOf(definition, effect);
  const contextOf = ({ session, idempotencyKey, signal, context }: CallContext): ToolContext<Context> => ({
    session,
    idempotencyKey,
    signal,
    context: context as Context,
  });
  const tool: RuntimeTool<Input> = {
    name,
    description,
    ...schema,
    readOnly: effect === 'read',
    deferred,
    assess: (input, call) => ({
      effect,
      summary: oneLine(textOf(input), 200),
      preview: textOf(input, 2),
      needsApproval: effect !== 'read',
      key: key && checkedKey(key(input, { context: call?.context as Context })),
      sharesResult: shareResult,
      waitsMs: polling ? Number.POSITIVE_INFINITY : undefined,
    }),
    run: async (input, call) => outputOf(await bodyOf(await definition.run(input, contextOf(call)))),
    readBack:
      readBack &&
      (async (input, call) => {
        const found = await readBack(input, contextOf(call));
        return found?.happened ? { happened: true, output: outputOf(found.result) } : found;
      }),
  };
  return tool;
}

function checkedInputOf<Input>(
  definition: ToolDefinition<Input, never>,
  effect: Effect,
): ReturnType<typeof customInputOf<Input>> {
  const { name, description, input, key, run } = definition;
  const refuse = (problem: string): never => {
    throw new BelayError('usage', `The tool ${JSON.stringify(name)} ${problem}.`);
  };
  if (typeof name !== 'string' || !/^[\w-]{1,64}$/.test(name)) {
    refuse('needs a name of 1 to 64 letters, digits, "_" or "-"');
  }
  if (typeof description !== 'string') refuse('needs a description');
  if (typeof run !== 'function') refuse('needs a run function');
  for (const [field, type] of Object.entries(OPTIONAL_FIELDS)) {
    const value = definition[field as keyof typeof OPTIONAL_FIELDS];
    if (value !== undefined && typeof value !== type) refuse(`needs a ${type} for ${field}`);
  }
  if (!EFFECTS.includes(effect)) refuse(`has the effect "${effect}". Use one of: ${EFFECTS.join(', ')}`);
  if (key && effect === 'read') refuse('only reads, so it can have no key');
  if (definition.shareResult && !key) refuse('has no key, so it has no stored result to share');
  if (!input?.['~standard']?.jsonSchema) {
    refuse('needs an input schema that can give its JSON Schema, as Zod 4.2 and later do');
  }
  const described = customInputOf(input, `The input of the tool "${name}"`);
  return described.parameters.type === 'object'
    ? described
    : refuse('needs an object for its input, as in z.object({ … })');
}

/** An empty key is refused, because all calls with one would count as the same call. */
function checkedKey(key: unknown): string {
  if (typeof key === 'number' || (typeof key === 'string' && key)) return String(key);
  throw new ToolError("These arguments give the tool no key, so it can't run. Check that none is empty.");
}

/** For `run: () => fetch(…)`. By now the effect has happened, so a body that can't be read is no failure. */
async function bodyOf(value: unknown): Promise<unknown> {
  if (Object.prototype.toString.call(value) !== '[object Response]') return value;
  const response = value as Response;
  return `HTTP ${response.status}\n${await response.text().catch(() => '')}`;
}

function outputOf(value: unknown): ToolOutput {
  const image = value instanceof Uint8Array ? inspectImage(value) : undefined;
  if (!image) return { text: value === undefined ? 'Done.' : textOf(value) };
  if (image.problem) return { text: `The tool gave an image that can't be shown: ${image.problem}.` };
  return { text: 'An image.', images: [{ mediaType: image.mediaType, bytes: value as Uint8Array }] };
}

/** Never throws: by now the effect has happened, and it must not be reported as a failure. */
function textOf(value: unknown, indent?: number): string {
  if (typeof value === 'string') return value;
  try {
    return JSON.stringify(value, (_, item: unknown) => asJson(item), indent) ?? '';
  } catch {
    return inspect(value, { depth: 4 });
  }
}

/** `JSON.stringify` would throw for a bigint, and give `{}` for the others. */
function asJson(value: unknown): unknown {
  if (typeof value === 'bigint' || value instanceof Error) return String(value);
  return value instanceof Map || value instanceof Set ? [...value] : value;
}
