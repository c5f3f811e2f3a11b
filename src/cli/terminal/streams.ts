// Writes to stdout and stderr: output, warnings and errors, and a clean exit when the reader has gone.

import { codeOf, messageOf } from '../../core/errors.ts';
import { safeJson, stripControls } from './sanitize.ts';
import { isTerminal, styleFor } from './style.ts';

const { stdout, stderr } = process;

const reader = new AbortController();
/** Aborts once nobody reads stdout any more, as after `| head`. */
export const readerGone: AbortSignal = reader.signal;

let outputLost = false;

/** Keeps a failed write from crashing the process. A closed pipe is normal; any other failure makes the exit code 1. */
export function guardStreams(): void {
  stderr.on('error', () => {});
  stdout.on('error', (error) => {
    if (readerGone.aborted) return;
    reader.abort();
    outputLost = !['EPIPE', 'EOF', 'ECONNRESET'].includes(codeOf(error) ?? '');
    if (outputLost) printError(`The output can't be written: ${messageOf(error)}`);
  });
}

/** Flushes stdout and stderr, then ends the process even if handles are still open. */
export async function exit(code: number): Promise<never> {
  await Promise.all([stdout, stderr].map((stream) => new Promise((flushed) => stream.write('', flushed))));
  // A failed write emits its error after the callback, and `outputLost` depends on that.
  await new Promise(setImmediate);
  process.exit(code || Number(outputLost));
}

/** Whether the user can be asked questions. They can't once `belay run -` has read stdin to its end. */
export function canPrompt(): boolean {
  return (
    isTerminal(stderr) && process.stdin.isTTY === true && !process.stdin.readableEnded && process.env.TERM !== 'dumb'
  );
}

export const canChat = (): boolean => canPrompt() && isTerminal(stdout);

type Reporter = (text: string, kind: 'warning' | 'error') => void;
let reporter: Reporter | undefined;

/** Sends warnings and errors to `to` instead of stderr. The chat needs this, as a direct write would corrupt its panel. */
export function divertReports(to: Reporter | undefined): void {
  reporter = to;
}

function report(kind: 'warning' | 'error', message: string): void {
  const text = `${styleFor(stderr)[kind === 'error' ? 'red' : 'yellow'](`${kind}:`)} ${stripControls(message)}`;
  if (reporter) reporter(text, kind);
  else note(text);
}

/** Writes lines to stdout. The caller must sanitize them. */
export function print(...lines: string[]): void {
  if (lines.length > 0) stdout.write(`${lines.join('\n')}\n`);
}

/** Writes lines to stderr. The caller must sanitize them. */
export function note(...lines: string[]): void {
  if (lines.length > 0) stderr.write(`${lines.join('\n')}\n`);
}

export function printJson(value: unknown): void {
  print(safeJson(value));
}

const warned = new Set<string>();

/** What `warn` has printed so far. */
export const printedWarnings = (): string[] => [...warned];

export function warn(message: string): void {
  warned.add(message);
  report('warning', message);
}

export function printError(message: string): void {
  report('error', message);
}
