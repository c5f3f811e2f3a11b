// How runs begin, go on and end, and what is said to them.
import type { EntryOf, IncomingMessage } from '../events.ts';
import {
  freshRoute,
  type InputTurn,
  isInstruction,
  type ModelRoute,
  newRun,
  openBatchOf,
  type RunState,
  runOf,
  type SessionState,
} from '../state.ts';

export function runStarted(state: SessionState, entry: EntryOf<'run_started'>): void {
  state.runs.push(newRun(entry));
  if (entry.input.from.kind === 'user') state.route = withRepairsOnly(state.route, entry.seq);
  if (isInstruction(entry.input)) state.stepsSinceOrder = 0;
  messageReceived(state, entry.seq, entry.input);
}

/** Every model and key gets another chance. What shapes the history stays, so that it is sent as it was before. */
function withRepairsOnly({ adaptations }: ModelRoute, seq: number): ModelRoute {
  const route = freshRoute();
  for (const [model, { thinking, textTools, tailInResult, imagesFrom, droppedImages, reasoningFrom }] of adaptations) {
    const reasoning =
      thinking === 'padded' ? { thinking, reasoningFrom } : { reasoningFrom: thinking ? seq : reasoningFrom };
    route.adaptations.set(model, { textTools, tailInResult, imagesFrom, droppedImages, ...reasoning });
  }
  return route;
}

/** Whatever paused or failed the run starts afresh. A crash or a stop refills nothing. */
export function runResumed(state: SessionState, entry: EntryOf<'run_resumed'>): void {
  const { retry, handover } = entry;
  const run = runOf(state);
  const pause = run.suspension?.pause;
  if (!run.suspension && !retry && !handover) {
    run.crashes.total++;
    run.crashes.withoutProgress++;
  }
  if (pause || retry) {
    run.streak = [];
    run.stuck = false;
    run.crashes.withoutProgress = 0;
  }
  if (pause?.request.kind === 'credentials') state.route = withNextKeys(state.route, entry.seq);
  else if (retry || pause?.request.kind === 'retry_choice' || pause?.reason === 'model_not_found') {
    state.route = withRepairsOnly(state.route, entry.seq);
  }
  if (retry) run.gaveUp = undefined;
  if (retry) run.blocks = { inRow: 0, total: 0 };
  if (pause?.reason === 'step_limit') state.stepsSinceOrder = 0;
  if (pause?.reason === 'wait_budget') run.waitedMs = 0;
  run.cost.forgivenUsd = pause?.spentUsd ?? run.cost.forgivenUsd;
  if (!handover) run.cost.hasUnknown = false;
  run.ownership = entry;
  run.resumed ||= !handover;
  run.mayHaveAsked ||= !handover && !openBatchOf(run) && !run.answer;
  run.processes = [];
  run.suspension = undefined;
  run.end = undefined;
}

/** Every key may have been mended. The walk goes on where it was, as a pool may be longer than the budget. */
function withNextKeys(before: ModelRoute, seq: number): ModelRoute {
  const route = withRepairsOnly(before, seq);
  for (const [provider, { current }] of before.keys) {
    route.keys.set(provider, { current: current + 1, rejected: new Set() });
  }
  return route;
}

/** The end of a subagent's run is its report: there can't be one without the other. */
export function runEnded(state: SessionState, entry: EntryOf<'run_ended'>): void {
  const run = runOf(state);
  if (run.number !== entry.run || run.end) throw new Error(`run ${entry.run} is not open`);
  run.end = entry;
  run.suspension = undefined;
  run.batch = undefined;
  if (!state.lineage) return;

  const { outcome, reason, message, at } = entry;
  const soFar = run.lastText ? `The last thing it said:\n${run.lastText}` : 'It had said nothing yet.';
  state.sent.push({
    id: `${state.id}#${run.number}`,
    to: state.lineage.parent,
    at,
    text: outcome === 'completed' ? run.lastText : `${message}\n${soFar}`,
    report: { run: run.number, outcome, reason, endedAt: at },
  });
}

export function messageReceived(state: SessionState, seq: number, message: IncomingMessage): void {
  const run = runOf(state);
  state.turns.push({ kind: 'input', seq, task: run.task, message, ...timingIn(run) });
  if (message.delivers) state.delivered.add(message.delivers);
  if (run.end) return;
  run.answer = undefined;
  run.answerSoFar = '';
  run.blocks.inRow = 0;
}

function timingIn({ steps, mayHaveAsked, suspension, end }: RunState): Pick<InputTurn, 'isBeforeRequest'> {
  return steps > 0 && !mayHaveAsked && !suspension && !end ? { isBeforeRequest: true } : {};
}

/** Belay's own word to the model, which unlike a message is no outside input. */
export function nudge(state: SessionState, seq: number, text: string): void {
  const run = runOf(state);
  state.turns.push({
    kind: 'input',
    seq,
    task: run.task,
    message: { from: { kind: 'system' }, text },
    ...timingIn(run),
  });
  if (run.answer) run.answerSoFar = run.answer.truncated ? run.answer.text : '';
  run.answer = undefined;
}

export function statusSent(state: SessionState, { seq, at, text, told }: EntryOf<'status_sent'>): void {
  const run = runOf(state);
  const message: IncomingMessage = { from: { kind: 'system' }, text };
  state.turns.push({ kind: 'input', seq, task: run.task, message, status: { ...told, at } });
  run.mayHaveAsked = true;
}

export function answerChecked(state: SessionState, { seq, verdicts, sendBack }: EntryOf<'answer_checked'>): void {
  const run = runOf(state);
  run.verified = verdicts.findLast(({ by }) => by === 'verify' || by === 'checks')?.passed === true;
  run.crashes.withoutProgress = 0;
  if (sendBack === undefined) return;
  nudge(state, seq, sendBack);
  if (verdicts.at(-1)?.by === 'checks') run.checks = { ...run.checks, sentBack: true };
  run.blocks.inRow++;
  run.blocks.total++;
}
