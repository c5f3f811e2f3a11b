// Follows a fleet run from its journal, and reports its progress.

import { setTimeout as sleep } from 'node:timers/promises';
import { BelayError } from '../core/errors.ts';
import type { Entry } from '../core/events.ts';
import { callOf } from '../core/fold.ts';
import { type ProgressEvent, type RunResult, toProgressEvent } from '../core/run-events.ts';
import { agentPathOf, isBusy } from '../core/session-tree.ts';
import { type RunState, runOf, type SessionState } from '../core/state.ts';
import { pendingPause } from '../policy/pauses.ts';
import { readCapture } from '../runtime/capture.ts';
import type { Invocation } from '../runtime/config.ts';
import { toRunResult } from '../runtime/result.ts';
import { checkIsKnownRoot } from '../session/read-tree.ts';
import { oneLine } from '../util/text.ts';
import type { TemporalConnection } from './connection.ts';
import { postNotice } from './notices.ts';
import type { FleetView } from './view.ts';

// Follows a tree through the database until the workers have nothing left to do for it.

const FASTEST_POLL_MS = 100;
/** However many runs a process follows, it asks the database no more often than this. */
const POLL_SHARE_MS = 10;

const UNSERVED_WARNING_MS = 10_000;

let followers = 0;

export async function pollUntil(refresh: () => Promise<void>, holds: () => boolean | Promise<boolean>): Promise<void> {
  followers++;
  try {
    for (await refresh(); !(await holds()); await refresh())
      await sleep(Math.max(FASTEST_POLL_MS, followers * POLL_SHARE_MS));
  } finally {
    followers--;
  }
}

/** Has a worker look at every agent of the tree that has an open run or mail. */
export async function signalAll(
  { signalWorkflow }: TemporalConnection,
  { root, sessions }: Pick<FleetView, 'root' | 'sessions'>,
): Promise<void> {
  const busy = [...sessions.values()].filter((state) => isBusy(sessions, state));
  await Promise.all(busy.map(({ id }) => signalWorkflow({ root: root.id, session: id })));
}

/** Emits all that follows what `outlook` has seen. The setup's signal stops the tree. */
export async function followFleet(
  invocation: Invocation,
  fleetConnection: TemporalConnection,
  fleetView: FleetView,
): Promise<RunResult> {
  const { root, sessions } = fleetView;
  const announced = new WeakSet<RunState>();
  let isHalted = false;
  const warnIfUnserved = unservedWarner(invocation, fleetView);

  async function tell(state: SessionState, entry: Entry): Promise<void> {
    const run = state.runs.at(-1);
    if (!run) return;
    const path = agentPathOf(sessions, state);
    const agent = path === undefined ? {} : { agent: path };
    if (!announced.has(run) || (entry.type === 'run_resumed' && !entry.handover)) {
      announced.add(run);
      const capture = await readCapture(invocation.services.store, state.id, run.capture).catch(() => undefined);
      const model = state.route.fallback ?? capture?.settings.models[0] ?? '';
      invocation.emit({ type: 'run_start', session: state.id, run: run.number, model, resumed: run.resumed, ...agent });
    }
    for (const progress of progressOf(state, entry)) invocation.emit({ ...progress, ...agent });
  }

  await pollUntil(
    () => fleetView.refresh(tell),
    async () => {
      checkIsKnownRoot(root);
      if (invocation.signal?.aborted && !isHalted) {
        isHalted = true;
        await postNotice(fleetConnection.board, root.id, { kind: 'halt' });
        await signalAll(fleetConnection, fleetView);
      }
      warnIfUnserved();
      return fleetView.isIdle;
    },
  );
  const [refusal] = fleetView.notices('refusal');
  if (refusal && !pendingPause(sessions)) throw new BelayError('refused', refusal.message);
  return toRunResult({ root, sessions, invocation });
}

/** Warns once, where no worker has begun on the tree: a slip in a queue's name looks like nothing else. */
function unservedWarner({ emit }: Invocation, fleetView: FleetView): () => void {
  const warnAt = Date.now() + UNSERVED_WARNING_MS;
  let isSettled = false;
  return () => {
    isSettled ||= fleetView.unattended.length === 0;
    if (isSettled || Date.now() < warnAt) return;
    isSettled = true;
    const advice = `Check that one with this database serves the task queue ${fleetView.assignment?.taskQueue}.`;
    emit({ type: 'warning', message: `No worker has taken the run yet. ${advice}` });
  };
}

// A run's events, told from its journal by a client that is far from the worker. A reply comes whole, as one delta.

/** `state` has `entry` applied. */
function progressOf(state: SessionState, entry: Entry): ProgressEvent[] {
  const run = runOf(state);
  switch (entry.type) {
    case 'model_replied': {
      const { model, usage, parts } = entry;
      const deltas = parts.flatMap((part): ProgressEvent[] =>
        state.lineage || part.type === 'call' || !part.text ? [] : [{ type: `${part.type}_delta`, text: part.text }],
      );
      const step = run.steps;
      return [{ type: 'step_start', step, model }, ...deltas, { type: 'step_end', step, model, usage }];
    }
    case 'call_started':
      return [{ type: 'tool_start', ...describeCall(state, entry.call) }];
    case 'call_finished':
      return [
        { type: 'tool_end', ...describeCall(state, entry.call), status: entry.result.status, text: entry.result.text },
      ];
    case 'check_started':
      return [
        { type: 'check_start', command: run.ownership.settings.verify ?? '', withOldChecks: entry.withOldChecks },
      ];
    default: {
      const announcement = toProgressEvent(entry);
      // The root's end is told by its result.
      return announcement && (state.lineage || entry.type !== 'run_ended') ? [announcement] : [];
    }
  }
}

function describeCall(state: SessionState, id: string): { id: string; tool: string; summary: string } {
  const { tool, args } = callOf(state, id);
  const planned = runOf(state).batch?.transaction?.calls.find(({ call }) => call === id);
  return { id, tool, summary: planned?.summary ?? oneLine(JSON.stringify(args)) };
}
