// The one decision behind both `resume` and `inspect`. It reads and checks, and writes nothing.
import { BelayError, RESUME_IN_PROGRAM } from '../../core/errors.ts';
import type { Event } from '../../core/events.ts';
import { isDueToWake, leftAs, mailFor } from '../../core/family.ts';
import { next } from '../../core/next.ts';
import type { Pause } from '../../core/outcome.ts';
import { openRunOf, type RunState, runOf, type SessionState } from '../../core/state.ts';
import { decide } from '../../policy/decide.ts';
import { RESUMES_WITHOUT_PROGRESS } from '../../policy/limits.ts';
import { forCrashLoop, forDrift } from '../../policy/pauses.ts';
import { awaitedBy, hasExpired, needsWord, pendingOf, withIds } from '../../policy/pending.ts';
import { readCapture } from '../capture.ts';
import { checkRules } from '../check-rules.ts';
import { checkIsKnownRoot } from '../family.ts';
import type { Kit } from '../kit.ts';
import type { Tree } from '../tree.ts';
import { type AgentWords, address, type ResumeWords } from './addressing.ts';
import { answerPause, answerUnasked, dropWaiting } from './answers.ts';
import { checkpointDrift, lesserDrift, targetDrift } from './drift.ts';

export type { ResumeWords };

export type Plan =
  | { kind: 'refuse'; error: BelayError }
  | { kind: 'replay'; warnings: string[] }
  /** The run stays paused, and nothing is written. */
  | { kind: 'hold'; pause: Pause; warnings: string[] }
  /** Each agent's events are one append, so a checkpoint is consumed together with its answer or not at all. */
  | { kind: 'go'; events: Map<SessionState, Event[]>; asksAgain: boolean; warnings: string[] };

/** For one agent. Undefined where it keeps waiting. */
type Step = { events: Event[]; asksAgain?: boolean; warnings: string[] } | { drift: Pause } | undefined;

const EXPIRED = 'An approval expired before anyone gave it, which counts as a denial.';

export async function planResume(tree: Tree, words: ResumeWords): Promise<Plan> {
  checkIsKnownRoot(tree.root);
  try {
    return await planTree(tree, words);
  } catch (error) {
    if (error instanceof BelayError) return { kind: 'refuse', error };
    throw error;
  }
}

async function planTree(tree: Tree, words: ResumeWords): Promise<Plan> {
  const { root, family } = tree;
  const { end } = runOf(root);
  // The latest run is `lost` where the new run that closed it died before it began. That counts as failed.
  const retry = words.retry === true && end !== undefined && end.outcome !== 'completed';
  const open = [...family.values()].filter((state) => openRunOf(state) || (retry && state === root));
  const waking = [...family.values()].filter((state) => isDueToWake(family, state));
  if (open.length + waking.length === 0) {
    return {
      kind: 'replay',
      warnings: words.answer === undefined ? [] : ['The run has ended, so the answer was not delivered.'],
    };
  }

  if (tree.setup.blueprint.launch && !runOf(root).takeover.launch) {
    const why = `A program started ${root.id} through the library, and only it has the session's tools.`;
    throw new BelayError('refused', `${why} ${RESUME_IN_PROGRAM}`);
  }

  const pending = pendingOf(family);
  const { words: addressed, warning } = address(family, root, open.slice(0, 1), words);
  const warnings = warning ? [warning] : [];
  // An answer that comes again must not lift whatever has paused the run since, such as a cost limit.
  if (pending && addressed.size === 0) return { kind: 'hold', pause: pending.pause, warnings };
  const plan: Plan = { kind: 'go', events: new Map(), asksAgain: false, warnings: [...warnings] };
  for (const state of [...open, ...waking]) {
    const step = await planAgent(tree, state, addressed.get(state) ?? {}, retry && state === root);
    if (!step) continue;
    if ('drift' in step) return { kind: 'hold', pause: withIds(step.drift, awaitedBy(family, state)), warnings };
    plan.events.set(state, step.events);
    plan.asksAgain ||= step.asksAgain === true && addressed.has(state);
    plan.warnings.push(...step.warnings);
  }
  plan.warnings.push(...(await checkRules(tree.setup, 'resume')));
  const movers = [...plan.events.keys()].filter(
    (state) => !openRunOf(state) || decide(family, state).kind !== 'await_children',
  );
  return movers.length === 0 && pending ? { kind: 'hold', pause: pending.pause, warnings } : plan;
}

export async function planAgent(tree: Tree, state: SessionState, words: AgentWords, retry: boolean): Promise<Step> {
  const { setup } = tree;
  const run = state.runs.at(-1);
  const kit = await kitOrDrift(tree, state);
  if ('drift' in kit) return kit;
  if (!run) return kit.models().then(() => ({ events: [], warnings: [] }));

  const isWaking = run.end !== undefined && !retry;
  const callsModel = isWaking || !onlyChecks(tree, state, run, words);
  const capture = callsModel ? await readCapture(setup.world.store, state.id, run.capture) : undefined;
  if (callsModel) await Promise.all([kit.models(), kit.summaryModel()]);
  const moved = targetDrift(run, kit);
  if (moved.length > 0) return { drift: forDrift(moved, false) };
  if (isWaking) return { events: [], warnings: [] };
  if (!retry && leftAs(run) === 'interrupted' && run.crashes.withoutProgress >= RESUMES_WITHOUT_PROGRESS) {
    return { events: [{ type: 'run_suspended', pause: forCrashLoop(run.crashes.withoutProgress) }], warnings: [] };
  }

  const pause = run.suspension?.pause;
  const answered =
    pause && needsWord(pause) ? await answerPause(setup, kit, run, pause, words) : answerUnasked(run, words);
  if (!answered) return undefined;
  const shifted = pause ? await checkpointDrift(pause, kit) : [];
  if (shifted.length > 0 && answered.goesAhead) return { drift: forDrift(shifted, true) };
  if (answered.staysPaused) return { events: answered.events, warnings: [] };

  const warnings = [...new Set([...shifted, ...(capture ? await lesserDrift(capture, kit, setup) : [])])];
  const isLate = pause !== undefined && hasExpired(pause.request, setup.world.now());
  const events: Event[] = [
    { type: 'run_resumed', retry: retry || undefined, ...(await tree.takeoverOf(state)) },
    ...answered.events,
    ...(shifted.length > 0 ? dropWaiting(run, answered.events) : []),
    ...(callsModel ? noticeOf(state, warnings) : []),
  ];
  return { events, asksAgain: answered.asksAgain, warnings: isLate ? [EXPIRED, ...warnings] : warnings };
}

/** A target that can't be opened any more, such as a folder that has gone, is drift like any other. */
async function kitOrDrift(tree: Tree, state: SessionState): Promise<Kit | { drift: Pause }> {
  try {
    return await tree.kitOf(state);
  } catch (error) {
    if (!(error instanceof BelayError)) throw error;
    return { drift: forDrift([error.message], false) };
  }
}

/** A saved answer goes on to its check with no capture and no model. */
function onlyChecks({ family }: Tree, state: SessionState, run: RunState, words: AgentWords): boolean {
  const isAtCheck = next({ ...run, end: undefined, suspension: undefined }).kind === 'verify';
  return isAtCheck && !words.answer && !words.deny && mailFor(family, state).length === 0;
}

/** The model is told once, however often the run is resumed. */
function noticeOf({ turns }: SessionState, changes: readonly string[]): Event[] {
  const text = `While this run was not running: ${changes.join(' ')}`;
  if (changes.length === 0 || turns.some((turn) => turn.kind === 'input' && turn.message.text === text)) return [];
  return [{ type: 'model_nudged', text }];
}
