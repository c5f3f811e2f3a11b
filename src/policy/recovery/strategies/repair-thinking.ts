import type { Adaptations } from '../../../core/failure.ts';
import type { RecoveryContext, Strategy } from '../strategy.ts';

const WHAT = {
  padded: 'giving every earlier reply a reasoning field',
  stripped: 'leaving out earlier reasoning',
  off: 'switching thinking off',
};

/** Some endpoints demand reasoning back and others refuse it. Where neither repair helps, the model does without. */
export const repairThinking: Strategy = {
  name: 'repair_thinking',
  handles: ['thinking_format'],
  decide(situation) {
    const thinking = repairFor(situation);
    return thinking && { action: 'transform', adapt: { thinking }, reason: WHAT[thinking] };
  },
};

function repairFor({ failure, request, route }: RecoveryContext): Adaptations['thinking'] {
  const present = route.adaptations.thinking;
  if (!request || present === 'off') return undefined;
  if (failure.thinking === 'missing' && request.hasReplies && !present) return 'padded';
  if (failure.thinking !== 'missing' && failure.thinking !== 'unsupported' && request.hasReasoning) return 'stripped';
  return request.thinks || request.hasReasoning || present === 'padded' ? 'off' : undefined;
}
