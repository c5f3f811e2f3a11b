import { nestingOf, tryParseJson } from '../core/json.ts';
import { LIMITS } from '../core/limits.ts';
import { type Schema, validateSchema } from '../core/schema.ts';

/** Reads a final answer by its schema. Models like to put JSON in a code fence, so one is looked for. */
export async function readAnswer(schema: Schema, text: string): Promise<{ value: unknown } | { problems: string }> {
  if (nestingOf(text) > LIMITS.jsonNesting) return { problems: `it nests deeper than ${LIMITS.jsonNesting} levels` };
  const fenced = text.slice(text.indexOf('```') + 3, text.lastIndexOf('```')).replace(/^json/i, '');
  const json = [text, ...(text.includes('```') ? [fenced] : [])].map(tryParseJson).find((value) => value !== undefined);
  return json === undefined ? { problems: "it isn't JSON" } : validateSchema(schema, json);
}
