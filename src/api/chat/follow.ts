// Follows a session until a reply is complete, whichever process has the run.

import { BelayError } from '../../core/errors.ts';
import type { RunEvent, RunResult } from '../../core/run-events.ts';
import { agentPathOf, treeStateOf } from '../../core/session-tree.ts';
import { openRunOf } from '../../core/state.ts';
import { awaitedBy, callIdOf, pendingPause, QUESTION_PREFIX } from '../../policy/pauses.ts';
import { EVENTS_PER_ENTRY } from '../../session/projection.ts';
import { type Chat, type Events, onceOpen } from './apply.ts';
import type { Ending, Reply } from './reply.ts';
import type { Transcript } from './transcript.ts';

export interface Following {
  reply: Reply;
  /** Where in the transcript the reply begins, once that is known. */
  findStart(): number | undefined;
  /** The run that the request started or resumed here, if it did. */
  events: Events | undefined;
  /** Aborts when the client has gone. */
  signal: AbortSignal;
  flush(): void;
}

export async function followReply(chat: Chat, following: Following): Promise<Ending> {
  const { transcript, driver } = chat;
  const { root, sessions } = transcript.tree;
  const { reply, signal, flush } = following;
  let start: number | undefined;
  let next: number | undefined;
  let runNumber: number | undefined;

  /** Adds what the journal has gained. Returns whether the reply to a later message has begun. */
  async function catchUp(): Promise<boolean> {
    await transcript.catchUp();
    start ??= following.findStart();
    if (start === undefined) return false;
    const end = transcript.endOf(start);
    for (const item of transcript.items.slice(next ?? start, end)) reply.add(item);
    next = transcript.items.length;
    return end !== undefined;
  }

  /** Shows what isn't in the journal yet: a step that is under way, and a read that is running. */
  function preview(event: RunEvent): void {
    if (event.type === 'run_start' && !event.agent) runNumber = event.run;
    if (start === undefined) return;
    const run = openRunOf(root);
    if (event.type === 'tool_start') {
      const id = callIdOf(event.agent, event.id);
      if (!transcript.items.some((item) => item.type === 'call' && item.call.id === id))
        reply.addCall({ ...event, id });
    } else if (event.type === 'step_start' && !event.agent && run && run.number === runNumber) {
      if (event.step > run.steps) reply.startAttempt();
    }
  }

  async function read(events: Events): Promise<RunResult | undefined> {
    for await (const event of events) {
      if (signal.aborted) break;
      if (event.type === 'text_delta') reply.addDelta('text', event.text);
      else if (event.type === 'reasoning_delta') reply.addDelta('reasoning', event.text);
      else if (event.type === 'partial_output' || event.type === 'tool_output') continue;
      else if (await catchUp()) break;
      else if (event.type === 'result') return event;
      else preview(event);
      flush();
    }
    return undefined;
  }

  let { events } = following;
  let resumedAt: number | undefined;
  for (;;) {
    if (!events) {
      if (await catchUp()) return { type: 'done' };
      flush();
    }
    const result = await read(events ?? driver.follow(root.order * EVENTS_PER_ENTRY, signal));
    if (!result) return { type: 'done' };
    events = undefined;
    // Someone has gone on with the run since that result.
    if ([...sessions.values()].some(({ updatedAt }) => updatedAt > result.at)) continue;
    // A run whose process has died is taken over, though not twice from the same point.
    const { revision } = transcript;
    const isOrphan = result.outcome === 'stopped' && treeStateOf(sessions, root) === 'interrupted';
    if (!isOrphan || resumedAt === revision) return endingOf(transcript, result);
    resumedAt = revision;
    events = await onceOpen(driver.resume({}, { revision })).catch((error: unknown) => {
      // Another process was first, so that one is followed.
      if (error instanceof BelayError && error.code === 'refused') return undefined;
      throw error;
    });
  }
}

/** A result's `message` is for whoever runs the service, and may quote a provider, so the client gets only the reason. */
function endingOf({ tree: { sessions } }: Transcript, { outcome, reason, request }: RunResult): Ending {
  if (outcome === 'completed') return { type: 'done' };
  if (outcome === 'stopped') return { type: 'problem', text: 'The run was stopped.' };
  if (reason === 'question' && request) {
    return { type: 'question', text: request.message.replace(QUESTION_PREFIX, ''), choices: request.choices ?? [] };
  }
  if (reason !== 'approval') {
    return { type: 'problem', text: `The run ${outcome === 'paused' ? 'is paused' : 'failed'}: ${reason}.` };
  }
  const pending = (pendingPause(sessions)?.agents ?? []).flatMap((state) =>
    awaitedBy(sessions, state).flatMap(({ id, call, shown }) =>
      call && shown ? { id, call: { ...shown, id: callIdOf(agentPathOf(sessions, state), call) } } : [],
    ),
  );
  return { type: 'approvals', pending };
}
