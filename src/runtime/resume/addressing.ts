// Which agents, and which of their calls, a resume answers. An answer may arrive twice or late, as a retried webhook
// does, so it counts only for what it names.
import type { Call } from '../../core/calls.ts';
import { BelayError } from '../../core/errors.ts';
import { type Family, pathOf, runsOfTask } from '../../core/family.ts';
import type { Decisions } from '../../core/outcome.ts';
import { openBatchOf, openRunOf, type RunState, runOf, type SessionState } from '../../core/state.ts';
import { oneLine } from '../../core/text.ts';
import { awaitedBy, callIdOf, needsWord, pendingOf } from '../../policy/pending.ts';

export interface ResumeWords extends Decisions {
  retry?: boolean;
  answer?: string;
}

/** What a resume says to one agent. */
export interface AgentWords {
  /** Whether it approves, and whether it denies, anything that this agent waits on. */
  approve?: boolean;
  deny?: boolean;
  /** Where it names calls: whether each may run, by the call's id in the agent's journal. */
  calls?: ReadonlyMap<string, boolean>;
  answer?: string;
}

interface Addressed {
  words: Map<SessionState, AgentWords>;
  /** Set where some of the ids name nothing that waits. */
  warning?: string;
}

/** `first` gets what is said while nothing is paused. Throws for a bare `true` that may be an earlier answer again. */
export function address(family: Family, root: SessionState, first: SessionState[], given: ResumeWords): Addressed {
  const { approve, deny, answer } = given;
  const granted = new Map([...idsIn(approve, true), ...idsIn(deny, false)]);
  const pending = pendingOf(family);
  if (granted.size === 0) {
    const said = { approve: approve === true, deny: deny === true, answer };
    const isBare = pending && (said.approve || (said.deny && needsWord(pending.pause)));
    if (isBare && runsOfTask(family, runOf(root).task).some((run) => run.hasAnsweredApproval)) {
      throw new BelayError(
        'refused',
        `An approval of this run has been answered, and "${said.approve ? 'approve' : 'deny'}: true" may be that ` +
          'answer again, so nothing was done. Name the calls by their ids, as each of request.actions does.',
      );
    }
    return { words: new Map((pending?.agents ?? first).map((state) => [state, said])) };
  }

  const words = new Map<SessionState, AgentWords>();
  const unused = new Set(granted.keys());
  for (const state of family.values()) {
    const calls = new Map<string, boolean>();
    const named = [
      ...awaitedBy(family, state).filter(({ id }) => granted.has(id)),
      ...revocable(openRunOf(state)).flatMap((call) => {
        const id = callIdOf(pathOf(family, state), call.id);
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
      words.set(state, { approve: verdicts.includes(true), deny: verdicts.includes(false), calls, answer });
  }
  const ids = oneLine([...unused].join(', '), 200);
  return {
    words,
    warning: unused.size > 0 ? `Nothing waits for an answer under these ids, so they were ignored: ${ids}` : undefined,
  };
}

/** Calls whose approval can still be taken back. */
export function revocable(run: RunState | undefined): Call[] {
  const calls = (run && openBatchOf(run))?.calls ?? [];
  return calls.filter((call) => call.approval?.granted && !call.started && !call.result);
}

function idsIn(decision: Decisions['approve'], isGranted: boolean): [string, boolean][] {
  return typeof decision === 'object' ? decision.map((id) => [id, isGranted]) : [];
}
