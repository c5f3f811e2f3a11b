// What a tree of agents does about the notices in its inbox: which runs must stop, and when the user's messages are
// delivered. The local scheduler and the fleet both go by these rules, and have none of their own.
import { randomUUID } from 'node:crypto';
import type { Event } from '../core/events.ts';
import { type Inbox, type Notice, noticesOfKind, type StopRun, type UserMessage } from '../core/ports/inbox.ts';
import { type Redactor, sanitize } from '../core/redaction.ts';
import { childrenOf, isDueToWake, type SessionTree } from '../core/session-tree.ts';
import { openBatchOf, openRunOf, type SessionState } from '../core/state.ts';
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
export function userMessage(text: string, redactor: Redactor): UserMessage {
  return { kind: 'letter', id: randomUUID(), text: sanitize(text, redactor) };
}

/** The user's messages that the agent can take now. They are for the root, and wait while its run is suspended. */
export function undeliveredMessages(state: SessionState, notices: readonly Notice[]): UserMessage[] {
  return isActiveRoot(state) ? noticesOfKind(notices, 'letter').filter(({ id }) => !state.delivered.has(id)) : [];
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
    if (midStep && !(run && openBatchOf(run))) return [];
    return undeliveredMessages(state, messages).map(
      ({ id, text }): Event => ({ type: 'message_received', message: { from: { kind: 'user' }, text, delivers: id } }),
    );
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
 * Call it with the root's lease, before a start or a resume is journaled. Earlier stops, and the hand-over to a fleet,
 * no longer hold. A message still holds for the run that is resumed, but not for a new one.
 */
export async function discardStaleNotices(
  invocation: Invocation,
  root: SessionState,
  purpose: 'run' | 'resume',
): Promise<void> {
  const { inbox } = invocation.services.store;
  if (purpose === 'run') await warnOfMissedMessages(invocation, root);
  for (const notice of await inbox.read(root.id)) {
    if (notice.kind === 'outgoing') continue;
    if (purpose === 'run' || notice.kind !== 'letter') await inbox.withdraw(root.id, notice);
  }
}

/** Quotes each message that was accepted for a run which is over without having taken it. */
export async function warnOfMissedMessages({ services, warnings }: Invocation, root: SessionState): Promise<void> {
  for (const { id, text } of noticesOfKind(await services.store.inbox.read(root.id), 'letter')) {
    if (!root.delivered.has(id)) warnings.add(`The run that this message was for never saw it: ${oneLine(text, 500)}`);
  }
}

function isActiveRoot(state: SessionState): boolean {
  const run = openRunOf(state);
  return !state.lineage && run !== undefined && !run.suspension;
}
