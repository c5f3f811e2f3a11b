export type Outcome = 'completed' | 'failed' | 'paused' | 'stopped' | 'lost';

/** A call that waits for a person's word. */
export interface PendingCall {
  /** Names it in `resume`'s `approve` and `deny`. */
  id: string;
  tool: string;
  /** As the model gave them. An approval holds for exactly these. */
  args: unknown;
  summary: string;
  /** Set where a subagent makes the call: its path from the root. */
  agent?: string;
  preview?: string;
}

export interface Decisions {
  /** The ids of the calls to approve. `true` is all that wait, and is refused once the run has had an approval answered. */
  approve?: boolean | readonly string[];
  /** Likewise those to deny, or the question to decline. A call that is in neither list goes on waiting. */
  deny?: boolean | readonly string[];
}

/** What a paused run needs from a person. */
export interface PauseRequest {
  kind: 'approval' | 'clarification' | 'guidance' | 'credentials' | 'retry_choice' | 'conflict' | 'continue_after_fix';
  severity: 'info' | 'warning' | 'critical';
  /** What happened, and what is safe. */
  message: string;
  /** Ways to go on. `resume` holds the options to resume with. */
  actions: { label: string; resume: Decisions & { answer?: string } }[];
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

/** For a front end that knows which request is meant: turns a bare `true` into the ids of that request. */
export function decisionsOn(request: PauseRequest | undefined, { approve, deny }: Decisions): Decisions {
  const idsTo = (choice: keyof Decisions): Decisions['approve'] =>
    request?.actions.find(({ resume }) => resume[choice])?.resume[choice];
  return {
    approve: approve === true ? idsTo('approve') : approve,
    // With nothing to deny, `true` keeps its other meaning: it takes back approvals.
    deny: deny === true ? (idsTo('deny') ?? true) : deny,
  };
}
