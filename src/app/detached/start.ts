// Starts or resumes a run in processes of its own, which outlive this one.
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { withServices } from '../../api/services.ts';
import { BelayError, messageOf } from '../../core/errors.ts';
import type { AgentEvent, RunResult } from '../../core/run-events.ts';
import type { ResumeDecisions } from '../../runtime/resume/decisions.ts';
import { tryParseJson } from '../../util/json.ts';
import { type Job, type Report, spawnDetached, tell } from './job.ts';
import { Queue } from './queue.ts';

const POLL_MS = 50;

interface Detached {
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

/** A detached run's processes outlast its lease by a moment, and the next ones can't start until they have gone. */
export async function resumeDetached(job: Omit<Job, 'work'>, decisions: ResumeDecisions): Promise<Detached> {
  const { place, session } = job;
  const queue = new Queue(place.home);
  await withServices(place, async ({ store }) => {
    while (queue.find(place, session) && !(await store.owner(session))) await sleep(POLL_MS);
  });
  return startDetached({ ...job, work: { kind: 'resume', decisions } });
}
