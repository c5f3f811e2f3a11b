// The types of the server's responses and events, as docs/web.md describes them. The page imports them too.

import type { Evidence } from '../app/review-types.ts';
import type { Entry } from '../core/events.ts';
import type { PauseRequest } from '../core/outcome.ts';
import type { Capability } from '../core/ports/knowledge.ts';
import type { Download } from '../core/ports/model.ts';
import type { OutsideEffect } from '../session/cut.ts';
import type { SessionStatus, SubagentStatus } from '../session/follower.ts';
import type { Intervention } from './interventions.ts';

export const MAX_ATTACHMENTS = 10;

export type Auth = 'open' | 'token';

export interface Overview {
  auth: Auth;
  dir: string;
  /** Null until there is a key. */
  model: string | null;
  /** The providers for which a key would let a run start. Empty where none is missing. */
  needsKey: string[];
  providers: string[];
  /** Set while a run waits for the embedded model, or its engine, to be fetched and loaded. */
  download?: Download;
}

export interface Prompts {
  capabilities: Capability[];
  commands: { name: string; description: string; argumentHint: string }[];
}

export interface Status extends SessionStatus {
  /** Whether this server runs it, and so can stream its replies. */
  here: boolean;
  /** The user's messages that wait in the inbox. An entry that delivers one names its `id`. */
  messages: { id: string; text: string }[];
}

export interface StartedRun {
  session: string;
  /** Set if a resume did nothing, because the run is still waiting for an answer to this request. */
  request?: PauseRequest;
}

/** Part of the reply that the model is writing. Without `append`, it replaces the earlier parts. */
interface DraftDelta {
  text: string;
  reasoning: string;
  append: boolean;
}

/** The last lines of the command that is running. Both are empty once it has ended. */
export interface LiveOutput {
  id: string;
  text: string;
}

export type AgentUpdate = SubagentStatus & { marks: Intervention[] };

export type FeedEvent =
  | { event: 'entry'; data: Entry }
  | { event: 'status'; data: Status }
  | { event: 'agent'; data: AgentUpdate }
  | { event: 'draft'; data: DraftDelta }
  | { event: 'output'; data: LiveOutput }
  | { event: 'error'; data: { error: string } };

export interface Reverted {
  reverted: string[];
  /** What was not reverted, and why. */
  conflicts: { path: string; reason: string }[];
  /** After `commands: "ask"`: what changed during a command. Nothing has been reverted yet. */
  choose?: string[];
  /** The conflicts that are files which the request chose to keep. */
  kept?: string[];
  /** Of a rewind: the later calls that may have had effects outside the workspace. */
  effects?: OutsideEffect[];
}

export interface ReviewFacts extends Evidence {
  /** To send back with a merge or a discard. */
  revision: number;
}

export interface Models {
  model: string | null;
  /** The default model of each provider that has a key. */
  offered: string[];
  keys: { provider: string; isSaved: boolean; variable?: string }[];
  /** With `?session=ID`: the model of that session's last run. */
  ofSession?: string;
}

export interface SavedKey {
  /** The environment variable that comes first. */
  overridden?: string;
}
