// Stops a session whose process has died. It needs no agent, so any process can do it.
import { openRunOf } from '../core/state.ts';
import { noRepeats } from '../policy/repeated-calls.ts';
import { Journal } from '../session/journal.ts';
import { readSessionTree } from '../session/read-tree.ts';
import type { RuntimeServices } from './config.ts';

/**
 * Ends the commands that the dead process left, and suspends its runs. A call that was cut off stays in doubt, for a
 * resume to settle. Returns false, and does nothing, if another process has the session.
 */
export async function stopInterruptedRuns(services: RuntimeServices, session: string): Promise<boolean> {
  const lease = await services.store.acquire(session);
  if (!lease) return false;
  try {
    const { root, sessions } = await readSessionTree(services.store, session);
    // The root goes last, because its lease protects the whole tree.
    for (const state of [...sessions.values()].reverse()) {
      const run = openRunOf(state);
      if (!run || run.suspension) continue;
      await services.endOrphans(run.ownership.marker, run.processes);
      const journal = new Journal(
        { ...services, sessions, emit() {} },
        state,
        noRepeats(),
        state === root ? lease : undefined,
      );
      await journal.commit({ type: 'run_suspended' }).finally(() => journal.close());
    }
  } finally {
    await lease.release();
  }
  return true;
}
