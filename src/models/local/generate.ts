// One reply from a loaded model. Tools, calls and results have become text by now.
import { messageOf } from '../../core/errors.ts';
import { type ModelReply, type ModelRequest, ProviderError, type RequestOptions } from '../../core/ports/model.ts';
import { finishedReply, ReplyProgress } from '../reply.ts';
import { placeStatusBlock } from '../tail.ts';
import { budgetOf } from '../thinking.ts';
import type { Chat, ChatItem, Chats } from './engine.ts';
import { contextOverflowError } from './faults.ts';

const LEAST_REPLY_TOKENS = 128;
/** Ends a small model that has begun to loop. */
const MOST_REPLY_TOKENS = 4096;
/** The engine would make room in a full window by forgetting, silently. It is never let get there. */
const SPARE_TOKENS = 16;
/** The engine can't be stopped while it reads, so it reads this much at a time. */
const PIECE_TOKENS = 64;
/** Qwen's advice for the default model. Code repeats itself, so there is no penalty on that. */
const SAMPLING = { temperature: 0.7, topP: 0.8, topK: 20, repeatPenalty: false };

export async function generate(chats: Chats, request: ModelRequest, attempt: RequestOptions): Promise<ModelReply> {
  // Left to itself, a model that can think does so for minutes a step on a CPU.
  const thinkingBudget = budgetOf(request.thinkingBudget ?? 0);
  const chat = thinkingBudget > 0 ? chats.thinking : chats.plain;
  const { sequence, chatWrapper, model } = chat;
  const { signal } = attempt;
  const chatHistory = historyOf(request);
  const prompt = chatWrapper.generateContextState({ chatHistory }).contextText.tokenize(model.tokenizer);
  const room = sequence.contextSize - prompt.length - SPARE_TOKENS;
  if (room < LEAST_REPLY_TOKENS) throw contextOverflowError(prompt.length, sequence.contextSize);

  const progress = new ReplyProgress(attempt);
  const said = { reasoning: '', text: '' };
  try {
    const cacheReadTokens = await readPrompt(chat, prompt, signal);
    const before = sequence.tokenMeter.usedOutputTokens;
    const { metadata } = await chat.generateResponse(chatHistory, {
      ...SAMPLING,
      signal,
      maxTokens: Math.min(room, MOST_REPLY_TOKENS + thinkingBudget),
      budgets: { thoughtTokens: thinkingBudget },
      contextShift: { size: 1 },
      onResponseChunk({ type, text }) {
        const kind = type === 'segment' ? 'reasoning' : 'text';
        said[kind] += progress.show(kind, text);
      },
    });
    const outputTokens = sequence.tokenMeter.usedOutputTokens - before;
    return finishedReply(
      (['reasoning', 'text'] as const).map((type) => ({ type, text: said[type] })),
      metadata.stopReason === 'maxTokens' ? 'length' : 'stop',
      { inputTokens: prompt.length, outputTokens, cacheReadTokens, cacheWriteTokens: 0 },
    );
  } catch (cause) {
    signal.throwIfAborted();
    throw new ProviderError(`The engine failed: ${messageOf(cause)}`, { kind: 'response', status: 500 }, { cause });
  }
}

/** Says how many tokens were still there from the last request. The last token is left for the reply to start from. */
async function readPrompt({ sequence }: Chat, prompt: number[], signal: AbortSignal): Promise<number> {
  const tokens = prompt.slice(0, -1);
  await sequence.adaptStateToTokens(tokens, false);
  const kept = sequence.nextTokenIndex;
  for (let at = kept; at < tokens.length; at += PIECE_TOKENS) {
    signal.throwIfAborted();
    await sequence.evaluateWithoutGeneratingNewTokens(tokens.slice(at, at + PIECE_TOKENS));
  }
  return kept;
}

/** Many templates insist that the user and the model take turns, so user messages in a row are joined. */
function historyOf(request: ModelRequest): ChatItem[] {
  const turns = placeStatusBlock({ ...request, tailInResult: true }).messages.map((message): ChatItem => {
    const parts = message.role === 'results' ? [] : message.parts;
    const text = parts.flatMap((part) => (part.type === 'text' ? part.text : [])).join('\n\n');
    return message.role === 'assistant' ? { type: 'model', response: [text] } : { type: 'user', text };
  });
  return [{ type: 'system', text: request.system }, ...turns, { type: 'model', response: [] }];
}
