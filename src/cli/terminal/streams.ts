import { codeOf, messageOf } from '../../core/errors.ts';
import { safeJson, stripControls } from './sanitize.ts';
import { isTerminal, styleFor } from './style.ts';

const { stdin, stdout, stderr } = process;

const reader = new AbortController();
/** Aborts once nobody reads stdout any more, as after `| head`. */
export const readerGone: AbortSignal = reader.signal;

let outputLost = false;

export function guardStreams(): void {
  stderr.on('error', () => {});
  stdout.on('error', (error) => {
    if (readerGone.aborted) return;
    reader.abort();
    outputLost = !['EPIPE', 'EOF', 'ECONNRESET'].includes(codeOf(error) ?? '');
    if (outputLost) printError(`The output can't be written: ${messageOf(error)}`);
  });
}

/** Ends the process, whatever is still open, once all that was printed has left it. */
export async function exit(code: number): Promise<never> {
  await Promise.all([stdout, stderr].map((stream) => new Promise((flushed) => stream.write('', flushed))));
  // A failed write is reported after its callback.
  await new Promise(setImmediate);
  process.exit(code || Number(outputLost));
}

/** A task that was typed for `run -` has used stdin up. */
export function canPrompt(): boolean {
  return stdin.isTTY === true && !stdin.readableEnded && isTerminal(stderr) && process.env.TERM !== 'dumb';
}

export const canChat = (): boolean => canPrompt() && isTerminal(stdout);

type Reporter = (text: string, kind: 'warning' | 'error') => void;
let reporter: Reporter | undefined;

/** For the chat, whose panel would be torn by anything else that writes: it gets the warnings and errors. */
export function divertReports(to: Reporter | undefined): void {
  reporter = to;
}

function report(kind: 'warning' | 'error', message: string): void {
  const text = `${styleFor(stderr)[kind === 'error' ? 'red' : 'yellow'](`${kind}:`)} ${stripControls(message)}`;
  if (reporter) reporter(text, kind);
  else note(text);
}

/** `print` and `note` take text that has been made safe; the rest do that themselves. */
export function print(...lines: string[]): void {
  if (lines.length > 0) stdout.write(`${lines.join('\n')}\n`);
}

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
