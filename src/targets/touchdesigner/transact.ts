// A batch as requests to the bridge. Each request's id is on disk before it leaves, and its answer before it is used.
import { randomUUID } from 'node:crypto';
import type { Blobs } from '../../core/ports/store.ts';
import type { Batch, BatchedCall, BatchReport } from '../../core/ports/target.ts';
import type { ToolOutput } from '../../core/ports/tool.ts';
import { type BridgeClient, withRetries } from './client.ts';
import { changesIn, loadChange, storeChange } from './history.ts';
import { bridgeOutput, outputOfError } from './outputs.ts';
import { buildBatchReport } from './report.ts';
import { bridgeCallOf, isRead } from './tools/tools.ts';
import type { BatchAnswer, BridgeCall, BridgeRules, BridgeTransaction } from './wire.ts';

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
