import type * as z from 'zod';
import { BelayError } from '../../core/errors.ts';
import { object, SHAPES } from './shapes.ts';
import { flagName, KEYS, type Key, SETTINGS, type Settings } from './table.ts';

export type KeyPath = (string | number)[];

/** What commander read, unchecked. */
export type Flags = Record<string, unknown>;

/** Throws a usage error about the first thing that is wrong. `name` says where that is, as the sentence's subject. */
export function validate<Value>(shape: z.ZodType<Value>, value: unknown, name: (path: KeyPath) => string): Value {
  // Compiling a schema pays only if it is used many times.
  const { data, error } = shape.safeParse(value, { jitless: true });
  // A misspelt key also makes the right one go missing, and is the better thing to say.
  const issue = error?.issues.find(({ code }) => code === 'unrecognized_keys') ?? error?.issues[0];
  if (!issue) return data as Value;
  const path = [...issue.path, ...(issue.code === 'unrecognized_keys' ? issue.keys.slice(0, 1) : [])] as KeyPath;
  throw new BelayError('usage', `${name(path)} ${issue.message}${issue.message.endsWith('?') ? '' : '.'}`);
}

export function validateSettings(value: unknown, name: (path: KeyPath) => string): Settings {
  const given = KEYS.filter((key) => Object.hasOwn(Object(value), key));
  const shapes = given.map((key) => [key, SHAPES[SETTINGS[key].shape].optional()]);
  return validate(object(Object.fromEntries(shapes), KEYS), value, name) as Settings;
}

export function settingsOfFlags(flags: Flags): Settings {
  const given = KEYS.filter((key) => flags[key] !== undefined).map((key) => [key, flags[key]]);
  return validateSettings(Object.fromEntries(given), ([key]) => flagName(key as Key));
}

/** `hooks.stop[0]`. */
export function spellPath(path: KeyPath): string {
  const spelled = path.map((part) => (typeof part === 'number' ? `[${part}]` : `.${part.slice(0, 80)}`));
  return spelled.join('').replace(/^\./, '');
}
