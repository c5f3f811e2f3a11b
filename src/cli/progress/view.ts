// Follows a run, and shows it as text or as JSON lines.

import type { Run } from '../../api/options.ts';
import type { Prompter } from '../../app/launch.ts';
import type { Settings } from '../../app/settings/validate.ts';
import { BelayError, messageOf } from '../../core/errors.ts';
import type { AgentEvent, RunResult } from '../../core/run-events.ts';
import { SerialQueue } from '../../util/queue.ts';
import { catchSignals, Interrupted, type Interruption } from '../interrupt.ts';
import { indent, line } from '../terminal/format.ts';
import { Screen } from '../terminal/live-area.ts';
import { plainStream, stripControls } from '../terminal/sanitize.ts';
import { canPrompt, note, print, printError, printedWarnings, printJson } from '../terminal/streams.ts';
import { columnsOf, isTerminal, styleFor } from '../terminal/style.ts';
import { Activity, closingLine, describeNextSteps, eventLines, whatChanged } from './lines.ts';

/** How a run is shown. */
interface ProgressView {
  show(event: AgentEvent): void;
  /** Hands the terminal over to `prompt` until it resolves. */
  lend<Answer>(prompt: () => Promise<Answer>): Promise<Answer>;
  /** `result` is missing if the run threw. */
  end(result?: RunResult): Promise<void>;
}

const style = styleFor(process.stderr);

function jsonView(): ProgressView {
  const prompts = new SerialQueue();
  return {
    show: printJson,
    lend: (prompt) => prompts.run(prompt),
    async end(result) {
      if (!result) return;
      note(...describeNextSteps(result, style));
      printJson(result);
    },
  };
}

/** On a terminal the model's text streams to stdout. Piped, stdout gets the final answer alone. */
function textView(target: string | undefined, isAttached = false): ProgressView {
  const startedAt = performance.now();
  const isStreaming = isTerminal(process.stdout);
  const activity = new Activity();
  const columns = (): number => columnsOf(process.stderr);
  const screen = new Screen(() => [activity.describe(), ...activity.outputRows(style, columns())]);
  let sanitizeDelta = plainStream();
  /** The text of the latest attempt at a step. */
  let stepText = '';

  function showText(delta: string): void {
    const piece = stepText ? sanitizeDelta(delta) : sanitizeDelta(delta).replace(/^\s*\n/, '');
    if (isStreaming && piece) screen.text(stepText ? piece : `\n${piece}`);
    stepText += piece;
  }

  /** Text that is followed by tool calls isn't the final answer. If it wasn't streamed, it is shown as progress. */
  function flushStepText(): void {
    if (stepText.trim()) screen.lines(isStreaming ? '' : indent(stepText.trim(), '  ').map(style.dim).join('\n'));
    stepText = '';
  }

  return {
    show(event) {
      if (event.type === 'warning' && printedWarnings().includes(event.message)) return;
      activity.see(event);
      if (!event.agent) {
        if (event.type === 'text_delta') return showText(event.text);
        if (event.type === 'reasoning_delta') return;
        if (event.type !== 'warning') screen.endText();
        if (event.type === 'tool_start' || event.type === 'tool_end') flushStepText();
        if (event.type === 'step_start') [stepText, sanitizeDelta] = ['', plainStream()];
        if (event.type === 'run_start') {
          const title = `${event.resumed ? 'Resuming' : 'Session'} ${event.session} · run ${event.run} · ${event.model}`;
          screen.lines(style.dim(line(title)));
        }
      }
      screen.lines(...eventLines(event, style, columns()));
    },
    lend: (prompt) => screen.lend(prompt),
    async end(result) {
      await screen.close();
      if (!result) return;
      const answer = stripControls(result.text);
      // A replay, or an answer that was saved before a crash, has no deltas.
      if (answer && !(isStreaming && stepText)) print(answer.replace(/\n$/, ''));
      const closing = closingLine(result, isAttached ? undefined : performance.now() - startedAt, style, columns());
      const sections = [whatChanged(result, target, style, columns()), describeNextSteps(result, style), [closing]];
      for (const section of sections.filter((lines) => lines.length > 0)) note('', section.join('\n'));
    },
  };
}

const EXIT_CODES = { completed: 0, failed: 1, paused: 3 };
const UNCONFIRMED = 'No worker has confirmed the stop, so the run may still go on. "belay inspect" tells.';

/** Set where other processes drive the run. */
interface RunPlace {
  isOnWorkers?: boolean;
  isAttached?: boolean;
}

/** Starts a run, shows it until it ends, and returns the exit code. */
export async function followRun(
  { json, target, isOnWorkers, isAttached }: Pick<Settings, 'json' | 'target'> & RunPlace,
  start: (prompter: Prompter, signal: AbortSignal) => Run,
): Promise<number> {
  const interruption = catchSignals(isOnWorkers ? UNCONFIRMED : isAttached ? 'It goes on.' : undefined);
  const view = json ? jsonView() : textView(target, isAttached);
  let result: RunResult | undefined;
  let stoppedEarly: BelayError | undefined;
  try {
    const run = start(canPrompt() ? terminalPrompter(view, interruption) : {}, interruption.signal);
    // The iterator throws the same error.
    run.result.catch(() => {});
    for await (const event of run) {
      if (event.type === 'tool_start') stopHeapDoubling();
      if (event.type !== 'result') view.show(event);
    }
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

let isHeapFixed = false;

/**
 * In a long run V8 keeps doubling its space for new objects, which costs 25 MB. This is called only once the start is
 * over, as Node compiles its own modules more slowly after a flag has changed.
 */
function stopHeapDoubling(): void {
  if (!isHeapFixed) process.getBuiltinModule('node:v8').setFlagsFromString('--semi-space-growth-factor=1');
  isHeapFixed = true;
}

function terminalPrompter(view: ProgressView, interruption: Interruption): Prompter {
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
