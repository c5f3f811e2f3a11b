// The demo command, and the narration that it prints.

import { constants } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { BelayError } from '../../core/errors.ts';
import type { RunEvent } from '../../core/run-events.ts';
import { style, wrap, wrapWithPrefix } from '../chat/text.ts';
import { belayCommand, describeSteps } from '../next-steps.ts';
import { Activity, closingLine, eventLines } from '../progress/lines.ts';
import { Screen } from '../terminal/live-area.ts';
import { stripControls } from '../terminal/sanitize.ts';
import { readerGone } from '../terminal/streams.ts';
import { type Colour, columnsOf, isTerminal } from '../terminal/style.ts';
import { ScriptedServer } from './model.ts';
import { ScratchProject } from './scratch.ts';
import { playStory } from './story.ts';

/** Far longer than the demo takes on any machine, so reaching it means that something hangs. */
const TIMEOUT_MS = 120_000;

export async function demo(): Promise<number> {
  const stopper = new AbortController();
  const stop = (reason: number | Error) => () => stopper.abort(reason);
  // Every signal is caught, not only the first, so that a second Ctrl-C can't interrupt the clean-up.
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) process.on(name, stop(128 + constants.signals[name]));
  readerGone.addEventListener('abort', stop(0));
  setTimeout(stop(new BelayError('refused', 'The demo got stuck, and gave up after two minutes.')), TIMEOUT_MS);

  const { signal } = stopper;
  const context = {
    scratch: new ScratchProject(),
    model: new ScriptedServer(),
    narrator: new Narrator(signal),
    signal,
  };
  try {
    await context.narrator.announce(
      'Belay is an LLM agent that you can walk away from.',
      '\nThe model in this demo is scripted, to go wrong on cue. The rest is real:' +
        '\nthe runtime, the files, the crash. Each result is checked as it happens.',
    );
    await playStory(context);
  } catch (error) {
    // Node wraps the reason for an aborted wait in an AbortError, so the error to show is its cause.
    if (!signal.aborted) throw error instanceof Error && error.cause instanceof BelayError ? error.cause : error;
    if (typeof signal.reason !== 'number') throw signal.reason;
    context.narrator.print('');
    return signal.reason;
  } finally {
    await context.scratch.remove();
    context.model.close();
  }

  const steps = [
    {
      label: 'With no key, on a model that runs on this machine',
      command: `${belayCommand('run')} "Your task" --model local`,
    },
    { label: "With a provider's key, which the chat asks for", command: belayCommand('chat') },
  ];
  context.narrator.print('', style.bold('Now a task of your own.'), ...describeSteps(steps, style));
  return 0;
}

const MAX_COLUMNS = 100;
const READING_MS_PER_CHARACTER = 15;
/** No pauses are made after this time, so that the demo ends within half a minute on a slow machine too. */
const LAST_PAUSE_AT_MS = 23_000;

/** Prints the demo's captions behind a bar, and between them Belay's events as `belay run` draws them. */
export class Narrator {
  readonly #signal: AbortSignal;
  readonly #startedAt = performance.now();
  readonly #activity = new Activity();
  /** Set only while Belay is working, since it draws a spinner. */
  #screen: Screen | undefined;
  #replyText = '';
  #commandStartedAt = 0;

  constructor(signal: AbortSignal) {
    this.#signal = signal;
  }

  /** Introduces the next scene. */
  async announce(title: string, text: string): Promise<void> {
    this.print('');
    await this.#caption(`${style.bold(title)} ${text}`);
  }

  /** States a scene's result. If the evidence (`isTrue`) says otherwise, the demo fails instead. */
  async claim(text: string, isTrue: boolean): Promise<void> {
    this.#signal.throwIfAborted();
    if (!isTrue) throw new BelayError('refused', `The demo was about to say this, but it didn't happen: "${text}"`);
    await this.#caption(style.cyan(text));
  }

  command(line: string): void {
    this.#commandStartedAt = performance.now();
    this.print('', ...wrapWithPrefix(style.dim('$ '), style.bold(line), columns()));
  }

  output(text: string, colour?: Colour): void {
    const rows = wrap(stripControls(text).trimEnd(), columns());
    this.print(...(colour ? rows.map(style[colour]) : rows));
  }

  show(event: RunEvent): void {
    if (event.type === 'result') {
      this.print(closingLine(event, performance.now() - this.#commandStartedAt, style, columns()));
      return;
    }
    this.#activity.see(event);
    if (event.type === 'text_delta') this.#replyText += event.text;
    if (event.type === 'step_end' && this.#replyText) {
      this.print(...wrapWithPrefix(style.dim('Scripted model: '), stripControls(this.#replyText), columns()));
      this.#replyText = '';
    }
    this.print(...eventLines(event, style, columns()));
  }

  async withSpinner<Result>(work: () => Promise<Result>): Promise<Result> {
    this.#screen = new Screen(() => [this.#activity.describe()]);
    try {
      return await work();
    } finally {
      await this.#screen.close();
      this.#screen = undefined;
    }
  }

  /** Everything goes to stdout, so that a pipe gets the story in order. */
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

const columns = (): number => Math.min(columnsOf(process.stdout), MAX_COLUMNS);
