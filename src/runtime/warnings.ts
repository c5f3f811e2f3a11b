// Warnings are emitted at once, and journaled so that a resume, a replay and other processes see them too.
import type { Event } from '../core/events.ts';
import { type Redactor, sanitize } from '../core/redaction.ts';
import type { AgentEvent } from '../core/run-events.ts';
import { runOf } from '../core/state.ts';
import type { Journal } from '../session/journal.ts';

/**
 * Warnings about the whole run. Those that come before it has a journal, as from its settings, are held until it has.
 */
export class Warnings {
  readonly #emit: (event: AgentEvent) => void;
  readonly #redactor: Redactor;
  readonly #unrecorded = new Set<string>();
  #journal: Journal | undefined;

  constructor(emit: (event: AgentEvent) => void, redactor: Redactor) {
    this.#emit = emit;
    this.#redactor = redactor;
  }

  add(text: string): void {
    const message = sanitize(text, this.#redactor);
    this.#emit({ type: 'warning', message });
    if (this.#journal) recordWarning(this.#journal, message);
    else this.#unrecorded.add(message);
  }

  /** Writes the warnings held so far to `journal`, and all later ones too. The journal must have a run. */
  async recordIn(journal: Journal): Promise<void> {
    const earlier = [...this.#unrecorded];
    this.#unrecorded.clear();
    this.#journal = journal;
    await journal.record(() => newWarningEvents(journal, earlier));
  }
}

/** Doesn't wait for the write. If it fails, the journal's next write fails too, and that stops the run. */
export function recordWarning(journal: Journal, message: string): void {
  journal.record(() => newWarningEvents(journal, [message])).catch(() => {});
}

function newWarningEvents({ state }: Journal, messages: readonly string[]): Event[] {
  return messages.flatMap((message) => (runOf(state).warnings.has(message) ? [] : { type: 'warned', message }));
}
