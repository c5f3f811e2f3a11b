// What a recovery strategy sees and decides, and which models it can turn to.

import type {
  Adaptations,
  CompactionStage,
  Failure,
  FailureCategory,
  RecoveryBudget,
  RecoveryDecision,
} from '../../core/failure.ts';
import type { Model } from '../../core/ports/model.ts';
import { runOf, type SessionState } from '../../core/state.ts';

export interface SentImage {
  /** For `droppedImages`. */
  readonly id: string;
  /** 0 where the stored image is lost. */
  readonly bytes: number;
  /** Its longer side, in pixels. */
  readonly side: number;
  /** No reply has followed it yet. */
  readonly isNew: boolean;
}

/** All that a decision may depend on. */
export interface RecoveryContext {
  readonly failure: Failure;
  readonly budget: RecoveryBudget;
  /** The decisions about this model or tool since the last good reply, oldest first. */
  readonly tried: readonly RecoveryDecision[];
  readonly route: {
    /** The next key of the pool that is worth trying. */
    readonly spareKey?: number;
    /** The other models that aren't cooling down, in order. */
    readonly spareModels: readonly { readonly name: string; readonly contextWindow: number }[];
    readonly adaptations: Adaptations;
  };
  /** The request that failed. Absent where a tool or the system did. */
  readonly request?: {
    readonly tokens: number;
    readonly hasImages: boolean;
    /** The images that were sent, oldest first. Present only where they may have caused the failure. */
    readonly images?: readonly SentImage[];
    readonly hasNativeTools: boolean;
    readonly hasReplies: boolean;
    readonly hasReasoning: boolean;
    readonly thinks: boolean;
    readonly stallTimeoutMs: number;
    /** The next stage of compaction that would make it smaller. */
    readonly compression?: CompactionStage;
  };
  /** The deferred tools that the model called without having seen them. */
  readonly undisclosed: readonly string[];
  /** Until the deadline, where there is one. */
  readonly timeLeftMs?: number;
  /** The longest stated delay that is waited out. */
  readonly maxWaitMs: number;
  /** A random number from 0 to 1. */
  readonly jitter: number;
}

/** `decide` changes nothing. It gives undefined where it can't help, and the next strategy is asked. */
export interface Strategy {
  readonly name: string;
  readonly handles: readonly FailureCategory[];
  decide(situation: RecoveryContext): RecoveryDecision | undefined;
}

// Which model and key a request goes to.

export type Models = readonly [Model, ...Model[]];

/**
 * The first model that isn't cooling down. After a failover the new model is kept until it replies, so that two failing
 * models don't alternate.
 */
export function activeModel(state: SessionState, models: Models, nowMs: number): Model {
  // There has been no failover from the first model, as when a resume has just chosen it.
  if (!state.route.coolingUntil.has(models[0].name)) return models[0];
  const latest = runOf(state).streak.findLast(({ failure }) => failure.source === 'model');
  const held = latest?.decision.action === 'failover' ? latest.decision.model : latest?.failure.model;
  const named = (name: string | undefined): Model | undefined => models.find((model) => model.name === name);
  return named(held) ?? readyModels(state, models, nowMs)[0] ?? named(state.route.fallback) ?? models[0];
}

export function readyModels({ route }: SessionState, models: Models, nowMs: number): Model[] {
  return models.filter((model) => (route.coolingUntil.get(model.name) ?? 0) <= nowMs);
}

export function activeKey({ route }: SessionState, model: Model): number {
  return (route.keys.get(model.provider)?.current ?? 0) % Math.max(1, model.keyCount);
}

/** The next key to try. A rejected key is never tried again. Rate-limited keys are each tried once before waiting. */
export function spareKey(state: SessionState, model: Model, failure: Failure): number | undefined {
  const current = activeKey(state, model);
  const rejected = state.route.keys.get(model.provider)?.rejected;
  const rotations = runOf(state).streak.filter(
    (entry) => entry.decision.action === 'rotate' && entry.failure.provider === model.provider,
  );
  if (failure.recoverability === 'transient' && rotations.length >= model.keyCount - 1) return undefined;
  for (let ahead = 1; ahead < model.keyCount; ahead++) {
    const key = (current + ahead) % model.keyCount;
    if (!rejected?.has(key)) return key;
  }
  return undefined;
}
