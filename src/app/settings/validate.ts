// Checks the settings that come from flags, files and the journal, and words what is wrong with them.

import * as z from 'zod';
import type { AgentType } from '../../api/options.ts';
import { BelayError } from '../../core/errors.ts';
import { MODEL_CATEGORIES } from '../../core/failure.ts';
import { OUTSIDE_PREFIX } from '../../core/ports/outside-agent.ts';
import {
  byName,
  list,
  number,
  object,
  oneOf,
  PLAIN_TYPES,
  type PlainValues,
  string,
  text,
} from '../../core/setting-types.ts';
import { type AppType, flagName, KEYS, type Key, SETTINGS, type SettingValues } from '../../core/settings.ts';
import { isStoreChoice, STORE_CHOICES } from '../../core/store-choice.ts';
import { providersShape } from '../../models/custom-providers.ts';
import { serverShape } from '../../tools/mcp/config.ts';

/** Any of the table's settings, checked. */
export type Settings = SettingValues<
  PlainValues & { [Name in AppType]: z.output<ReturnType<(typeof APP_TYPES)[Name]>> }
>;

/** What commander read, unchecked. */
export type Flags = Record<string, unknown>;

/** The keys and indexes that lead to a value inside the settings. */
export type KeyPath = (string | number)[];

export function settingsOfFlags(flags: Flags): Settings {
  const given = KEYS.filter((key) => flags[key] !== undefined).map((key) => [key, flags[key]]);
  return validateSettings(Object.fromEntries(given), ([key]) => flagName(key as Key));
}

export function settingsOfEnvironment(): Settings {
  const sandbox = process.env.BELAY_SANDBOX?.trim();
  return sandbox ? validateSettings({ sandbox }, () => 'BELAY_SANDBOX') : {};
}

/** `name` says where a wrong value is, and becomes the subject of the error's sentence. */
export function validateSettings(value: unknown, name: (path: KeyPath) => string): Settings {
  const given = KEYS.filter((key) => Object.hasOwn(Object(value), key));
  const schemas = given.map((key) => [key, schemaOf(key).optional()]);
  const { agent, ...settings } = validate(object(Object.fromEntries(schemas), KEYS), value, name) as Settings;
  if (agent === undefined) return settings;
  if (!settings.model) return { ...settings, model: OUTSIDE_PREFIX + agent.trim() };
  throw new BelayError(
    'usage',
    `${name(['agent'])} can't go with a model, as the agent chooses its own. Give one of them.`,
  );
}

/** Throws a usage error about the first thing that is wrong. */
export function validate<Value>(schema: z.ZodType<Value>, value: unknown, name: (path: KeyPath) => string): Value {
  // Compiling a schema pays only if it is used many times.
  const { data, error } = schema.safeParse(value, { jitless: true });
  // A misspelt key also makes the right one go missing, and is the better thing to say.
  const issue = error?.issues.find(({ code }) => code === 'unrecognized_keys') ?? error?.issues[0];
  if (!issue) return data as Value;
  const path = [...issue.path, ...(issue.code === 'unrecognized_keys' ? issue.keys.slice(0, 1) : [])] as KeyPath;
  throw new BelayError('usage', `${name(path)} ${issue.message}${issue.message.endsWith('?') ? '' : '.'}`);
}

/** As in `hooks.stop[0]`. */
export function spellPath(path: KeyPath): string {
  const spelled = path.map((part) => (typeof part === 'number' ? `[${part}]` : `.${part.slice(0, 80)}`));
  return spelled.join('').replace(/^\./, '');
}

function schemaOf(key: Key): z.ZodType {
  const { type } = SETTINGS[key];
  if (typeof type !== 'string') return oneOf(type);
  return type in APP_TYPES ? APP_TYPES[type as AppType]() : PLAIN_TYPES[type as keyof PlainValues].typed();
}

/** The value types that only the front ends use. The library takes models, hooks and the like as objects and functions. */
const APP_TYPES = {
  model,
  models: () => list(model()),
  store: () => string(STORE_CHOICES, isStoreChoice),
  providers: () => providersShape,
  mcpServers: () => byName(serverShape),
  projects: () =>
    byName(object({ allow: PLAIN_TYPES.rules.typed().optional(), allowHost: PLAIN_TYPES.hosts.typed().optional() })),
  notifiers: () =>
    list(string('desktop, an http or https URL, or a command', isNotifier).transform((value) => value.trim())),
  agents: () => byName(agentType()),
  hooks() {
    const commands = list(text()).optional();
    return object({ stop: commands, beforeTool: commands, afterTool: commands });
  },
  recovery() {
    const pattern = string('some text, or a valid /regular expression/', isPattern).optional();
    const status = number('an HTTP status', (value) => Number.isInteger(value) && value >= 100 && value < 600);
    const rule = object({
      category: oneOf(MODEL_CATEGORIES),
      status: list(status).optional(),
      code: pattern,
      message: pattern,
    });
    const needs = 'needs a status, a code or a message';
    return object({ rules: list(rule.refine(({ status, code, message }) => status ?? code ?? message, needs)) });
  },
} satisfies Record<AppType, () => z.ZodType>;

function model(): z.ZodType<string> {
  return string('PROVIDER/ID, as in ollama/qwen3 or local/FILE.gguf', (value) => /^local$|^[^/\s]+\/\S/.test(value));
}

function isNotifier(value: string): boolean {
  const isAddress = /^\s*\w+:\/\//.test(value);
  return isAddress ? /^\s*https?:/i.test(value) && URL.canParse(value) : value.trim() !== '';
}

export function agentType(): z.ZodType<Omit<AgentType, 'model'> & { model?: string }> {
  // `read` alone stands for every call that changes nothing. Other text is names with commas between them.
  const tools = z.preprocess(
    (value) => (typeof value === 'string' && value !== 'read' ? value.split(/[,\s]+/).filter(Boolean) : value),
    z.union([z.literal('read'), z.array(text())], { error: 'must be "read", or a list of tool names' }),
  );
  return object({
    description: text(),
    instructions: text().optional(),
    model: model().optional(),
    tools: tools.optional(),
  });
}

/** `/too (long|big)/i` is a regular expression; any other text stands for itself. */
export function patternOf(text: string): string | RegExp {
  const [, source, flags] = text.match(/^\/(.+)\/([imsu]*)$/s) ?? [];
  return source === undefined ? text : new RegExp(source, flags);
}

function isPattern(text: string): boolean {
  try {
    return patternOf(text) !== '';
  } catch {
    return false;
  }
}
