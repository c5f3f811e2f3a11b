import type { EntryOf } from '../../core/events.ts';
import { pluralize } from '../../core/text.ts';

/** Why recovery gave up, for a person: the failure, what was tried, and the budget left. `last` ends the streak. */
export function giveUpReport(
  earlier: readonly EntryOf<'recovery_decided'>[],
  last: Omit<EntryOf<'recovery_decided'>, 'seq' | 'at'>,
): string {
  const { failure, decision, budget } = last;
  const times = new Map<string, number>();
  for (const { strategy } of earlier) times.set(strategy, (times.get(strategy) ?? 0) + 1);
  const tried = [...times].map(([strategy, n]) => (n > 1 ? `${strategy} ×${n}` : strategy)).join(', ');
  const { attemptsLeft, retriesLeft, rotationsLeft, failoversLeft } = budget.after;
  const left = [
    pluralize(retriesLeft, 'retry', 'retries'),
    pluralize(rotationsLeft, 'rotation'),
    pluralize(failoversLeft, 'failover'),
  ];
  const kind = [failure.category, failure.status].filter(Boolean).join(', ');
  const who = failure.source === 'model' ? failure.model : 'Belay';
  return [
    `${who} failed (${kind}): ${failure.message}`,
    `Gave up: ${decision.reason}. Nothing is lost.`,
    `Tried: ${tried || 'nothing'}. Budget left: ${pluralize(attemptsLeft, 'attempt')} (${left.join(', ')}).`,
  ].join('\n');
}
