// Loads weights into node-llama-cpp. Its types are written out here, as the package is no dependency of ours.
import { availableParallelism } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import { messageOf } from '../../core/errors.ts';
import { oneLine } from '../../core/text.ts';
import { unusableModelError } from './faults.ts';
import { OWN_ENGINE } from './install.ts';

const LOG_WAIT_MS = 300;

export type ChatItem = { type: 'system' | 'user'; text: string } | { type: 'model'; response: string[] };

interface Sequence {
  readonly contextSize: number;
  readonly nextTokenIndex: number;
  readonly tokenMeter: { usedOutputTokens: number };
  adaptStateToTokens(tokens: number[], allowShift: boolean): Promise<void>;
  evaluateWithoutGeneratingNewTokens(tokens: number[]): Promise<void>;
}

export interface Chat {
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
  // The engine logs to the console, and stdout is the answer's.
  let complaint = '';
  const logger = (_level: string, message: string): void => {
    complaint ||= message.trim();
  };
  const why = (error: unknown): string => oneLine(complaint || messageOf(error), 600).replace(/\.?\s*$/, '.');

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
