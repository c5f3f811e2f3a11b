// Queries over a session tree: the states of a root agent and all its subagents.

import { oneLine } from '../util/text.ts';
import type { IncomingMessage, Sender } from './events.ts';
import type { Change } from './ports/target.ts';
import { type DeniedCall, type Inspection, warningText } from './run-events.ts';
import { type Moment, openRunOf, type QueuedMessage, type RunState, type SessionState } from './state.ts';
import { addUsage, NO_USAGE, type Usage } from './usage.ts';

export type Relation = Extract<Sender, { kind: 'agent' }>['relation'];

/** By session id, parents before their children. */
export type SessionTree = ReadonlyMap<string, SessionState>;

export function agentNameOf(state: SessionState): string {
  return state.lineage?.name ?? 'root';
}

/** The names on the way from the root to this agent, as in `scout/reader`. Undefined for the root. */
export function agentPathOf(sessions: SessionTree, state: SessionState): string | undefined {
  const parent = parentOf(sessions, state);
  return parent && [agentPathOf(sessions, parent), agentNameOf(state)].filter(Boolean).join('/');
}

/** Rises with each entry in any of the tree's journals. */
export function revisionOf(sessions: SessionTree): number {
  return [...sessions.values()].reduce((sum, { seq }) => sum + seq, 0);
}

export function parentOf(sessions: SessionTree, state: SessionState): SessionState | undefined {
  return state.lineage && sessions.get(state.lineage.parent);
}

export function childrenOf(sessions: SessionTree, state: SessionState): SessionState[] {
  return [...state.children.keys()].map((id) => sessions.get(id)).filter((child) => child !== undefined);
}

export function descendantsOf(sessions: SessionTree, state: SessionState): SessionState[] {
  return childrenOf(sessions, state).flatMap((child) => [child, ...descendantsOf(sessions, child)]);
}

/** The agents that this one can address: its parent, children and siblings. */
export function neighboursOf(
  sessions: SessionTree,
  state: SessionState,
): { state: SessionState; relation: Relation }[] {
  const parent = parentOf(sessions, state);
  const siblings = parent ? childrenOf(sessions, parent).filter((other) => other !== state) : [];
  const neighbours = [...(parent ? [parent] : []), ...childrenOf(sessions, state), ...siblings];
  return neighbours.map((other) => ({ state: other, relation: relationOf(other, state) }));
}

/** What `neighbour` is to `state`. */
function relationOf(neighbour: SessionState, state: SessionState): Relation {
  if (neighbour.id === state.lineage?.parent) return 'parent';
  return neighbour.lineage?.parent === state.id ? 'child' : 'sibling';
}

/**
 * The messages sent to an agent that aren't in its journal yet, oldest first. The queue is derived from the senders'
 * journals, so a crash can't lose or duplicate one.
 */
export function queuedMessagesFor(
  sessions: SessionTree,
  state: SessionState,
): { queued: QueuedMessage; message: IncomingMessage }[] {
  const messages: { queued: QueuedMessage; message: IncomingMessage }[] = [];
  for (const sender of sessions.values()) {
    for (const queued of sender.sent) {
      if (queued.to !== state.id || state.delivered.has(queued.id)) continue;
      const relation = relationOf(sender, state);
      const from: Sender = { kind: 'agent', session: sender.id, name: agentNameOf(sender), relation };
      messages.push({ queued, message: { from, text: queued.text, delivers: queued.id, report: queued.report } });
    }
  }
  return messages.sort((a, b) => a.queued.at - b.queued.at);
}

/** The `reason` of a run that was stopped because the run of an ancestor ended. */
export const CASCADE = 'cascade';

/**
 * Whether an idle agent should start a run for its queued messages. A report that a child was stopped or lost along
 * with it doesn't count. A subagent that failed or was stopped wakes only for a message sent since.
 */
export function isDueToWake(sessions: SessionTree, state: SessionState): boolean {
  if (openRunOf(state)) return false;
  const end = state.runs.at(-1)?.end;
  const messages = queuedMessagesFor(sessions, state).filter(
    ({ queued: { report } }) => report?.reason !== CASCADE && report?.outcome !== 'lost',
  );
  if (!end || end.outcome === 'completed') return messages.length > 0;
  return state.lineage !== undefined && messages.some(({ queued }) => !queued.report && queued.at >= end.at);
}

export function isBusy(sessions: SessionTree, state: SessionState): boolean {
  return openRunOf(state) !== undefined || isDueToWake(sessions, state);
}

export function hasBusyDescendant(sessions: SessionTree, state: SessionState): boolean {
  return descendantsOf(sessions, state).some((descendant) => isBusy(sessions, descendant));
}

/** The state of an open run that no process owns. `interrupted` means that its owner crashed. */
export function unownedAgentState({ suspension }: RunState): 'paused' | 'stopped' | 'interrupted' {
  if (!suspension) return 'interrupted';
  return suspension.pause ? 'paused' : 'stopped';
}

/** The state of a whole tree that no process owns. */
export function treeStateOf(sessions: SessionTree, root: SessionState): Inspection['state'] {
  const open = [...sessions.values()].flatMap((state) => openRunOf(state) ?? []).map(unownedAgentState);
  const worst = (['paused', 'interrupted', 'stopped'] as const).find((state) => open.includes(state));
  if (worst) return worst;
  if ([...sessions.values()].some((state) => isDueToWake(sessions, state))) return 'interrupted';
  const outcome = root.runs.at(-1)?.end?.outcome;
  return outcome === 'completed' ? 'completed' : 'failed';
}

/** The runs, in every agent, that serve one task of the user's. */
export function runsOfTask(sessions: SessionTree, task: number): RunState[] {
  return [...sessions.values()].flatMap((state) => state.runs.filter((run) => run.task === task));
}

/** What the agents of a task warned of, and which of its subagents failed. */
export function warningsOfTask(sessions: SessionTree, task: number): string[] {
  const warnings = [...sessions.values()].flatMap((state) => {
    const agent = agentPathOf(sessions, state);
    return state.runs
      .filter((run) => run.task === task)
      .flatMap(({ warnings, end }) =>
        agent && end?.outcome === 'failed'
          ? [...warnings, `It failed (${end.reason}). ${oneLine(end.message ?? '', 500)}`.trim()]
          : [...warnings],
      )
      .map((message) => warningText({ message, agent }));
  });
  return [...new Set(warnings)];
}

export function deniedInTask(sessions: SessionTree, task: number): DeniedCall[] {
  return [...sessions.values()].flatMap((state) => {
    const agent = agentPathOf(sessions, state);
    const calls = state.runs.flatMap((run) => (run.task === task ? run.denied : []));
    return agent ? calls.map((call) => ({ ...call, agent })) : calls;
  });
}

export function totalsOf(runs: readonly RunState[]): { steps: number; usage: Usage } {
  return {
    steps: runs.reduce((sum, run) => sum + run.steps, 0),
    usage: runs.reduce((sum, run) => addUsage(sum, run.usage), NO_USAGE),
  };
}

/** Orders entries from any journals of a tree. The clock, which can be set back, counts only where nothing else is known. */
export function byJournalOrder(a: Moment, b: Moment): number {
  return a.order === undefined || b.order === undefined ? a.at - b.at : a.order - b.order;
}

/** The steps of a tree's conversations, and all that it has used, in abandoned steps too. */
export function totalsOfTree(states: readonly SessionState[]): { steps: number; usage: Usage } {
  const { steps } = totalsOf(states.flatMap(({ runs }) => runs));
  return { steps, usage: states.reduce((sum, { usage }) => addUsage(sum, usage), NO_USAGE) };
}

/** Merges the changes of several runs into one list, oldest first. */
export function treeChanges(batches: RunState['changes']): Change[] {
  return batches.toSorted(byJournalOrder).flatMap((batch) => batch.changes);
}
