// Removing old sessions, and what only they needed. For Belay's own faces.
import type { Store } from '../core/ports/store.ts';
import { treesIn } from './sessions.ts';
import { inWorld, type Place } from './world.ts';

/** A blob this young may belong to a run that hasn't journaled it yet. */
const YOUNG_BLOB_MS = 3_600_000;

/** A tree goes whole, and only once its last run has ended. What that frees is known only by doing it. */
export function prune(
  place: Place,
  { olderThanMs, dryRun }: { olderThanMs: number; dryRun: boolean },
): Promise<{ sessions: string[]; kept: string[]; freed?: { blobs: number; bytes: number } }> {
  return inWorld(place, async ({ store, now }) => {
    const before = now() - olderThanMs;
    const trees = await treesIn(store);
    const sessions: string[] = [];
    const kept: string[] = [];
    for (const { row, members } of trees.filter((tree) => tree.row.updatedAt <= before)) {
      const hasEnded = row.state === 'completed' || row.state === 'failed';
      const isRemoved = hasEnded && (dryRun || (await removeTree(store, [...members.keys()])));
      (isRemoved ? sessions : kept).push(row.session);
    }
    if (dryRun) return { sessions, kept };

    const isAnyRunning = (await Promise.all((await store.sessions()).map((id) => store.owner(id)))).some(Boolean);
    const swept = await store.sweep(isAnyRunning ? now() - YOUNG_BLOB_MS : now());
    const { pruneSnapshots } = await import('../targets/workspace/guards/prune.ts');
    const cached = await pruneSnapshots(place.home, isAnyRunning ? Math.min(before, now() - YOUNG_BLOB_MS) : before);
    return { sessions, kept, freed: { blobs: swept.blobs, bytes: swept.bytes + cached } };
  });
}

/** The root goes first: if it has come alive meanwhile, nothing is removed. */
async function removeTree(store: Store, members: readonly string[]): Promise<boolean> {
  for (const session of members) if (!(await store.remove(session))) return false;
  return true;
}
