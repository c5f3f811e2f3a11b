// Reads a stored session into what a replay needs: each agent's replies, their results, and when each came.

import type { Call } from '../core/calls.ts';
import { messagesOf } from '../core/context.ts';
import { BelayError } from '../core/errors.ts';
import type { Entry } from '../core/events.ts';
import type { ResultPart } from '../core/messages.ts';
import type { Store } from '../core/ports/store.ts';
import { agentPathOf, descendantsOf } from '../core/session-tree.ts';
import { type Moment, momentOf, type RunState, type SessionState, type StepTurn } from '../core/state.ts';
import { checkIsRoot, checkSessionId, TreeReader } from '../session/read-tree.ts';

/** One reply of the model, and what followed it up to the next. */
export interface RecordedStep {
  run: RunState;
  /** Counts from 1 in its run. */
  number: number;
  turn: StepTurn;
  isTruncated: boolean;
  askedAt: Moment;
  /** For a final answer, the end of its run, which is when other agents learn of it. */
  repliedAt: Moment;
  /** What the user sent before the next request. */
  messages: string[];
  /** A check sent this answer back. */
  wasSentBack?: boolean;
  /** What the user said to its changes to the checks. */
  acceptedChecks?: boolean;
}

export interface RecordedAgent {
  /** Undefined for the root. */
  path: string | undefined;
  state: SessionState;
  steps: RecordedStep[];
}

/** The root comes first. Steps that a rewind abandoned are left out. Undefined if there is no such session. */
export async function readRecording(store: Store, session: string): Promise<RecordedAgent[] | undefined> {
  checkSessionId(session);
  const logs = new Map<string, StepLog>();
  const logOf = ({ id }: SessionState): StepLog => {
    const log = logs.get(id) ?? new StepLog();
    logs.set(id, log);
    return log;
  };
  const reader = new TreeReader(store, session);
  await reader.catchUp({ afterEntry: async (state, entry) => logOf(state).add(state, entry) });
  const { root, sessions } = reader;
  if (root.runs.length === 0) return undefined;
  checkIsRoot(root);
  return [root, ...descendantsOf(sessions, root)].map((state) => ({
    path: agentPathOf(sessions, state),
    state,
    steps: state.runs.flatMap((run) => logOf(state).stepsOf(run)),
  }));
}

/** Keeps each step as it is folded, since compaction later takes it out of the state. */
class StepLog {
  readonly #steps = new Map<number, Omit<RecordedStep, 'run' | 'number'>>();
  #previous: Moment = { at: 0 };

  add(state: SessionState, entry: Entry): void {
    if (entry.type === 'turn_started') {
      throw new BelayError(
        'usage',
        `Another agent worked in session ${state.id} with its own tools, so it can't be replayed.`,
      );
    }
    const moment = momentOf(state, entry);
    const turn = state.turns.at(-1);
    if (entry.type === 'model_replied' && turn?.kind === 'step') {
      const isTruncated = entry.truncated === true;
      this.#steps.set(entry.seq, { turn, isTruncated, askedAt: this.#previous, repliedAt: moment, messages: [] });
    }
    if (entry.type !== 'warned') this.#previous = moment;
    const run = state.runs.at(-1);
    const step = this.#steps.get(run?.replies.at(-1)?.seq ?? 0);
    if (!step) return;
    if (entry.type === 'message_received' && entry.message.from.kind === 'user') step.messages.push(entry.message.text);
    if (entry.type === 'answer_checked') step.wasSentBack = entry.sendBack !== undefined;
    if (entry.type === 'checks_answered') step.acceptedChecks = entry.accepted;
    if (entry.type === 'run_ended' && entry.outcome === 'completed') step.repliedAt = moment;
    // After a rewind into the middle of a step, its calls are finished again in a copy of the turn.
    if (run?.batch?.turn.seq === step.turn.seq) step.turn = run.batch.turn;
  }

  stepsOf(run: RunState): RecordedStep[] {
    return run.replies.flatMap(({ seq }, index) => {
      const step = this.#steps.get(seq);
      return step ? { ...step, run, number: index + 1 } : [];
    });
  }
}

/** The step's results, as the model was sent them. */
export function resultsOf({ turn }: RecordedStep): readonly ResultPart[] {
  const [, message] = messagesOf(turn, { origin: turn.origin, imagesFrom: 0, reasoningFrom: 0 });
  return message?.role === 'results' ? message.results : [];
}

export function callsOf({ turn }: RecordedStep): Call[] {
  return turn.slots.flatMap(({ calls }) => calls);
}

/** As in `step 2 of run 1 of the subagent scout`. */
export function describeStep({ path }: RecordedAgent, { run, number }: RecordedStep): string {
  return `step ${number} of run ${run.number}${path ? ` of the subagent ${path}` : ''}`;
}
