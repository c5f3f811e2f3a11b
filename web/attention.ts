// Says when a run needs the user: in the tab's title, and by a notification if the browser allows them.
import type { SessionRow } from '../src/app/session-list.ts';
import { linkTo, openSession } from './route.ts';
import { countNeedingYou, isClosed, markSeen, sessionList, statusLabel } from './sessions.ts';
import { Signal } from './signal.ts';

/** Some browsers, such as those of phones, have no notifications. */
export const permission = new Signal<NotificationPermission>(globalThis.Notification?.permission ?? 'denied');

export async function askToNotify(): Promise<void> {
  permission.value = await Notification.requestPermission();
}

export function followAttention(): void {
  /** By session, what it last had to be notified of. Whatever held when the page opened is not notified. */
  let known: Map<string, string | undefined> | undefined;
  sessionList.listen(({ rows, problem }) => {
    if (!rows || problem) return;
    const waiting = countNeedingYou(rows);
    document.title = waiting > 0 ? `(${waiting}) Needs you · Belay` : 'Belay';
    const isFirst = !known;
    known ??= new Map();
    for (const row of rows) {
      const isOpen = row.session === openSession.value;
      const [before, alertKey] = [known.get(row.session), alertKeyOf(row)];
      if (isOpen && !document.hidden) markSeen(row);
      const isWatched = isOpen && document.hasFocus();
      if (alertKey && alertKey !== before && !isFirst && !isWatched && !isClosed(row)) notify(row);
      // An undo or a merge counts as running for a moment, and the work isn't newly ready after it.
      known.set(row.session, alertKey ?? (before?.startsWith('ready') ? before : undefined));
    }
  });
}

function alertKeyOf({ needsYou, message, state, runs }: SessionRow): string | undefined {
  if (needsYou) return `needs ${runs} ${message}`;
  return state === 'completed' ? `ready ${runs}` : undefined;
}

function notify(row: SessionRow): void {
  if (globalThis.Notification?.permission !== 'granted') return;
  const title = `${row.needsYou ? 'Needs you' : 'Ready'}: ${row.title || row.session}`;
  // With several tabs open, the tag makes their notifications one.
  const tag = `${row.session} ${row.updatedAt}`;
  new Notification(title, { body: row.message ?? statusLabel(row), tag }).onclick = () => {
    focus();
    location.assign(linkTo(row.session));
  };
}
