// Finds where a session tree stood just after one of the root's steps, for a rewind or a fork.

import { BelayError } from '../core/errors.ts';
import type { Cut, Entry } from '../core/events.ts';
import { applyEntry } from '../core/fold.ts';
import type { Store } from '../core/ports/store.ts';
import type { Change } from '../core/ports/target.ts';
import { byJournalOrder, type SessionTree } from '../core/session-tree.ts';
import { type Moment, momentOf, openBatchOf, openRunOf, runOf, type SessionState } from '../core/state.ts';
import { oneLine, pluralize } from '../util/text.ts';
import { runNumbered } from './history.ts';
import { stateToReplay } from './read-tree.ts';

/** A step as the user names it. Step 0 is the start of the run, with its task given and nothing done. */
export interface StepChoice {
  toStep: number;
  /** Default: the run of the user's latest task. */
  run?: number;
}

/** A call that may have had effects outside the target, which nothing takes back. */
export interface OutsideEffect {
  tool: string;
  summary: string;
}

export interface FoundCut {
  cut: Cut;
  run: number;
  /** Of the calls after the cut. */
  effects: OutsideEffect[];
}

/** Throws a usage error for a run or a step that the session doesn't have. */
export async function findCut(
  store: Store,
  { root, sessions }: { root: SessionState; sessions: SessionTree },
  { toStep, run = runOf(root).task }: StepChoice,
): Promise<FoundCut> {
  const stepSeq = seqOfStep(root, run, toStep);
  const ofRoot = await replay(store, root);
  const end = endOfStep(ofRoot, stepSeq);
  const found: FoundCut = { cut: {}, run, effects: [] };
  for (const state of sessions.values()) {
    const points = state === root ? ofRoot : await replay(store, state);
    const seq = state === root ? end.seq : lastPointBefore(points, end, state, found.cut, sessions);
    found.cut[state.id] = seq;
    found.effects.push(...points.flatMap((point) => (point.seq > seq && point.effect) || []));
  }
  return found;
}

/** Everything that has happened to the target since the cut, oldest first: the work, and each undo and rewind. */
export function changesSince(sessions: SessionTree, cut: Cut): Change[] {
  return [...sessions.values()]
    .flatMap(({ id, ledger }) => ledger.filter(({ seq }) => seq > (cut[id] ?? 0)))
    .sort(byJournalOrder)
    .flatMap(({ changes }) => changes);
}

function seqOfStep(root: SessionState, number: number, step: number): number {
  const run = runNumbered(root, number);
  // A run that a subagent's report woke goes on counting the steps of the same task.
  const replies = root.runs.slice(number - 1).flatMap((each) => (each.task === run.task ? each.replies : []));
  const seq = step === 0 ? run.start.seq : replies[step - 1]?.seq;
  if (seq !== undefined) return seq;
  const advice = root.runs.length > 1 ? ' For a step of another run, name it with --run.' : '';
  const has = `Run ${number} of ${root.id} has ${pluralize(replies.length, 'step')}`;
  throw new BelayError('usage', `${has}, so there is no step ${step}.${advice}`);
}

/** What is known of a journal just after one of its entries. */
interface Point extends Moment {
  seq: number;
  type: Entry['type'];
  /** The `seq` of the latest reply, or of the run's start if it has had none. */
  stepSeq?: number;
  /** No batch or check is under way, so the journal can be cut here. */
  isSettled: boolean;
  /** The entry still belongs to the step before it. */
  closesStep: boolean;
  effect?: OutsideEffect;
}

async function replay(store: Store, { id, lineage }: SessionState): Promise<Point[]> {
  const { entries } = await store.read(id);
  const state = stateToReplay(id, lineage, entries);
  return entries.map((entry) => {
    applyEntry(state, entry);
    const [latest, run] = [state.runs.at(-1), openRunOf(state)];
    return {
      ...momentOf(state, entry),
      type: entry.type,
      stepSeq: (latest?.replies.at(-1) ?? latest?.start)?.seq,
      isSettled: !(run && (openBatchOf(run) || run.check || run.swap)),
      closesStep: closesStep(entry),
      effect: entry.type === 'call_started' ? outsideEffectOf(state, entry.call) : undefined,
    };
  });
}

function closesStep(entry: Entry): boolean {
  if (entry.type === 'run_ended') return entry.outcome === 'completed';
  return /^(checks?_|hook_answered|answer_checked|process_started|warned)/.test(entry.type);
}

/** These act only on Belay's own subagents, which a rewind takes back too. */
const AGENT_TOOLS = ['agent', 'agent_send', 'agent_stop'];

function outsideEffectOf(state: SessionState, id: string): OutsideEffect | undefined {
  const { batch } = runOf(state);
  const call = batch?.calls.find((each) => each.id === id);
  const planned = batch?.transaction?.calls.find((each) => each.call === id);
  if (!call || planned?.edits || AGENT_TOOLS.includes(call.tool)) return undefined;
  return { tool: call.tool, summary: oneLine(planned?.summary ?? call.summary ?? JSON.stringify(call.args), 200) };
}

/** A step ends once its batch has been checked, or its answer judged. One that never ran, such as a paused one, is cut off. */
function endOfStep(points: readonly Point[], stepSeq: number): Point {
  let end: Point | undefined;
  for (const point of points.filter((each) => each.stepSeq === stepSeq)) {
    if (end && !point.closesStep) break;
    if (point.isSettled) end = point;
  }
  // The first entry of a journal is always settled.
  return end ?? (points.slice(0, stepSeq).findLast(({ isSettled }) => isSettled) as Point);
}

/** A subagent that was in the middle of a step goes back to before that step, and so do those that the step started. */
function lastPointBefore(
  points: readonly Point[],
  end: Moment,
  { id, lineage }: SessionState,
  cut: Cut,
  sessions: SessionTree,
): number {
  const parent = sessions.get(lineage?.parent ?? '');
  const spawnSeq = parent?.spawnSeqs.get(id);
  if (!parent || spawnSeq === undefined || spawnSeq > (cut[parent.id] ?? 0)) return 0;
  const isUsable = (point: Point): boolean => point.isSettled && point.type !== 'session_started';
  return points.findLast((point) => isUsable(point) && byJournalOrder(point, end) <= 0)?.seq ?? 0;
}
