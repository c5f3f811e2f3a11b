import { openRunOf, type SessionState } from '../../core/state.ts';
import type { Json } from '../../util/json.ts';
import type { Baseline } from './batch.ts';
import type { TransactionNote } from './transaction.ts';
import { snapshotOfMemo } from './watches.ts';

/** The folders whose snapshots a resume or an undo would load: those of an open batch or check, and of watches. */
export function rootsNeeded(state: SessionState): string[] {
  const run = openRunOf(state);
  const notes: readonly Json[] = run?.batch?.transaction?.notes ?? [];
  const snapshots = [
    ...(notes as readonly TransactionNote[]).map((note) =>
      note.kind === 'baseline' ? note.baseline.snapshot : undefined,
    ),
    (run?.check?.baseline as Baseline | undefined)?.snapshot,
    ...[...state.memos].map(([key, value]) => snapshotOfMemo(key, value)),
  ];
  return snapshots.flatMap((snapshot) => snapshot?.trees.map(({ root }) => root) ?? []);
}
