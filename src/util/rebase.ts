// Rewrites the paths and names in stored data, for a copy that lives somewhere else.

import { escapeRegExp } from './text.ts';

/** By old text, the new. */
export type Renames = ReadonlyMap<string, string>;

/**
 * Returns a function that replaces whole paths and names: `/work/app` in `cd /work/app/src`, but not in `/work/apple`
 * or `/home/work/app`. The longest match wins, so mapping a path to itself spares it.
 */
export function renamer(renames: Renames): (text: string) => string {
  if (renames.size === 0) return (text) => text;
  const longestFirst = [...renames.keys()].sort((a, b) => b.length - a.length);
  const names = longestFirst.map(escapeRegExp).join('|');
  // In JSON text, a name may follow an escape such as `\n`.
  const pattern = new RegExp(`(?:(?<![\\w.-])|(?<=\\\\[nrt]))(?:${names})(?![\\p{L}\\p{N}_-]|\\.\\w)`, 'gu');
  return (text) => text.replace(pattern, (name) => renames.get(name) ?? name);
}

/** A copy of plain data with each string and key mapped. `field` is the key that a string stands under. */
export function mapStrings<T>(value: T, map: (text: string, field: string) => string, field = ''): T {
  if (typeof value === 'string') return map(value, field) as T;
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map((item) => mapStrings(item, map, field)) as T;
  const pairs = Object.entries(value).map(([key, item]) => [map(key, ''), mapStrings(item, map, key)]);
  return Object.fromEntries(pairs) as T;
}
