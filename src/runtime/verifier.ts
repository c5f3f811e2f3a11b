// Runs the `verify` command. It may run the model's code, or a formatter, so what it changes is the run's doing too.
import type { Json } from '../core/json.ts';
import type { CommandResult } from '../core/ports/command.ts';
import { withGrace } from './abort.ts';
import type { Agent } from './agent.ts';
import { changesAnsweredFor } from './liability.ts';

export async function runVerifier(
  agent: Agent,
  command: { line: string; stdin: string; timeoutMs: number },
): Promise<CommandResult | undefined> {
  const { kit, journal, signal, processes } = agent;
  let result: CommandResult | undefined;
  async function check(baseline?: Json): Promise<void> {
    await journal.commit({ type: 'check_started', baseline });
    agent.emit({ type: 'check_start', command: command.line });
    result = await kit.target?.runCommand({ ...command, signal, processes });
  }

  const checks = kit.target?.checks;
  if (checks) {
    const changes = await withGrace(signal, (late) => checks.changesDuring(changesAnsweredFor(agent), late, check));
    await journal.commit({ type: 'check_ended', changes });
  } else await check();
  signal.throwIfAborted();
  return result;
}

/** Journals what a verifier changed whose end a crash or a stop kept from being recorded. */
export async function recordCheck({ kit, journal, run }: Agent, signal = new AbortController().signal): Promise<void> {
  if (!run.check) return;
  const { baseline, stoppedAt } = run.check;
  const checks = kit.target?.location === run.takeover.target?.location ? kit.target?.checks : undefined;
  const changes = (await checks?.changesSince(baseline, signal, stoppedAt)) ?? [];
  await journal.commit({ type: 'check_ended', changes });
}
