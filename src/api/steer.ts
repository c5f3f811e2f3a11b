// Sends a message to a run, or stops it, from any process. Both go through the session's inbox.
import { BelayError } from '../core/errors.ts';
import { LIMITS, MB } from '../core/limits.ts';
import type { UserMessage } from '../core/ports/inbox.ts';
import type { Store } from '../core/ports/store.ts';
import type { Inspection } from '../core/run-events.ts';
import { isBusy, treeStateOf } from '../core/session-tree.ts';
import { openRunOf, type SessionState } from '../core/state.ts';
import { hasWork } from '../policy/decide.ts';
import type { RuntimeServices } from '../runtime/config.ts';
import { userMessage } from '../runtime/inbox.ts';
import { stopInterruptedRuns } from '../runtime/stop-interrupted.ts';
import { checkIsKnownRoot, readTreeSummary, type StoredSessionTree } from '../session/read-tree.ts';
import { type StoreLocation, withServices } from './services.ts';

const POLL_MS = 100;
const STOP_TIMEOUT_SECONDS = 60;

type State = Inspection['state'];

/**
 * Resolves once the message is durable, with the session's state. Rejects if no run is open to take it. Messages with
 * the same `id` count as one.
 */
export async function sendMessage(place: StoreLocation, session: string, text: string, id?: string): Promise<State> {
  checkMessage(text);
  return withServices(place, (services) => postMessage(services, session, userMessage(text, services.redactor, id)));
}

/** A message that this accepts holds back the run's final answer. One that it refuses is never delivered. */
export async function postMessage(
  { store, sleep }: RuntimeServices,
  session: string,
  message: UserMessage,
): Promise<State> {
  const isTaken = (tree: StoredSessionTree): boolean => hasOpenRun(tree) || tree.root.delivered.has(message.id);
  let tree = await readRoot(store, session);
  while (isTaken(tree)) {
    if (tree.root.delivered.has(message.id)) return stateOf(store, tree);
    await store.inbox.post(session, message);
    // The run may have read its inbox for the last time. Its journal then tells whether the message came in time.
    while (await isClosing(store, session)) await sleep(POLL_MS, new AbortController().signal);
    tree = await readRoot(store, session);
    if (isTaken(tree)) return stateOf(store, tree);
    await store.inbox.withdraw(session, message);
    // A run that has opened since may have read the message already.
    tree = await readRoot(store, session);
  }
  throw noOpenRun(session);
}

async function isClosing(store: Store, session: string): Promise<boolean> {
  const notices = await store.inbox.read(session);
  return notices.some(({ kind }) => kind === 'closing') && (await store.owner(session)) !== undefined;
}

/** Resolves once no process drives the run any more, with the state that it is left in. */
export function stopRun(place: StoreLocation, session: string): Promise<State> {
  return withServices(place, (services) => postStop(services, session));
}

export async function postStop(services: RuntimeServices, session: string): Promise<State> {
  const { store, now, sleep } = services;
  const before = await readRoot(store, session);
  const state = await stateOf(store, before);
  if (state !== 'running' && !hasInterruptedRun(before)) return state;
  await store.inbox.post(session, { kind: 'halt' });

  const giveUpAt = now() + STOP_TIMEOUT_SECONDS * 1000;
  for (;;) {
    const notices = await store.inbox.read(session);
    // A start or a resume discards earlier stops. If the run came to rest first, ours was obeyed and someone has
    // continued the run since. Otherwise ours arrived just as the run was starting, and must be repeated.
    if (!notices.some(({ kind }) => kind === 'halt')) {
      const { entries } = await store.read(session, before.root.seq);
      if (entries.some(({ type }) => type === 'run_suspended' || type === 'run_ended')) break;
      await store.inbox.post(session, { kind: 'halt' });
    }
    if (!(await hasOwner(store, before))) {
      // A run that waits in a fleet's queue has no owner, like a crashed one. Its worker will find the request.
      if (notices.some(({ kind }) => kind === 'commission')) break;
      if (!hasInterruptedRun(await readRoot(store, session)) || (await stopInterruptedRuns(services, session))) break;
    }
    if (now() > giveUpAt) throw stillRunning(session);
    await sleep(POLL_MS, new AbortController().signal);
  }
  return stateOf(store, await readRoot(store, session));
}

/** A paused subagent doesn't hide that the others were cut off. */
function hasInterruptedRun({ sessions, root }: StoredSessionTree): boolean {
  const state = treeStateOf(sessions, root);
  const isCutOff = (each: SessionState): boolean => openRunOf(each) !== undefined && hasWork(sessions, each);
  return state === 'interrupted' || [...sessions.values()].some(isCutOff);
}

export function checkMessage(text: unknown): void {
  if (typeof text !== 'string' || !text.trim()) {
    throw new BelayError('usage', 'The message is empty. Say what the agent should know.');
  }
  if (Buffer.byteLength(text) > LIMITS.taskBytes) {
    const advice = 'Put it in a file for the agent to read.';
    throw new BelayError('usage', `The message is larger than ${LIMITS.taskBytes / MB} MB, the limit. ${advice}`);
  }
}

async function readRoot(store: Store, session: string): Promise<StoredSessionTree> {
  const tree = await readTreeSummary(store, session);
  checkIsKnownRoot(tree.root);
  return tree;
}

/** A subagent's run counts, because its report will wake the root. */
export function hasOpenRun({ sessions }: Pick<StoredSessionTree, 'sessions'>): boolean {
  return [...sessions.values()].some((state) => isBusy(sessions, state));
}

/** On a fleet a subagent may have a worker while the root has none. */
export async function hasOwner(store: Store, { root, sessions }: StoredSessionTree): Promise<boolean> {
  for (const state of sessions.values()) {
    if ((state === root || isBusy(sessions, state)) && (await store.owner(state.id))) return true;
  }
  return false;
}

/** A run that waits for a fleet's worker has no owner, so only its inbox tells it from one that crashed. */
export async function isQueuedOnFleet(store: Store, session: string): Promise<boolean> {
  const kinds = (await store.inbox.read(session)).map(({ kind }) => kind);
  return kinds.includes('commission') && !kinds.includes('halt') && !kinds.includes('refusal');
}

async function stateOf(store: Store, tree: StoredSessionTree): Promise<State> {
  return (await hasOwner(store, tree)) ? 'running' : treeStateOf(tree.sessions, tree.root);
}

function noOpenRun(session: string): BelayError {
  const advice = 'Give it as the task of a new run in that session.';
  return new BelayError('refused', `The run of ${session} has ended, so the message was not sent. ${advice}`);
}

function stillRunning(session: string): BelayError {
  const problem = `Session ${session} is still running ${STOP_TIMEOUT_SECONDS} seconds after it was asked to stop.`;
  return new BelayError('refused', `${problem} Its process may be suspended or stuck. The request stands.`);
}
