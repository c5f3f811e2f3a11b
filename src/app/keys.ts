// The provider keys that a user has saved in `keys.json`. Only the front ends read that file, never the library.
import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { defaultHome } from '../api/home.ts';
import { processRedactor, redactSavedKeys } from '../api/services.ts';
import { BelayError, messageOf } from '../core/errors.ts';
import { REDACTED } from '../core/redaction.ts';
import {
  KEY_VARIABLES,
  PROVIDERS,
  type Provider,
  type ProviderName,
  parseKeyPool,
  providerKeys,
} from '../models/providers.ts';
import { writeAtomically } from '../system/atomic-write.ts';
import { readSettingsText } from '../system/text-file.ts';
import { isRecord, tryParseJson } from '../util/json.ts';
import { SerialQueue } from '../util/queue.ts';

/** Keys by the name of their environment variable. */
type Keys = Record<string, string>;

const KEY = /^[\x21-\x7e]{12,4096}$/;

/** The saved keys that went into the environment. */
let applied: Keys = {};
/** Saves run one at a time, or one would overwrite the other. */
const saves = new SerialQueue();

/**
 * Copies the saved keys into this process's environment, except where a variable is already set. From then on they are
 * used, redacted and kept from tools like any other key. A server or chat calls this again before each run.
 */
export function loadSavedKeys(warn: (message: string) => void): void {
  try {
    applyKeys(readKeys(defaultHome(process.env)));
  } catch (error) {
    warn(messageOf(error));
  }
}

function applyKeys(saved: Keys): void {
  redactSavedKeys(providerKeys(saved));
  for (const [variable, key] of Object.entries(applied)) {
    if (process.env[variable] === key) delete process.env[variable];
  }
  applied = Object.fromEntries(Object.entries(saved).filter(([name]) => parseKeyPool(process.env, name).length === 0));
  Object.assign(process.env, applied);
}

export function checkKey(key: string): void {
  if (KEY.test(key.trim())) return;
  throw new BelayError(
    'usage',
    'That is not a key: one has 12 to 4,096 ASCII characters, and no space or line break. Copy it again.',
  );
}

/**
 * Saves the key in a file that only this user can read, and starts using it. `overridden` names an environment variable
 * that is set, and so still wins.
 */
export async function saveKey(home: string, provider: string, key: string): Promise<{ overridden?: string }> {
  const keyVariable = variableOf(provider);
  checkKey(key);
  await saves.run(() => writeKeys(home, { ...readKeys(home), [keyVariable]: key.trim() }));
  applyKeys(readKeys(home));
  return keyVariable in applied ? {} : { overridden: keyVariable };
}

/** Forgets the saved key. One in the environment stays. */
export async function removeKey(home: string, provider: string): Promise<void> {
  const keyVariable = variableOf(provider);
  await saves.run(() => {
    const { [keyVariable]: _, ...others } = readKeys(home);
    return writeKeys(home, others);
  });
  applyKeys(readKeys(home));
}

/** Which providers have a key, and never the key itself. `variable` is set if one in the environment is in use. */
export function listKeys(home: string): { provider: string; isSaved: boolean; variable?: string }[] {
  const saved = readKeys(home);
  return Object.entries<Provider>(PROVIDERS).flatMap(([provider, { keyVariable, tokenVariable }]) => {
    const isSaved = keyVariable in saved;
    const variable = [keyVariable, tokenVariable].find(
      (name) => name && !(name in applied) && parseKeyPool(process.env, name).length > 0,
    );
    return isSaved || variable ? { provider, isSaved, variable } : [];
  });
}

function variableOf(provider: string): string {
  if (Object.hasOwn(PROVIDERS, provider)) return PROVIDERS[provider as ProviderName].keyVariable;
  // The name is not quoted, as the user may have pasted the key in its place.
  throw new BelayError('usage', `There is no such provider. Choose one of ${Object.keys(PROVIDERS).join(', ')}.`);
}

const fileIn = (home: string): string => join(home, 'keys.json');

async function writeKeys(home: string, keys: Keys): Promise<void> {
  try {
    await mkdir(home, { recursive: true, mode: 0o700 });
    await writeAtomically(fileIn(home), `${JSON.stringify(keys, null, 2)}\n`, { mode: 0o600 });
  } catch (error) {
    throw new BelayError('store', `The key could not be saved in ${fileIn(home)}: ${messageOf(error)}`);
  }
}

function readKeys(home: string): Keys {
  const keys = tryParseJson(readSettingsText(fileIn(home)) ?? '{}');
  // The parser's own error would quote the file, and with it the keys.
  if (!isRecord(keys) || Object.values(keys).some((key) => typeof key !== 'string' || !KEY.test(key))) {
    throw new BelayError('usage', `The saved keys in ${fileIn(home)} are damaged. Delete it, and give the key again.`);
  }
  return Object.fromEntries(Object.entries(keys as Keys).filter(([name]) => KEY_VARIABLES.includes(name)));
}

/** The usual shapes of a provider's API key, to catch one that Belay hasn't been given. */
const KEY_SHAPE = /\b(?:sk-|AIza)[\w-]{16,}/g;

/** Hides the keys that Belay knows, and whatever looks like one. */
export function redactKeys(text: string): string {
  return processRedactor().redact(text).replace(KEY_SHAPE, REDACTED);
}

/** Such a message was pasted into the wrong field. Sent on, it would give one provider the key of another. */
export const isOnlyKey = (text: string): boolean => redactKeys(text).trim() === REDACTED;

export const KEY_NOT_SENT = 'That looks like an API key, so it was not sent.';
