// One `belay run` or `belay resume`, as a child process that is led through its steps one reply at a time.
import { createInterface } from 'node:readline';
import { BelayError } from '../../core/errors.ts';
import type { RunEvent } from '../../core/run-events.ts';
import type { DemoReply, DemoRequest, ScriptedServer } from './model.ts';
import type { Narrator } from './narrator.ts';
import { BELAY, type DemoProcess, type ScratchProject } from './scratch.ts';

export interface DemoContext {
  scratch: ScratchProject;
  model: ScriptedServer;
  narrator: Narrator;
  signal: AbortSignal;
}

type Type = RunEvent['type'];

export class DemoRun {
  readonly job: DemoProcess;
  /** Aborts with the demo, or when the child ends, so that nothing waits on a dead one. */
  readonly signal: AbortSignal;
  readonly #stage: DemoContext;
  readonly #lines: AsyncIterator<string>;
  readonly #events: RunEvent[] = [];

  constructor(stage: DemoContext, args: string[]) {
    this.#stage = stage;
    stage.narrator.command(['belay', ...args.map((word) => (word.includes(' ') ? `"${word}"` : word))].join(' '));
    this.job = stage.scratch.node([...BELAY, ...args, '--json']);
    const life = new AbortController();
    this.job.done.then(({ stderr }) => life.abort(endedEarly(stderr)));
    this.signal = AbortSignal.any([stage.signal, life.signal]);
    this.#lines = createInterface({ input: this.job.child.stdout, signal: stage.signal })[Symbol.asyncIterator]();
  }

  /** What Belay sends the model next. */
  request(): Promise<DemoRequest> {
    return this.#stage.model.request(this.signal);
  }

  /** Has the model reply, and shows what Belay does about it. */
  async play(reply: DemoReply, until: Type = 'step_start'): Promise<void> {
    await this.#stage.model.reply(reply, this.signal);
    await this.showUntil(until);
  }

  showUntil(type: Type): Promise<void> {
    const { narrator, signal } = this.#stage;
    return narrator.spinning(async () => {
      for (let line = await this.#lines.next(); !line.done; line = await this.#lines.next()) {
        const event: RunEvent = JSON.parse(line.value);
        this.#events.push(event);
        narrator.show(event);
        if (event.type === type) return;
      }
      signal.throwIfAborted();
      throw endedEarly((await this.job.done).stderr);
    });
  }

  /** The events of a type that have been shown so far. */
  saw<Wanted extends Type>(type: Wanted): Extract<RunEvent, { type: Wanted }>[] {
    return this.#events.filter((event): event is Extract<RunEvent, { type: Wanted }> => event.type === type);
  }
}

function endedEarly(stderr: string): BelayError {
  return new BelayError('refused', `The demo's run ended before its script did.\n${stderr}`.trim());
}
