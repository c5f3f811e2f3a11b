// Routes the user's decisions to the paused agents, and records them.

import { type Call, callDigest } from '../../core/calls.ts';
import { BelayError } from '../../core/errors.ts';
import type { Event } from '../../core/events.ts';
import type { Decisions, Pause } from '../../core/outcome.ts';
import { agentPathOf, runsOfTask, type SessionTree } from '../../core/session-tree.ts';
import { openBatchOf, openRunOf, type RunState, runOf, type SessionState } from '../../core/state.ts';
import {
  awaitedBy,
  CHANGED_CHECKS,
  callIdOf,
  hasExpired,
  needsDecision,
  pendingPause,
  unansweredCalls,
} from '../../policy/pauses.ts';
import { isAllowed } from '../../policy/permissions.ts';
import { oneLine } from '../../util/text.ts';
import { answerOf, askUser } from '../builtin/basic-tools.ts';
import { isReady, prepareCall } from '../calls/plan.ts';
import { answerNote } from '../calls/questions.ts';
import { answerChangedChecks } from '../changed-checks.ts';
import type { Invocation } from '../config.ts';
import type { AgentResources } from '../resources.ts';

interface Answered {
  events: Event[];
  /** Whether the pending batch will run as planned, in which case its files and tools must be unchanged. */
  goesAhead: boolean;
  /** The user will be asked again, at a prompt. */
  asksAgain?: true;
  /** Some calls have no answer yet, so the pause goes on. */
  staysPaused?: true;
}

const ASK_AGAIN: Answered = { events: [], goesAhead: true, asksAgain: true };
export const EXPIRED = 'Nobody approved this call in time, so it was not run.';
const DROPPED = 'This call was not run: things changed during a pause. Look again before you repeat it.';

/** Turns the user's decisions into events. Returns undefined if they don't answer this pause. */
export async function answerPause(
  invocation: Invocation,
  resources: AgentResources,
  run: RunState,
  pause: Pause,
  decisions: AgentDecisions,
): Promise<Answered | undefined> {
  const { config, services } = invocation;
  const { request, reason } = pause;
  const calls = unansweredCalls(run);

  if (reason === CHANGED_CHECKS) {
    const events = await answerChangedChecks(pause, resources, config.settings.allowCheckChanges === true, decisions);
    return events && { events: [...events, ...answerAsMessage(decisions)], goesAhead: false };
  }
  if (reason === 'question') {
    if (decisions.answer === undefined && !decisions.deny)
      return typeof config.ask === 'function' ? ASK_AGAIN : undefined;
    return {
      events: calls.map((call) =>
        call.tool === askUser.name
          ? { type: 'call_finished', call: call.id, result: answerOf(decisions.answer) }
          : answerNote(call, decisions.answer),
      ),
      goesAhead: !decisions.deny,
    };
  }
  const inDoubt = reason === 'in_doubt' || undefined;
  const approvalEvents = (granted: boolean, why?: string, on = calls): Event[] =>
    on.map((call) => ({ ...approvalEvent(call, granted, why), inDoubt, holder: pause.holder }));
  if (hasExpired(request, services.now())) {
    return { events: approvalEvents(false, EXPIRED), goesAhead: false };
  }
  if (decisions.calls) {
    const named = (granted: boolean): Call[] =>
      waitingCalls(run).filter(({ id }) => decisions.calls?.get(id) === granted);
    return {
      // Denials first: a call that is approved after another was denied isn't skipped for it.
      events: [
        ...approvalEvents(false, undefined, named(false)),
        ...approvalEvents(true, undefined, named(true)),
        ...answerAsMessage(decisions),
      ],
      goesAhead: decisions.approve === true,
      staysPaused: calls.some(({ id }) => !decisions.calls?.has(id)) || undefined,
    };
  }
  if (decisions.approve) return { events: [...approvalEvents(true), ...answerAsMessage(decisions)], goesAhead: true };
  if (decisions.deny || decisions.answer !== undefined) {
    return { events: [...approvalEvents(false), ...answerAsMessage(decisions)], goesAhead: false };
  }

  const items = await Promise.all(calls.map((call) => prepareCall(resources, call, invocation.context)));
  const isNowAllowed =
    !inDoubt && items.every((item) => isReady(item) && isAllowed(config.allow, item.call.tool, item.assessment));
  if (isNowAllowed) return { events: [], goesAhead: true };
  return config.approve ? ASK_AGAIN : undefined;
}

/**
 * For a run that isn't waiting for a decision: `deny` revokes approvals of calls that haven't started, and an answer is
 * delivered as a message.
 */
export function answerUnasked(run: RunState, decisions: AgentDecisions): Answered {
  const approved = decisions.deny ? revocableCalls(run).filter(({ id }) => decisions.calls?.has(id) ?? true) : [];
  return {
    events: [...approved.map((call) => approvalEvent(call, false)), ...answerAsMessage(decisions)],
    goesAhead: false,
  };
}

/** Denies the rest of a batch after its files or tools changed during a pause. Skips calls that `events` answer. */
export function dropWaiting(run: RunState, events: readonly Event[]): Event[] {
  const answered = new Set(events.flatMap((event) => ('call' in event ? event.call : [])));
  return waitingCalls(run)
    .filter((call) => !answered.has(call.id) && !call.started)
    .map((call) => approvalEvent(call, false, DROPPED));
}

function waitingCalls(run: RunState): Call[] {
  return openBatchOf(run)?.calls.filter((call) => !call.result) ?? [];
}

function approvalEvent(call: Call, granted: boolean, reason?: string): Extract<Event, { type: 'approval_answered' }> {
  return { type: 'approval_answered', call: call.id, digest: callDigest(call), granted, reason };
}

function answerAsMessage({ answer }: AgentDecisions): Event[] {
  return answer ? [{ type: 'message_received', message: { from: { kind: 'user' }, text: answer } }] : [];
}

// Routing: which agents and calls a resume's decisions are for. A decision may arrive twice or late, as from a retried
// webhook, so it applies only to the calls that it names.

export interface ResumeDecisions extends Decisions {
  retry?: boolean;
  answer?: string;
}

/** The decisions that apply to one agent. */
export interface AgentDecisions {
  /** Whether it approves, and whether it denies, anything that this agent waits on. */
  approve?: boolean;
  deny?: boolean;
  /** If calls were named: whether each may run, by its id in the agent's journal. */
  calls?: ReadonlyMap<string, boolean>;
  answer?: string;
}

interface RoutedDecisions {
  decisions: Map<SessionState, AgentDecisions>;
  /** Set if some ids match no waiting call. */
  warning?: string;
}

/**
 * If nothing is paused, the decisions go to the agents in `first`. Throws for a bare `true` once the run has had an
 * approval answered, since it may be a duplicate of that answer.
 */
export function routeDecisions(
  sessions: SessionTree,
  root: SessionState,
  first: SessionState[],
  given: ResumeDecisions,
): RoutedDecisions {
  const { approve, deny, answer } = given;
  const granted = new Map([...idsIn(approve, true), ...idsIn(deny, false)]);
  const pending = pendingPause(sessions);
  if (granted.size === 0) {
    const bare = { approve: approve === true, deny: deny === true, answer };
    const isBare = pending && (bare.approve || (bare.deny && needsDecision(pending.pause)));
    if (isBare && runsOfTask(sessions, runOf(root).task).some((run) => run.hasAnsweredApproval)) {
      throw new BelayError(
        'refused',
        `An approval of this run has been answered, and "${bare.approve ? 'approve' : 'deny'}: true" may be that ` +
          'answer again, so nothing was done. Name the calls by their ids, as each of request.actions does.',
      );
    }
    return { decisions: new Map((pending?.agents ?? first).map((state) => [state, bare])) };
  }

  const decisions = new Map<SessionState, AgentDecisions>();
  const unused = new Set(granted.keys());
  for (const state of sessions.values()) {
    const calls = new Map<string, boolean>();
    const named = [
      ...awaitedBy(sessions, state).filter(({ id }) => granted.has(id)),
      ...revocableCalls(openRunOf(state)).flatMap((call) => {
        const id = callIdOf(agentPathOf(sessions, state), call.id);
        const denial = [...granted].find(
          ([each, isGranted]) => !isGranted && (each === id || each.startsWith(`${id}-`)),
        );
        return denial ? [{ id: denial[0], call: call.id }] : [];
      }),
    ];
    for (const { id, call } of named) {
      unused.delete(id);
      calls.set(call ?? id, granted.get(id) === true);
    }
    const verdicts = [...calls.values()];
    if (calls.size > 0)
      decisions.set(state, { approve: verdicts.includes(true), deny: verdicts.includes(false), calls, answer });
  }
  const ids = oneLine([...unused].join(', '), 200);
  return {
    decisions,
    warning: unused.size > 0 ? `Nothing waits for an answer under these ids, so they were ignored: ${ids}` : undefined,
  };
}

/** Calls whose approval can still be taken back. */
function revocableCalls(run: RunState | undefined): Call[] {
  const calls = (run && openBatchOf(run))?.calls ?? [];
  return calls.filter((call) => call.approval?.granted && !call.started && !call.result);
}

function idsIn(decision: Decisions['approve'], isGranted: boolean): [string, boolean][] {
  return typeof decision === 'object' ? decision.map((id) => [id, isGranted]) : [];
}
