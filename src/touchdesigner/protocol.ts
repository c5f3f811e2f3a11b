// What Belay and the bridge say to each other. touchdesigner/bridge/server.py lists the same routes.

import type { Damage, UndoReport } from '../core/ports/target.ts';
import type { Json, JsonObject } from '../util/json.ts';

export interface BridgeStep {
  action: string;
  args: object;
}

/** Its steps happen together or not at all. */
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
  /** The faults around it that were there before. */
  known: string[];
  /** Brings back one that was deleted. */
  snapshot: string | null;
  scripted: boolean;
  /** Belay made it, and a person changed it between two batches. */
  adopted?: boolean;
}

export interface BridgeTransaction {
  results: Record<string, BridgeResult>;
  /** What stays changed. */
  changes: OperatorChange[];
  damage: Damage[];
  notices: string[];
  rollback?: 'reverted' | 'failed' | 'impossible';
}

/** `lost`: why nobody can tell what became of the batch. */
export type BatchAnswer = BridgeTransaction | { lost: string };

export interface BridgeRules {
  protect: string[];
  rollback: boolean;
}

export interface BridgeFinding {
  title: string;
  holds: boolean;
  seen: string;
}

/** From each route to its request and its answer. */
export interface BridgeRoutes {
  hello: [Record<string, never>, { instance: string; playing: boolean }];
  read: [{ calls: BridgeCall[] }, Pick<BridgeTransaction, 'results'>];
  batch: [{ id: string; instance: string; calls: BridgeCall[] } & BridgeRules, BatchAnswer];
  undo: [{ changes: OperatorChange[] }, { changes: OperatorChange[]; conflicts: UndoReport['conflicts'] }];
  regressions: [{ changes: OperatorChange[] } & BridgeRules, Damage[]];
  fingerprints: [{ paths: readonly string[] }, string[]];
  doctor: [{ scratch: string; macros: BridgeCall[] }, { app: string; findings: BridgeFinding[] }];
  pause: [Record<string, never>, { wasPlaying: boolean; pauseMs: number }];
}
