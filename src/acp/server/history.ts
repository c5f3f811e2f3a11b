// Replays a stored session to the editor, from the same run events that a live run gives.

import { randomUUID } from 'node:crypto';
import type { ContentBlock } from '@agentclientprotocol/sdk';
import { openWithoutModel, type StoreLocation, withInvocation } from '../../api/services.ts';
import type { Entry, EntryOf, IncomingMessage, PlannedCall } from '../../core/events.ts';
import { callOf } from '../../core/fold.ts';
import type { Store } from '../../core/ports/store.ts';
import type { Target, TargetSource } from '../../core/ports/target.ts';
import type { AgentEvent } from '../../core/run-events.ts';
import { byJournalOrder } from '../../core/session-tree.ts';
import { type Moment, momentOf, type SessionState } from '../../core/state.ts';
import { eventReplayer } from '../../session/projection.ts';
import { TreeReader } from '../../session/read-tree.ts';
import { asFields, asText } from '../../util/json.ts';
import { pluralize } from '../../util/text.ts';
import { withoutContext } from './prompt.ts';
import { FILE_TOOLS } from './tool-calls.ts';
import type { Transcript } from './transcript.ts';

type ToolEnd = Extract<AgentEvent, { type: 'tool_end' }>;

interface Replayed {
  entry: Entry;
  moment: Moment;
  isRoot: boolean;
  isVerified: boolean;
  events: AgentEvent[];
}

export function replayHistory(
  place: StoreLocation,
  session: string,
  source: TargetSource,
  transcript: Transcript,
): Promise<void> {
  return withInvocation(openWithoutModel(place, { target: source }, undefined), async (invocation) => {
    const { store } = invocation.services;
    // The conversation is worth showing even if its worktree is gone. Only the diffs need the target.
    const resources = await invocation.sharedResources().catch(() => undefined);
    for (const { entry, isRoot, isVerified, events } of await readHistory(store, session, resources?.target)) {
      if (isRoot) await showEntry(entry, isVerified, store, transcript);
      // A step's start would discard the text before it, which another agent's turn stores ahead of its last reply.
      for (const event of events) if (event.type !== 'step_start') transcript.show(event);
    }
    if (!(await store.owner(session))) transcript.settle();
  });
}

/** The entries of the session and its subagents, in the order in which they happened. */
async function readHistory(store: Store, session: string, target: Target | undefined): Promise<Replayed[]> {
  const reader = new TreeReader(store, session);
  // An editor isn't told the model of each run.
  const eventsOf = eventReplayer(reader.sessions, async () => '');
  const history: Replayed[] = [];
  const results = new Map<string, ToolEnd>();
  let batch: readonly PlannedCall[] = [];
  await reader.catchUp({
    async afterEntry(state, entry) {
      const events = await eventsOf(state, entry);
      for (const event of events) {
        if (event.type !== 'tool_end') continue;
        // The journal has no summary of a read, so the projection falls back on its arguments.
        if (FILE_TOOLS.includes(event.tool)) event.summary = pathOf(state, event.id) || event.summary;
        results.set(event.id, event);
      }
      if (entry.type === 'batch_started') batch = entry.calls;
      if (entry.type === 'batch_checked' && target) await addDiffs(batch, entry, target, results);
      const isVerified = state.runs.at(-1)?.verified === true;
      history.push({ entry, moment: momentOf(state, entry), isRoot: state === reader.root, isVerified, events });
    },
  });
  return history.sort((a, b) => byJournalOrder(a.moment, b.moment));
}

const pathOf = (state: SessionState, call: string): string => asText(asFields(callOf(state, call).args).path);

/** The journal has a batch's changes, not each call's. So a file's diff goes with the last call that edited it. */
async function addDiffs(
  calls: readonly PlannedCall[],
  { report }: EntryOf<'batch_checked'>,
  target: Target,
  results: ReadonlyMap<string, ToolEnd>,
): Promise<void> {
  for (const change of report.changes.filter(({ by }) => by === 'edit')) {
    const result = calls
      .flatMap(({ call, edits }) => (edits?.paths.includes(change.path) && results.get(call)) || [])
      .findLast(({ tool, status }) => status === 'ok' && (tool === 'edit' || tool === 'write'));
    if (result) result.diff = await target.diff([change]);
  }
}

/** Shows what no run event stands for: the user's own messages and actions. */
async function showEntry(entry: Entry, isVerified: boolean, store: Store, transcript: Transcript): Promise<void> {
  if (entry.type === 'run_started') await showMessage(entry.input, store, transcript);
  else if (entry.type === 'message_received') await showMessage(entry.message, store, transcript);
  else if (entry.type === 'run_suspended') transcript.settle();
  else if (entry.type === 'run_ended') {
    transcript.settle(isVerified);
    if (entry.outcome === 'failed') transcript.note('The run failed', entry.message, 'failed');
  } else if (entry.type === 'changes_undone') {
    transcript.note(
      `You ${entry.redo ? 'brought back' : 'reverted'} ${pluralize(entry.report.changes.length, 'change')}`,
    );
  } else if (entry.type === 'rewound') {
    const { run, step } = entry.tree ?? {};
    const rewound = `You rewound to step ${step} of run ${run}. The model no longer sees what came after it`;
    transcript.note(entry.redo ? 'You returned from the rewind' : rewound);
  }
}

async function showMessage(
  { from, text, images = [] }: IncomingMessage,
  store: Store,
  transcript: Transcript,
): Promise<void> {
  if (from.kind !== 'user') return;
  const blocks: ContentBlock[] = [{ type: 'text', text: withoutContext(text) }];
  for (const { blob, mediaType } of images) {
    const bytes = await store.blobs.get(blob);
    if (bytes) blocks.push({ type: 'image', mimeType: mediaType, data: Buffer.from(bytes).toString('base64') });
  }
  const messageId = randomUUID();
  for (const content of blocks) transcript.update({ sessionUpdate: 'user_message_chunk', content, messageId });
}
