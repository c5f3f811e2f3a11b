// A request begins with the whole of the one before it, until a compaction or a recovery changes the history.
import { isDeepStrictEqual } from 'node:util';
import type { Entry } from '../../../src/core/events.ts';
import type { ModelRequest } from '../../../src/core/ports/model.ts';
import type { Universe } from '../universe.ts';

interface Conversation {
  nonce: string;
  /** By model: the request that the next must begin with. */
  sent: Map<string, ModelRequest>;
}

const bySession = new WeakMap<Universe, Map<string, Conversation>>();

function conversationsOf(universe: Universe): Map<string, Conversation> {
  const conversations = bySession.get(universe) ?? new Map();
  bySession.set(universe, conversations);
  return conversations;
}

export function checkGrowth(universe: Universe, after: ModelRequest, provider: string): void {
  // A request for a summary belongs to no conversation.
  const conversation = [...conversationsOf(universe).values()].find(({ nonce }) => nonce === after.cacheKey);
  const before = conversation?.sent.get(provider);
  conversation?.sent.set(provider, after);
  if (!before) return;
  const partsOf = (request: ModelRequest) => ({
    'system prompt': request.system,
    tools: [request.tools, request.deferredTools].map((tools) => tools?.map(({ name }) => name)),
    messages: request.messages.slice(0, before.messages.length),
    shape: [request.textTools, request.tailInResult, request.padReasoning],
  });
  const [was, is] = [before, after].map((request) => JSON.parse(JSON.stringify(partsOf(request))));
  for (const part of Object.keys(was)) {
    universe.check(isDeepStrictEqual(was[part], is[part]), `A request takes back the ${part} of the one before it.`);
  }
  universe.count('request that only grew');
  universe.options.onGrowth?.(before, after);
}

export function noteRewrites(universe: Universe, session: string, entries: readonly Entry[]): void {
  const conversations = conversationsOf(universe);
  for (const entry of entries) {
    if (entry.type === 'session_started') {
      conversations.set(session, { nonce: entry.nonce, sent: new Map() });
    }
    const conversation = conversations.get(session);
    if (!conversation) continue;
    const isRepair = entry.type === 'recovery_decided' && entry.decision.action === 'transform' && entry.decision.adapt;
    if (isRepair || entry.type === 'context_compacted') conversation.sent.clear();
  }
}

/** Steps that changed nothing aren't synced, so the disk may have lost them. */
export function notePowerCut(universe: Universe): void {
  for (const { sent } of conversationsOf(universe).values()) sent.clear();
}
