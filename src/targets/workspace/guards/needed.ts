import type { Json } from '../../../core/json.ts';
import type { Note } from './transact.ts';
import { snapshotOfMemo } from './watches.ts';

/** The folders whose snapshots an open run would load on a resume or an undo: those of its batch and of its watches. */
export function rootsNeeded(batchNotes: readonly Json[], memos: ReadonlyMap<string, string>): string[] {
  const baselines = (batchNotes as readonly Note[]).map((note) =>
    note.kind === 'baseline' ? note.baseline.snapshot : undefined,
  );
  const watched = [...memos].map(([key, value]) => snapshotOfMemo(key, value));
  return [...baselines, ...watched].flatMap((snapshot) => snapshot?.trees.map(({ root }) => root) ?? []);
}
