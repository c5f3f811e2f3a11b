// Parses the arguments of the workspace's tools.

import * as z from 'zod';
import type { Tool } from '../../core/ports/tool.ts';
import { inputOf } from '../../core/schema.ts';
import { isRecord, type Json, tryParseJson } from '../../util/json.ts';

/** Seldom needed, so it costs the prompt no description: the result that calls for it explains it. */
export const encodingArgument = z.string().optional();

/** Like `inputOf`, but forgives what small models send: null for "not given", and numbers or booleans in quotes. */
export function lenientInput<Input>(schema: z.ZodType<Input>): Pick<Tool<Input>, 'parameters' | 'parse'> {
  const { parameters, parse } = inputOf(schema);
  const properties = parameters.properties as Record<string, { type: string } | undefined>;

  function coerce([name, value]: [string, Json]): [string, Json][] {
    if (value === null) return [];
    if (typeof value !== 'string') return [[name, value]];
    return [[name, properties[name]?.type === 'string' ? value.toWellFormed() : (tryParseJson(value) ?? value)]];
  }

  return {
    parameters,
    parse: (args) => parse(isRecord(args) ? Object.fromEntries(Object.entries(args).flatMap(coerce)) : args),
  };
}
