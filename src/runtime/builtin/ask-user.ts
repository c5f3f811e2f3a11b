import { z } from 'zod';
import { ToolError } from '../../core/errors.ts';
import type { CallResult } from '../../core/events.ts';
import { LIMITS } from '../../core/limits.ts';
import type { Tool } from '../../core/ports/tool.ts';
import { inputOf } from '../../core/schema.ts';
import { truncateMiddle } from '../../core/text.ts';

const input = z.object({ question: z.string().min(1), choices: z.array(z.string()).max(20).optional() });
export type QuestionInput = z.infer<typeof input>;

/** A question is answered while its batch is being cleared, like an approval, so the tool itself never has an answer. */
export const askUser: Tool<QuestionInput> = {
  name: 'ask_user',
  description:
    'Ask the user for something that only they know, and wait for the answer. ' +
    'Example: {"question":"Which database should I migrate?","choices":["staging","production"]}. ' +
    'Usual mistake: asking what you could find out, or asking for leave to go on.',
  readOnly: true,
  ...inputOf(input),
  assess: ({ question }) => ({ effect: 'read', summary: question }),
  run: () => Promise.reject(new ToolError('The question was not put to the user.')),
};

export function isQuestion<Item extends { tool: Tool }>(item: Item): item is Item & { input: QuestionInput } {
  return item.tool === askUser;
}

/** It counts as the shortest of waits: outside input clears the repeat counts, and spends next to none of the budget. */
export function answerOf(answer: string | undefined): CallResult {
  const text =
    answer === undefined ? 'The user declined to answer. Use your own judgement.' : `The user answers: ${answer}`;
  return { status: 'ok', text: truncateMiddle(text, LIMITS.resultChars), waitedMs: 1 };
}
