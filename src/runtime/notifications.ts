// Tells the user of each pause and end, at least once.
//
// A notification follows from the journal, so one that a crash cut off is worked out again, with the same id. It is put
// in the session's inbox while the lease is held, before anything can move the run on, and sent once the lease is free,
// so that whoever it reaches can resume the run at once. Its entry in the inbox stays, to show that it was sent.

import { messageOf } from '../core/errors.ts';
import { noticesOfKind, type Outgoing } from '../core/ports/inbox.ts';
import type { Notification, Notifier } from '../core/ports/notifier.ts';
import { sanitize } from '../core/redaction.ts';
import type { RunResult } from '../core/run-events.ts';
import { runOf } from '../core/state.ts';
import { messageWithCalls, pendingPause } from '../policy/pauses.ts';
import { fingerprint } from '../util/hash.ts';
import { SerialQueue } from '../util/queue.ts';
import { oneLine } from '../util/text.ts';
import type { Invocation } from './config.ts';
import { toRunResult } from './result.ts';
import type { OpenTree } from './tree.ts';

type TreeView = Pick<OpenTree, 'root' | 'sessions' | 'invocation'>;

const NO_LEAD = /(?!)/;

/** An invocation reads and sends its queue once at a time, or a notification could go out twice. */
const senders = new WeakMap<Invocation, SerialQueue>();

/** Call it before a run stores anything, since a command may print a webhook's address. */
export function hideNotifierSecrets({ config, services }: Invocation): void {
  const secrets = config.notify?.notifiers.flatMap((notifier) => notifier.secrets) ?? [];
  services.redactor.learn(secrets.map((value) => ({ value, isDistinctive: true, lead: NO_LEAD })));
}

/** Queues the notification of the pause or the end that the journals stand at, unless that was done before. */
export async function queueNotification(tree: TreeView): Promise<void> {
  const { root, sessions, invocation } = tree;
  if (!invocation.config.notify || !root.runs.at(-1)?.ownership.notifies) return;
  await orWarn(invocation, async () => {
    const agents = pendingPause(sessions)?.agents ?? [root];
    const entries = agents.map((state) => [state.id, (runOf(state).suspension ?? runOf(state).end)?.seq]);
    // What a fork has copied was its original's to report.
    const isCopied = root.seq === root.forkedFrom?.seq;
    if (!isCopied) await queue(tree, await toRunResult(tree), entries);
  });
}

/** For an outcome that the journal doesn't hold: a resume that found drift, or a store that failed. */
export async function notifyUnrecorded(tree: TreeView, result: RunResult): Promise<void> {
  const { root, invocation } = tree;
  const notification = notificationOf(tree, result, [root.seq, result.reason]);
  if (notification) await sendUnqueued(invocation, notification);
}

async function sendUnqueued(invocation: Invocation, notification: Notification): Promise<void> {
  const notifiers = invocation.config.notify?.notifiers ?? [];
  await Promise.all(notifiers.map((notifier) => trySend(invocation, notifier, notification)));
}

/** Sends what is queued. Never rejects. A notification that fails stays queued for the session's next run or resume. */
export function sendNotifications(invocation: Invocation, session: string): Promise<void> {
  const notifiers = invocation.config.notify?.notifiers ?? [];
  if (notifiers.length === 0 || invocation.handOff) return Promise.resolve();
  const sender = senders.get(invocation) ?? new SerialQueue();
  senders.set(invocation, sender);
  return sender.run(() => orWarn(invocation, () => sendQueued(invocation, notifiers, session)));
}

async function queue(tree: TreeView, result: RunResult, cause: unknown): Promise<void> {
  const { inbox } = tree.invocation.services.store;
  const notification = notificationOf(tree, result, cause);
  if (!notification) return;
  const { id, session } = notification;
  try {
    const known = noticesOfKind(await inbox.read(session), 'outgoing');
    if (!known.some((each) => each.id === id)) await inbox.post(session, { kind: 'outgoing', id, notification });
  } catch (error) {
    // Once the run moves on, the journal no longer leads to this notification.
    await sendUnqueued(tree.invocation, notification);
    throw error;
  }
}

/** `cause` tells this notification from the session's others. A stop has none, since the user asked for it. */
function notificationOf({ root, invocation }: TreeView, result: RunResult, cause: unknown): Notification | undefined {
  const { session, outcome, reason = null, message, request, text, dir } = result;
  const { notify } = invocation.config;
  if (!notify || (outcome !== 'paused' && outcome !== 'completed' && outcome !== 'failed')) return undefined;
  const id = fingerprint(JSON.stringify([session, root.nonce, cause]));
  const said = sanitize(
    { message: message ? messageWithCalls(message, request) : null, text },
    invocation.services.redactor,
  );
  return { id, session, outcome, reason, ...said, dir, next: notify.nextCommand(result, runOf(root).ownership) };
}

async function sendQueued(invocation: Invocation, notifiers: readonly Notifier[], session: string): Promise<void> {
  const { inbox } = invocation.services.store;
  const queued = noticesOfKind(await inbox.read(session), 'outgoing').filter(({ notification }) => notification);
  const failing = new Set<Notifier>();
  for (const outgoing of queued) {
    const { id, notification, sentTo = [] } = outgoing;
    // After one failure a notifier is only tried with the newest, so that a backlog can't multiply its time limit.
    const isTried = (notifier: Notifier): boolean => !failing.has(notifier) || outgoing === queued.at(-1);
    const deliver = async (notifier: Notifier): Promise<string[]> => {
      if (sentTo.includes(notifier.name)) return [notifier.name];
      if (notification && isTried(notifier) && (await trySend(invocation, notifier, notification))) {
        return [notifier.name];
      }
      failing.add(notifier);
      return [];
    };
    const reached = (await Promise.all(notifiers.map(deliver))).flat();
    const rest: Partial<Outgoing> = reached.length < notifiers.length ? { notification, sentTo: reached } : {};
    await inbox.post(session, { kind: 'outgoing', id, ...rest });
  }
}

async function trySend(invocation: Invocation, notifier: Notifier, notification: Notification): Promise<boolean> {
  const { services, signal = new AbortController().signal } = invocation;
  try {
    signal.throwIfAborted();
    await notifier.send(notification, { ...services, signal });
    return true;
  } catch (error) {
    if (!signal.aborted) warn(invocation, `A notification didn't reach ${notifier.name}: ${messageOf(error)}`);
    return false;
  }
}

async function orWarn(invocation: Invocation, work: () => Promise<void>): Promise<void> {
  await work().catch((error: unknown) => warn(invocation, `A notification can't be stored: ${messageOf(error)}`));
}

function warn({ warnings, services }: Invocation, message: string): void {
  warnings.add(oneLine(services.redactor.redact(message), 500));
}
