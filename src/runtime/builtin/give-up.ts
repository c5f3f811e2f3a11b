import { z } from 'zod';
import type { Tool } from '../../core/ports/tool.ts';
import { inputOf } from '../../core/schema.ts';
import { truncateMiddle } from '../../core/text.ts';
import type { AgentCall } from '../batch/invoke.ts';

const REASON_CHARS = 10_000;

const input = z.object({ reason: z.string().trim().min(1) });

/** A final answer counts as success, whatever it says. This is how a model fails a run, once its batch is done. */
export const giveUpTool: Tool<z.infer<typeof input>> = {
  name: 'give_up',
  brief: "Last resort: you tried, and the task can't be done.",
  description:
    "End the run as failed, because the task can't be done. A final answer counts as success, so call this instead. " +
    'As the reason, say what you tried and what stands in the way. ' +
    'Usual mistake: giving up at the first error, while other ways are untried.',
  readOnly: true,
  ...inputOf(input),
  assess: ({ reason }) => ({ effect: 'read', summary: reason }),
  async run({ reason }, { ctx }: AgentCall) {
    await ctx.journal.record({ type: 'gave_up', reason: truncateMiddle(reason, REASON_CHARS) });
    return { text: 'The run ends as failed. Should it go on after this, the user wants you to try again.' };
  },
};
