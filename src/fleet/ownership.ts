import type { Owner, Store } from '../core/ports/store.ts';
import type { NoticeBoard } from './notices.ts';
import { FleetView } from './outlook.ts';

/**
 * A tree that waits in the queue, or sleeps out a back-off, has no lease. To a client of the fleet it is running all
 * the same: it isn't taken for a crashed one, and no new run can close it.
 */
export function ownedWhileUnderWay(store: Store, board: NoticeBoard): Store {
  async function fleetOf(session: string): Promise<Owner | undefined> {
    const { notices } = await board.survey(session, []);
    if (notices.length === 0) return undefined;
    const { isWithWorkers, assignment } = await FleetView.read(store, board, session);
    return isWithWorkers ? { pid: 0, birth: '', host: `the task queue ${assignment?.taskQueue}` } : undefined;
  }

  return {
    ...store,
    owner: async (session) => (await store.owner(session)) ?? fleetOf(session),
    async acquire(session) {
      const lease = await store.acquire(session);
      if (!lease || !(await fleetOf(session))) return lease;
      await lease.release();
      return undefined;
    },
  };
}
