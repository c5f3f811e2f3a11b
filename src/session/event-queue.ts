// Puts the events of a tree's journals in the order of their `seq`, so that a client can go on from the last one it had.

import type { SessionTree } from '../core/session-tree.ts';
import type { JournalEvent } from './projection.ts';

/** Journals are read one by one, so an event is held until a further read has found any that came before it. */
export class EventQueue {
  readonly #sessions: SessionTree;
  #held: JournalEvent[] = [];
  /** The highest `seq` that was known before the latest read began. */
  #settled = 0;

  constructor(sessions: SessionTree) {
    this.#sessions = sessions;
  }

  add(events: readonly JournalEvent[]): void {
    for (const event of events) this.#held.push(event);
  }

  /** Call it after each read of the tree. With `isLast`, nothing more is being written, so nothing is held back. */
  take(isLast = false): JournalEvent[] {
    const sorted = this.#held.sort((a, b) => a.seq - b.seq);
    const due = isLast || this.#sessions.size === 1 ? sorted : sorted.filter(({ seq }) => seq <= this.#settled);
    this.#held = sorted.slice(due.length);
    this.#settled = Math.max(this.#settled, sorted.at(-1)?.seq ?? 0);
    return due;
  }
}
