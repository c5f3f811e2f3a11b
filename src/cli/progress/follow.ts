import type { Run } from '../../api/types.ts';
import { BelayError, messageOf } from '../../core/errors.ts';
import type { RunResult } from '../../core/run-events.ts';
import { catchSignals, Interrupted, type Interruption } from '../interrupt.ts';
import type { Prompter } from '../launch.ts';
import type { Settings } from '../settings/table.ts';
import { canPrompt, printError } from '../terminal/streams.ts';
import { jsonView, type ProgressView, textView } from './view.ts';

const EXIT_CODES = { completed: 0, failed: 1, paused: 3 };
const UNCONFIRMED = 'No worker has confirmed the stop, so the run may still go on. "belay inspect" tells.';

/** Starts a run, shows it to its end, and gives the exit code. */
export async function followRun(
  { json, target, isOnWorkers }: Pick<Settings, 'json' | 'target'> & { isOnWorkers?: boolean },
  start: (person: Prompter, signal: AbortSignal) => Run,
): Promise<number> {
  const interruption = catchSignals(isOnWorkers ? UNCONFIRMED : undefined);
  const view = json ? jsonView() : textView(target);
  let result: RunResult | undefined;
  let stoppedEarly: BelayError | undefined;
  try {
    const run = start(canPrompt() ? personAt(view, interruption) : {}, interruption.signal);
    // The iterator throws the same error.
    run.result.catch(() => {});
    for await (const event of run) if (event.type !== 'result') view.show(event);
    result = await run.result;
  } catch (error) {
    if (!interruption.signal.aborted || !(error instanceof BelayError)) throw error;
    stoppedEarly = error;
  } finally {
    await view.end(result);
  }
  if (!result) {
    printError(messageOf(stoppedEarly));
    return interruption.exitCode;
  }
  return result.outcome === 'stopped' ? interruption.exitCode : EXIT_CODES[result.outcome];
}

function personAt(view: ProgressView, interruption: Interruption): Prompter {
  type Prompts = typeof import('../terminal/prompts.ts');

  async function prompt<Answer>(signal: AbortSignal, ask: (prompts: Prompts) => Promise<Answer>) {
    try {
      const prompts = await import('../terminal/prompts.ts');
      return await view.lend(async () => (signal.aborted ? undefined : ask(prompts)));
    } catch (error) {
      if (!(error instanceof Interrupted)) throw error;
      // A prompt is also cancelled when its subagent is stopped, which is no reason to stop the rest.
      if (!signal.aborted) interruption.stop();
      return undefined;
    }
  }

  return {
    approve: (call, signal) => prompt(signal, ({ askApproval }) => askApproval(call, signal)),
    ask: (question, signal) => prompt(signal, ({ askQuestion }) => askQuestion(question, signal)),
  };
}
