// Runs the `verify` command. It may run the model's code, or a formatter, so what it changes is the run's doing too.
import type { CommandResult } from '../core/ports/command.ts';
import { withGrace } from './abort.ts';
import type { Agent } from './agent.ts';
import { changesAnsweredFor } from './liability.ts';

export async function runVerifier(
  agent: Agent,
  command: { line: string; stdin: string; timeoutMs: number },
): Promise<CommandResult | undefined> {
  const { kit, journal, signal, processes } = agent;
  const baseline = await kit.target?.checks?.baseline(changesAnsweredFor(agent), signal);
  await journal.commit({ type: 'check_started', baseline });
  agent.emit({ type: 'check_start', command: command.line });
  const result = await kit.target?.runCommand({ ...command, signal, processes });
  await withGrace(signal, (late) => recordCheck(agent, late));
  signal.throwIfAborted();
  return result;
}

/** Journals what has changed since the verifier began, unless that is done. After a crash it is the first thing to do. */
export async function recordCheck({ kit, journal, run }: Agent, signal = new AbortController().signal): Promise<void> {
  if (run.checkBaseline === undefined) return;
  const checks = kit.target?.location === run.takeover.target?.location ? kit.target?.checks : undefined;
  await journal.commit({ type: 'check_ended', changes: (await checks?.changesSince(run.checkBaseline, signal)) ?? [] });
}
