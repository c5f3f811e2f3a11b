// `belay resume --all`: continues every interrupted run in the background, as after a restart of the machine.
import { withServices } from '../../api/services.ts';
import { Queue } from '../../app/detached/queue.ts';
import { startDetached } from '../../app/detached/start.ts';
import { storedLaunch } from '../../app/launch.ts';
import { listSessions } from '../../app/session-list.ts';
import type { StoreLocation } from '../../app/sessions.ts';
import type { Flags } from '../../app/settings/validate.ts';
import { isWorktreeClosed } from '../../app/worktree-record.ts';
import { prepareWorktree } from '../../app/worktree-sessions.ts';
import { BelayError } from '../../core/errors.ts';
import { noticesOfKind } from '../../core/ports/inbox.ts';
import { pluralize } from '../../util/text.ts';
import { checkDetachFlags, startReporter } from '../detach.ts';
import { storeLocations } from '../locations.ts';
import { belayCommand } from '../next-steps.ts';
import { note, print, printError, printJson, warn } from '../terminal/streams.ts';
import { prepareResume } from './resume.ts';

const DECISIONS = ['retry', 'approve', 'always', 'deny', 'answer'];
const NOTIFIED_STATES = ['completed', 'failed', 'paused'];

/** One run that can't be resumed doesn't hold up the others, but makes the exit code 1. */
export async function resumeAll(flags: Flags, named: string): Promise<number> {
  checkDetachFlags(flags);
  if (named) throw new BelayError('usage', 'Give a session or --all, not both.');
  const decision = DECISIONS.find((name) => flags[name] !== undefined);
  if (decision) throw new BelayError('usage', `--${decision} is for one run. Name its session in place of --all.`);

  let [resumed, refused] = [0, 0];
  for (const place of storeLocations(flags.store)) {
    for (const { session, isInterrupted } of await cutOffIn(place)) {
      try {
        if (!isInterrupted) {
          await notifyAgain(flags, place, session);
          continue;
        }
        const isQueued = await recover(flags, place, session);
        if (flags.json) printJson({ session, state: 'running', queued: isQueued });
        else print(session);
        resumed++;
      } catch (error) {
        if (!(error instanceof BelayError)) throw error;
        printError(`${session} was not resumed. ${error.message}`);
        refused++;
      }
    }
  }
  if (resumed > 0) note(`Resumed ${pluralize(resumed, 'run')} in the background. See: ${belayCommand('sessions')}`);
  else if (refused === 0) note('No run is interrupted.');
  return refused > 0 ? 1 : 0;
}

/**
 * The runs that are interrupted, or whose notification is, oldest first. Leaves out those that something else will
 * resume: a standby, a fleet or the user's own program.
 */
async function cutOffIn(place: StoreLocation): Promise<{ session: string; isInterrupted: boolean }[]> {
  const queue = new Queue(place.home);
  const found = [];
  for (const { session, state } of (await listSessions(place)).reverse()) {
    const isInterrupted = state === 'interrupted';
    if (
      !(isInterrupted || NOTIFIED_STATES.includes(state)) ||
      queue.find(place, session) ||
      isWorktreeClosed(place, session)
    )
      continue;
    const notices = await withServices(place, ({ store }) => store.inbox.read(session));
    if (notices.some(({ kind }) => kind === 'commission')) continue;
    const isUnsent = noticesOfKind(notices, 'outgoing').some(({ notification, sentTo }) => notification && !sentTo);
    if (!isInterrupted && !isUnsent) continue;
    if (await storedLaunch(place, session).then(Boolean, () => true)) found.push({ session, isInterrupted });
    else note(`${session} was started by another program, which has to resume it.`);
  }
  return found;
}

/** Recovering a run that has ended or paused runs nothing, and only sends what is unsent. */
async function notifyAgain(flags: Flags, place: StoreLocation, session: string): Promise<void> {
  const { launch } = await prepareResume({ ...flags, store: place.store }, session);
  note(`A crash cut off the notification of ${session}. Sending it again.`);
  await startDetached({ place, launch, session, work: { kind: 'recover' } }, startReporter());
}

/** Returns whether the run is queued. */
async function recover(flags: Flags, place: StoreLocation, session: string): Promise<boolean> {
  const { launch } = await prepareResume({ ...flags, store: place.store }, session);
  await prepareWorktree(place, session, { warn }, 'resume');
  const { isQueued, result } = await startDetached(
    { place, launch, session, work: { kind: 'recover' } },
    startReporter(),
  );
  if (result) throw new BelayError('refused', result.message ?? `It has ${result.outcome} meanwhile.`);
  return isQueued;
}
