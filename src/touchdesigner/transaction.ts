// Runs a batch of TouchDesigner changes as one transaction, and reports on it.

import { randomUUID } from 'node:crypto';
import type { Blobs } from '../core/ports/store.ts';
import type { Batch, BatchedCall, BatchReport, Damage } from '../core/ports/target.ts';
import type { ToolOutput } from '../core/ports/tool.ts';
import { pluralize } from '../util/text.ts';
import { type BridgeClient, withRetries } from './client.ts';
import { changesIn, loadChange, operatorPathOf, storeChange } from './history.ts';
import { bridgeOutput, outputOfError } from './outputs.ts';
import type { BatchAnswer, BridgeCall, BridgeRules, BridgeTransaction } from './protocol.ts';
import { bridgeCallOf, isRead } from './tools.ts';

// A batch as requests to the bridge. Each request's id is on disk before it leaves, and its answer before it is used.

type Sent = { id: string; instance: string; calls: string[] };
type Answered = { id: string; blob: string };

export async function transactOnBridge(
  ask: BridgeClient,
  blobs: Blobs,
  rules: BridgeRules,
  batch: Batch,
): Promise<BatchReport> {
  const notes = batch.notes as readonly (Sent | Answered)[];
  const requests: { sent: Sent; blob: string; answer: BatchAnswer }[] = [];

  /** Where no answer comes the run pauses, since the request may yet run. The resume asks again under the same id. */
  async function exchange(sent: Sent, calls: BridgeCall[]): Promise<BatchAnswer> {
    const { id, instance } = sent;
    const answer = await withRetries(ask)('batch', { id, instance, calls, ...rules }, batch.signal);
    const blob = await storeChange(blobs, answer);
    await batch.note({ id, blob } satisfies Answered);
    requests.push({ sent, blob, answer });
    return answer;
  }

  async function send(calls: readonly BatchedCall[]): Promise<(ToolOutput | undefined)[]> {
    const earlier = requests.find(
      ({ sent, answer }) => calls.some(({ id }) => sent.calls.includes(id)) && !neverRan(answer),
    );
    if (earlier) return outputsOf(earlier.answer, calls);
    try {
      const bridgeCalls = calls.map(bridgeCallOf);
      if (calls.every(isRead)) return outputsOf(await ask('read', { calls: bridgeCalls }, batch.signal), calls);
      // Asking first keeps edits out of the queue of a TouchDesigner that is frozen already.
      const { instance } = await ask('hello', {}, batch.signal);
      const sent: Sent = { id: randomUUID(), instance, calls: calls.map(({ id }) => id) };
      await batch.note(sent);
      return outputsOf(await exchange(sent, bridgeCalls), calls);
    } catch (error) {
      return calls.map(() => outputOfError(error));
    }
  }

  for (const sent of notes.filter((note) => 'instance' in note)) {
    const blob = notes.filter((note) => 'blob' in note).find(({ id }) => id === sent.id)?.blob;
    if (blob) requests.push({ sent, blob, answer: await loadChange<BatchAnswer>(blobs, blob) });
    // With no calls, it fetches the answer if the request ran, and otherwise sees to it that it never will.
    else await exchange(sent, []);
  }
  await batch.run(send);
  const changes = requests.flatMap(({ blob, answer }) => ('lost' in answer ? [] : changesIn(blob, answer.changes)));
  return { changes, ...buildBatchReport(requests.map(({ answer }) => answer).filter((answer) => !neverRan(answer))) };
}

function neverRan(answer: BatchAnswer): boolean {
  return 'results' in answer && Object.keys(answer.results).length === 0;
}

function outputsOf(
  answer: Pick<BridgeTransaction, 'results'> | { lost: string },
  calls: readonly BatchedCall[],
): (ToolOutput | undefined)[] {
  return calls.map(({ id }) =>
    'lost' in answer ? { status: 'interrupted', text: `No result: ${answer.lost}.` } : bridgeOutput(answer.results[id]),
  );
}

// What the model and the user are told about a batch as a whole.

const MOST_LISTED = 20;
const WORST_FIRST = ['failed', 'impossible', 'reverted'] as const;

const OUTCOMES = {
  reverted: 'All of its edits were reverted, whatever their results above say, and a read-back confirmed it.',
  failed: 'The revert FAILED, so the network is not as it was. Tell the user. Still changed:',
  impossible: 'It was NOT reverted, as it ran Python, a pulse or a save. Mend this now.',
};

function buildBatchReport(answers: readonly BatchAnswer[]): Omit<BatchReport, 'changes'> {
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
