// A failure as a value, and the decision that is taken about it.

export const MODEL_CATEGORIES = [
  'rate_limit',
  'overloaded',
  'server_error',
  'network',
  'stall',
  'auth',
  'billing',
  'context_overflow',
  'payload_too_large',
  'image_rejected',
  'thinking_format',
  'tools_unsupported',
  'model_not_found',
  'content_filter',
  'bad_request',
  'message_order',
  'empty_reply',
  'reply_too_large',
  'repetition',
] as const;

export type ModelCategory = (typeof MODEL_CATEGORIES)[number];

export type FailureCategory =
  ModelCategory | 'tool_error' | 'tool_unreachable' | 'tool_undisclosed' | 'storage' | 'internal';

export interface Failure {
  readonly source: 'model' | 'tool' | 'system';
  readonly category: FailureCategory;
  /** What would help: time, a changed request, a person, or nothing. */
  readonly recoverability: 'transient' | 'repairable' | 'needs_person' | 'fatal';
  /** What the failed attempt may have done to the world. */
  readonly sideEffect: 'none' | 'partial' | 'unknown';
  readonly message: string;
  /** Counts from 1 since the last good reply. */
  readonly attempt: number;
  readonly status?: number;
  /** How long the provider asked us to wait. */
  readonly retryAfterMs?: number;
  /** The most tokens that the provider says it takes. */
  readonly tokenLimit?: number;
  /** For `thinking_format`: reasoning was `missing`, was sent and `rejected`, or thinking is `unsupported`. */
  readonly thinking?: 'missing' | 'rejected' | 'unsupported';
  /** For `content_filter`: the model itself declined, where otherwise its provider stopped the request. */
  readonly isRefusal?: boolean;
  readonly provider?: string;
  readonly model?: string;
  readonly tool?: string;
}

/** What is left to spend before a person is asked. A good reply refills it. */
export interface RecoveryBudget {
  readonly attemptsLeft: number;
  readonly retriesLeft: number;
  readonly rotationsLeft: number;
  readonly failoversLeft: number;
}

/** How requests to one model are changed, from what its failures have shown. */
export interface Adaptations {
  /** Leaves out every image so far. `droppedImages` names single ones. */
  readonly dropImages?: boolean;
  readonly droppedImages?: readonly string[];
  /** `padded` gives every earlier reply a reasoning field, `stripped` leaves reasoning out, `off` stops thinking too. */
  readonly thinking?: 'padded' | 'stripped' | 'off';
  readonly textTools?: boolean;
  readonly tailInResult?: boolean;
  readonly contextWindow?: number;
  readonly stallTimeoutMs?: number;
}

export type CompactionStage = 'trim' | 'summarise' | 'cut';

export type RecoveryDecision = { readonly reason: string } & (
  | { readonly action: 'retry'; readonly waitMs: number; readonly adapt?: Adaptations }
  | {
      readonly action: 'transform';
      readonly adapt?: Adaptations;
      readonly compress?: CompactionStage;
      readonly disclose?: readonly string[];
      /** A message for the model. */
      readonly nudge?: string;
    }
  | { readonly action: 'failover'; readonly model: string; readonly cooldownMs: number }
  | { readonly action: 'rotate'; readonly key: number }
  | { readonly action: 'pause'; readonly as: FailureCategory | 'recovery_budget' | 'deadline' }
  | { readonly action: 'halt' }
);
