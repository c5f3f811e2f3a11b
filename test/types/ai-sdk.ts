// Checked by `npm run typecheck`: a model of each AI SDK release fits the options, and other things don't.
import type { LanguageModelV2, LanguageModelV3 } from '@ai-sdk/provider';
import type { EmbeddingModelV4, LanguageModelV4 } from 'ai-sdk-provider-7';
import { createAgent } from '../../src/index.ts';

declare const five: LanguageModelV2;
declare const six: LanguageModelV3;
declare const seven: LanguageModelV4;
declare const embedding: EmbeddingModelV4;

createAgent({
  model: seven,
  fallbackModels: [five, six, seven],
  summaryModel: seven,
  subagents: { scout: { description: 'Looks around.', model: seven } },
});

// @ts-expect-error It streams no reply.
createAgent({ model: embedding });
