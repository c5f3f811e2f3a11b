// The demo command, and the narration that it prints.

import { constants } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { BelayError } from '../../core/errors.ts';
import type { RunEvent } from '../../core/run-events.ts';
import { marked, style, wrap } from '../chat/text.ts';
import { belayCommand, describeSteps } from '../next-steps.ts';
import { Activity, closingLine, eventLines } from '../progress/lines.ts';
import { Screen } from '../terminal/live-area.ts';
import { stripControls } from '../terminal/sanitize.ts';
import { readerGone } from '../terminal/streams.ts';
import { type Colour, columnsOf, isTerminal } from '../terminal/style.ts';
import { ScriptedServer } from './model.ts';
import { ScratchProject } from './scratch.ts';
import { playStory } from './story.ts';

/** Far longer than it takes on any machine: past this, something hangs. */
const PATIENCE_MS = 120_000;

export async function demo(): Promise<number> {
  const stopper = new AbortController();
  const stop = (reason: number | Error) => () => stopper.abort(reason);
  // Every signal is caught, not only the first, so that nothing cuts the cleaning up short.
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) process.on(name, stop(128 + constants.signals[name]));
  readerGone.addEventListener('abort', stop(0));
  setTimeout(stop(new BelayError('refused', 'The demo got stuck, and gave up after two minutes.')), PATIENCE_MS);

  const { signal } = stopper;
  const stage = { scratch: new ScratchProject(), model: new ScriptedServer(), narrator: new Narrator(signal), signal };
  try {
    await stage.narrator.announce(
      'Belay is an LLM agent that you can walk away from.',
      '\nThe model in this demo is scripted, to go wrong on cue. The rest is real:' +
        '\nthe runtime, the files, the crash. Each result is checked as it happens.',
    );
    await playStory(stage);
  } catch (error) {
    // A wait that was aborted has the reason as its cause.
    if (!signal.aborted) throw error instanceof Error && error.cause instanceof BelayError ? error.cause : error;
    if (typeof signal.reason !== 'number') throw signal.reason;
    stage.narrator.print('');
    return signal.reason;
  } finally {
    await stage.scratch.remove();
    stage.model.close();
  }

  const steps = [
    {
      label: 'With no key, on a model that runs on this machine',
      command: `${belayCommand('run')} "Your task" --model local`,
    },
    { label: "With a provider's key, which the chat asks for", command: belayCommand('chat') },
  ];
  stage.narrator.print('', style.bold('Now a task of your own.'), ...describeSteps(steps, style));
  return 0;
}

// What the demo shows: its own captions behind a bar, and between them Belay's events as `belay run` draws them.

const WIDEST = 100;
const READING_MS_PER_CHARACTER = 15;
/** A slow machine gives up the pauses that are left, so that the demo still ends within half a minute. */
const LAST_PAUSE_AT_MS = 23_000;

export class Narrator {
  readonly #signal: AbortSignal;
  readonly #startedAt = performance.now();
  readonly #activity = new Activity();
  /** Has a spinner, and so is there only while Belay works. */
  #screen: Screen | undefined;
  #said = '';
  #commandAt = 0;

  constructor(signal: AbortSignal) {
    this.#signal = signal;
  }

  /** Says what is about to be done to Belay. */
  async announce(title: string, text: string): Promise<void> {
    this.print('');
    await this.#caption(`${style.bold(title)} ${text}`);
  }

  /** Says what came of it, and ends the demo instead where that isn't so. */
  async claim(text: string, isTrue: boolean): Promise<void> {
    this.#signal.throwIfAborted();
    if (!isTrue) throw new BelayError('refused', `The demo was about to say this, but it didn't happen: "${text}"`);
    await this.#caption(style.cyan(text));
  }

  command(line: string): void {
    this.#commandAt = performance.now();
    this.print('', ...marked(style.dim('$ '), style.bold(line), columns()));
  }

  output(text: string, colour?: Colour): void {
    const rows = wrap(stripControls(text).trimEnd(), columns());
    this.print(...(colour ? rows.map(style[colour]) : rows));
  }

  show(event: RunEvent): void {
    if (event.type === 'result') {
      this.print(closingLine(event, performance.now() - this.#commandAt, style, columns()));
      return;
    }
    this.#activity.see(event);
    if (event.type === 'text_delta') this.#said += event.text;
    if (event.type === 'step_end' && this.#said) {
      this.print(...marked(style.dim('Scripted model: '), stripControls(this.#said), columns()));
      this.#said = '';
    }
    this.print(...eventLines(event, style, columns()));
  }

  async spinning<Result>(work: () => Promise<Result>): Promise<Result> {
    this.#screen = new Screen(() => this.#activity.describe());
    try {
      return await work();
    } finally {
      await this.#screen.close();
      this.#screen = undefined;
    }
  }

  /** All of it goes to stdout, so that a pipe gets the story in order. */
  print(...lines: string[]): void {
    const text = lines.map((line) => `${line}\n`).join('');
    if (this.#screen) this.#screen.text(text);
    else process.stdout.write(text);
  }

  /** Gives a person at a terminal time to read. */
  async pause(ms: number): Promise<void> {
    const leftMs = LAST_PAUSE_AT_MS - (performance.now() - this.#startedAt);
    if (isTerminal(process.stdout) && leftMs > 0) await sleep(Math.min(ms, leftMs), null, { signal: this.#signal });
  }

  async #caption(text: string): Promise<void> {
    this.print(...wrap(text, columns() - 2).map((row) => `${style.cyan('┃')} ${row.trimEnd()}`));
    await this.pause(stripControls(text).length * READING_MS_PER_CHARACTER);
  }
}

const columns = (): number => Math.min(columnsOf(process.stdout), WIDEST);
