export type Outcome = 'completed' | 'failed' | 'paused' | 'stopped' | 'lost';

/** A call that waits for a person's word. */
export interface PendingCall {
  id: string;
  tool: string;
  /** As the model gave them. An approval holds for exactly these. */
  args: unknown;
  summary: string;
  /** Set where a subagent makes the call: its path from the root. */
  agent?: string;
  preview?: string;
}

/** What a paused run needs from a person. */
export interface PauseRequest {
  kind: 'approval' | 'clarification' | 'guidance' | 'credentials' | 'retry_choice' | 'conflict' | 'continue_after_fix';
  severity: 'info' | 'warning' | 'critical';
  /** What happened, and what is safe. */
  message: string;
  /** Ways to go on. `resume` holds the options to resume with. */
  actions: { label: string; resume: { approve?: true; deny?: true; answer?: string } }[];
  /** `wait`: it stays pending for good. `deny`: past `expiresAt` it can no longer be approved. */
  onTimeout: 'wait' | 'deny';
  expiresAt?: number;
  calls?: PendingCall[];
  /** For `changed_checks`: what the task changed in the checks, as a unified diff. */
  diff?: string;
  /** The answers that a question suggests. */
  choices?: string[];
}

export interface Pause {
  reason: string;
  request: PauseRequest;
  /** How the files that the pending batch will change, or the changed checks, looked. */
  files?: Record<string, string>;
  /** Fingerprints of the tools that it calls. */
  tools?: Record<string, string>;
  /** For `in_doubt` about a business key: the attempt that is in doubt. A word holds for no later one. */
  holder?: string;
  /** For `cost_limit`: what had been spent, from which the limit counts afresh. */
  spentUsd?: number;
}
