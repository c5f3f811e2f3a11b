import type { Strategy } from '../strategy.ts';

/** Some chat templates allow no user message after a result or after another, and small models answer only the last. */
export const joinStatusBlock: Strategy = {
  name: 'join_tail',
  handles: ['message_order'],
  decide: ({ request, route }) =>
    request && !route.adaptations.tailInResult
      ? { action: 'transform', adapt: { tailInResult: true }, reason: 'joining the status to the last message' }
      : undefined,
};
