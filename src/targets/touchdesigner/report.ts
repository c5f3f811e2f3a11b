// What the model and the user are told about a batch as a whole.
import type { BatchReport, Damage } from '../../core/ports/target.ts';
import { pluralize } from '../../core/text.ts';
import { operatorPathOf } from './history.ts';
import type { BatchAnswer, BridgeTransaction } from './wire.ts';

const MOST_LISTED = 20;
const WORST_FIRST = ['failed', 'impossible', 'reverted'] as const;

const OUTCOMES = {
  reverted: 'All of its edits were reverted, whatever their results above say, and a read-back confirmed it.',
  failed: 'The revert FAILED, so the network is not as it was. Tell the user. Still changed:',
  impossible: 'It was NOT reverted, as it ran Python, a pulse or a save. Mend this now.',
};

export function buildBatchReport(answers: readonly BatchAnswer[]): Omit<BatchReport, 'changes'> {
  const known = answers.filter((answer) => 'results' in answer);
  // A call to another kind of tool splits a batch, and each part stands or falls alone.
  const subject = (at: number): string =>
    answers.length > 1 ? `Row ${at + 1} of td_ calls in this batch` : 'This batch';
  const hints = answers.flatMap((answer, at) =>
    'lost' in answer
      ? `${subject(at)} may or may not have been applied: ${answer.lost}. Look at the network before you go on.`
      : hintsOn(answer, subject(at)),
  );
  return {
    damage: known.flatMap(({ damage }) => damage),
    rollback: WORST_FIRST.find((outcome) => known.some(({ rollback }) => rollback === outcome)),
    hint: hints.join('\n') || undefined,
  };
}

function hintsOn({ damage, notices, rollback, changes }: BridgeTransaction, subject: string): string[] {
  if (!rollback) return notices.length > 0 ? ['TouchDesigner reports (nothing was reverted):', ...listed(notices)] : [];
  return [
    `${subject} caused ${pluralize(damage.length, 'critical error')}:`,
    ...listed(damage.map(spell)),
    OUTCOMES[rollback],
    ...listed(rollback === 'failed' ? changes.map(operatorPathOf) : []),
    ...listed(notices),
  ];
}

function spell({ path, line, message }: Damage): string {
  return `${path}${line ? `:${line}` : ''}: ${message}`;
}

function listed(items: readonly string[]): string[] {
  const more = items.length > MOST_LISTED ? [`… and ${items.length - MOST_LISTED} more`] : [];
  return [...items.slice(0, MOST_LISTED), ...more].map((item) => `- ${item}`);
}
