import type { Stats } from 'node:fs';
import { sep } from 'node:path';
import { modeOf } from '../disk.ts';
import type { Rules } from './ignore-rules.ts';
import { type Entry, type Folder, hasSettled, type Skipped, stampOf } from './tree.ts';

/** A folder that is being scanned. `entries` is the old folder's map until something differs. */
export interface Visit {
  path: string;
  name: string;
  depth: number;
  parent: Visit | undefined;
  stats: Stats;
  isSettled: boolean;
  prior: Entry | undefined;
  rules: Rules;
  rulesId: string;
  entries: ReadonlyMap<string, Entry | undefined>;
  isCopy: boolean;
  skipped?: Skipped;
}

type Place = Pick<Visit, 'path' | 'name' | 'depth' | 'parent' | 'rules'>;

export function visitOf({ path, name, depth, parent, rules }: Place, stats: Stats, prior: Entry | undefined): Visit {
  const entries = prior?.type === 'folder' ? prior.entries : new Map();
  const isSettled = hasSettled(stats);
  return { path, name, depth, parent, rules, stats, isSettled, prior, rulesId: '', entries, isCopy: false };
}

/** What the path of each of its entries starts with. */
export const prefixOf = ({ path }: Visit): string => (path.endsWith(sep) ? path : path + sep);

export function put(visit: Visit, name: string, entry: Entry | undefined): void {
  const entries = visit.isCopy ? (visit.entries as Map<string, Entry | undefined>) : new Map(visit.entries);
  if (entry) entries.set(name, entry);
  else entries.delete(name);
  visit.entries = entries;
  visit.isCopy = true;
}

export function finished({ prior, isCopy, stats, isSettled, rulesId, entries }: Visit): Entry {
  if (prior && !isCopy) return prior;
  const state = { kind: 'folder', mode: modeOf(stats) } as const;
  return {
    type: 'folder',
    state,
    stamp: stampOf(stats),
    isSettled,
    rules: rulesId,
    entries: entries as Folder['entries'],
  };
}
