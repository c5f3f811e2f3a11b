// A long journal's state up to some entry, kept so that a look at the session needn't parse all of it. No run starts
// from one, and the store gives one back only while the entries behind it are unchanged, so it never hides damage.
import type { Store } from '../core/ports/store.ts';
import { openBatchOf, runOf, type SessionState } from '../core/state.ts';

/** A fingerprint of the fold's source, which a test keeps current: no Belay reads a state that another has folded. */
export const FOLD_EDITION = 'd1df1a815e793bf2';

const LEAST_GAP_ENTRIES = 1000;

/** The gaps grow with the journal, as each bookmark takes a pass over its bytes. */
export function isStateCacheDue(seq: number, lastSeq: number): boolean {
  return seq - lastSeq >= Math.max(LEAST_GAP_ENTRIES, seq / 8);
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

/** What the steps said is needed only to carry on. The last one keeps its place, as it parts old messages from new. */
function withoutSteps(state: SessionState): SessionState {
  const last = state.turns.findLast((turn) => turn.kind === 'step');
  return {
    ...state,
    runs: state.runs.map((run) => ({ ...run, batch: undefined })),
    turns: state.turns
      .filter((turn) => turn.kind === 'input' || turn === last)
      .map((turn) => (turn.kind === 'step' ? { ...turn, parts: [], slots: [] } : turn)),
    memos: new Map(),
  };
}
