// `/context` and `/compact`.

import { compactSession, contextUsage } from '../../app/context.ts';
import { amount, line, table } from '../terminal/format.ts';
import { warn } from '../terminal/streams.ts';
import type { ChatSession } from './conversation.ts';
import { style } from './text.ts';

const BAR_COLUMNS = 40;

export async function showContext(chat: ChatSession): Promise<void> {
  const { controller } = chat;
  const used = await contextUsage(await chat.storedAgent(), chat.session, { warn });
  const share = used.tokens / used.window;
  const width = Math.min(BAR_COLUMNS, controller.display.columns - 2);
  const filled = Math.min(width, Math.ceil(share * width));
  const parts = {
    Instructions: used.instructions,
    Tools: used.tools,
    Summary: used.summary,
    Conversation: used.conversation,
  };
  const rows = Object.entries(parts).flatMap(([name, tokens]) =>
    tokens > 0 ? [[`  ${name}`, amount(tokens).padStart(6)]] : [],
  );
  controller.say(
    `About ${style.bold(amount(used.tokens))} of ${amount(used.window)} tokens (${Math.round(share * 100)}%), for ${line(used.model)}`,
    `  ${style.cyan('█'.repeat(filled))}${style.dim('░'.repeat(width - filled))}`,
    ...table(rows, controller.display.columns),
  );
}

export async function compact(chat: ChatSession): Promise<void> {
  const { controller } = chat;
  const agent = await chat.storedAgent();
  const stopper = new AbortController();
  const { signal } = stopper;
  const work = { status: () => 'Summarising the conversation', stop: () => stopper.abort() };
  try {
    const sizes = await controller.during(work, () => compactSession(agent, chat.session, { signal, warn }));
    controller.say(
      sizes
        ? `The context went from about ${amount(sizes.before)} to ${amount(sizes.after)} tokens.`
        : 'The conversation is too short for a summary to save anything.',
    );
  } catch (error) {
    if (!signal.aborted) throw error;
    controller.say('Stopped. The conversation is as it was.');
    controller.restoreDraft();
  }
}
