// Does what a chat's request asks for, unless the journal shows that it has been done.

import { BelayError } from '../../core/errors.ts';
import { noticesOfKind } from '../../core/ports/inbox.ts';
import type { RunEvent } from '../../core/run-events.ts';
import { treeStateOf } from '../../core/session-tree.ts';
import { OWN_LIMITS } from '../../policy/limits.ts';
import { pendingPause } from '../../policy/pauses.ts';
import type { Invocation, RuntimeServices } from '../../runtime/config.ts';
import { userMessage } from '../../runtime/inbox.ts';
import type { Task } from '../../runtime/lifecycle.ts';
import type { ResumeDecisions } from '../../runtime/resume/plan.ts';
import type { Run } from '../options.ts';
import { hasOpenRun, hasOwner, isQueuedOnFleet, postMessage } from '../steer.ts';
import { type ChatApprovals, type ChatMessage, clientIdOf, HttpError } from './request.ts';
import type { Transcript } from './transcript.ts';

/** One session of an agent, with the caller's context. */
export interface SessionDriver {
  start(task: Task, cause: Invocation['cause']): Run;
  resume(decisions: ResumeDecisions, cause: Invocation['cause']): Run;
  follow(after: number, signal: AbortSignal): Run;
}

export interface Chat {
  services: RuntimeServices;
  transcript: Transcript;
  driver: SessionDriver;
}

export type Events = AsyncIterable<RunEvent>;

const ATTEMPTS = 50;
const RETRY_MS = 100;

/**
 * Returns the events of the run, if the request has started or resumed one in this process. Each decision is made from
 * the journal as it was read, and is refused if another request has written to it since. It is then made again.
 */
export async function applyRequest(chat: Chat, request: ChatMessage | ChatApprovals): Promise<Events | undefined> {
  for (let attempt = 1; ; attempt++) {
    try {
      await chat.transcript.catchUp();
      const run = request.kind === 'message' ? await applyMessage(chat, request) : applyApprovals(chat, request);
      return run && (await onceOpen(run));
    } catch (error) {
      if (!(error instanceof BelayError) || error.code !== 'refused') throw error;
      if (attempt === ATTEMPTS) throw new HttpError(409, error.message);
      await chat.services.sleep(RETRY_MS, new AbortController().signal);
    }
  }
}

async function applyMessage(chat: Chat, { id, task, isRetry }: ChatMessage): Promise<Run | undefined> {
  const { services, transcript, driver } = chat;
  const { tree, revision } = transcript;
  const [waiting, delivered] = [await waitingMessageIds(chat), transcript.messageIds];
  const known = [...delivered, ...waiting];
  const isNew = !known.includes(id);
  if (isNew && known.some((other) => clientIdOf(other) === clientIdOf(id))) {
    throw new HttpError(409, "A message that the agent has had can't be edited. Send a new one.");
  }
  if (isNew && !hasOpenRun(tree)) return driver.start(task, { revision, messageId: id });
  if (isNew) {
    if (task.images.length > 0) throw new HttpError(409, "An image can't be sent until the agent has finished.");
    if (pendingPause(tree.sessions)?.pause.reason === 'question') {
      return driver.resume({ answer: task.text }, { revision, messageId: id });
    }
    await postMessage(services, tree.root.id, userMessage(task.text, services.redactor, id));
  }

  const state = treeStateOf(tree.sessions, tree.root);
  const retries = isRetry && (isNew || known.at(-1) === id);
  const goesOn = state === 'failed' ? retries : state !== 'completed' && (retries || !delivered.includes(id));
  // A resume grants a fresh budget. Only a new message earns more steps or time, and only the service more money.
  const { reason = '' } = pendingPause(tree.sessions)?.pause ?? {};
  if (reason === 'cost_limit' || (delivered.includes(id) && [...OWN_LIMITS, 'deadline'].includes(reason)))
    return undefined;
  if (!goesOn || (await hasOwner(services.store, tree)) || (await isQueuedOnFleet(services.store, tree.root.id))) {
    return undefined;
  }
  return driver.resume({ retry: state === 'failed' || undefined }, { revision });
}

/** Only a plain approval is the client's to give. Whether a call in doubt took effect is for the service to find out. */
function applyApprovals({ transcript, driver }: Chat, { answers }: ChatApprovals): Run | undefined {
  const { tree, revision } = transcript;
  if (tree.root.runs.length === 0) throw new HttpError(400, 'This chat has asked for no approval.');
  const pause = pendingPause(tree.sessions)?.pause;
  const pending = new Set(pause?.reason === 'approval' ? pause.request.calls?.map(({ id }) => id) : []);
  const fresh = answers.filter(({ id }) => pending.has(id));
  if (fresh.length === 0) return undefined;
  const idsOf = (approved: boolean): string[] => fresh.flatMap((each) => (each.approved === approved ? each.id : []));
  const answer = fresh.flatMap(({ reason }) => reason?.trim() || []).join('\n') || undefined;
  return driver.resume({ approve: idsOf(true), deny: idsOf(false), answer }, { revision });
}

/** The chat's messages that are in the inbox, oldest first. */
export async function waitingMessageIds({ services, transcript }: Chat): Promise<string[]> {
  const messages = noticesOfKind(await services.store.inbox.read(transcript.tree.root.id), 'letter');
  return messages.flatMap(({ id }) => (clientIdOf(id) ? id : []));
}

/** Waits until the run is in the journal, so that a failure to start can still be the response's status. */
export async function onceOpen(run: Run): Promise<Events> {
  const iterator = run[Symbol.asyncIterator]();
  let first = await iterator.next();
  while (!first.done && first.value.type !== 'run_start' && first.value.type !== 'result') {
    first = await iterator.next();
  }
  return (async function* () {
    try {
      for (let next = first; !next.done; next = await iterator.next()) yield next.value;
    } finally {
      await iterator.return?.();
    }
  })();
}
