// Shows one run, from its first event to how it ended.
import type { Run } from '../../api/types.ts';
import type { ProgressEvent, RunResult } from '../../core/run-events.ts';
import { describeSteps, type NextStep } from '../next-steps.ts';
import { Activity } from '../progress/activity.ts';
import { closingLine, whatChanged, whyNotCompleted } from '../progress/closing.ts';
import { eventLines } from '../progress/event-lines.ts';
import { line } from '../terminal/format.ts';
import type { InputController } from './desk.ts';
import type { Display } from './display.ts';
import type { ActiveWork } from './panel.ts';
import { printReply, StreamingReply } from './reply.ts';
import { style, wrap } from './text.ts';

export async function showRun(
  controller: InputController,
  target: string | undefined,
  start: (signal: AbortSignal) => Run,
): Promise<RunResult> {
  const startedAt = performance.now();
  const { display } = controller;
  const stopper = new AbortController();
  const activity = new Activity();
  const transcript = new Transcript(display);
  const work: ActiveWork = {
    status: () => (stopper.signal.aborted ? 'Stopping' : activity.describe()),
    rows: () => transcript.reply?.rows() ?? [],
    stop: () => stopper.abort(),
  };
  if (controller.left.aborted) stopper.abort();
  const result = await controller.during(work, async () => {
    const run = start(stopper.signal);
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
    controller.say(...describeSteps(waysOn(result), style));
  }
  controller.say(closingLine(result, performance.now() - startedAt, style, display.columns));
  return result;
}

function waysOn({ outcome, request }: RunResult): NextStep[] {
  const offered = (request?.actions ?? []).map(({ label, resume: { approve, deny, answer = '' } }) => ({
    label,
    command: `/resume ${approve ? '--approve' : deny ? '--deny' : line(answer, 1000)}`.trim(),
  }));
  const newKey = request?.kind === 'credentials' ? [{ label: 'To give another key', command: '/key' }] : [];
  const plainStep = { label: outcome === 'failed' ? 'To try again' : 'To go on', command: '/resume' };
  return [...newKey, ...(offered.length > 0 ? offered : [plainStep])];
}

class Transcript {
  readonly #display: Display;
  reply: StreamingReply | undefined;
  #hasSpoken = false;
  /** Whether the rows of an event need a gap before them. */
  #followsText = true;

  constructor(display: Display) {
    this.#display = display;
  }

  show(event: ProgressEvent & { agent?: string }): void {
    if (!event.agent) this.#follow(event);
    const { columns } = this.#display;
    const rows = eventLines(event, style, columns).flatMap((row) => wrap(row, columns));
    if (rows.length === 0) return;
    if (this.#followsText) this.#display.gap();
    this.#followsText = false;
    this.#display.print(rows);
  }

  end({ text }: RunResult): void {
    this.reply?.finish();
    // An answer that was saved before a crash has no deltas.
    if (!this.#hasSpoken) printReply(this.#display, text);
  }

  #follow(event: ProgressEvent): void {
    if (event.type === 'text_delta') {
      this.reply ??= new StreamingReply(this.#display);
      this.reply.add(event.text);
      this.#hasSpoken = true;
    } else if (event.type === 'step_end' || event.type === 'recovery' || event.type === 'step_start') {
      if (event.type === 'step_end') this.reply?.finish();
      else if (this.reply?.hasPrinted) {
        const notice = style.yellow('✗ The reply above broke off, and is discarded.');
        this.#display.print(['', ...wrap(notice, this.#display.columns)]);
      }
      if (event.type === 'step_start') this.#hasSpoken = false;
      this.#followsText ||= this.reply?.hasPrinted === true;
      this.reply = undefined;
    }
  }
}
