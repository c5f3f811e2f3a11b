// Sends a message to a run, or stops it, from any process. Both go through the session's inbox.
import { BelayError } from '../core/errors.ts';
import { LIMITS, MB } from '../core/limits.ts';
import type { Store } from '../core/ports/store.ts';
import type { Inspection } from '../core/run-events.ts';
import { isBusy, treeStateOf } from '../core/session-tree.ts';
import { openRunOf } from '../core/state.ts';
import { userMessage } from '../runtime/inbox.ts';
import { checkIsKnownRoot, readTreeSummary, type StoredSessionTree } from '../session/read-tree.ts';
import { type StoreLocation, withServices } from './services.ts';

const POLL_MS = 100;
/** Ample time for a run to journal its end, once its answer has passed the checks. */
const ENDING_MS = 1000;
const STOP_PATIENCE_SECONDS = 60;

type State = Inspection['state'];

/** Resolves once the message is durable, with the session's state. Rejects if no run is open to take it. */
export async function sendMessage(place: StoreLocation, session: string, text: string): Promise<State> {
  checkMessage(text);
  return withServices(place, async ({ store, redactor, now, sleep }) => {
    if (!hasOpenRun(await readRoot(store, session))) throw noOpenRun(session);
    const message = userMessage(text, redactor);
    await store.inbox.post(session, message);
    // The run may have ended since the first look. If it has a final answer, it may also have read its inbox for the
    // last time, and be about to end.
    const settledAt = now() + ENDING_MS;
    let tree = await readRoot(store, session);
    while (hasFinalAnswer(tree) && now() < settledAt) {
      await sleep(POLL_MS, new AbortController().signal);
      tree = await readRoot(store, session);
    }
    if (hasOpenRun(tree) || tree.root.delivered.has(message.id)) return stateOf(store, tree);
    await store.inbox.withdraw(session, message);
    throw noOpenRun(session);
  });
}

/** Resolves once no process drives the run any more, with the state that it is left in. */
export function stopRun(place: StoreLocation, session: string): Promise<State> {
  return withServices(place, async ({ store, now, sleep }) => {
    const before = await readRoot(store, session);
    const state = await stateOf(store, before);
    // A run that waits in a fleet's queue has no owner, like a crashed one. Its worker will find the request.
    if (state !== 'running' && state !== 'interrupted') return state;
    await store.inbox.post(session, { kind: 'halt' });

    const giveUpAt = now() + STOP_PATIENCE_SECONDS * 1000;
    while (await hasOwner(store, before)) {
      // A start or a resume discards earlier stops. If the run came to rest first, ours was obeyed and someone has
      // continued the run since. Otherwise ours arrived just as the run was starting, and must be repeated.
      if (!(await store.inbox.read(session)).some(({ kind }) => kind === 'halt')) {
        const { entries } = await store.read(session, before.root.seq);
        if (entries.some(({ type }) => type === 'run_suspended' || type === 'run_ended')) break;
        await store.inbox.post(session, { kind: 'halt' });
      }
      if (now() > giveUpAt) throw stillRunning(session);
      await sleep(POLL_MS, new AbortController().signal);
    }
    return stateOf(store, await readRoot(store, session));
  });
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
function hasOpenRun({ sessions }: StoredSessionTree): boolean {
  return [...sessions.values()].some((state) => isBusy(sessions, state));
}

function hasFinalAnswer({ root }: StoredSessionTree): boolean {
  const run = openRunOf(root);
  return run?.answer !== undefined && !run.suspension;
}

/** On a fleet a subagent may have a worker while the root has none. */
async function hasOwner(store: Store, { root, sessions }: StoredSessionTree): Promise<boolean> {
  for (const state of sessions.values()) {
    if ((state === root || isBusy(sessions, state)) && (await store.owner(state.id))) return true;
  }
  return false;
}

async function stateOf(store: Store, tree: StoredSessionTree): Promise<State> {
  return (await hasOwner(store, tree)) ? 'running' : treeStateOf(tree.sessions, tree.root);
}

function noOpenRun(session: string): BelayError {
  const advice = 'Give it as the task of a new run in that session.';
  return new BelayError('refused', `The run of ${session} has ended, so the message was not sent. ${advice}`);
}

function stillRunning(session: string): BelayError {
  const problem = `Session ${session} is still running ${STOP_PATIENCE_SECONDS} seconds after it was asked to stop.`;
  return new BelayError('refused', `${problem} Its process may be suspended or stuck. The request stands.`);
}
