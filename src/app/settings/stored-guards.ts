// What a further run keeps of its session's settings: the guards, and nothing that widens permissions.
import { canonicalJson } from '../../util/json.ts';
import { mergeSettings } from './overlay.ts';
import type { Settings } from './table.ts';

const KEPT = ['verify', 'protect', 'denyTool'] as const;

export type GuardSettings = Pick<Settings, (typeof KEPT)[number]>;

export interface NamedGuards {
  byFlags: GuardSettings;
  byFiles: GuardSettings;
}

export function guardsIn(settings: Settings): GuardSettings {
  return Object.fromEntries(KEPT.filter((key) => settings[key] !== undefined).map((key) => [key, settings[key]]));
}

/**
 * Those of the last run's guards that still hold. A file names one anew only by changing it, or each `belay.json` that
 * protects something would undo a `--protect`. `byFilesThen` is unknown for a run of format 1.
 */
export function storedGuards(
  last: GuardSettings,
  byFilesThen: GuardSettings | undefined,
  { byFlags, byFiles }: NamedGuards,
): GuardSettings {
  const hasChanged = (key: keyof GuardSettings): boolean =>
    byFilesThen !== undefined && key in byFiles && canonicalJson(byFiles[key]) !== canonicalJson(byFilesThen[key]);
  // `--no-verify` loosens, so it holds for its own run alone.
  const kept = KEPT.filter((key) => last[key] && !(key in byFlags) && !hasChanged(key));
  const merged = mergeSettings(byFiles, last);
  return Object.fromEntries(kept.map((key) => [key, merged[key]]));
}
