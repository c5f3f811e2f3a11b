// What the demo prints: its own captions behind a bar, and between them the commands that it runs and their output.

import { setTimeout as sleep } from 'node:timers/promises';
import { BelayError } from '../../core/errors.ts';
import { style, wrap, wrapWithPrefix } from '../chat/text.ts';
import { stripControls } from '../terminal/sanitize.ts';
import { type Colour, columnsOf, isTerminal } from '../terminal/style.ts';

const MAX_COLUMNS = 100;
const READING_MS_PER_CHARACTER = 14;
/** No pauses are made after this time, so that the demo ends within half a minute on a slow machine too. */
const LAST_PAUSE_AT_MS = 21_000;

/** A command prints no colours into a file, so they are chosen here, by how each line begins. */
const COLOURS: [RegExp, Colour][] = [
  [/^( {4}|diff |index |--- |\+\+\+ |@@ )/, 'dim'],
  [/^(✓|\+|Merged|Took|Rewound)/, 'green'],
  [/^(↩|○|•|warning:)/, 'yellow'],
  [/^(✗|-)/, 'red'],
];

export class Narrator {
  readonly #signal: AbortSignal;
  readonly #startedAt = performance.now();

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

  command(words: string[]): void {
    const line = words.map((word) => (word.includes(' ') ? `"${word}"` : word)).join(' ');
    this.print(...wrapWithPrefix(style.dim('$ '), style.bold(line), columns()));
  }

  output(lines: string[]): void {
    for (const line of lines.map(stripControls)) {
      const colour = COLOURS.find(([start]) => start.test(line))?.[1];
      const rows = wrap(line, columns());
      this.print(...(colour ? rows.map(style[colour]) : rows));
    }
  }

  /** Everything goes to stdout, so that a pipe gets the story in order. */
  print(...lines: string[]): void {
    process.stdout.write(lines.map((line) => `${line}\n`).join(''));
  }

  /** A person at a terminal gets time to read it. */
  async #caption(text: string): Promise<void> {
    this.print(...wrap(text, columns() - 2).map((row) => `${style.cyan('┃')} ${row.trimEnd()}`));
    const leftMs = LAST_PAUSE_AT_MS - (performance.now() - this.#startedAt);
    const ms = Math.min(stripControls(text).length * READING_MS_PER_CHARACTER, leftMs);
    if (isTerminal(process.stdout) && ms > 0) await sleep(ms, null, { signal: this.#signal });
  }
}

const columns = (): number => Math.min(columnsOf(process.stdout), MAX_COLUMNS);
