// Starts or resumes a run in processes of its own, which outlive this one.
import { createInterface } from 'node:readline';
import { BelayError, messageOf } from '../../core/errors.ts';
import type { AgentEvent, RunResult } from '../../core/run-events.ts';
import { tryParseJson } from '../../util/json.ts';
import { type Job, type Report, spawnDetached, tell } from './job.ts';

export interface Detached {
  /** It waits for one of the runs ahead of it to end. */
  isQueued: boolean;
  /** Set if a resume found nothing to continue, because the run has ended or still needs an answer. */
  result?: RunResult;
}

/**
 * Resolves once the run is in the journal and would be resumed after a crash. Bad input throws as it does for any other
 * run. `onEvent` gets the warnings and downloads that come before that.
 */
export async function startDetached(job: Job, onEvent: (event: AgentEvent) => void = () => {}): Promise<Detached> {
  const worker = spawnDetached('worker');
  let failure = 'it was ended';
  worker.on('error', (error) => {
    failure = messageOf(error);
  });
  void tell(worker, job);
  try {
    for await (const line of createInterface({ input: worker.stdout })) {
      const report = tryParseJson(line) as Report | undefined;
      if (report?.type === 'opened') return { isQueued: report.isQueued };
      if (report?.type === 'result') return { isQueued: false, result: report };
      if (report?.type === 'error') throw new BelayError(report.code, report.message);
      if (report) onEvent(report);
    }
  } finally {
    worker.stdin.destroy();
    worker.stdout.destroy();
    worker.unref();
  }
  const advice = `"belay inspect ${job.session}" tells whether the run had begun.`;
  throw new BelayError('refused', `The process for the detached run didn't start: ${failure}. ${advice}`);
}
