// `--detach`: hands a run to processes of its own, and says how to get back to it.

import { startedRun } from '../api/run.ts';
import type { Job } from '../app/detached/job.ts';
import { startDetached } from '../app/detached/start.ts';
import type { Flags } from '../app/settings/validate.ts';
import { BelayError } from '../core/errors.ts';
import type { AgentEvent } from '../core/run-events.ts';
import { belayCommand, describeSteps } from './next-steps.ts';
import { followRun } from './progress/view.ts';
import { note, print, printedWarnings, printJson, warn } from './terminal/streams.ts';
import { styleFor } from './terminal/style.ts';

export function checkDetachFlags(flags: Flags): void {
  if (flags.temporal === undefined && flags.taskQueue === undefined) return;
  const advice = "Leave out one of them: a fleet's run outlives the terminal as it is.";
  throw new BelayError('usage', `--detach runs on this machine, and --temporal on workers. ${advice}`);
}

/** Prints the session's id alone on stdout, for scripts. */
export async function detach(job: Job, json: boolean): Promise<number> {
  const { session } = job;
  const { isQueued, result } = await startDetached(job, startReporter());
  if (result && result.outcome !== 'completed') {
    return followRun({ json, target: job.launch.settings.target }, () => startedRun(session, async () => result));
  }
  if (json) printJson({ session, state: result ? 'completed' : 'running', queued: isQueued });
  else print(session);
  const state = isQueued ? 'It is queued, and starts when another run ends.' : 'It runs in the background.';
  const steps = [
    { label: 'To follow it', command: belayCommand('attach', session) },
    { label: 'To stop it', command: belayCommand('stop', session) },
  ];
  if (result) note('It has already completed.');
  else if (!json) note(state, ...describeSteps(steps, styleFor(process.stderr)));
  return 0;
}

/** Shows what happens before the run is open. */
export function startReporter(): (event: AgentEvent) => void {
  let isDownloading = false;
  return (event) => {
    if (event.type === 'warning' && !printedWarnings().includes(event.message)) warn(event.message);
    if (event.type !== 'download' || isDownloading) return;
    isDownloading = true;
    note('Downloading the model first. The run is detached once that is done.');
  };
}
