// The inbox: how any process reaches a running session. Only the holder of a lease may write to a journal, so other
// processes leave a notice here, and whoever drives the session acts on it. `Notice` is a stored format.

import type { Notification } from './notifier.ts';

/** The inbox of each root session, which serves its subagents too. It needs no lease. */
export interface Inbox {
  /**
   * Durable once it resolves. It replaces an earlier notice of the same kind with the same `id` or `session`, and
   * keeps that one's place in the order, so posting twice does no harm.
   */
  post(root: string, notice: Notice): Promise<void>;
  /** Does nothing if the notice isn't there. */
  withdraw(root: string, notice: Notice): Promise<void>;
  /** Oldest first. Reading removes nothing. */
  read(root: string): Promise<Notice[]>;
  /** Calls `listener` several times a second while the inbox holds anything, until `signal` aborts or the store is closed. */
  watch(root: string, listener: (notices: Notice[]) => void, signal: AbortSignal): void;
}

export type Notice = UserMessage | UserDecision | Halt | Closing | StopRun | Assignment | Refusal | Outgoing;

/** A message from the user to the root agent. It counts as delivered once the root's journal names its `id`. */
export interface UserMessage {
  kind: 'letter';
  id: string;
  text: string;
}

/** The user's answer to calls of a paused agent, by their ids, while other agents still run. */
export interface UserDecision {
  kind: 'decision';
  id: string;
  approve: readonly string[];
  deny: readonly string[];
  answer?: string;
  /** Why it can't be applied. The running process sets this, for the sender to read. */
  problem?: string;
}

/** The user stops the whole tree, which can be resumed. */
interface Halt {
  kind: 'halt';
}

/** The root is reading its inbox for the last time, and completes its run unless it finds a message. */
interface Closing {
  kind: 'closing';
}

/** An agent ends one run of another: on purpose (`agent`), or because an ancestor was stopped or failed (`cascade`). */
export interface StopRun {
  kind: 'stop';
  session: string;
  run: number;
  by: 'agent' | 'cascade';
  message: string;
}

/** A client has handed the tree to the fleet's workers. */
export interface Assignment {
  kind: 'commission';
  taskQueue: string;
  deadlineAt?: number;
  /** The workspace as the client saw it, so that a worker can tell whether it has the same one. */
  folder?: FolderStamp;
}

export interface FolderStamp {
  path: string;
  inode: string;
  /** By the file system's clock, so the machines' clocks needn't agree. */
  changedAt: number;
}

/** A worker can't serve this session. The rest of the tree stops too, until the user resumes it. */
interface Refusal {
  kind: 'refusal';
  session: string;
  message: string;
}

/** A notification for the user. Once every notifier has had it, only its `id` stays. */
export interface Outgoing {
  kind: 'outgoing';
  id: string;
  notification?: Notification;
  /** The names of the notifiers that have had it so far. */
  sentTo?: string[];
}

export function noticesOfKind<Kind extends Notice['kind']>(
  notices: readonly Notice[],
  kind: Kind,
): Extract<Notice, { kind: Kind }>[] {
  return notices.filter((notice): notice is Extract<Notice, { kind: Kind }> => notice.kind === kind);
}
