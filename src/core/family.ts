// What the journals of a tree of agents say together.
import { warningText } from './announce.ts';
import type { Incoming, Sender } from './events.ts';
import type { Change } from './ports/target.ts';
import type { DeniedCall, Inspection } from './run-events.ts';
import { type Letter, openRunOf, type RunState, type SessionState } from './state.ts';
import { oneLine } from './text.ts';
import { addUsage, NO_USAGE, type Usage } from './usage.ts';

export type Relation = Extract<Sender, { kind: 'agent' }>['relation'];

/** By session id, parents before their children. */
export type Family = ReadonlyMap<string, SessionState>;

export function nameOf(state: SessionState): string {
  return state.lineage?.name ?? 'root';
}

/** As in `scout/reader`. Undefined for the root. */
export function pathOf(family: Family, state: SessionState): string | undefined {
  const parent = parentOf(family, state);
  return parent && [pathOf(family, parent), nameOf(state)].filter(Boolean).join('/');
}

export function parentOf(family: Family, state: SessionState): SessionState | undefined {
  return state.lineage && family.get(state.lineage.parent);
}

export function childrenOf(family: Family, state: SessionState): SessionState[] {
  return [...state.children.keys()].map((id) => family.get(id)).filter((child) => child !== undefined);
}

export function descendantsOf(family: Family, state: SessionState): SessionState[] {
  return childrenOf(family, state).flatMap((child) => [child, ...descendantsOf(family, child)]);
}

/** The agents that this one can reach, and what each is to it. */
export function neighboursOf(family: Family, state: SessionState): { state: SessionState; relation: Relation }[] {
  const parent = parentOf(family, state);
  const siblings = parent ? childrenOf(family, parent).filter((other) => other !== state) : [];
  const neighbours = [...(parent ? [parent] : []), ...childrenOf(family, state), ...siblings];
  return neighbours.map((other) => ({ state: other, relation: relationOf(other, state) }));
}

/** What `neighbour` is to `state`. */
function relationOf(neighbour: SessionState, state: SessionState): Relation {
  if (neighbour.id === state.lineage?.parent) return 'parent';
  return neighbour.lineage?.parent === state.id ? 'child' : 'sibling';
}

/** What was sent to an agent and isn't in its journal yet, oldest first. Being derived, it can't be lost or doubled. */
export function mailFor(family: Family, state: SessionState): { letter: Letter; message: Incoming }[] {
  const mail: { letter: Letter; message: Incoming }[] = [];
  for (const sender of family.values()) {
    for (const letter of sender.sent) {
      if (letter.to !== state.id || state.delivered.has(letter.id)) continue;
      const relation = relationOf(sender, state);
      const from: Sender = { kind: 'agent', session: sender.id, name: nameOf(sender), relation };
      mail.push({ letter, message: { from, text: letter.text, delivers: letter.id, report: letter.report } });
    }
  }
  return mail.sort((a, b) => a.letter.at - b.letter.at);
}

/** The reason of a run that was stopped because an agent above it was. */
export const CASCADE = 'cascade';

/**
 * An idle agent wakes for its mail, but not to hear that its children went down with it. One that failed or was
 * stopped wakes only for a message sent since.
 */
export function isDueToWake(family: Family, state: SessionState): boolean {
  if (openRunOf(state)) return false;
  const end = state.runs.at(-1)?.end;
  const mail = mailFor(family, state).filter(
    ({ letter: { report } }) => report?.reason !== CASCADE && report?.outcome !== 'lost',
  );
  if (!end || end.outcome === 'completed') return mail.length > 0;
  return state.lineage !== undefined && mail.some(({ letter }) => !letter.report && letter.at >= end.at);
}

export function isBusy(family: Family, state: SessionState): boolean {
  return openRunOf(state) !== undefined || isDueToWake(family, state);
}

export function hasBusyDescendant(family: Family, state: SessionState): boolean {
  return descendantsOf(family, state).some((descendant) => isBusy(family, descendant));
}

/** How an open run that no process owns was left. */
export function leftAs({ suspension }: RunState): 'paused' | 'stopped' | 'interrupted' {
  if (!suspension) return 'interrupted';
  return suspension.pause ? 'paused' : 'stopped';
}

/** The state of a whole tree that no process owns. */
export function stateOf(family: Family, root: SessionState): Inspection['state'] {
  const open = [...family.values()].flatMap((state) => openRunOf(state) ?? []).map(leftAs);
  const worst = (['paused', 'interrupted', 'stopped'] as const).find((state) => open.includes(state));
  if (worst) return worst;
  if ([...family.values()].some((state) => isDueToWake(family, state))) return 'interrupted';
  const outcome = root.runs.at(-1)?.end?.outcome;
  return outcome === 'completed' ? 'completed' : 'failed';
}

export function runsOfTask(family: Family, task: number): RunState[] {
  return [...family.values()].flatMap((state) => state.runs.filter((run) => run.task === task));
}

/** What the agents of a task warned of, and which of its subagents failed. */
export function warningsOfTask(family: Family, task: number): string[] {
  const warnings = [...family.values()].flatMap((state) => {
    const agent = pathOf(family, state);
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

export function deniedInTask(family: Family, task: number): DeniedCall[] {
  return [...family.values()].flatMap((state) => {
    const agent = pathOf(family, state);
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

/** Oldest first. */
export function changesOf(batches: RunState['changes']): Change[] {
  return batches.toSorted((a, b) => a.at - b.at).flatMap((batch) => batch.changes);
}
