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
  /** Gives the milliseconds until the agent is next due, or null where it is at rest. */
  belayShift(job: SessionJob): Promise<number | null>;
}

const { belayShift } = proxyActivities<Activities>({
  startToCloseTimeout: '365 days',
  // Twice this is the longest takeover: the first retry may go to the open poll of the very worker that has frozen.
  heartbeatTimeout: '6 seconds',
  retry: { initialInterval: '200 ms', maximumInterval: '2 seconds' },
});

/** Ends when its agent is at rest, so a paused run holds nothing. The next signal starts it again. */
export async function belaySession(job: SessionJob): Promise<void> {
  let hasNews = true;
  setHandler(defineSignal('news'), () => {
    hasNews = true;
  });
  while (hasNews) {
    if (workflowInfo().continueAsNewSuggested) await continueAsNew(job);
    hasNews = false;
    const dueInMs = await belayShift(job);
    if (dueInMs) await condition(() => hasNews, dueInMs);
    hasNews ||= dueInMs !== null;
  }
}
