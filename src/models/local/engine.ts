// Loads weights into node-llama-cpp and generates replies. The types that it needs are declared here, because the
// package is installed at first use and is not a dependency.

import { availableParallelism } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import { messageOf } from '../../core/errors.ts';
import { type ModelReply, type ModelRequest, ProviderError, type RequestOptions } from '../../core/ports/model.ts';
import { oneLine } from '../../util/text.ts';
import { placeStatusBlock } from '../encoding.ts';
import { finishedReply, ReplyProgress } from '../reply.ts';
import { budgetOf } from '../thinking.ts';
import { contextOverflowError, unusableModelError } from './errors.ts';
import { OWN_ENGINE } from './install.ts';

const LOG_WAIT_MS = 300;

type ChatItem = { type: 'system' | 'user'; text: string } | { type: 'model'; response: string[] };

interface Sequence {
  readonly contextSize: number;
  readonly nextTokenIndex: number;
  readonly tokenMeter: { usedOutputTokens: number };
  adaptStateToTokens(tokens: number[], allowShift: boolean): Promise<void>;
  evaluateWithoutGeneratingNewTokens(tokens: number[]): Promise<void>;
}

interface Chat {
  readonly sequence: Sequence;
  readonly model: { tokenizer: unknown };
  readonly chatWrapper: {
    generateContextState(state: { chatHistory: ChatItem[] }): { contextText: { tokenize(by: unknown): number[] } };
  };
  generateResponse(
    history: ChatItem[],
    options: { onResponseChunk(chunk: { type?: 'segment'; text: string }): void } & Record<string, unknown>,
  ): Promise<{ metadata: { stopReason: string } }>;
}

/** One model and one context, with its chat template's switch for thinking either way. */
export type Chats = Record<'plain' | 'thinking', Chat>;

interface Engine {
  getLlama(options: object): Promise<{
    cpuMathCores: number;
    loadModel(options: object): Promise<{
      createContext(options: object): Promise<{ getSequence(): Sequence }>;
    }>;
  }>;
  resolveChatWrapper(model: unknown, options: object): Chat['chatWrapper'];
  LlamaChat: new (options: { contextSequence: Sequence; chatWrapper: Chat['chatWrapper'] }) => Chat;
}

/** The window comes out smaller than asked where the model, or the memory, has no more. */
export async function loadEngine(engineFile: string, modelPath: string, windowTokens: number): Promise<Chats> {
  // Left alone, the engine would log to stdout, which is reserved for the answer.
  let firstLoggedError = '';
  const logger = (_level: string, message: string): void => {
    firstLoggedError ||= message.trim();
  };
  const why = (error: unknown): string => oneLine(firstLoggedError || messageOf(error), 600).replace(/\.?\s*$/, '.');

  const { llama, LlamaChat, resolveChatWrapper } = await start(engineFile, logger).catch((error) => {
    const afresh = 'If it has worked before, delete local/engine-* in BELAY_HOME, and it is fetched again.';
    throw unusableModelError(`The engine doesn't start on this machine: ${why(error)} ${OWN_ENGINE} ${afresh}`);
  });
  try {
    const model = await llama.loadModel({ modelPath });
    // Threads spin while they wait, so more of them than cores is far slower than too few.
    const threads = Math.min(llama.cpuMathCores, availableParallelism());
    const context = await model.createContext({ contextSize: { max: windowTokens }, threads });
    const contextSequence = context.getSequence();
    const chatOf = (reasoning: boolean): Chat => {
      const customWrapperSettings = { jinjaTemplate: { reasoning }, gemma4: { reasoning } };
      return new LlamaChat({ contextSequence, chatWrapper: resolveChatWrapper(model, { customWrapperSettings }) });
    };
    return { plain: chatOf(false), thinking: chatOf(true) };
  } catch (error) {
    // The cause is only in the log, which comes from another thread.
    await sleep(LOG_WAIT_MS);
    throw unusableModelError(
      `${modelPath} can't be loaded: ${why(error)} If it is damaged, delete it and fetch it again. Else choose another model, or a smaller one.`,
    );
  }
}

async function start(file: string, logger: (level: string, message: string) => void) {
  const { getLlama, ...engine }: Engine = await import(pathToFileURL(file).href);
  const llama = await getLlama({ build: 'never', skipDownload: true, progressLogs: false, logLevel: 'error', logger });
  return { ...engine, llama };
}

// One reply from a loaded model. Tools, calls and results have become text by now.

const LEAST_REPLY_TOKENS = 128;
/** Ends a small model that has begun to loop. */
const MOST_REPLY_TOKENS = 4096;
/** In a full window the engine silently drops old tokens. This margin keeps the window from filling. */
const SPARE_TOKENS = 16;
/** Prompt evaluation can't be interrupted, so the prompt is fed in pieces of this size. */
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
  const generated = { reasoning: '', text: '' };
  try {
    const cacheReadTokens = await evaluatePrompt(chat, prompt, signal);
    const before = sequence.tokenMeter.usedOutputTokens;
    const { metadata } = await chat.generateResponse(chatHistory, {
      ...SAMPLING,
      temperature: request.temperature ?? SAMPLING.temperature,
      ...request.providerOptions?.local,
      signal,
      maxTokens: Math.min(room, (request.maxOutputTokens ?? MOST_REPLY_TOKENS) + thinkingBudget),
      budgets: { thoughtTokens: thinkingBudget },
      contextShift: { size: 1 },
      onResponseChunk({ type, text }) {
        const kind = type === 'segment' ? 'reasoning' : 'text';
        generated[kind] += progress.show(kind, text);
      },
    });
    const outputTokens = sequence.tokenMeter.usedOutputTokens - before;
    return finishedReply(
      (['reasoning', 'text'] as const).map((type) => ({ type, text: generated[type] })),
      metadata.stopReason === 'maxTokens' ? 'length' : 'stop',
      { inputTokens: prompt.length, outputTokens, cacheReadTokens, cacheWriteTokens: 0 },
    );
  } catch (cause) {
    signal.throwIfAborted();
    throw new ProviderError(`The engine failed: ${messageOf(cause)}`, { kind: 'response', status: 500 }, { cause });
  }
}

/**
 * Evaluates the prompt, except its last token, from which generation starts. Returns how many tokens were still cached
 * from the last request.
 */
async function evaluatePrompt({ sequence }: Chat, prompt: number[], signal: AbortSignal): Promise<number> {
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
