// Opens a run, either for the user's task or for a message to an idle agent.
import { randomUUID } from 'node:crypto';
import { type CaptureRef, type Event, FORMAT, type IncomingMessage } from '../core/events.ts';
import { sanitize } from '../core/redaction.ts';
import { jsonSchemaOf } from '../core/schema.ts';
import { queuedMessagesFor } from '../core/session-tree.ts';
import { runOf, type SessionState } from '../core/state.ts';
import { fingerprint } from '../util/hash.ts';
import { buildCapture, continueCapture, readCapture, writeCapture } from './capture.ts';
import { describeRules } from './model/rules.ts';
import type { OpenTree } from './tree.ts';

export async function openRun(tree: OpenTree, state: SessionState, input: IncomingMessage): Promise<void> {
  const number = state.runs.length + 1;
  const isNewTask = input.from.kind === 'user';
  const previous = isNewTask ? undefined : state.runs.at(-1)?.capture;
  const ownership = await tree.ownershipOf(state);
  const capture = previous ?? (await newCapture(tree, state, Math.max(number, state.lastCapture + 1), input));
  const task = isNewTask ? number : runOf(tree.root).task;
  const traceParent = isNewTask ? tree.invocation.services.tracing?.parentOfTask(state.id) : undefined;
  const sessionStart: Event[] =
    state.seq === 0 ? [{ type: 'session_started', format: FORMAT, nonce: randomUUID(), lineage: state.lineage }] : [];
  await tree
    .journalOf(state)
    .commit([...sessionStart, { type: 'run_started', run: number, task, capture, input, traceParent, ...ownership }]);
}

async function newCapture(
  tree: OpenTree,
  state: SessionState,
  run: number,
  input: IncomingMessage,
): Promise<CaptureRef> {
  const resources = await tree.resourcesOf(state);
  const capture = await buildCapture(resources, input, tree.settings);
  const { services, config } = tree.invocation;
  const authored = fingerprint(JSON.stringify([config.instructions, config.output && jsonSchemaOf(config.output)]));
  const last = state.runs.at(-1)?.capture;
  // Starting a new run is how users get past a damaged capture, so failing to read it is no error here.
  const previous = last && (await readCapture(services.store, state.id, last).catch(() => undefined));
  // `belay mcp` runs calls for an outside agent, and has no model.
  const isSmall = (await resources.models())[0]?.isSmall === true;
  const rules = isSmall ? describeRules({ config, resources, settings: tree.settings, state }) : undefined;
  const next = { ...capture, authored, rules };
  if (!previous) return writeCapture(services, state.id, run, next);
  return writeCapture(services, state.id, run, continueCapture(previous, sanitize(next, services.redactor), isSmall));
}

/** Opens a run with the oldest queued message. The driver delivers the others. */
export async function wakeAgent(tree: OpenTree, state: SessionState): Promise<void> {
  const [first] = queuedMessagesFor(tree.sessions, state);
  if (first) await openRun(tree, state, first.message);
}

/** Opens with a notice, since a run that opened with the user's message would be a new task. The message comes next. */
export function wakeForUser(tree: OpenTree): Promise<void> {
  return openRun(tree, tree.root, { from: { kind: 'system' }, text: 'The user has written while the subagents work.' });
}
