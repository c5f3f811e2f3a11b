// Runs a batch of TouchDesigner changes as one transaction, and reports on it. A request's id is journaled before it is
// sent, and its response before that is used, so a resume never applies a request twice.

import { randomUUID } from 'node:crypto';
import * as z from 'zod';
import { parseStored } from '../core/errors.ts';
import type { Batch, BatchedCall, BatchReport, Damage, TargetHost } from '../core/ports/target.ts';
import type { ToolOutput } from '../core/ports/tool.ts';
import { pluralize } from '../util/text.ts';
import { type BridgeClient, failAsUnavailable } from './client.ts';
import { changesIn, loadResponse, operatorPathOf, storeResponse } from './history.ts';
import { outputOfError } from './outputs.ts';
import type { BatchResponse, BridgeCall, BridgeRules, BridgeTransaction } from './protocol.ts';
import { bridgeCallOf, isRead, outputOf } from './tools.ts';

const requestNote = z.object({ id: z.string(), instance: z.string(), calls: z.array(z.string()) });
const responseNote = z.object({ id: z.string(), blob: z.string() });
const bridgeNote = z.union([requestNote, responseNote]);
type RequestNote = z.infer<typeof requestNote>;
type ResponseNote = z.infer<typeof responseNote>;

export async function transactOnBridge(
  client: BridgeClient,
  { blobs, home }: Pick<TargetHost, 'blobs' | 'home'>,
  rules: BridgeRules,
  batch: Batch,
): Promise<BatchReport> {
  const notes = batch.notes.map((note) => parseStored(bridgeNote, note, 'a request to TouchDesigner'));
  const requests: { sent: RequestNote; blob: string; response: BatchResponse }[] = [];

  /** With no response the run pauses, because the request may still run. A resume asks again under the same id. */
  async function exchange(sent: RequestNote, calls: BridgeCall[]): Promise<BatchResponse> {
    const { id, instance } = sent;
    const response = await failAsUnavailable(client)('batch', { id, instance, calls, ...rules }, batch.signal);
    const blob = await storeResponse(blobs, response);
    await batch.note({ id, blob } satisfies ResponseNote);
    requests.push({ sent, blob, response });
    return response;
  }

  async function send(calls: readonly BatchedCall[]): Promise<(ToolOutput | undefined)[]> {
    const earlier = requests.find(
      ({ sent, response }) => calls.some(({ id }) => sent.calls.includes(id)) && !neverRan(response),
    );
    if (earlier) return outputsOf(earlier.response, calls, home);
    try {
      const bridgeCalls = calls.map((call) => bridgeCallOf(call, home));
      if (calls.every(isRead))
        return outputsOf(await client('read', { calls: bridgeCalls }, batch.signal), calls, home);
      // Say hello first, so that no edit gets queued in a TouchDesigner that is already frozen.
      const { instance } = await client('hello', {}, batch.signal);
      const sent: RequestNote = { id: randomUUID(), instance, calls: calls.map(({ id }) => id) };
      await batch.note(sent);
      return outputsOf(await exchange(sent, bridgeCalls), calls, home);
    } catch (error) {
      return calls.map(() => outputOfError(error));
    }
  }

  for (const sent of notes.filter((note) => 'instance' in note)) {
    const blob = notes.filter((note) => 'blob' in note).find(({ id }) => id === sent.id)?.blob;
    if (blob) requests.push({ sent, blob, response: await loadResponse<BatchResponse>(blobs, blob) });
    // Sending the id with no calls fetches the response if the request ran, and cancels the request if it didn't.
    else await exchange(sent, []);
  }
  await batch.run(send);
  const changes = requests.flatMap(({ blob, response }) =>
    'lost' in response ? [] : changesIn(blob, response.changes),
  );
  return {
    changes,
    ...buildBatchReport(requests.map(({ response }) => response).filter((response) => !neverRan(response))),
  };
}

function neverRan(response: BatchResponse): boolean {
  return 'results' in response && Object.keys(response.results).length === 0;
}

async function outputsOf(
  response: Pick<BridgeTransaction, 'results'> | { lost: string },
  calls: readonly BatchedCall[],
  home: string,
): Promise<(ToolOutput | undefined)[]> {
  if ('lost' in response) return calls.map(() => ({ status: 'interrupted', text: `No result: ${response.lost}.` }));
  const outputs = [];
  for (const call of calls) outputs.push(await outputOf(call, response.results[call.id], home));
  return outputs;
}

// What the model and the user are told about a batch as a whole.

const MAX_LISTED = 20;
const WORST_FIRST = ['failed', 'impossible', 'reverted'] as const;

const OUTCOMES = {
  reverted: 'All of its edits were reverted, whatever their results above say, and a read-back confirmed it.',
  failed: 'The revert FAILED, so the network is not as it was. Tell the user. Still changed:',
  impossible: 'It was NOT reverted, as it ran Python, a pulse or a save. Mend this now.',
};

function buildBatchReport(responses: readonly BatchResponse[]): Omit<BatchReport, 'changes'> {
  const known = responses.filter((response) => 'results' in response);
  // A call to any other tool splits the batch into several requests, each of which is kept or reverted by itself.
  const subject = (at: number): string =>
    responses.length > 1 ? `Row ${at + 1} of td_ calls in this batch` : 'This batch';
  const hints = responses.flatMap((response, at) =>
    'lost' in response
      ? `${subject(at)} may or may not have been applied: ${response.lost}. Look at the network before you go on.`
      : hintsOn(response, subject(at)),
  );
  return {
    damage: known.flatMap(({ damage }) => damage),
    rollback: WORST_FIRST.find((outcome) => known.some(({ rollback }) => rollback === outcome)),
    hint: hints.join('\n') || undefined,
  };
}

function hintsOn({ damage, notices, rollback, changes }: BridgeTransaction, subject: string): string[] {
  if (!rollback)
    return notices.length > 0 ? ['TouchDesigner reports (nothing was reverted):', ...bulletList(notices)] : [];
  return [
    `${subject} caused ${pluralize(damage.length, 'critical error')}:`,
    ...bulletList(damage.map(formatDamage)),
    OUTCOMES[rollback],
    ...bulletList(rollback === 'failed' ? changes.map(operatorPathOf) : []),
    ...bulletList(notices),
  ];
}

function formatDamage({ path, line, message }: Damage): string {
  return `${path}${line ? `:${line}` : ''}: ${message}`;
}

function bulletList(items: readonly string[]): string[] {
  const more = items.length > MAX_LISTED ? [`… and ${items.length - MAX_LISTED} more`] : [];
  return [...items.slice(0, MAX_LISTED), ...more].map((item) => `- ${item}`);
}
