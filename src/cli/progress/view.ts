import { SerialQueue } from '../../core/queue.ts';
import type { ProgressEvent, RunResult } from '../../core/run-events.ts';
import { indent, line } from '../terminal/format.ts';
import { plainStream, stripControls } from '../terminal/sanitize.ts';
import { Screen } from '../terminal/screen.ts';
import { note, print, printedWarnings, printJson } from '../terminal/streams.ts';
import { columnsOf, isTerminal, styleFor } from '../terminal/style.ts';
import { Activity } from './activity.ts';
import { closingLine, describeNextSteps, whatChanged } from './closing.ts';
import { eventLines } from './event-lines.ts';

/** How a run is shown. */
export interface ProgressView {
  show(event: ProgressEvent & { agent?: string }): void;
  /** Has the terminal to itself while `prompt` runs. */
  lend<Answer>(prompt: () => Promise<Answer>): Promise<Answer>;
  /** Without a result where the run ended in an error. */
  end(result?: RunResult): Promise<void>;
}

const style = styleFor(process.stderr);

export function jsonView(): ProgressView {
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
export function textView(target: string | undefined): ProgressView {
  const startedAt = performance.now();
  const streams = isTerminal(process.stdout);
  const activity = new Activity();
  const screen = new Screen(() => activity.describe());
  const columns = (): number => columnsOf(process.stderr);
  let clean = plainStream();
  /** The text of the latest attempt at a step. */
  let said = '';

  function showText(delta: string): void {
    const piece = said ? clean(delta) : clean(delta).replace(/^\s*\n/, '');
    if (streams && piece) screen.text(said ? piece : `\n${piece}`);
    said += piece;
  }

  /** Text that calls follow is no answer. Where it didn't stream, it is progress. */
  function endRemarks(): void {
    if (said.trim()) screen.lines(streams ? '' : indent(said.trim(), '  ').map(style.dim).join('\n'));
    said = '';
  }

  return {
    show(event) {
      if (event.type === 'warning' && printedWarnings().includes(event.message)) return;
      activity.see(event);
      if (!event.agent) {
        if (event.type === 'text_delta') return showText(event.text);
        if (event.type === 'reasoning_delta') return;
        if (event.type !== 'warning') screen.endText();
        if (event.type === 'tool_start' || event.type === 'tool_end') endRemarks();
        if (event.type === 'step_start') [said, clean] = ['', plainStream()];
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
      if (answer && !(streams && said)) print(answer.replace(/\n$/, ''));
      const closing = closingLine(result, performance.now() - startedAt, style, columns());
      const sections = [whatChanged(result, target, style, columns()), describeNextSteps(result, style), [closing]];
      for (const section of sections.filter((lines) => lines.length > 0)) note('', section.join('\n'));
    },
  };
}
