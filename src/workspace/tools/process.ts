// The process tool, which reads and stops what `shell` started in the background.
//
// A session's memos map each name to the process's mark. They outlast the Belay process, which is how a resume knows
// of the processes that ended with it.

import { setTimeout as sleep } from 'node:timers/promises';
import * as z from 'zod';
import { ToolError } from '../../core/errors.ts';
import type { CallContext, Tool, ToolOutput } from '../../core/ports/tool.ts';
import { type BackgroundProcess, backgroundProcess } from '../../exec/background.ts';
import { withNote } from '../../util/text.ts';
import type { WorkspaceScope } from '../scope.ts';
import { lenientInput } from './arguments.ts';

const MEMO = 'process:';
const MAX_RUNNING = 16;
/** A start returns once the first output has paused, so that the model sees the port, or why it failed. */
const START = { quietMs: 1000, silentMs: 3000, limitMs: 5000, pollMs: 25 };

type Memos = CallContext['memos'];

const schema = z.object({ name: z.string().optional(), stop: z.boolean().optional() });

export function processTool({ envFiles }: WorkspaceScope): Tool<z.infer<typeof schema>> {
  return {
    name: 'process',
    description: "Get a background process's state and new output, or stop it. With no name, list them.",
    readOnly: false,
    ...lenientInput(schema),
    assess({ name, stop }) {
      if (!stop) return { effect: 'read', summary: name ?? 'all' };
      if (!name) throw new ToolError('Give the name of the process to stop.');
      return { effect: 'idempotent', summary: `stop ${name}`, sparesTarget: true };
    },
    async run({ name, stop }, { memos }) {
      const list = describeProcesses(memos) ?? 'There are no background processes. Start one with shell.';
      if (!name) return { text: list };
      const mark = memos.get(MEMO + name);
      if (!mark) throw new ToolError(`No process is called "${name}". ${list}`);
      const running = backgroundProcess(mark);
      if (stop) await running?.stop();
      // It may have printed the secrets of a `.env` file that is new.
      envFiles.search();
      return { text: report(name, running) };
    },
  };
}

/** The state of each of the session's background processes. Undefined if it has had none. */
export function describeProcesses(memos: Memos): string | undefined {
  const rows = processesIn(memos).map(([name, each]) => `- ${name} ${stateOf(each)}.`);
  return rows.length > 0 ? `Background processes:\n${rows.join('\n')}` : undefined;
}

/** Starts a process under a name, and reports how it began. */
export async function startNamed(
  { envFiles }: WorkspaceScope,
  name: string,
  { memos, signal }: CallContext,
  start: () => BackgroundProcess,
): Promise<ToolOutput> {
  const running = processesIn(memos).filter(([, each]) => each && !each.ending);
  if (running.some(([taken]) => taken === name)) {
    throw new ToolError(`"${name}" is already running. Stop it with process first, or choose another name.`);
  }
  if (running.length >= MAX_RUNNING) throw new ToolError(`${MAX_RUNNING} processes are running. Stop one first.`);
  // The previous holder of the name may have left a daemon, which nothing could stop once the name is reused.
  await backgroundProcess(memos.get(MEMO + name) ?? '')?.stop();

  const started = start();
  await Promise.race([started.finished, untilSettled(started, signal)]);
  if (started.ending?.ended === 'unstartable') throw new ToolError(started.read().output);
  envFiles.search();
  return { text: report(name, started), memos: [[MEMO + name, started.mark]] };
}

async function untilSettled(started: BackgroundProcess, signal: AbortSignal): Promise<void> {
  const began = performance.now();
  const settlesAt = (): number =>
    Math.min(began + START.limitMs, started.printedAt ? started.printedAt + START.quietMs : began + START.silentMs);
  while (!started.ending && !signal.aborted && performance.now() < settlesAt()) await sleep(START.pollMs);
}

function processesIn(memos: Memos): [name: string, process: BackgroundProcess | undefined][] {
  return [...memos.keys()]
    .filter((key) => key.startsWith(MEMO))
    .map((key) => [key.slice(MEMO.length), backgroundProcess(memos.get(key) ?? '')]);
}

function report(name: string, background: BackgroundProcess | undefined): string {
  const output = background?.read().output ?? '';
  return withNote(output, `${name} ${stateOf(background)}${background && !output ? '; no new output' : ''}`);
}

function stateOf(background: BackgroundProcess | undefined): string {
  if (!background) return 'is gone: Belay was restarted since. Start it again if you need it';
  if (!background.ending) return 'is running';
  const { ended, exitCode } = background.ending;
  if (ended === 'exited') return `has exited with code ${exitCode}`;
  return ended === 'timed_out' ? 'was ended by its timeout_seconds' : 'was stopped';
}
