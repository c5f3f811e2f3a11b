// How settings from several sources combine: files, flags, and the earlier runs of a session.

import { resolve } from 'node:path';
import { KEYS, type Key, SETTINGS, type TransientKey } from '../../core/settings.ts';
import { providerOf } from '../../models/providers.ts';
import { expandHome } from '../../system/paths.ts';
import { canonicalJson, isRecord } from '../../util/json.ts';
import type { Settings } from './validate.ts';

/** `upper` wins. Objects merge by their keys, and the lists that forbid things add up. */
export function mergeSettings(lower: Settings, upper: Settings): Settings {
  const merged: Record<string, unknown> = { ...lower, ...upper };
  for (const key of KEYS) {
    const [below, above]: unknown[] = [lower[key], upper[key]];
    if (isRecord(below) && isRecord(above)) merged[key] = { ...below, ...above };
    if (SETTINGS[key].addsUp && Array.isArray(below) && Array.isArray(above)) {
      merged[key] = [...new Set([...below, ...above])];
    }
  }
  // A server that was set for one provider's model must not be sent another provider's key.
  const [from, to] = [lower.model, upper.model].map((model) => model && providerOf(model));
  if (from && to && from !== to && !upper.baseUrl) delete merged.baseUrl;
  return merged as Settings;
}

export function withAbsolutePaths(settings: Settings, base: string): Settings {
  const absolute = (path: string): string => resolve(base, expandHome(path));
  const resolved: Record<string, unknown> = { ...settings };
  for (const key of KEYS.filter((name) => SETTINGS[name].isPath && settings[name])) {
    const paths = settings[key] as string | string[];
    resolved[key] = Array.isArray(paths) ? paths.map(absolute) : absolute(paths);
  }
  return resolved as Settings;
}

/** Leaves out the settings that must not be stored. */
export function withoutTransient<Given extends Settings>(settings: Given): Omit<Given, TransientKey> {
  return Object.fromEntries(Object.entries(settings).filter(([key]) => !SETTINGS[key as Key].transient)) as Given;
}

/** The guards that a further run keeps from its session. Nothing that widens permissions is ever kept. */
const KEPT = ['verify', 'protect', 'denyTool', 'sandbox'] as const;

export type GuardSettings = Pick<Settings, (typeof KEPT)[number]>;

/** The guards that a new run's own flags and files name. */
export interface NamedGuards {
  byFlags: GuardSettings;
  byFiles: GuardSettings;
}

export function guardsIn(settings: Settings): GuardSettings {
  return Object.fromEntries(KEPT.filter((key) => settings[key] !== undefined).map((key) => [key, settings[key]]));
}

/**
 * The guards that a new run inherits from the session's last run. A flag replaces a guard. A file does so only if its
 * value has changed since that run (`byFilesThen`), or any `belay.json` that protects something would undo an earlier
 * `--protect`. Format 1 didn't record `byFilesThen`.
 */
export function storedGuards(
  last: GuardSettings,
  byFilesThen: GuardSettings | undefined,
  { byFlags, byFiles }: NamedGuards,
): GuardSettings {
  const hasChanged = (key: keyof GuardSettings): boolean =>
    byFilesThen !== undefined && key in byFiles && canonicalJson(byFiles[key]) !== canonicalJson(byFilesThen[key]);
  // `--no-verify` is stored as false and so is not kept: it applies to its own run only.
  // Of the sandbox's modes only `always` is a guard: each of the others allows something that the rest don't.
  const isGuard = (key: keyof GuardSettings): boolean =>
    key === 'sandbox' ? last[key] === 'always' : Boolean(last[key]);
  const kept = KEPT.filter((key) => isGuard(key) && !(key in byFlags) && !hasChanged(key));
  const merged = mergeSettings(byFiles, last);
  return Object.fromEntries(kept.map((key) => [key, merged[key]]));
}
