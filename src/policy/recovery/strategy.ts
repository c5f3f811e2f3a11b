import type {
  Adaptations,
  CompactionStage,
  Failure,
  FailureCategory,
  RecoveryBudget,
  RecoveryDecision,
} from '../../core/failure.ts';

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
    /** Oldest first, where the failure may be theirs. */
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
  /** A random number from 0 to 1. */
  readonly jitter: number;
}

/** `decide` changes nothing. It gives undefined where it can't help, and the next strategy is asked. */
export interface Strategy {
  readonly name: string;
  readonly handles: readonly FailureCategory[];
  decide(situation: RecoveryContext): RecoveryDecision | undefined;
}

/** A stated delay past this isn't waited out. */
export const LONGEST_WAIT_MS = 15 * 60_000;
