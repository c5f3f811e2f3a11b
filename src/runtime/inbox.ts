// What a tree of agents does about the notices in its inbox: which runs must stop, and when the user's messages are
// delivered. The local scheduler and the fleet both go by these rules, and have none of their own.
import { randomUUID } from 'node:crypto';
import type { Event } from '../core/events.ts';
import { type Inbox, type Notice, noticesOfKind, type StopRun, type UserMessage } from '../core/ports/inbox.ts';
import { type Redactor, sanitize } from '../core/redaction.ts';
import { childrenOf, hasBusyDescendant, isDueToWake, type SessionTree } from '../core/session-tree.ts';
import { openBatchOf, openRunOf, runOf, type SessionState } from '../core/state.ts';
import { hasWork } from '../policy/decide.ts';
import type { Journal } from '../session/journal.ts';
import { oneLine } from '../util/text.ts';
import { StopSignal } from './abort.ts';
import type { Invocation } from './config.ts';
import type { AgentContext } from './context.ts';

/** What the stop rules go by. */
export interface StopConditions {
  sessions: SessionTree;
  notices: readonly Notice[];
  isPastDeadline: boolean;
}

/**
 * The stop that the agent's open run must obey now, if any. A stop by another agent comes first, since it ends even a
 * paused run. Then comes a stop of the whole tree, and last the deadline.
 */
export function stopFor(state: SessionState, conditions: StopConditions): StopSignal | undefined {
  const { sessions, notices, isPastDeadline } = conditions;
  const run = openRunOf(state);
  const request = noticesOfKind(notices, 'stop').find((stop) => stop.session === state.id && stop.run === run?.number);
  if (request) return new StopSignal(request.by, request.message);
  if (!run || run.suspension) return undefined;
  if (notices.some(({ kind }) => kind === 'halt' || kind === 'refusal')) return stoppedByUser();
  if (isPastDeadline && hasWork(sessions, state)) return new StopSignal('deadline', 'The deadline has passed.');
  return undefined;
}

/**
 * The stop for a root agent whose run is open while no agent has anything to do, because it waits for paused
 * subagents. Left as it is, its journal would look like that of a crash.
 */
export function stopIfStranded(state: SessionState, { sessions, notices }: StopConditions): StopSignal | undefined {
  if (!isActiveRoot(state) || undeliveredMessages(state, notices).length > 0) return undefined;
  return [...sessions.values()].some((other) => hasWork(sessions, other)) ? undefined : stoppedByUser();
}

/**
 * The runs that end when one agent stops another: its open run, or the one that it is about to start. A run that ends
 * stops its own subagents. An idle agent has no run to do that, so the stop passes to its children here.
 */
export function runsToStop(
  sessions: SessionTree,
  state: SessionState,
  { by, message }: Pick<StopSignal, 'by' | 'message'>,
): { state: SessionState; request: StopRun }[] {
  const run = openRunOf(state)?.number ?? (isDueToWake(sessions, state) ? state.runs.length + 1 : undefined);
  if (run === undefined) {
    return childrenOf(sessions, state).flatMap((child) => runsToStop(sessions, child, { by: 'cascade', message }));
  }
  return [{ state, request: { kind: 'stop', session: state.id, run, by: by === 'agent' ? by : 'cascade', message } }];
}

function stoppedByUser(): StopSignal {
  return new StopSignal('user', 'The run was stopped.');
}

/** A message to post. The inbox is stored, so secrets are redacted first. */
export function userMessage(text: string, redactor: Redactor, id: string = randomUUID()): UserMessage {
  return { kind: 'letter', id, text: sanitize(text, redactor) };
}

/** The user's messages that the agent can take now. They are for the root, and wait while its run is suspended. */
export function undeliveredMessages(state: SessionState, notices: readonly Notice[]): UserMessage[] {
  return isActiveRoot(state) ? noticesOfKind(notices, 'letter').filter(({ id }) => !state.delivered.has(id)) : [];
}

/** Whether the root has given its answer while subagents work on, and must wake because the user has written since. */
export function wakesForUser(root: SessionState, { sessions, notices, isPastDeadline }: StopConditions): boolean {
  if (isPastDeadline || notices.some(({ kind }) => kind === 'halt')) return false;
  const isIdle = runOf(root).end?.outcome === 'completed' && hasBusyDescendant(sessions, root);
  return isIdle && noticesOfKind(notices, 'letter').some(({ id }) => !root.delivered.has(id));
}

/**
 * Moves the user's messages from the inbox into the journal. Each arrives exactly once: it is withdrawn only after the
 * journal has it, and the journal names its id, so one that a crash leaves in both isn't delivered again.
 *
 * With `midStep`, the agent may be in the middle of anything. It then takes messages only while tools run. One that
 * was journaled during a request or a check would stand before an answer that never saw it, and hold nothing back.
 */
export async function deliverMessages(
  inbox: Inbox,
  journal: Journal,
  notices: readonly Notice[],
  { midStep = false } = {},
): Promise<void> {
  const { state } = journal;
  const messages = noticesOfKind(notices, 'letter');
  if (messages.length === 0) return;
  await journal.commit(() => {
    const run = openRunOf(state);
    if (midStep && !(run && openBatchOf(run) && !run.batch?.outside)) return [];
    return deliveryOf(state, messages);
  });
  for (const message of messages) if (state.delivered.has(message.id)) await inbox.withdraw(state.id, message);
}

/** Takes the messages that arrived during a back-off or a check, and says whether there were any. */
export async function receiveMessages({ state, journal, services }: AgentContext): Promise<boolean> {
  if (state.lineage) return false;
  const { inbox } = services.store;
  const before = state.delivered.size;
  await deliverMessages(inbox, journal, await inbox.read(state.id));
  return state.delivered.size > before;
}

/** Whether a message from the inbox has been delivered since the model's last reply. */
export function hasUnreadMessage({ turns }: SessionState): boolean {
  const last = turns.at(-1);
  return last?.kind === 'input' && last.message.from.kind === 'user' && last.message.delivers !== undefined;
}

/**
 * Completes a run with `complete`, unless a message has arrived. Returns whether it did. No message can slip in
 * between the two: the run posts `closing` before it reads, and a sender looks for that after it has posted. So either
 * the run sees the message, or the sender sees that it has to wait and learn which came first.
 */
export async function completeUnlessMessaged(ctx: AgentContext, complete: () => Promise<void>): Promise<boolean> {
  const { state, services } = ctx;
  if (!state.lineage) await services.store.inbox.post(state.id, { kind: 'closing' });
  const hasMessage = await receiveMessages(ctx);
  if (!hasMessage) await complete();
  // One that is left behind does no harm, and the next start or resume removes it.
  if (!state.lineage) await services.store.inbox.withdraw(state.id, { kind: 'closing' }).catch(() => {});
  return !hasMessage;
}

/**
 * Call it with the root's lease, before a start or a resume is journaled. Earlier stops, and the hand-over to a fleet,
 * no longer hold, except where a run resumes by itself. Messages always do, and are returned.
 */
export async function discardStaleNotices(
  { services, config }: Invocation,
  root: SessionState,
): Promise<UserMessage[]> {
  const { inbox } = services.store;
  const notices = await inbox.read(root.id);
  for (const notice of notices) {
    const { kind } = notice;
    const holds = kind === 'letter' || kind === 'outgoing' || (kind === 'halt' && config.detached?.onlyRecovers);
    if (!holds) await inbox.withdraw(root.id, notice);
  }
  return noticesOfKind(notices, 'letter');
}

/** Gives a new run the messages that the one before it never took. They follow its task, so they say that they are older. */
export async function deliverEarlierMessages(
  inbox: Inbox,
  journal: Journal,
  earlier: readonly UserMessage[],
): Promise<void> {
  if (earlier.length === 0) return;
  // Until the new run was open, a sender could still take its message back.
  const standing = noticesOfKind(await inbox.read(journal.state.id), 'letter');
  const messages = earlier.filter(({ id }) => standing.some((message) => message.id === id));
  const dated = messages.map((message) => ({ ...message, text: `(Sent before the task above.) ${message.text}` }));
  await deliverMessages(inbox, journal, dated);
}

/** Quotes each message that still waits when a run has failed. */
export async function warnOfWaitingMessages({ services, warnings }: Invocation, root: SessionState): Promise<void> {
  if (runOf(root).end?.outcome !== 'failed') return;
  for (const { id, text } of noticesOfKind(await services.store.inbox.read(root.id), 'letter')) {
    if (root.delivered.has(id)) continue;
    warnings.add(`The run ended before it saw this message. A retry or a new run gets it: ${oneLine(text, 500)}`);
  }
}

/** The entries that deliver the messages which the agent can take now. */
export function deliveryOf(state: SessionState, notices: readonly Notice[]): Event[] {
  return undeliveredMessages(state, notices).map(({ id, text }) => ({
    type: 'message_received',
    message: { from: { kind: 'user' }, text, delivers: id },
  }));
}

function isActiveRoot(state: SessionState): boolean {
  const run = openRunOf(state);
  return !state.lineage && run !== undefined && !run.suspension;
}
