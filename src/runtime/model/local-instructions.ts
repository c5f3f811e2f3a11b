// Instructions that hold for a part of the target, such as a subfolder's AGENTS.md. They are added to the conversation
// when the model first touches that part, so that earlier requests stay as they were.

import type { ModelStepContext } from '../context.ts';

/** Sends those of the last step that the conversation lacks. So what a compaction removed returns when it is needed. */
export async function recordLocalInstructions({ resources, state, run, journal }: ModelStepContext): Promise<void> {
  const calls = state.turns.findLast((turn) => turn.kind === 'step')?.slots.flatMap((slot) => slot.calls) ?? [];
  const touched = calls.flatMap(({ result }) => result?.memos ?? []).map(([key]) => key);
  // A command leaves no memos. Its new files don't count, as they may be a stranger's repository that it has cloned.
  const latest = run.changes.at(-1);
  for (const { path, before } of latest?.step === run.steps ? latest.changes : []) if (before) touched.push(path);
  for (const text of resources.target?.instructionsAt?.(touched) ?? []) {
    const [heading = ''] = text.split('\n', 1);
    const isSent = state.turns.some(
      (turn) => turn.kind === 'input' && turn.message.from.kind === 'system' && turn.message.text.startsWith(heading),
    );
    if (!isSent) await journal.record({ type: 'model_nudged', text });
  }
}
