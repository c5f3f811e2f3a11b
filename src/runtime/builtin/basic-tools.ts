// The small built-in tools: asking the user, giving up, waiting and batching calls.

import { z } from 'zod';
import { TOOL_BATCH } from '../../core/calls.ts';
import { ToolError } from '../../core/errors.ts';
import type { CallResult } from '../../core/events.ts';
import { LIMITS } from '../../core/limits.ts';
import type { Tool } from '../../core/ports/tool.ts';
import { inputOf } from '../../core/schema.ts';
import { queuedMessagesFor } from '../../core/session-tree.ts';
import { WAIT_BUDGET_MS } from '../../policy/limits.ts';
import { formatDuration, truncateMiddle } from '../../util/text.ts';
import type { AgentCall } from '../calls/execute.ts';
import type { BuiltinToolContext } from '../context.ts';
import { hasUnreadMessage } from '../inbox.ts';

const askUserInput = z.object({ question: z.string().min(1), choices: z.array(z.string()).max(20).optional() });
export type QuestionInput = z.infer<typeof askUserInput>;

/** Questions are put to the user with the approvals, before the batch runs, so `run` isn't what answers them. */
export const askUser: Tool<QuestionInput> = {
  name: 'ask_user',
  description:
    'Ask the user for something that only they know, and wait for the answer. ' +
    'Example: {"question":"Which database should I migrate?","choices":["staging","production"]}. ' +
    'Usual mistake: asking what you could find out, or asking for leave to go on.',
  readOnly: true,
  ...inputOf(askUserInput),
  assess: ({ question }) => ({ effect: 'read', summary: question }),
  run: () => Promise.reject(new ToolError('The question was not put to the user.')),
};

export function isQuestion<Item extends { tool: Tool }>(item: Item): item is Item & { input: QuestionInput } {
  return item.tool === askUser;
}

/** An answer is recorded as a wait of 1 ms: that resets the repeated-call counts, and uses almost no wait budget. */
export function answerOf(answer: string | undefined): CallResult {
  const text =
    answer === undefined ? 'The user declined to answer. Use your own judgement.' : `The user answers: ${answer}`;
  return { status: 'ok', text: truncateMiddle(text, LIMITS.resultChars), waitedMs: 1 };
}

const REASON_CHARS = 10_000;

const giveUpInput = z.object({ reason: z.string().trim().min(1) });

/** Lets the model fail the run, since any final answer counts as success. It takes effect after the current batch. */
export const giveUpTool: Tool<z.infer<typeof giveUpInput>> = {
  name: 'give_up',
  brief: "Last resort: you tried, and the task can't be done.",
  description:
    "End the run as failed, because the task can't be done. A final answer counts as success, so call this instead. " +
    'As the reason, say what you tried and what stands in the way. ' +
    'Usual mistake: giving up at the first error, while other ways are untried.',
  readOnly: true,
  ...inputOf(giveUpInput),
  assess: ({ reason }) => ({ effect: 'read', summary: reason }),
  async run({ reason }, { ctx }: AgentCall) {
    await ctx.journal.record({ type: 'gave_up', reason: truncateMiddle(reason, REASON_CHARS) });
    return { text: 'The run ends as failed. Should it go on after this, the user wants you to try again.' };
  },
};

const waitInput = z.object({
  seconds: z
    .number()
    .positive()
    .max(WAIT_BUDGET_MS / 1000),
});

export const wait: Tool<z.infer<typeof waitInput>> = {
  name: 'wait',
  description:
    'Wait before you look again at something that is under way, such as a build. A message from another agent ends ' +
    `the wait early. A run may wait ${formatDuration(WAIT_BUDGET_MS)} in all. Example: {"seconds":10}. ` +
    'Usual mistake: waiting for a subagent; give your answer, and its report will wake you.',
  readOnly: true,
  ...inputOf(waitInput),
  assess: ({ seconds }) => ({ effect: 'read', summary: formatDuration(seconds * 1000), waitsMs: seconds * 1000 }),
  async run({ seconds }, { ctx }: AgentCall) {
    const ms = Math.min(seconds * 1000, Math.max(0, WAIT_BUDGET_MS - ctx.run.waitedMs));
    const finished = new AbortController();
    const signal = AbortSignal.any([ctx.signal, finished.signal]);
    try {
      const slept = ctx.services.sleep(ms, signal).then(() => `Waited ${formatDuration(ms)}.`);
      return { text: await Promise.race([slept, untilMessage(ctx, signal)]) };
    } finally {
      finished.abort();
    }
  },
};

async function untilMessage({ sessions, state, scheduler }: BuiltinToolContext, signal: AbortSignal): Promise<string> {
  const hasMessage = (): boolean => hasUnreadMessage(state) || queuedMessagesFor(sessions, state).length > 0;
  while (!signal.aborted && !hasMessage()) await scheduler.nextUpdate();
  return 'The wait ended early: a message has arrived.';
}

const toolBatchInput = z.object({
  calls: z.array(z.object({ tool: z.string(), args: z.looseObject({}).optional() })).min(1),
});

const refuseNesting = (): never => {
  throw new ToolError(`A ${TOOL_BATCH} can't hold another. List all the calls in one.`);
};

/**
 * A valid batch never reaches this tool: it is split into its calls when the reply is read, so that each is journaled
 * separately. Only nested or malformed batches get here.
 */
export const toolBatch: Tool = {
  name: TOOL_BATCH,
  description:
    'Make several calls in one step. Reads run in parallel, changes in order, and the results keep their order. ' +
    'Example: {"calls":[{"tool":"read","args":{"path":"a.js"}},{"tool":"glob","args":{"pattern":"**/*.test.js"}}]}. ' +
    "Usual mistake: batching a call that needs another's result.",
  readOnly: true,
  ...inputOf(toolBatchInput),
  assess: refuseNesting,
  run: refuseNesting,
};
