// Provider keys that a person has pasted. For Belay's own faces: the library alone reads no such file.
import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { defaultHome } from '../api/home.ts';
import { redactSavedKeys } from '../api/services.ts';
import { BelayError, messageOf } from '../core/errors.ts';
import { KEY_VARIABLES, PROVIDERS, type ProviderName, parseKeyPool, providerKeys } from '../models/providers.ts';
import { writeAtomically } from '../system/atomic-write.ts';
import { readSettingsText } from '../system/text-file.ts';
import { isRecord, tryParseJson } from '../util/json.ts';
import { SerialQueue } from '../util/queue.ts';

/** By the name of the variable that each stands in for. */
type Keys = Record<string, string>;

const KEY = /^[\x21-\x7e]{12,4096}$/;

/** The saved keys that went into the environment. */
let adopted: Keys = {};
/** So that two saves at once both last. */
const saves = new SerialQueue();

/**
 * Puts the saved keys into this process's environment, where it has none of its own. From there on they are like any
 * other key: used, redacted, and kept from tools. A face that lives long calls this again before each run.
 */
export function loadSavedKeys(warn: (message: string) => void): void {
  try {
    adopt(readKeys(defaultHome(process.env)));
  } catch (error) {
    warn(messageOf(error));
  }
}

function adopt(saved: Keys): void {
  redactSavedKeys(providerKeys(saved));
  for (const [variable, key] of Object.entries(adopted)) {
    if (process.env[variable] === key) delete process.env[variable];
  }
  adopted = Object.fromEntries(Object.entries(saved).filter(([name]) => parseKeyPool(process.env, name).length === 0));
  Object.assign(process.env, adopted);
}

export function checkKey(key: string): void {
  if (KEY.test(key.trim())) return;
  throw new BelayError(
    'usage',
    'That is not a key: one has 12 to 4,096 ASCII characters, and no space or line break. Copy it again.',
  );
}

/** Saves the key for this user alone, and adopts it. `overridden` names a variable that is set, and so still wins. */
export async function saveKey(home: string, provider: string, key: string): Promise<{ overridden?: string }> {
  if (!Object.hasOwn(PROVIDERS, provider)) {
    // Not quoted, as it may be the key in the wrong place.
    throw new BelayError('usage', `There is no such provider. Choose one of ${Object.keys(PROVIDERS).join(', ')}.`);
  }
  checkKey(key);
  const { keyVariable } = PROVIDERS[provider as ProviderName];
  await saves.run(() => writeKeys(home, { ...readKeys(home), [keyVariable]: key.trim() }));
  adopt(readKeys(home));
  return keyVariable in adopted ? {} : { overridden: keyVariable };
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
  // The parser's own message would quote the file.
  if (!isRecord(keys) || Object.values(keys).some((key) => typeof key !== 'string' || !KEY.test(key))) {
    throw new BelayError('usage', `The saved keys in ${fileIn(home)} are damaged. Delete it, and give the key again.`);
  }
  return Object.fromEntries(Object.entries(keys as Keys).filter(([name]) => KEY_VARIABLES.includes(name)));
}
