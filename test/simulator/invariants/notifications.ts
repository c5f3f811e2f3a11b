// Each pause and end reaches each notifier, and whatever is sent again has the same id.
import { isDeepStrictEqual } from 'node:util';
import type { Entry } from '../../../src/core/events.ts';
import type { Notification } from '../../../src/core/ports/notifier.ts';
import { runOf } from '../../../src/core/state.ts';
import { pendingPause } from '../../../src/policy/pauses.ts';
import { readTreeSummary } from '../../../src/session/read-tree.ts';
import type { Process } from '../process.ts';
import type { Universe } from '../universe.ts';
import { entriesOf, type Journals } from './journals.ts';

/** A run that a new one replaces is news only if a crash keeps the new one from starting. */
const REPLACED = 'failed (lost)';

/** Call it when the user finds the session paused, completed or failed. */
export async function noteOutcomeSeen({ universe, services }: Process, session: string): Promise<void> {
  const { root, sessions } = await readTreeSummary(services.store, session);
  const pending = pendingPause(sessions);
  const { end } = runOf(root);
  const name = pending ? nameOf('paused', pending.pause.reason) : end && nameOfEnd(end);
  const entries = pending?.agents.map((state) => `${state.id} ${runOf(state).suspension?.seq}`).join();
  if (name) universe.outcomesSeen.set(entries ?? `${session} ${end?.seq}`, { session, name });
}

export function checkNotifications(universe: Universe, journals: Journals): void {
  for (const session of universe.scenario.sessions) {
    const tree = treeOf(journals, session);
    const most = [...entriesOf(tree[0] ?? [], 'run_ended').map(nameOfEnd), ...tree.flatMap(pausesIn)];
    // An agent may pause or end while others work on, and nobody is told. So a tree owes only what the user saw.
    const seen = [...universe.outcomesSeen.values()].flatMap((each) => (each.session === session ? each.name : []));
    const least = tree.length > 1 ? seen : most.filter((name) => name !== REPLACED);
    for (const notifier of universe.scenario.notifiers) {
      const heard = distinctFor(universe, notifier, session).map(({ outcome, reason }) => nameOf(outcome, reason));
      for (const name of new Set([...heard, ...least])) {
        const timesIn = (names: string[]): number => names.filter((each) => each === name).length;
        const what = `${notifier} heard ${timesIn(heard)} times that ${session} ${name}`;
        universe.check(timesIn(heard) >= timesIn(least), `A notification was lost: ${what}.`);
        universe.check(timesIn(heard) <= timesIn(most), `A notification was repeated with a new id: ${what}.`);
      }
    }
  }
}

/** One for each id. A failure of the store is left out, since no journal holds it. */
function distinctFor(universe: Universe, name: string, session: string): Notification[] {
  const byId = new Map<string, Notification>();
  for (const { notifier, notification } of universe.notified) {
    if (notifier !== name || notification.session !== session || notification.reason === 'storage') continue;
    const first = byId.get(notification.id);
    universe.count(first ? 'notification repeated' : `notification ${notification.outcome}`);
    universe.check(!first || isDeepStrictEqual(first, notification), `Two notifications are ${notification.id}.`);
    byId.set(notification.id, notification);
  }
  return [...byId.values()];
}

const nameOf = (outcome: string, reason?: string | null): string => (reason ? `${outcome} (${reason})` : outcome);

function nameOfEnd({ outcome, reason }: { outcome: string; reason?: string }): string {
  return outcome === 'completed' || outcome === 'failed' ? nameOf(outcome, reason) : REPLACED;
}

function pausesIn(entries: readonly Entry[]): string[] {
  return entriesOf(entries, 'run_suspended').flatMap(({ pause }) => (pause ? nameOf('paused', pause.reason) : []));
}

function treeOf(journals: Journals, session: string): (readonly Entry[])[] {
  const entries = journals.get(session) ?? [];
  return [entries, ...entriesOf(entries, 'agent_spawned').flatMap((child) => treeOf(journals, child.session))];
}
