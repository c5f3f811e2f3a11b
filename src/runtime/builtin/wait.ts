import { z } from 'zod';
import { queuedMessagesFor } from '../../core/family.ts';
import type { Tool } from '../../core/ports/tool.ts';
import { inputOf } from '../../core/schema.ts';
import { formatDuration } from '../../core/text.ts';
import { WAIT_BUDGET_MS } from '../../policy/limits.ts';
import { onAbort } from '../abort.ts';
import type { RunContext } from '../agent.ts';
import type { AgentCall } from '../batch/invoke.ts';

const input = z.object({
  seconds: z
    .number()
    .positive()
    .max(WAIT_BUDGET_MS / 1000),
});

export const wait: Tool<z.infer<typeof input>> = {
  name: 'wait',
  description:
    'Wait before you look again at something that is under way, such as a build. A message from another agent ends ' +
    `the wait early. A run may wait ${formatDuration(WAIT_BUDGET_MS)} in all. Example: {"seconds":10}. ` +
    'Usual mistake: waiting for a subagent; give your answer, and its report will wake you.',
  readOnly: true,
  ...inputOf(input),
  assess: ({ seconds }) => ({ effect: 'read', summary: formatDuration(seconds * 1000), waitsMs: seconds * 1000 }),
  async run({ seconds }, { ctx }: AgentCall) {
    const ms = Math.min(seconds * 1000, Math.max(0, WAIT_BUDGET_MS - ctx.run.waitedMs));
    const over = new AbortController();
    const unlisten = onAbort(ctx.signal, () => over.abort(ctx.signal.reason));
    try {
      const slept = ctx.services.sleep(ms, over.signal).then(() => `Waited ${formatDuration(ms)}.`);
      return { text: await Promise.race([slept, untilMail(ctx, over.signal)]) };
    } finally {
      unlisten();
      over.abort();
    }
  },
};

async function untilMail({ tree, state, scheduler }: RunContext, over: AbortSignal): Promise<string> {
  while (!over.aborted && queuedMessagesFor(tree.sessions, state).length === 0) await scheduler.nextUpdate();
  return 'The wait ended early: a message has arrived.';
}
