// What a detached run is to do, and how its processes are started and told.
//
// A detached run has two processes. The worker drives the run. The standby waits for the worker's end of a pipe to
// close, and unless it was dismissed first, it becomes the worker and starts a standby of its own. Keys reach both in
// their environment, and everything else through the pipe, so no secret is in a file or on a command line.
import type { StoreLocation } from '../../api/services.ts';
import type { BelayError } from '../../core/errors.ts';
import type { ProcessIdentity } from '../../core/ports/process.ts';
import type { RunEvent } from '../../core/run-events.ts';
import { type DetachedProcess, startDetachedScript } from '../../exec/detached.ts';
import type { ResumeDecisions } from '../../runtime/resume/decisions.ts';
import type { Launch } from '../launch.ts';

export interface Job {
  place: StoreLocation;
  launch: Launch;
  session: string;
  work:
    | { kind: 'run'; task: string; attachments?: string[] }
    | { kind: 'resume'; decisions: ResumeDecisions }
    /** Continues only what a crash cut off. It lifts no pause and no stop. */
    | { kind: 'recover'; takeover?: Takeover };
}

/** What a standby needs to replace its worker. */
interface Takeover {
  worker: ProcessIdentity | undefined;
  /** The run's place in the queue. */
  ticket: string;
  /** How many workers in a row have died before they could resume the run. */
  failedStarts: number;
}

/** What the first worker tells the process that started it, one to a line. */
export type Report =
  RunEvent | { type: 'opened'; isQueued: boolean } | { type: 'error'; code: BelayError['code']; message: string };

export function spawnDetached(role: 'worker' | 'standby'): DetachedProcess {
  return startDetachedScript(new URL('detached.js', import.meta.url), [role]);
}

/** Null dismisses a standby. Resolves once the system has the line, so that it arrives even if this process dies. */
export function tell(child: DetachedProcess, job: Job | null): Promise<void> {
  return new Promise((sent) => child.stdin.write(`${JSON.stringify(job)}\n`, () => sent()));
}
