// Stands in for node-llama-cpp, where a test has no network. A token is four characters, and the "weights" are
// GGUF followed by a JSON list of replies, of which null never ends. `test:live` runs the real engine.
import { appendFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

const log = (name, value) => appendFileSync(join(process.env.HOME, name), `${JSON.stringify(value)}\n`);

export async function getLlama({ build }) {
  if (build !== 'never') throw new Error('It would have been built from source.');
  async function loadModel({ modelPath }) {
    const replies = JSON.parse(readFileSync(modelPath, 'utf8').slice(4));
    const sequenceOf = (contextSize) => ({
      replies,
      contextSize,
      nextTokenIndex: 0,
      tokenMeter: { usedOutputTokens: 0 },
      async adaptStateToTokens() {},
      async evaluateWithoutGeneratingNewTokens() {},
    });
    // As a model that was trained on a small window.
    const createContext = async ({ contextSize }) => ({
      getSequence: () => sequenceOf(Math.min(contextSize.max, 4096)),
    });
    return { createContext };
  }
  return { cpuMathCores: 1, loadModel };
}

export const resolveChatWrapper = (_model, { customWrapperSettings }) => ({
  reasoning: customWrapperSettings.jinjaTemplate.reasoning,
  generateContextState: ({ chatHistory }) => ({
    contextText: { tokenize: () => Array(JSON.stringify(chatHistory).length >> 2).fill(0) },
  }),
});

export class LlamaChat {
  model = {};

  constructor({ contextSequence, chatWrapper }) {
    this.sequence = contextSequence;
    this.chatWrapper = chatWrapper;
  }

  async generateResponse(history, { onResponseChunk, budgets }) {
    log('prompts', history);
    log('thinking', { inTemplate: this.chatWrapper.reasoning, tokens: budgets.thoughtTokens });
    const reply = this.sequence.replies.shift();
    if (reply === null) await new Promise(() => setInterval(() => {}, 1000));
    for (const text of reply.split(/(?<= )/)) {
      this.sequence.tokenMeter.usedOutputTokens++;
      onResponseChunk({ text });
    }
    return { metadata: { stopReason: 'eogToken' } };
  }
}
