// Describes a failure of a model, a tool or Belay itself, and the decision on how to recover from it.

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
  | ModelCategory
  | 'agent_exited'
  | 'agent_protocol'
  | 'tool_error'
  | 'tool_unreachable'
  | 'tool_undisclosed'
  | 'storage'
  | 'internal';

export interface Failure {
  readonly source: 'model' | 'tool' | 'system';
  readonly category: FailureCategory;
  /** What would help: time, a changed request, a person, or nothing. */
  readonly recoverability: 'transient' | 'repairable' | 'needs_person' | 'fatal';
  /** What side effects the failed attempt may have had. */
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
  /** For `content_filter`: true if the model itself declined, rather than its provider blocking the request. */
  readonly isRefusal?: boolean;
  readonly provider?: string;
  readonly model?: string;
  readonly tool?: string;
}

/** How much more recovery may try before the run pauses for the user. A good reply resets it. */
export interface RecoveryBudget {
  readonly attemptsLeft: number;
  readonly retriesLeft: number;
  readonly rotationsLeft: number;
  readonly failoversLeft: number;
}

/** Changes to the requests for one model, which work around its earlier failures. */
export interface Adaptations {
  /** Leaves out every image so far. `droppedImages` names single ones. */
  readonly dropImages?: boolean;
  readonly droppedImages?: readonly string[];
  /** `padded` gives every earlier reply a reasoning field, `stripped` leaves reasoning out, `off` stops thinking too. */
  readonly thinking?: 'padded' | 'stripped' | 'off';
  /** Tools, calls and results are sent as text, for a model without native tool calls. */
  readonly textTools?: boolean;
  /** User text, such as a status block, joins the message before it, for a model that needs alternating roles. */
  readonly tailInResult?: boolean;
  readonly contextWindow?: number;
  readonly stallTimeoutMs?: number;
}

/**
 * From mildest to harshest: shorten old results, have a model summarise old turns, or drop them for a plain summary.
 */
export type CompactionStage = 'trim' | 'summarise' | 'cut';

/**
 * `retry` repeats the attempt and `transform` changes the request first. `failover` switches to another model and
 * `rotate` to another key. `pause` waits for the user, and `halt` fails the run.
 */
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
