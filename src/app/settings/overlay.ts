import { resolve } from 'node:path';
import { providerOf } from '../../models/providers.ts';
import { expandHome } from '../../system/paths.ts';
import { isRecord } from '../../util/json.ts';
import { KEYS, SETTINGS, type Settings } from './table.ts';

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
