// Tells the user of a crashed run that its standby couldn't resume, and that would otherwise wait in silence.
import { randomUUID } from 'node:crypto';
import { withServices } from '../../api/services.ts';
import type { Notification } from '../../core/ports/notifier.ts';
import { nextCommand } from '../next-command.ts';
import { notifiersOf } from '../notify/notifiers.ts';
import { readSession } from '../sessions.ts';
import type { Job } from './job.ts';

export async function notifyIfStranded({ place, session, launch }: Job, cause: string): Promise<void> {
  const { notify = [], passEnv, dir = null } = launch.settings;
  if (notify.length === 0) return;
  // A resume is also refused where someone else has just stopped or continued the run. That needs no notification.
  const { state } = (await readSession(place, session)) ?? {};
  if (state !== 'interrupted' && state !== 'unreadable') return;
  await withServices(place, async (services) => {
    const message = services.redactor.redact(`The run's process died, and the run could not be resumed. ${cause}`);
    const outcome = { outcome: 'failed', reason: 'interrupted', message, text: '' } as const;
    const next = nextCommand(place.store, { session, state: 'interrupted', asks: false, hasChanges: false });
    const notification: Notification = { id: randomUUID(), session, ...outcome, dir, next };
    const host = { ...services, signal: new AbortController().signal };
    await Promise.allSettled(notifiersOf(notify, passEnv).map((notifier) => notifier.send(notification, host)));
  });
}
