#!/usr/bin/env node
import { CommanderError } from 'commander';
import { flushTraces } from '../app/tracing.ts';
import { BelayError, messageOf, Unavailable } from '../core/errors.ts';
import { endBackgroundProcesses } from '../exec/background.ts';
import { Interrupted } from './interrupt.ts';
import { runCli } from './program.ts';
import { exit, guardStreams, printError, warn } from './terminal/streams.ts';

function report(error: unknown): number {
  // Commander has printed its own message.
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2;
  if (error instanceof Interrupted) return 130;
  if (error instanceof BelayError) {
    printError(error.message);
    return error.code === 'usage' ? 2 : 1;
  }
  if (error instanceof Unavailable) {
    printError(error.message);
    return 1;
  }
  const trace = process.env.BELAY_DEBUG && error instanceof Error && error.stack;
  printError(`Belay met an unexpected error: ${trace || `${messageOf(error)}\nSet BELAY_DEBUG=1 to see where.`}`);
  return 1;
}

/** The result has been printed by now. A collector that hangs may hold up the exit by a second, and no more. */
async function finish(): Promise<void> {
  const [warning] = await Promise.all([flushTraces(1000), endBackgroundProcesses()]);
  if (warning) warn(warning);
}

// Only `exit` may report success: a process that merely runs out of work has not finished its command.
process.exitCode = 1;
guardStreams();
process.on('uncaughtException', (error) => exit(report(error)));
runCli(process.argv.slice(2)).catch(report).finally(finish).then(exit);
