// Warnings are told at once, and journaled so that a resume, a replay and other processes know of them too.
import type { Event } from '../core/events.ts';
import { type Redactor, sanitize } from '../core/redaction.ts';
import type { RunEvent } from '../core/run-events.ts';
import { runOf } from '../core/state.ts';
import type { Journal } from '../session/journal.ts';

/** Those of the run as a whole. Many come before it has a journal, as from its settings or from a tool server. */
export class Warnings {
  readonly #emit: (event: RunEvent) => void;
  readonly #redactor: Redactor;
  readonly #unrecorded = new Set<string>();
  #journal: Journal | undefined;

  constructor(emit: (event: RunEvent) => void, redactor: Redactor) {
    this.#emit = emit;
    this.#redactor = redactor;
  }

  add(text: string): void {
    const message = sanitize(text, this.#redactor);
    this.#emit({ type: 'warning', message });
    if (this.#journal) recordWarning(this.#journal, message);
    else this.#unrecorded.add(message);
  }

  /** From now on they go into this journal, which must have a run. So do those that came before. */
  async recordIn(journal: Journal): Promise<void> {
    const earlier = [...this.#unrecorded];
    this.#unrecorded.clear();
    this.#journal = journal;
    await journal.record(() => newsFor(journal, earlier));
  }
}

/** Nobody waits for this write. Should it fail, so does the journal's next one, which stops the run. */
export function recordWarning(journal: Journal, message: string): void {
  journal.record(() => newsFor(journal, [message])).catch(() => {});
}

function newsFor({ state }: Journal, messages: readonly string[]): Event[] {
  return messages.flatMap((message) => (runOf(state).warnings.has(message) ? [] : { type: 'warned', message }));
}
