// The workflow of one session. It runs in Temporal's sandbox, and knows nothing but ids and times.
// Open workflows replay this code, so a change to what it does needs Temporal's `patched`.
import {
  condition,
  continueAsNew,
  defineSignal,
  proxyActivities,
  setHandler,
  workflowInfo,
} from '@temporalio/workflow';

export interface SessionJob {
  root: string;
  session: string;
}

export interface Activities {
  /** Drives the agent. Returns the milliseconds until it next needs a worker, or null if it is idle. */
  belayShift(job: SessionJob): Promise<number | null>;
}

const { belayShift } = proxyActivities<Activities>({
  startToCloseTimeout: '365 days',
  // Twice this is the longest takeover: the first retry may go to the open poll of the very worker that has frozen.
  heartbeatTimeout: '6 seconds',
  retry: { initialInterval: '200 ms', maximumInterval: '2 seconds' },
});

/** Ends when its agent is idle, so a paused run holds nothing. The next signal starts it again. */
export async function belaySession(job: SessionJob): Promise<void> {
  let isSignalled = true;
  setHandler(defineSignal('news'), () => {
    isSignalled = true;
  });
  while (isSignalled) {
    if (workflowInfo().continueAsNewSuggested) await continueAsNew(job);
    isSignalled = false;
    const dueInMs = await belayShift(job);
    if (dueInMs) await condition(() => isSignalled, dueInMs);
    isSignalled ||= dueInMs !== null;
  }
}
