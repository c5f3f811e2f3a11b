// Where status blocks go in a request, and where its cache marks do.
import type { Message, ResultsMessage, UserMessage } from '../core/messages.ts';
import type { ModelRequest } from '../core/ports/model.ts';

interface Conversation {
  messages: readonly Message[];
  /** The indexes of the messages that end this request and the one before it. */
  marks: readonly number[];
}

/** Each folded message is remembered under its later half, so that it stays the same object from step to step. */
const folded = new WeakMap<UserMessage, { before: Message; both: Message }>();

/**
 * `statusInResult` is for models that take user text for a new turn, and so set their reasoning aside: a status block
 * that follows a result joins it. Under `tailInResult`, all user text joins what it follows.
 */
export function placeStatusBlock(
  { messages: history, tailInResult }: ModelRequest,
  statusInResult = false,
): Conversation {
  const messages = tailInResult || statusInResult ? foldUserText(history, tailInResult === true) : history;
  // Claude looks only 20 blocks back from a mark, and a step with many calls adds more than that.
  const previousEnd = messages.findLastIndex(({ role }) => role === 'assistant') - 1;
  return { messages, marks: [previousEnd, messages.length - 1] };
}

function foldUserText(messages: readonly Message[], isAll: boolean): Message[] {
  const result: Message[] = [];
  for (const message of messages) {
    const before = result.at(-1);
    if (message.role !== 'user' || !before || before.role === 'assistant') result.push(message);
    else if (!isAll && !(message.isStatus && before.role === 'results')) result.push(message);
    else {
      const known = folded.get(message);
      const both = known?.before === before ? known.both : joinUserText(before, message);
      folded.set(message, { before, both });
      result[result.length - 1] = both;
    }
  }
  return result;
}

function joinUserText(before: UserMessage | ResultsMessage, { parts }: UserMessage): Message {
  if (before.role === 'user') return { role: 'user', parts: [...before.parts, ...parts] };
  const texts = parts.flatMap((part) => (part.type === 'text' ? part.text : []));
  const images = parts.filter((part) => part.type === 'image');
  const results = before.results.map((result, index) =>
    index < before.results.length - 1
      ? result
      : { ...result, text: [result.text, ...texts].join('\n\n'), images: [...result.images, ...images] },
  );
  return { ...before, results };
}
