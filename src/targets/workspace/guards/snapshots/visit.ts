import type { Stats } from 'node:fs';
import { sep } from 'node:path';
import { modeOf } from '../disk.ts';
import type { ScanRules } from './ignore-rules.ts';
import { type FolderNode, hasSettled, type SkippedNode, stampOf, type TreeNode } from './tree.ts';

/** A folder that is being scanned. `entries` is the old folder's map until something differs. */
export interface FolderVisit {
  path: string;
  name: string;
  depth: number;
  parent: FolderVisit | undefined;
  stats: Stats;
  isSettled: boolean;
  prior: TreeNode | undefined;
  rules: ScanRules;
  rulesId: string;
  entries: ReadonlyMap<string, TreeNode | undefined>;
  isCopy: boolean;
  skipped?: SkippedNode;
}

type Place = Pick<FolderVisit, 'path' | 'name' | 'depth' | 'parent' | 'rules'>;

export function visitOf(
  { path, name, depth, parent, rules }: Place,
  stats: Stats,
  prior: TreeNode | undefined,
): FolderVisit {
  const entries = prior?.type === 'folder' ? prior.entries : new Map();
  const isSettled = hasSettled(stats);
  return { path, name, depth, parent, rules, stats, isSettled, prior, rulesId: '', entries, isCopy: false };
}

/** What the path of each of its entries starts with. */
export const entryPrefix = ({ path }: FolderVisit): string => (path.endsWith(sep) ? path : path + sep);

export function putEntry(visit: FolderVisit, name: string, entry: TreeNode | undefined): void {
  const entries = visit.isCopy ? (visit.entries as Map<string, TreeNode | undefined>) : new Map(visit.entries);
  if (entry) entries.set(name, entry);
  else entries.delete(name);
  visit.entries = entries;
  visit.isCopy = true;
}

export function finishVisit({ prior, isCopy, stats, isSettled, rulesId, entries }: FolderVisit): TreeNode {
  if (prior && !isCopy) return prior;
  const state = { kind: 'folder', mode: modeOf(stats) } as const;
  return {
    type: 'folder',
    state,
    stamp: stampOf(stats),
    isSettled,
    rules: rulesId,
    entries: entries as FolderNode['entries'],
  };
}
