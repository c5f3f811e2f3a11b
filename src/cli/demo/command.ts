// A `belay` command that the demo runs in view, with its output shown as far as the story has got.

import { setTimeout as sleep } from 'node:timers/promises';
import { BelayError } from '../../core/errors.ts';
import type { Narrator } from './narrator.ts';
import type { DemoProcess, ScratchProject } from './scratch.ts';

const POLL_MS = 20;

export interface Stage {
  scratch: ScratchProject;
  narrator: Narrator;
  signal: AbortSignal;
}

export class ShownCommand {
  /** Aborts with the demo, or when the command ends, so that nothing waits for a dead process. */
  readonly signal: AbortSignal;
  readonly #stage: Stage;
  readonly #process: DemoProcess;
  #shownLines = 0;

  constructor(stage: Stage, args: string[]) {
    stage.signal.throwIfAborted();
    stage.narrator.command(['belay', ...args]);
    this.#stage = stage;
    this.#process = stage.scratch.belay(args);
    const ended = new AbortController();
    this.#process.done.then(() => {
      const message = `"belay ${args[0]}" ended before the demo's script did.\n${this.#process.output()}`;
      ended.abort(new BelayError('refused', message.trim()));
    });
    this.signal = AbortSignal.any([stage.signal, ended.signal]);
  }

  /** Shows the output as it comes, until it matches `pattern`. */
  showUntil(pattern: RegExp): Promise<void> {
    return this.showWhile(() => !pattern.test(this.#process.output()));
  }

  async showWhile(isWaiting: () => boolean): Promise<void> {
    while (isWaiting()) {
      this.#showNewLines();
      await sleep(POLL_MS, null, { signal: this.signal });
    }
    this.#showNewLines();
  }

  /** Shows the rest of the output, and resolves once the command has ended. */
  async finish(): Promise<{ code: number | null; output: string }> {
    while (!this.signal.aborted) {
      this.#showNewLines();
      await sleep(POLL_MS);
    }
    this.#stage.signal.throwIfAborted();
    this.#showNewLines();
    return { code: await this.#process.done, output: this.#process.output() };
  }

  #showNewLines(): void {
    const lines = this.#process.output().split('\n').slice(this.#shownLines, -1);
    this.#shownLines += lines.length;
    this.#stage.narrator.output(lines);
  }
}
