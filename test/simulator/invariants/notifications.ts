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

export async function notePauseSeen({ universe, services }: Process, session: string): Promise<void> {
  const pending = pendingPause((await readTreeSummary(services.store, session)).sessions);
  if (!pending) return;
  const entries = pending.agents.map((state) => `${state.id} ${runOf(state).suspension?.seq}`).join();
  universe.pausesSeen.set(entries, { session, reason: pending.pause.reason });
}

export function checkNotifications(universe: Universe, journals: Journals): void {
  for (const notifier of universe.scenario.notifiers) {
    for (const session of universe.scenario.sessions) {
      const heard = distinctFor(universe, notifier, session).map(({ outcome, reason }) => nameOf(outcome, reason));
      const ends = endsIn(journals.get(session) ?? []);
      // Agents that pause together make one notification, so a tree has no exact number. The user saw the least.
      const pausesSeen = [...universe.pausesSeen.values()].filter((pause) => pause.session === session);
      const paused = treeOf(journals, session).flatMap(pausesIn);
      const least = [...ends, ...pausesSeen.map(({ reason }) => nameOf('paused', reason))];
      const most = [...ends, ...paused];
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

function endsIn(entries: readonly Entry[]): string[] {
  return entriesOf(entries, 'run_ended').flatMap(({ outcome, reason }) =>
    outcome === 'completed' || outcome === 'failed' ? nameOf(outcome, reason) : [],
  );
}

function pausesIn(entries: readonly Entry[]): string[] {
  return entriesOf(entries, 'run_suspended').flatMap(({ pause }) => (pause ? nameOf('paused', pause.reason) : []));
}

function treeOf(journals: Journals, session: string): (readonly Entry[])[] {
  const entries = journals.get(session) ?? [];
  return [entries, ...entriesOf(entries, 'agent_spawned').flatMap((child) => treeOf(journals, child.session))];
}
