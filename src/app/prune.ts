// Deletes old sessions, and the blobs and snapshots that only they needed.

import { type StoreLocation, withServices } from '../api/services.ts';
import { BelayError } from '../core/errors.ts';
import type { Store } from '../core/ports/store.ts';
import { LOCAL_STORES } from '../core/store-choice.ts';
import { readSessionTree, readTreeSummary } from '../session/read-tree.ts';
import { SummaryIndex } from '../session/summary-index.ts';
import { pruneSnapshots } from '../workspace/changes/prune.ts';
import { rootsNeeded } from '../workspace/changes/stored.ts';
import { pruneScratch } from '../workspace/scratch.ts';
import { isConnected } from './connected-sessions.ts';
import { type ListedTree, listTrees } from './sessions.ts';
import { isWorktreeClosed } from './worktree-record.ts';
import { hasUnmergedWork, pruneWorktrees } from './worktree-sessions.ts';

/** A blob or a snapshot this young may belong to a run that hasn't journaled it yet. */
const GRACE_MS = 3_600_000;

interface Pruned {
  sessions: string[];
  kept: string[];
  /** These can't be read, so they stay, with all that they name. */
  damaged: string[];
  /** These stay, as their worktrees hold work that wasn't merged. */
  unmerged: string[];
  freed?: { blobs: number; bytes: number };
}

/**
 * Deletes a session together with its subagents, and only if its last run has ended. A dry run can't tell how much
 * space that would free.
 */
export function prune(
  place: StoreLocation,
  { olderThanMs, dryRun }: { olderThanMs: number; dryRun: boolean },
): Promise<Pruned> {
  return withServices(place, async ({ store, now }) => {
    const before = now() - olderThanMs;
    const trees = await listTrees(store);
    const sessions: string[] = [];
    const kept: string[] = [];
    const unmerged: string[] = [];
    const folders = new Set<string>();
    const damaged = trees.flatMap(({ row }) => (row.state === 'unreadable' ? row.session : []));
    // The snapshots go first, as that needs no room on the disk and makes some.
    const cached = dryRun ? 0 : await pruneSharedSnapshots(place, before, now());
    for (const { row, members } of trees.filter(({ row }) => row.state !== 'unreadable' && row.updatedAt <= before)) {
      const isOver = row.state === 'completed' || row.state === 'failed' || isWorktreeClosed(place, row.session);
      const hasEnded = isOver && !isConnected(place.home, row.session);
      if (hasEnded && (await hasUnmergedWork(place, row.session))) {
        unmerged.push(row.session);
        continue;
      }
      if (hasEnded && !dryRun) for (const folder of await foldersOf(store, row.session)) folders.add(folder);
      const isRemoved = hasEnded && (dryRun || (await removeTree(store, [...members.keys()])));
      (isRemoved ? sessions : kept).push(row.session);
    }
    if (dryRun) return { sessions, kept, damaged, unmerged };
    await pruneWorktrees(place, sessions, now());
    await removeOrphans(store, trees);
    await pruneScratchFolders(place, folders, before);

    // A session that has just gone may have been the last to need a snapshot.
    const released = sessions.length > 0 ? await pruneSharedSnapshots(place, before, now()) : 0;
    // The sweep goes last, as it needs room for a copy of the database.
    const swept = await store.sweep((await isAnyRunning(store)) ? now() - GRACE_MS : now()).catch((error) => {
      if (!(error instanceof BelayError)) throw error;
      const done = `Sessions removed: ${sessions.length}. Their text may be on the disk until prune is run again.`;
      throw new BelayError(error.code, `${error.message} ${done}`, { cause: error });
    });
    // Removing a session has deleted the index of summaries, which held its title. Listing writes it anew.
    if (store.summaries) await new SummaryIndex(store, store.summaries).list();
    return { sessions, kept, damaged, unmerged, freed: { blobs: swept.blobs, bytes: swept.bytes + cached + released } };
  });
}

/** The root is removed first, so if a process has resumed it in the meantime, nothing is removed. */
async function removeTree(store: Store, members: readonly string[]): Promise<boolean> {
  for (const session of members) if (!(await store.remove(session))) return false;
  return true;
}

/** Removes the subagents whose root is gone, as a prune that was killed leaves them. */
async function removeOrphans(store: Store, trees: readonly ListedTree[]): Promise<void> {
  const listed = new Set(trees.flatMap(({ row, members }) => [row.session, ...members.keys()]));
  const stored = new Set(await store.sessions());
  for (const session of [...stored].filter((id) => !listed.has(id))) {
    const { lineage } = (await readTreeSummary(store, session)).root;
    if (lineage && !stored.has(lineage.root)) await store.remove(session);
  }
}

async function foldersOf(store: Store, session: string): Promise<string[]> {
  const { root } = await readTreeSummary(store, session);
  return root.runs.flatMap(({ ownership }) => ownership.target?.location ?? []);
}

/** A workspace's sessions share its scratch folder, so that is left alone while one of them may still go on. */
async function pruneScratchFolders(
  { home, store: own }: StoreLocation,
  folders: Set<string>,
  beforeMs: number,
): Promise<void> {
  if (folders.size === 0) return;
  try {
    for (const choice of new Set([own, ...LOCAL_STORES])) {
      await withServices({ home, store: choice }, async ({ store }) => {
        for (const { row } of await listTrees(store)) {
          if (row.state === 'unreadable' || (row.state === 'completed' && !isConnected(home, row.session))) continue;
          for (const folder of await foldersOf(store, row.session)) folders.delete(folder);
        }
      });
    }
  } catch (error) {
    if (error instanceof BelayError) return;
    throw error;
  }
  for (const folder of folders) pruneScratch(folder, beforeMs);
}

async function isAnyRunning(store: Store): Promise<boolean> {
  return (await Promise.all((await store.sessions()).map((id) => store.owner(id)))).some(Boolean);
}

/** All stores in a home share its snapshots, so one is deleted only if no run in any of them needs it. */
async function pruneSharedSnapshots(
  { home, store: own }: StoreLocation,
  beforeMs: number,
  nowMs: number,
): Promise<number> {
  let unusedSinceMs = beforeMs;
  const keptRoots: string[] = [];
  try {
    for (const choice of new Set([own, ...LOCAL_STORES])) {
      await withServices({ home, store: choice }, async ({ store }) => {
        if (await isAnyRunning(store)) unusedSinceMs = Math.min(unusedSinceMs, nowMs - GRACE_MS);
        keptRoots.push(...(await rootsOfOpenRuns(store)));
      });
    }
  } catch (error) {
    // If a store can't be read, its runs might need any snapshot, so all are kept.
    if (error instanceof BelayError) return 0;
    throw error;
  }
  return pruneSnapshots(home, unusedSinceMs, keptRoots);
}

async function rootsOfOpenRuns(store: Store): Promise<string[]> {
  const roots: string[] = [];
  for (const { row } of await listTrees(store)) {
    if (row.state === 'completed' || row.state === 'unreadable') continue;
    // The whole journal, as a cached state lacks the memos in which format 1 kept its watches.
    for (const state of (await readSessionTree(store, row.session)).sessions.values()) {
      roots.push(...rootsNeeded(state));
    }
  }
  return roots;
}
