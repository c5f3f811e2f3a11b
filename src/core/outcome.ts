// How a run ends or pauses, and the decisions with which the user answers a pause.

/** `lost`: the run was still open when a new one began in its session. */
export type Outcome = 'completed' | 'failed' | 'paused' | 'stopped' | 'lost';

/** A call that waits for the user's decision. */
export interface PendingCall {
  /** Names it in `resume`'s `approve` and `deny`. */
  id: string;
  tool: string;
  /** As the model gave them. An approval holds for exactly these. */
  args: unknown;
  summary: string;
  /** The path from the root of the subagent that makes the call, if one does. */
  agent?: string;
  preview?: string;
  /** It asks to run outside the sandbox. */
  leavesSandbox?: true;
  /** The same call was cut off earlier, and may have had its effect. */
  repeatsInterrupted?: boolean;
  /** It asks to reach these hosts. */
  hosts?: readonly string[];
  /** Past this time it can no longer be approved. Each agent's calls have their own. */
  expiresAt?: number;
  /** What the answer "always" would save. Absent in the library, and where no rule covers just this call. */
  always?: ProjectRules;
}

/** Rules that the user's own settings hold for one project. */
export interface ProjectRules {
  allow?: string[];
  allowHost?: string[];
}

export interface Decisions {
  /**
   * The ids of the calls to approve. `true` approves all that wait, but is refused once any approval of the run has
   * been answered, since it may be that answer arriving twice.
   */
  approve?: boolean | readonly string[];
  /** The same for calls to deny, or a question to decline. A call that is in neither list keeps waiting. */
  deny?: boolean | readonly string[];
}

/** What a paused run needs from a person. */
export interface PauseRequest {
  kind: 'approval' | 'clarification' | 'guidance' | 'credentials' | 'retry_choice' | 'conflict' | 'continue_after_fix';
  severity: 'info' | 'warning' | 'critical';
  /** What happened, and what is safe. */
  message: string;
  /** Ways to go on. `resume` holds the options to resume with. */
  actions: { label: string; resume: Decisions & { answer?: string; always?: true } }[];
  /** `wait`: it stays pending for good. `deny`: past `expiresAt` it can no longer be approved. */
  onTimeout: 'wait' | 'deny';
  expiresAt?: number;
  calls?: PendingCall[];
  /** For `changed_checks`: what the task changed in the checks, as a unified diff. */
  diff?: string;
  /** The answers that a question suggests. */
  choices?: string[];
}

/** A pause as it is journaled: the request to the user, and what a resume must check before it continues. */
export interface Pause {
  reason: string;
  request: PauseRequest;
  /** Fingerprints, by path, of the files that the pending batch will change, or of the changed checks. */
  files?: Record<string, string>;
  /** Fingerprints, by name, of the tools that the pending batch calls. */
  tools?: Record<string, string>;
  /**
   * For `in_doubt` about a business key: the attempt whose effect is unknown. The user's decision covers only that one.
   */
  holder?: string;
  /** For `cost_limit`: what had been spent. After a resume the limit counts from there. */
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
