// Shows a run in the chat, from its first event to its closing line.

import type { Run } from '../../api/options.ts';
import type { AgentEvent, RunResult } from '../../core/run-events.ts';
import { describeSteps, type NextStep, openActions } from '../next-steps.ts';
import { Activity, closingLine, eventLines, whatChanged, whyNotCompleted } from '../progress/lines.ts';
import { line } from '../terminal/format.ts';
import type { Display } from './display.ts';
import type { InputController } from './input-controller.ts';
import type { ActiveWork } from './panel.ts';
import { printReply, StreamingReply } from './reply.ts';
import { style, wrap } from './text.ts';

/** A run, and how the user can steer it. */
interface SteeredRun extends Pick<ActiveWork, 'detach' | 'send'> {
  run: Run;
  stop(): void;
  target: string | undefined;
}

/** After any outcome but success, queued messages go back into the input. */
export async function showRun(
  controller: InputController,
  { run, target, stop, detach, send }: SteeredRun,
): Promise<void> {
  const startedAt = performance.now();
  const { display } = controller;
  const activity = new Activity();
  const transcript = new Transcript(display);
  let isStopping = false;
  const work: ActiveWork = {
    status: () => (isStopping ? 'Stopping' : activity.describe()),
    rows: () => transcript.reply?.rows() ?? [],
    outputRows: (columns) => activity.outputRows(style, columns),
    stop() {
      if (!isStopping) stop();
      isStopping = true;
    },
    detach,
    // A run that is stopping has no next step.
    send: async (text) => !isStopping && (await send?.(text)) === true,
  };
  if (controller.left.aborted) (detach ?? stop)();
  const result = await controller.during(work, async () => {
    for await (const event of run) {
      if (event.type === 'result') continue;
      activity.see(event);
      transcript.show(event);
    }
    return run.result;
  });

  transcript.end(result);
  controller.say(...whatChanged(result, target, style, display.columns, '/diff, /undo'));
  if (result.outcome !== 'completed') {
    controller.say(...whyNotCompleted(result, style));
    controller.say(...describeSteps(nextSteps(result), style));
  }
  controller.say(closingLine(result, detach ? undefined : performance.now() - startedAt, style, display.columns));
  if (result.outcome !== 'completed') controller.restoreDraft();
}

/** The slash commands that continue a run which didn't complete. */
function nextSteps({ outcome, request }: RunResult): NextStep[] {
  const offered = (request ? openActions(request) : []).map(
    ({ label, resume: { approve, always, deny, answer = '' } }) => ({
      label,
      command: `/resume ${always ? '--always' : approve ? '--approve' : deny ? '--deny' : line(answer, 1000)}`.trim(),
    }),
  );
  const newKey = request?.kind === 'credentials' ? [{ label: 'To give another key', command: '/key' }] : [];
  const plainStep = { label: outcome === 'failed' ? 'To try again' : 'To go on', command: '/resume' };
  return [...newKey, ...(offered.length > 0 ? offered : [plainStep])];
}

/** Prints one run's events: the model's text as Markdown, and everything else as progress lines. */
class Transcript {
  readonly #display: Display;
  reply: StreamingReply | undefined;
  #hasStreamedText = false;
  /** Whether the last thing printed was prose, so that the next progress line needs a blank row before it. */
  #followsText = true;

  constructor(display: Display) {
    this.#display = display;
  }

  show(event: AgentEvent): void {
    if (!event.agent) this.#updateReply(event);
    const { columns } = this.#display;
    const rows = eventLines(event, style, columns).flatMap((row) => wrap(row, columns));
    if (rows.length === 0) return;
    if (this.#followsText) this.#display.gap();
    this.#followsText = false;
    this.#display.print(rows);
  }

  end({ text }: RunResult): void {
    this.reply?.finish();
    // An answer that was journaled before a crash isn't streamed again, so it has yet to be printed.
    if (!this.#hasStreamedText) printReply(this.#display, text);
  }

  #updateReply(event: AgentEvent): void {
    switch (event.type) {
      case 'text_delta':
        this.reply ??= new StreamingReply(this.#display);
        this.reply.add(event.text);
        this.#hasStreamedText = true;
        break;
      // An outside agent's calls come in the middle of its step.
      case 'tool_start':
      case 'tool_end':
      case 'step_end':
        this.reply?.finish();
        this.#closeReply();
        break;
      case 'step_start':
        this.#hasStreamedText = false;
        this.#discardReply();
        break;
      case 'recovery':
        this.#discardReply();
        break;
      case 'run_start':
      case 'run_end':
      case 'download':
      case 'reasoning_delta':
      case 'partial_output':
      case 'tool_output':
      case 'compaction':
      case 'damage':
      case 'check_start':
      case 'stop_blocked':
      case 'warning':
        break;
      default:
        event satisfies never;
    }
  }

  #discardReply(): void {
    if (this.reply?.hasPrinted) {
      const notice = style.yellow('✗ The reply above broke off, and is discarded.');
      this.#display.print(['', ...wrap(notice, this.#display.columns)]);
    }
    this.#closeReply();
  }

  #closeReply(): void {
    this.#followsText ||= this.reply?.hasPrinted === true;
    this.reply = undefined;
  }
}
