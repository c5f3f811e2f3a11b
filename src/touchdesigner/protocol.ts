// The requests and responses of the bridge. touchdesigner/bridge/server.py implements the same routes.

import type { Damage, UndoReport } from '../core/ports/target.ts';
import type { Json, JsonObject } from '../util/json.ts';

export interface BridgeStep {
  action: string;
  args: object;
}

/** One tool call. Either all of its steps take effect or none does. */
export interface BridgeCall {
  id: string;
  steps: BridgeStep[];
  allowErrors: boolean;
}

export type BridgeResult = { values: Json[] } | { error: string } | { skipped: true };

/** An operator as a flat table, with keys such as `par opacity`, `inputs` and `text`. Defaults are left out. */
export type OperatorFields = JsonObject & { path: string };

export interface OperatorChange {
  before: OperatorFields | null;
  after: OperatorFields | null;
  /** Errors near the operator that existed before the change, and so aren't blamed on it. */
  known: string[];
  /** What the bridge needs to restore the operator, if it was deleted. */
  snapshot: string | null;
  /** It changed while a script ran, so it may be the user's work. An undo asks before reverting it. */
  scripted: boolean;
  /** Belay created it, and the user edited it between two batches. */
  adopted?: boolean;
  /** Changes to its position, size, viewer and sequence lengths. They are reverted, but never count as a user's edit. */
  extras?: { before: JsonObject; after: JsonObject };
}

export interface BridgeTransaction {
  results: Record<string, BridgeResult>;
  /** The changes that remain after any rollback. */
  changes: OperatorChange[];
  damage: Damage[];
  notices: string[];
  rollback?: 'reverted' | 'failed' | 'impossible';
}

/** `lost` means that the bridge can't tell whether the batch was applied, and gives the reason. */
export type BatchResponse = BridgeTransaction | { lost: string };

export interface BridgeRules {
  protect: string[];
  rollback: boolean;
}

export interface BridgeFinding {
  title: string;
  holds: boolean;
  seen: string;
}

/** Maps each route to its request and response. */
export interface BridgeRoutes {
  hello: [Record<string, never>, { instance: string; playing: boolean }];
  read: [{ calls: BridgeCall[] }, Pick<BridgeTransaction, 'results'>];
  batch: [{ id: string; instance: string; calls: BridgeCall[] } & BridgeRules, BatchResponse];
  undo: [{ changes: OperatorChange[]; id?: string }, { changes: OperatorChange[]; conflicts: UndoReport['conflicts'] }];
  regressions: [{ changes: OperatorChange[] } & BridgeRules, Damage[]];
  fingerprints: [{ paths: readonly string[]; earlier: readonly string[] }, string[]];
  doctor: [{ scratch: string; macros: BridgeCall[] }, { app: string; findings: BridgeFinding[] }];
  doctor_start_loop: [{ scratch: string; macro: BridgeCall }, { cooks: number }];
  doctor_check_loop: [{ scratch: string; cooks: number }, BridgeFinding];
  pause: [Record<string, never>, { wasPlaying: boolean; pauseMs: number }];
}
