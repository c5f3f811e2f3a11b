// Plans a resume, for both `resume` and `inspect`. It only reads, and writes nothing.
import { BelayError, RESUME_IN_PROGRAM } from '../../core/errors.ts';
import type { Event } from '../../core/events.ts';
import type { Pause } from '../../core/outcome.ts';
import { isDueToWake, queuedMessagesFor, unownedAgentState } from '../../core/session-tree.ts';
import { openRunOf, type RunState, runOf, type SessionState } from '../../core/state.ts';
import { decide, nextAction } from '../../policy/decide.ts';
import { RESUMES_WITHOUT_PROGRESS } from '../../policy/limits.ts';
import {
  awaitedBy,
  crashLoopPause,
  driftPause,
  hasExpired,
  needsDecision,
  pendingPause,
  withIds,
} from '../../policy/pauses.ts';
import { checkIsKnownRoot } from '../../session/read-tree.ts';
import { readCapture } from '../capture.ts';
import { checkRules } from '../check-permissions.ts';
import type { AgentResources } from '../resources.ts';
import type { OpenTree } from '../tree.ts';
import {
  type AgentDecisions,
  answerPause,
  answerUnasked,
  dropWaiting,
  type ResumeDecisions,
  routeDecisions,
} from './decisions.ts';
import { checkpointDrift, minorDrift, targetDrift } from './drift.ts';

export type { ResumeDecisions };

export type ResumePlan =
  | { kind: 'refuse'; error: BelayError }
  | { kind: 'replay'; warnings: string[] }
  /** The run stays paused, and nothing is written. */
  | { kind: 'hold'; pause: Pause; warnings: string[] }
  /** Each agent's events are written in one append, so a crash can't lift a pause without recording its answer. */
  | { kind: 'go'; events: Map<SessionState, Event[]>; asksAgain: boolean; warnings: string[] };

/** The plan for one agent. Undefined if it keeps waiting. */
type AgentPlan = { events: Event[]; asksAgain?: boolean; warnings: string[] } | { drift: Pause } | undefined;

const EXPIRY_WARNING = 'An approval expired before anyone gave it, which counts as a denial.';

export async function planResume(tree: OpenTree, decisions: ResumeDecisions): Promise<ResumePlan> {
  checkIsKnownRoot(tree.root);
  try {
    return await planTree(tree, decisions);
  } catch (error) {
    if (error instanceof BelayError) return { kind: 'refuse', error };
    throw error;
  }
}

async function planTree(tree: OpenTree, decisions: ResumeDecisions): Promise<ResumePlan> {
  const { root, sessions } = tree;
  const { end } = runOf(root);
  // A run is `lost` if a new run closed it and then crashed before starting. It can be retried like a failed one.
  const retry = decisions.retry === true && end !== undefined && end.outcome !== 'completed';
  const onlyRecovers = tree.invocation.config.detached?.onlyRecovers;
  const open = [...sessions.values()].filter((state) => {
    const run = openRunOf(state);
    return run ? !(onlyRecovers && run.suspension) : retry && state === root;
  });
  const waking = [...sessions.values()].filter((state) => isDueToWake(sessions, state));
  if (open.length + waking.length === 0) {
    return {
      kind: 'replay',
      warnings: decisions.answer === undefined ? [] : ['The run has ended, so the answer was not delivered.'],
    };
  }

  if (tree.invocation.config.launch && !runOf(root).ownership.launch) {
    const why = `A program started ${root.id} through the library, and only it has the session's tools.`;
    throw new BelayError('refused', `${why} ${RESUME_IN_PROGRAM}`);
  }

  const pending = pendingPause(sessions);
  const { decisions: addressed, warning } = routeDecisions(sessions, root, open.slice(0, 1), decisions);
  const warnings = warning ? [warning] : [];
  // A duplicate answer must not lift a later pause, such as one for a cost limit.
  if (pending && addressed.size === 0) return { kind: 'hold', pause: pending.pause, warnings };
  const plan: ResumePlan = { kind: 'go', events: new Map(), asksAgain: false, warnings: [...warnings] };
  for (const state of [...open, ...waking]) {
    const agentPlan = await planAgent(tree, state, addressed.get(state) ?? {}, retry && state === root);
    if (!agentPlan) continue;
    if ('drift' in agentPlan)
      return { kind: 'hold', pause: withIds(agentPlan.drift, awaitedBy(sessions, state)), warnings };
    plan.events.set(state, agentPlan.events);
    plan.asksAgain ||= agentPlan.asksAgain === true && addressed.has(state);
    plan.warnings.push(...agentPlan.warnings);
  }
  plan.warnings.push(...(await checkRules(tree.invocation, 'resume')));
  const runnable = [...plan.events.keys()].filter(
    (state) => !openRunOf(state) || decide(sessions, state).kind !== 'await_children',
  );
  return runnable.length === 0 && pending ? { kind: 'hold', pause: pending.pause, warnings } : plan;
}

export async function planAgent(
  tree: OpenTree,
  state: SessionState,
  decisions: AgentDecisions,
  retry: boolean,
): Promise<AgentPlan> {
  const { invocation } = tree;
  const run = state.runs.at(-1);
  const resources = await resourcesOrDrift(tree, state);
  if ('drift' in resources) return resources;
  if (!run) return resources.models().then(() => ({ events: [], warnings: [] }));

  const isWaking = run.end !== undefined && !retry;
  const callsModel = isWaking || !onlyChecks(tree, state, run, decisions);
  const capture = callsModel ? await readCapture(invocation.services.store, state.id, run.capture) : undefined;
  if (callsModel) await Promise.all([resources.models(), resources.summaryModel()]);
  const moved = targetDrift(run, resources);
  if (moved.length > 0) return { drift: driftPause(moved, false) };
  if (isWaking) return { events: [], warnings: [] };
  if (!retry && unownedAgentState(run) === 'interrupted' && run.crashes.withoutProgress >= RESUMES_WITHOUT_PROGRESS) {
    return { events: [{ type: 'run_suspended', pause: crashLoopPause(run.crashes.withoutProgress) }], warnings: [] };
  }

  const pause = run.suspension?.pause;
  const answered =
    pause && needsDecision(pause)
      ? await answerPause(invocation, resources, run, pause, decisions)
      : answerUnasked(run, decisions);
  if (!answered) return undefined;
  const drifted = pause ? await checkpointDrift(pause, resources) : [];
  if (drifted.length > 0 && answered.goesAhead) return { drift: driftPause(drifted, true) };
  if (answered.staysPaused) return { events: answered.events, warnings: [] };

  const warnings = [...new Set([...drifted, ...(capture ? await minorDrift(capture, resources, invocation) : [])])];
  const isLate = pause !== undefined && hasExpired(pause.request, invocation.services.now());
  const events: Event[] = [
    { type: 'run_resumed', retry: retry || undefined, ...(await tree.ownershipOf(state)) },
    ...answered.events,
    ...(drifted.length > 0 ? dropWaiting(run, answered.events) : []),
    ...(callsModel ? noticeOf(state, warnings) : []),
  ];
  return { events, asksAgain: answered.asksAgain, warnings: isLate ? [EXPIRY_WARNING, ...warnings] : warnings };
}

/** A target that can't be opened any more, such as a folder that has gone, is drift like any other. */
async function resourcesOrDrift(tree: OpenTree, state: SessionState): Promise<AgentResources | { drift: Pause }> {
  try {
    return await tree.resourcesOf(state);
  } catch (error) {
    if (!(error instanceof BelayError)) throw error;
    return { drift: driftPause([error.message], false) };
  }
}

/** Whether the run only has to check its saved answer, which needs neither the capture nor a model. */
function onlyChecks({ sessions }: OpenTree, state: SessionState, run: RunState, decisions: AgentDecisions): boolean {
  const isAtCheck = nextAction({ ...run, end: undefined, suspension: undefined }).kind === 'verify';
  return isAtCheck && !decisions.answer && !decisions.deny && queuedMessagesFor(sessions, state).length === 0;
}

/** Tells the model what changed, but only once however often the run is resumed. */
function noticeOf({ turns }: SessionState, changes: readonly string[]): Event[] {
  const text = `While this run was not running: ${changes.join(' ')}`;
  if (changes.length === 0 || turns.some((turn) => turn.kind === 'input' && turn.message.text === text)) return [];
  return [{ type: 'model_nudged', text }];
}
