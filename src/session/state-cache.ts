// The state cache: a long session's state up to some entry, saved so that listing or inspecting it needn't parse the
// whole journal. A run never starts from it. The store returns it only while the entries that it covers are unchanged,
// so it can't hide a damaged journal.
import type { Store } from '../core/ports/store.ts';
import { openBatchOf, runOf, type SessionState } from '../core/state.ts';

/** A hash of the fold's source, kept current by a test. A cache that a different fold wrote is ignored. */
export const FOLD_EDITION = 'd9ab5fbbdca50638';

const MIN_GAP_ENTRIES = 1000;

/** Writing the cache takes a pass over the whole journal, so it is written less often as the journal grows. */
export function isStateCacheDue(seq: number, lastSeq: number): boolean {
  return seq - lastSeq >= Math.max(MIN_GAP_ENTRIES, seq / 8);
}

export async function readStateCache({ stateCache }: Store, session: string): Promise<SessionState | undefined> {
  const bytes = await stateCache?.read(session, edition());
  return bytes && (await import('node:v8')).deserialize(bytes);
}

export async function writeStateCache({ stateCache }: Store, state: SessionState): Promise<void> {
  if (openBatchOf(runOf(state))) return;
  const { serialize } = await import('node:v8');
  await stateCache?.write(state.id, edition(), state.seq, serialize(withoutSteps(state)));
}

/** An older Node can't read what a newer one has serialised. */
function edition(): string {
  return `${FOLD_EDITION} ${process.versions.v8}`;
}

/**
 * Drops the steps' content, which only a run needs. The last step stays, emptied, as it separates old messages from
 * new.
 */
function withoutSteps(state: SessionState): SessionState {
  const last = state.turns.findLast((turn) => turn.kind === 'step');
  return {
    ...state,
    runs: state.runs.map((run) => ({ ...run, batch: undefined })),
    turns: state.turns
      .filter((turn) => turn.kind === 'input' || turn === last)
      .map((turn) => (turn.kind === 'step' ? { ...turn, parts: [], slots: [] } : turn)),
    memos: new Map(),
    savepoints: new Map(),
  };
}
