// Hands a batch to the target, which owns the baseline, the check and the revert.
import type { Event, Planned } from '../../core/events.ts';
import { changesOf, runsOfTask } from '../../core/family.ts';
import { callOf } from '../../core/fold/steps.ts';
import type { SendJointly } from '../../core/ports/target.ts';
import type { BatchState } from '../../core/state.ts';
import { withGrace } from '../abort.ts';
import type { Agent } from '../agent.ts';
import { watchesChecks } from '../liability.ts';

/** With `toTheEnd` a stop doesn't cut the target short, as there will be no next attempt. */
export async function transact(
  agent: Agent,
  batch: BatchState,
  calls: Planned[],
  runCalls: (send?: SendJointly) => Promise<void>,
  toTheEnd = false,
): Promise<void> {
  const { journal, run } = agent;
  const { target } = agent.kit;
  if (calls.length === 0 || !target) return runCalls();
  if (!batch.transaction) await journal.record({ type: 'batch_started', calls });

  const report = await withGrace(toTheEnd ? undefined : agent.signal, (signal) =>
    target.transact({
      calls,
      get earlier() {
        return changesOf(runsOfTask(agent.tree.family, run.task).flatMap((each) => each.changes));
      },
      signal,
      watchesChecks: watchesChecks(agent),
      notes: [...(batch.transaction?.notes ?? [])],
      note: (note) => journal.commit({ type: 'batch_noted', note }),
      memo: (key) => agent.state.memos.get(key),
      callNotes: () => calls.map((planned) => callOf(agent.state, planned.call).notes),
      async run(send) {
        await runCalls(send);
        return calls.filter((planned) => callOf(agent.state, planned.call).started);
      },
    }),
  );
  const event: Event = { type: 'batch_checked', report };
  await journal.commit(event);
  agent.announce(event);
}
