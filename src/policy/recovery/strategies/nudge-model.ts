import type { Strategy } from '../strategy.ts';

const RETRIES_FIRST = 2;
const NUDGE = 'Your last reply was empty. Please continue: call a tool, or give your final answer.';
const STOP_REPEATING =
  'Your last reply said the same thing over and over, so it was cut off and discarded. Take the next step: call a ' +
  'tool, or give your final answer. If the task needs a lot of repeated text, have a program write it.';

/** A request that keeps drawing silence, or has drawn a loop, will go on doing so unless it changes. */
export const nudgeModel: Strategy = {
  name: 'nudge_model',
  handles: ['empty_reply', 'repetition'],
  decide({ failure, tried }) {
    if (failure.category === 'repetition') {
      // Each loop costs thousands of tokens, so there are few tries.
      const nudges = tried.filter((decision) => decision.action === 'transform' && decision.nudge === STOP_REPEATING);
      if (nudges.length >= RETRIES_FIRST) return undefined;
      return { action: 'transform', nudge: STOP_REPEATING, reason: 'asking the model to stop repeating itself' };
    }
    const sinceLastChange = tried.length - 1 - tried.findLastIndex(({ action }) => action !== 'retry');
    return sinceLastChange >= RETRIES_FIRST
      ? { action: 'transform', nudge: NUDGE, reason: 'asking the model to go on' }
      : undefined;
  },
};
