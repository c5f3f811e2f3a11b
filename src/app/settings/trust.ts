// Trust in a workspace's settings. A workspace may have come from anyone, and the agent can edit it, so a risky setting
// in its files applies only once the user has trusted that exact value.
import { lstatSync, mkdirSync, readdirSync, readFileSync, realpathSync } from 'node:fs';
import { basename, dirname, join, relative, resolve } from 'node:path';
import { BelayError, messageOf } from '../../core/errors.ts';
import { outsideCommandOf } from '../../core/ports/outside-agent.ts';
import { KEYS, type Key, type Risk, SETTINGS } from '../../core/settings.ts';
import { nameOfStore } from '../../core/store-choice.ts';
import { writeAtomically } from '../../system/atomic-write.ts';
import { sha256 } from '../../util/hash.ts';
import { canonicalJson, isRecord, tryParseJson } from '../../util/json.ts';
import type { Settings } from './validate.ts';

/** Past this many settings, trying each subset against a record of format 1 would delay the start. */
const MAX_SUBSET_SETTINGS = 10;

export interface RiskySetting {
  key: Key;
  /** Set where only one entry's field is the risk, as `agents.scout.model` is. */
  entry?: string;
  name: string;
  value: unknown;
  does: Risk['does'];
  restricts: boolean;
}

/** The workspace's settings that need trust. `own` has the user's own settings. */
export function riskySettings(settings: Settings, own: Settings): RiskySetting[] {
  return KEYS.flatMap((key): RiskySetting[] => {
    const value = settings[key];
    const { risk } = SETTINGS[key];
    if (value === undefined || !risk || risk.unless?.(value, own, key)) return [];
    const { does, field } = risk;
    const found = { key, does, restricts: risk.restricts === true && value !== false };
    const agent = key === 'model' && outsideCommandOf(settings.model);
    if (agent) return [{ ...found, name: 'agent', value, does: 'runs code' }];
    if (field === undefined)
      return [{ ...found, name: key, value: key === 'store' ? nameOfStore(String(value)) : value }];
    return Object.entries(value as Record<string, Record<string, unknown>>)
      .map(([entry, fields]) => ({ ...found, entry, name: `${key}.${entry}.${field}`, value: fields[field] }))
      .filter((setting) => setting.value !== undefined);
  });
}

export function withoutUntrusted(settings: Settings, untrusted: readonly RiskySetting[]): Settings {
  const kept = structuredClone(settings) as Record<string, Record<string, Record<string, unknown>>>;
  for (const { key, entry } of untrusted) {
    if (entry === undefined) delete kept[key];
    else delete kept[key]?.[entry]?.[SETTINGS[key].risk?.field ?? ''];
  }
  return kept as Settings;
}

export interface Trust {
  untrusted: RiskySetting[];
  /** True if some settings are trusted only by a format 1 record, which any change to one of them would invalidate. */
  isOutdated: boolean;
  /** Records these settings as trusted, in place of their earlier values. */
  save(settings: readonly RiskySetting[]): Promise<void>;
}

/**
 * A repository's worktrees share a folder of records, and a setting is trusted if any of those has it. Each worktree
 * writes a file of its own, so runs side by side lose no record, and branches whose settings differ revoke nothing.
 */
export function loadTrust(home: string, dir: string, risky: RiskySetting[]): Trust {
  const folder = realpathSync(dir);
  const main = inMainWorktree(folder);
  const records = join(home, 'trust', sha256(main));
  const path = join(records, `${sha256(folder)}.json`);
  const model = risky.find(({ key }) => key === 'model')?.value;
  // `baseUrl` is trusted together with `model`, or changing the model would send that server another provider's key.
  const digestOf = ({ key, value }: RiskySetting): string =>
    sha256(canonicalJson(key === 'baseUrl' ? [value, model] : value));
  const digestsIn = (file: string): Record<string, unknown> => {
    const { settings } = recordAt(file);
    return isRecord(settings) ? settings : {};
  };

  const known = (tryRead(() => readdirSync(records)) ?? []).map((name) => digestsIn(join(records, name)));
  const unknown = risky.filter((setting) => !known.some((digests) => digests[setting.name] === digestOf(setting)));
  const older = [...new Set([folder, main])]
    .filter((each) => unknown.length > 0 && !recordAt(join(records, `${sha256(each)}.json`)).folder)
    .flatMap((each) => coveredBy(recordAt(join(home, 'trust', `${sha256(each)}.json`)), risky));
  return {
    untrusted: unknown.filter((setting) => !older.includes(setting)),
    isOutdated: unknown.some((setting) => older.includes(setting)),
    async save(settings) {
      const digests = Object.fromEntries(settings.map((setting) => [setting.name, digestOf(setting)]));
      try {
        mkdirSync(records, { recursive: true, mode: 0o700 });
        const record = { folder, settings: { ...digestsIn(path), ...digests } };
        await writeAtomically(path, `${JSON.stringify(record)}\n`, { mode: 0o600 });
      } catch (error) {
        throw new BelayError('store', `The trust in ${folder} can't be saved: ${messageOf(error)}`);
      }
    },
  };
}

/**
 * The settings that a format 1 record trusts. It has a single hash of all of them, and the files may have gained
 * settings since, so each subset is tried.
 */
function coveredBy({ sha256: digest }: Record<string, unknown>, risky: RiskySetting[]): RiskySetting[] {
  if (digest === undefined) return [];
  const subsets =
    risky.length > MAX_SUBSET_SETTINGS
      ? [risky]
      : Array.from({ length: 2 ** risky.length }, (_, bits) => risky.filter((_, at) => bits & (1 << at)));
  const digestOf = (subset: RiskySetting[]): string =>
    sha256(canonicalJson(Object.fromEntries(subset.map(({ name, value }) => [name, value]))));
  return subsets.find((subset) => digestOf(subset) === digest) ?? [];
}

/** Where the same folder lies in the repository's main worktree. Outside a linked worktree, that is the folder itself. */
function inMainWorktree(folder: string): string {
  for (let root = folder; root !== dirname(root); root = dirname(root)) {
    const stats = tryRead(() => lstatSync(join(root, '.git')));
    if (!stats) continue;
    const main = stats.isFile() ? tryRead(() => mainWorktreeOf(root)) : undefined;
    return main ? join(main, relative(root, folder)) : folder;
  }
  return folder;
}

/** Anyone can write a `.git` file, so only the repository's own list of its worktrees is believed. */
function mainWorktreeOf(root: string): string | undefined {
  const pathIn = (file: string): string =>
    resolve(
      dirname(file),
      readFileSync(file, 'utf8')
        .replace(/^gitdir:/, '')
        .trim(),
    );
  const entry = realpathSync(pathIn(join(root, '.git')));
  const list = dirname(entry);
  if (basename(list) !== 'worktrees' || realpathSync(dirname(pathIn(join(entry, 'gitdir')))) !== root) return undefined;
  // A bare repository has no main worktree, so its list stands in.
  return basename(dirname(list)) === '.git' ? dirname(dirname(list)) : list;
}

function recordAt(path: string): Record<string, unknown> {
  const record = tryRead(() => tryParseJson(readFileSync(path, 'utf8')));
  return isRecord(record) ? record : {};
}

/** A file that can't be read counts as missing, and so grants no trust. */
function tryRead<Value>(read: () => Value): Value | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}
