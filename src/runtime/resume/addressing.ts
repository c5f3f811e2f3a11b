// Which agents, and which of their calls, a resume answers. An answer may arrive twice or late, as a retried webhook
// does, so it counts only for what it names.
import type { Call } from '../../core/calls.ts';
import { BelayError } from '../../core/errors.ts';
import { agentPathOf, runsOfTask, type SessionTree } from '../../core/family.ts';
import type { Decisions } from '../../core/outcome.ts';
import { openBatchOf, openRunOf, type RunState, runOf, type SessionState } from '../../core/state.ts';
import { oneLine } from '../../core/text.ts';
import { awaitedBy, callIdOf, needsDecision, pendingPause } from '../../policy/pending.ts';

export interface ResumeDecisions extends Decisions {
  retry?: boolean;
  answer?: string;
}

/** What a resume says to one agent. */
export interface AgentDecisions {
  /** Whether it approves, and whether it denies, anything that this agent waits on. */
  approve?: boolean;
  deny?: boolean;
  /** Where it names calls: whether each may run, by the call's id in the agent's journal. */
  calls?: ReadonlyMap<string, boolean>;
  answer?: string;
}

interface Addressed {
  decisions: Map<SessionState, AgentDecisions>;
  /** Set where some of the ids name nothing that waits. */
  warning?: string;
}

/** `first` gets what is said while nothing is paused. Throws for a bare `true` that may be an earlier answer again. */
export function routeDecisions(
  sessions: SessionTree,
  root: SessionState,
  first: SessionState[],
  given: ResumeDecisions,
): Addressed {
  const { approve, deny, answer } = given;
  const granted = new Map([...idsIn(approve, true), ...idsIn(deny, false)]);
  const pending = pendingPause(sessions);
  if (granted.size === 0) {
    const said = { approve: approve === true, deny: deny === true, answer };
    const isBare = pending && (said.approve || (said.deny && needsDecision(pending.pause)));
    if (isBare && runsOfTask(sessions, runOf(root).task).some((run) => run.hasAnsweredApproval)) {
      throw new BelayError(
        'refused',
        `An approval of this run has been answered, and "${said.approve ? 'approve' : 'deny'}: true" may be that ` +
          'answer again, so nothing was done. Name the calls by their ids, as each of request.actions does.',
      );
    }
    return { decisions: new Map((pending?.agents ?? first).map((state) => [state, said])) };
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
export function revocableCalls(run: RunState | undefined): Call[] {
  const calls = (run && openBatchOf(run))?.calls ?? [];
  return calls.filter((call) => call.approval?.granted && !call.started && !call.result);
}

function idsIn(decision: Decisions['approve'], isGranted: boolean): [string, boolean][] {
  return typeof decision === 'object' ? decision.map((id) => [id, isGranted]) : [];
}
