// The simulated provider: it validates every request, enforces a context window, and can fail in every known way.

import type { ModelCategory } from '../../src/core/failure.ts';
import { type Model, type ModelReply, ProviderError, type ProviderFault } from '../../src/core/ports/model.ts';
import type { Models } from '../../src/policy/recovery/strategy.ts';
import { checkGrowth } from './invariants/growth.ts';
import { checkRequest } from './invariants/request.ts';
import type { Process } from './process.ts';
import { replyTo } from './replies.ts';
import type { Universe } from './universe.ts';

const errorResponse = (status: number, message: string, headers?: Record<string, string>): ProviderFault => ({
  kind: 'response',
  status,
  headers,
  body: JSON.stringify({ error: { message } }),
});

export const FAULTS: Record<ModelCategory, ProviderFault> = {
  rate_limit: errorResponse(429, 'Too many requests.', { 'retry-after': '7' }),
  overloaded: errorResponse(529, 'Overloaded.'),
  server_error: errorResponse(500, 'Something went wrong.'),
  network: { kind: 'network' },
  stall: { kind: 'stall' },
  auth: errorResponse(401, 'Unknown key.'),
  billing: errorResponse(402, 'No credit.'),
  context_overflow: errorResponse(400, 'prompt is too long'),
  payload_too_large: errorResponse(413, 'Request too large.'),
  image_rejected: errorResponse(400, 'This model does not support image input.'),
  thinking_format: errorResponse(400, 'Invalid signature in thinking block.'),
  tools_unsupported: errorResponse(400, 'This model does not support tools.'),
  model_not_found: errorResponse(404, 'No such model.'),
  content_filter: { kind: 'response', status: 400, body: '{"error":{"code":"content_filter"}}' },
  bad_request: errorResponse(400, 'Malformed.'),
  message_order: errorResponse(400, 'Conversation roles must alternate user/assistant.'),
  empty_reply: { kind: 'empty' },
  reply_too_large: { kind: 'too_large' },
  repetition: { kind: 'repetition' },
};

/** The faults that the next requests will meet, whichever process sends them. */
const outages = new WeakMap<Universe, ProviderFault[]>();

/** Faults come in outages, some of them longer than the recovery budget. */
function nextFault(universe: Universe): ProviderFault | undefined {
  const { random } = universe;
  if (!outages.get(universe)?.length && universe.injects('providerFault')) {
    const kinds = Array.from({ length: random.between(1, 3) }, () => random.pick(Object.values(FAULTS)));
    const outage = Array.from({ length: random.pick([1, 1, 3, 16]) }, () => random.pick(kinds));
    outages.set(universe, outage);
  }
  return universe.injectsFaults ? outages.get(universe)?.pop() : undefined;
}

export function modelsOf(process: Process): Models {
  const spares = Array.from({ length: process.universe.scenario.models - 1 }, (_, n) => `spare-${n + 1}`);
  return [modelOf(process, 'main'), ...spares.map((provider) => modelOf(process, provider))];
}

function modelOf(process: Process, provider: string): Model {
  const { universe } = process;
  const { random, scenario } = universe;
  return {
    name: `${provider}/model`,
    provider,
    origin: provider,
    keyCount: scenario.keys,
    contextWindow: scenario.contextWindow,
    seesImages: true,
    isLocal: false,
    truncatesSilently: false,
    price: { input: 1, output: 5 },
    thinks: (budget) => budget !== 0,
    async complete(request, { signal, key }) {
      await process.ifAlive(() => checkRequest(universe, request, provider, key));
      await process.ifAlive(() => checkGrowth(universe, request, provider));
      await process.spendTime('a request', signal);
      const inputTokens = Math.ceil(JSON.stringify([request.system, request.tools, request.messages]).length / 4);
      const tokens = { inputTokens, outputTokens: 10, cacheReadTokens: 0, cacheWriteTokens: 0 };
      const reply = (parts: ModelReply['parts'], finish: ModelReply['finish'] = 'stop'): ModelReply => ({
        parts,
        finish,
        tokens,
      });

      const fault = inputTokens > scenario.contextWindow ? FAULTS.context_overflow : nextFault(universe);
      if (fault === FAULTS.empty_reply) return reply([]);
      if (fault === FAULTS.stall) await process.services.sleep(24 * 3_600_000, signal);
      if (fault) throw new ProviderError('The provider failed.', fault);
      if (request.tools.length === 0) return reply([{ type: 'text', text: 'Some work was done.' }]);
      const isCutOff = universe.injectsFaults && random.chance(0.04);
      return reply(
        [{ type: 'reasoning', text: provider }, ...replyTo(universe, request)],
        isCutOff ? 'length' : 'stop',
      );
    },
  };
}
