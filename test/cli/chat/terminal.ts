// The real command on a real pseudo-terminal, whose output an emulator turns into the screen that a person would see.

import { execFileSync } from 'node:child_process';
import xterm from '@xterm/headless';
import { onTestFinished } from 'vitest';
import { BELAY, startProgram, until } from '../../support/cli.ts';
import { world } from '../world.ts';

export const [ENTER, UP, TAB, CTRL_C, CTRL_D, CTRL_U] = ['\r', '\x1b[A', '\t', '\x03', '\x04', '\x15'];
export const ESC = '\x1b';
export const pasted = (text: string) => `\x1b[200~${text}\x1b[201~`;

/** A model's reply waits for this until the test lets it go on. */
export function gate() {
  let open = () => {};
  const opened = new Promise<void>((resolve) => (open = resolve));
  return { open, wait: () => opened };
}

export async function chatWorld(...args: Parameters<typeof world>) {
  const t = await world(...args);

  function open(flags = ['--model', 'openai/main'], { columns = 100, rows = 30, env = {} } = {}) {
    const words = [process.execPath, BELAY, ...flags].map((word) => `'${word}'`).join(' ');
    // The inner shell becomes Belay, so that its id is known. The outer one reports how the terminal was left.
    const belay = `sh -c 'echo $$ > ../pid; exec "$@"' - ${words}`;
    const command = `stty cols ${columns} rows ${rows}; ${belay}; echo "exit $?"; stty -a > ../modes`;
    const options = { cwd: t.dir, env: { ...t.env, TERM: 'xterm-256color', ...env }, stdin: null };
    const job = startProgram('script', ['-qefc', command, '/dev/null'], options);
    const terminal = new xterm.Terminal({ cols: columns, rows, scrollback: 5000, allowProposedApi: true });
    job.child.stdout.on('data', (text) => terminal.write(text));

    const lines = () =>
      Array.from({ length: terminal.buffer.active.length }, (_, at) => terminal.buffer.active.getLine(at));
    /** The scrollback and the screen. */
    const screen = () =>
      lines()
        .map((row) => row?.translateToString(true).trimEnd())
        .join('\n');
    /** The screen alone. */
    const inView = () => screen().split('\n').slice(-rows).join('\n');
    const count = (text: string) => screen().split(text).length - 1;
    async function waitFor(what: string, holds: () => unknown) {
      await until(what, holds).catch((error) => {
        throw new Error(`${error.message}\n${screen()}`);
      });
    }
    const shows = (text: string, times = 1) => waitFor(`"${text}"`, () => count(text) >= times);
    const type = (keys: string) => void job.child.stdin.write(keys);
    /** The first row of the input box. */
    const draft = () => [...screen().matchAll(/^─+\n›(.*)/gm)].at(-1)?.[1].trim();
    const drafts = (text: string) => waitFor(`the draft "${text}"`, () => draft() === text);
    /** Types a line, and waits for one more of `text` than there is now. */
    async function send(line: string, text: string) {
      await drafts('');
      const before = count(text);
      type(line + ENTER);
      await shows(text, before + 1);
    }
    async function leave() {
      type(CTRL_D);
      await shows('exit 0');
      await job.done;
    }
    function resize(to: number) {
      terminal.resize(to, rows);
      execFileSync('stty', ['-F', `/proc/${t.read('../pid')?.trim()}/fd/0`, 'cols', `${to}`]);
    }
    const signal = (name: NodeJS.Signals) => process.kill(Number(t.read('../pid')), name);
    // Before its folders are removed, as it may still be writing there.
    onTestFinished(async () => {
      if (job.code === undefined) type(CTRL_C + CTRL_C + CTRL_U + CTRL_D);
      await job.done;
    });
    return { job, terminal, lines, screen, inView, count, shows, type, drafts, send, leave, resize, signal };
  }

  /** What the person last said, as request `index` has it. */
  const said = (index: number) =>
    t.requests[index].messages.findLast(({ role, text }) => role === 'user' && !text.startsWith('<belay-status>'))
      ?.text;
  return { ...t, open, said };
}
