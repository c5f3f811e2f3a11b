// Notifications: how a run that pauses or ends reaches a person who isn't watching it.

import type { Redactor } from '../redaction.ts';

/** What a command or a webhook receives. Every field is always present. It is a stored format. */
export interface Notification {
  /** The same each time that this notification is sent. */
  id: string;
  session: string;
  outcome: 'paused' | 'completed' | 'failed';
  reason: string | null;
  /** Why it paused or failed. */
  message: string | null;
  /** The final answer. */
  text: string;
  dir: string | null;
  /** The command to type next. */
  next: string;
}

export interface Notifier {
  /** For warnings, as in "the webhook at example.com". It holds no secret. */
  readonly name: string;
  /** Values to keep out of the journal and the output. */
  readonly secrets: readonly string[];
  /** Rejects if it wasn't delivered. Always settles within a time limit of its own, and soon after `signal` aborts. */
  send(notification: Notification, host: NotifierHost): Promise<void>;
}

export interface NotifierHost {
  home: string;
  signal: AbortSignal;
  redactor: Redactor;
  /** The variables that hold provider keys, which no command gets. */
  secretVariables: readonly string[];
}
