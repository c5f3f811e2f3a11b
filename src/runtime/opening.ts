// How a run begins: with a person's task, or with mail for an idle agent.
import { randomUUID } from 'node:crypto';
import { type CaptureRef, type Event, FORMAT, type Incoming } from '../core/events.ts';
import { mailFor } from '../core/family.ts';
import { fingerprint } from '../core/hash.ts';
import { sanitize } from '../core/redaction.ts';
import { jsonSchemaOf } from '../core/schema.ts';
import { runOf, type SessionState } from '../core/state.ts';
import { captureOf, continuing, readCapture, writeCapture } from './capture.ts';
import type { Tree } from './tree.ts';

export async function openRun(tree: Tree, state: SessionState, input: Incoming): Promise<void> {
  const number = state.runs.length + 1;
  const isNewTask = input.from.kind === 'user';
  const previous = isNewTask ? undefined : state.runs.at(-1)?.capture;
  const takeover = await tree.takeoverOf(state);
  const capture = previous ?? (await newCapture(tree, state, number, input));
  const task = isNewTask ? number : runOf(tree.root).task;
  const birth: Event[] =
    state.seq === 0 ? [{ type: 'session_started', format: FORMAT, nonce: randomUUID(), lineage: state.lineage }] : [];
  await tree
    .journalOf(state)
    .commit([...birth, { type: 'run_started', run: number, task, capture, input, ...takeover }]);
}

async function newCapture(tree: Tree, state: SessionState, run: number, input: Incoming): Promise<CaptureRef> {
  const capture = await captureOf(await tree.kitOf(state), input, tree.settings);
  const { world, blueprint } = tree.setup;
  const authored = fingerprint(
    JSON.stringify([blueprint.instructions, blueprint.output && jsonSchemaOf(blueprint.output)]),
  );
  const last = state.runs.at(-1)?.capture;
  // A new run is the way out of a damaged capture, so it does without one.
  const previous = last && (await readCapture(world.store, state.id, last).catch(() => undefined));
  return writeCapture(world, state.id, run, continuing(previous, sanitize({ ...capture, authored }, world.redactor)));
}

/** The oldest message opens the run, and the rest join it. */
export async function wake(tree: Tree, state: SessionState): Promise<void> {
  const [first] = mailFor(tree.family, state);
  if (first) await openRun(tree, state, first.message);
}
