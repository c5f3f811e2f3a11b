// Reports what a resume would do, once or as the session changes. It applies the resume's plan to a private copy of the
// state and calls the same `decide` as the driver, so the two can't disagree.

import type { Event } from '../../core/events.ts';
import { applyEntry } from '../../core/fold.ts';
import type { PauseRequest } from '../../core/outcome.ts';
import type { Notice } from '../../core/ports/inbox.ts';
import type { Inspection } from '../../core/run-events.ts';
import {
  agentPathOf,
  isDueToWake,
  runsOfTask,
  totalsOf,
  treeStateOf,
  unownedAgentState,
} from '../../core/session-tree.ts';
import { openBatchOf, openRunOf, runOf, type SessionState } from '../../core/state.ts';
import { decide } from '../../policy/decide.ts';
import { OWN_LIMITS } from '../../policy/limits.ts';
import { hasExpired, pendingPause } from '../../policy/pauses.ts';
import { alreadyRunning } from '../../session/journal.ts';
import { checkIsKnownRoot } from '../../session/read-tree.ts';
import { pluralize } from '../../util/text.ts';
import type { Invocation } from '../config.ts';
import { deliveryOf } from '../inbox.ts';
import { OpenTree } from '../tree.ts';
import { planResume, type ResumeDecisions, type ResumePlan } from './plan.ts';

type Next = Inspection['next'];

/** If agents would do different things, the action that comes first here is reported. */
const PRECEDENCE: Next['action'][] = ['run_tools', 'verify', 'call_model', 'await_input'];

const OLD_CHECKS_IN_PLACE =
  'The run was cut off while the old checks were swapped in, so the folder may hold those and lack new tests. ' +
  "A resume brings the agent's versions back, and diff shows them.";

export async function inspectSession(
  invocation: Invocation,
  session: string,
  decisions: ResumeDecisions,
): Promise<Inspection> {
  const { store } = invocation.services;
  // Check the owner before and after the read, so that a run that starts or ends meanwhile doesn't look crashed.
  const ownerBefore = await store.owner(session);
  const tree = await OpenTree.readSummary(invocation, session);
  const owner = ownerBefore ?? (await store.owner(session));
  const { root, sessions } = tree;
  checkIsKnownRoot(root);

  const run = runOf(root);
  const swapped = run.swap ? [OLD_CHECKS_IN_PLACE] : [];
  const current = {
    session,
    state: owner ? ('running' as const) : treeStateOf(sessions, root),
    ...(owner?.pid && { pid: owner.pid }),
    capture: { path: store.capturePath(session, run.capture.run), sha256: run.capture.sha256 },
    run: run.number,
    step: run.steps,
    usage: totalsOf(runsOfTask(sessions, run.task)).usage,
    inDoubt: owner ? [] : (await Promise.all([...sessions.values()].map((state) => callsInDoubt(tree, state)))).flat(),
    request: pendingPause(sessions)?.pause.request,
    agents: [...sessions.values()].flatMap((state) => openSubagent(tree, state, owner !== undefined)),
  };
  const plan: ResumePlan = owner
    ? { kind: 'refuse', error: alreadyRunning(session, owner) }
    : await planResume(tree, decisions);
  return {
    ...current,
    request: withExpiry(plan.kind === 'hold' ? plan.pause.request : current.request, invocation.services.now()),
    next: predictNext(tree, plan, plan.kind === 'go' ? await store.inbox.read(session) : []),
    warnings: owner ? [] : [...tree.warnings, ...swapped, ...(plan.kind === 'refuse' ? [] : plan.warnings)],
  };
}

/** An approval that has expired can no longer be given, so it isn't offered. */
function withExpiry(request: PauseRequest | undefined, nowMs: number): PauseRequest | undefined {
  if (!request || !hasExpired(request, nowMs)) return request;
  const actions = [{ label: 'Go on without the calls', resume: {} }];
  return { ...request, message: 'The approval has expired, so these calls can no longer run.', actions };
}

function predictNext(tree: OpenTree, plan: ResumePlan, notices: readonly Notice[]): Next {
  const { root, sessions, invocation } = tree;
  if (plan.kind === 'refuse') return { action: 'refuse', reason: plan.error.message };
  if (plan.kind === 'hold') return { action: 'await_input', reason: plan.pause.request.message };
  const waiting = pendingPause(sessions)?.pause.request.message;
  if (plan.kind === 'go' && plan.asksAgain && waiting) return { action: 'await_input', reason: waiting };

  const apply = (state: SessionState, events: readonly Event[]): void => {
    for (const event of events) applyEntry(state, { ...event, seq: state.seq + 1, at: invocation.services.now() });
  };
  for (const [state, events] of plan.kind === 'go' ? plan.events : []) apply(state, events);
  apply(root, deliveryOf(root, notices));
  const actions = [...sessions.values()].flatMap((state) => {
    const next = nextActionOf(tree, state);
    const agent = agentPathOf(sessions, state);
    return next ? { ...next, reason: agent ? `Subagent ${agent}: ${next.reason}` : next.reason } : [];
  });
  const [first] = actions.sort((a, b) => PRECEDENCE.indexOf(a.action) - PRECEDENCE.indexOf(b.action));
  const { end } = runOf(root);
  return first ?? { action: 'replay', reason: `The run has ${end?.outcome}${end?.reason ? ` (${end.reason})` : ''}.` };
}

function nextActionOf({ sessions }: OpenTree, state: SessionState): Next | undefined {
  const run = openRunOf(state);
  if (!run) {
    return isDueToWake(sessions, state) ? { action: 'call_model', reason: 'A message waits to be read.' } : undefined;
  }
  const next = decide(sessions, state);
  switch (next.kind) {
    case 'call_model':
    case 'receive':
      return {
        action: 'call_model',
        reason: `The ${state.outside ? 'agent' : 'model'} is asked for step ${run.steps + 1}.`,
      };
    case 'run_tools': {
      const left = next.batch.calls.filter((call) => !call.result).length;
      return {
        action: 'run_tools',
        reason: `Step ${run.steps} has ${left > 0 ? `${pluralize(left, 'call')} to settle` : 'yet to be checked'}.`,
      };
    }
    case 'give_up':
      return { action: 'run_tools', reason: 'The model gave up, so the run ends as failed.' };
    case 'verify':
      return { action: 'verify', reason: 'The final answer is saved, and has yet to pass its checks.' };
    case 'hit_limit':
    case 'await_input': {
      const reportsIt = state.lineage && next.kind === 'hit_limit' && OWN_LIMITS.includes(next.pause.reason);
      return { action: reportsIt ? 'call_model' : 'await_input', reason: next.pause.request.message };
    }
    case 'await_children':
    case 'replay':
      return undefined;
  }
}

async function callsInDoubt(tree: OpenTree, state: SessionState): Promise<Inspection['inDoubt']> {
  const run = openRunOf(state);
  const calls = (run && openBatchOf(run))?.calls.filter((call) => call.started && !call.result) ?? [];
  const resources = calls.length > 0 ? await tree.resourcesOf(state).catch(() => undefined) : undefined;
  return calls.map(({ id, tool, args, started }) => {
    const offered = resources?.tools.get(tool);
    // `shell` reads back only its output so far, and leaves it to the model to find out the effect.
    const toolCanTell = offered?.readBack !== undefined && !offered.modelSettlesDoubt;
    const canReadBack = started?.key !== undefined || toolCanTell || offered?.batched;
    const onResume = started?.effect !== 'once' ? 'rerun' : canReadBack ? 'read_back' : 'report';
    return { id, tool, args, agent: agentPathOf(tree.sessions, state), onResume };
  });
}

function openSubagent({ sessions }: OpenTree, state: SessionState, isOwned: boolean): Inspection['agents'] {
  const run = openRunOf(state);
  const agent = agentPathOf(sessions, state);
  if (!run || !agent) return [];
  return [
    {
      agent,
      session: state.id,
      run: run.number,
      state: isOwned && !run.suspension ? 'running' : unownedAgentState(run),
    },
  ];
}

const POLL_MS = 100;

/**
 * Yields an inspection at each change. An interrupted run is watched until it is resumed, unless a resume would be
 * refused.
 */
export async function* watchSession(
  invocation: Invocation,
  session: string,
  decisions: ResumeDecisions,
): AsyncGenerator<Inspection> {
  const { services, signal = new AbortController().signal } = invocation;
  let shown: string | undefined;
  while (!signal.aborted) {
    const began = services.now();
    const inspection = await inspectSession(invocation, session, decisions);
    // A long journal is read less often, so that watching stays cheap.
    const intervalMs = Math.max(POLL_MS, (services.now() - began) * 10);
    const text = JSON.stringify(inspection);
    if (text !== shown) yield inspection;
    shown = text;
    const { state, next } = inspection;
    if (state !== 'running' && (state !== 'interrupted' || next.action === 'refuse')) return;
    await Promise.allSettled([services.sleep(Math.min(intervalMs, 1000), signal)]);
  }
}
