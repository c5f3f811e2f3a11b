// The steps of a session in a few words each, for choosing where to rewind to or fork from.

import { type StoreLocation, withServices } from '../api/services.ts';
import type { EntryOf } from '../core/events.ts';
import { textOf } from '../core/messages.ts';
import { readTreeSummary } from '../session/read-tree.ts';
import { isRecord, tryParseJson } from '../util/json.ts';

/** Each task's steps from the first on, by the task's run. Those that a rewind has left behind are not among them. */
export function listSteps(place: StoreLocation, session: string): Promise<Map<number, string[]>> {
  return withServices(place, async ({ store }) => {
    const { root } = await readTreeSummary(store, session);
    const { entries } = await store.read(session);
    const described = new Map(
      entries.flatMap((entry) => (entry.type === 'model_replied' ? [[entry.seq, describeStep(entry)]] : [])),
    );
    const steps = new Map<number, string[]>();
    for (const { task, replies } of root.runs) {
      steps.set(task, [...(steps.get(task) ?? []), ...replies.map(({ seq }) => described.get(seq) ?? '')]);
    }
    return steps;
  });
}

/** Its calls, each with its path or its first text argument, or else its words. */
function describeStep({ parts }: EntryOf<'model_replied'>): string {
  const calls = parts.flatMap((part) => {
    if (part.type !== 'call') return [];
    const args = tryParseJson(part.json);
    const values = isRecord(args) ? [args.path, ...Object.values(args)] : [];
    return `${part.name} ${values.find((value) => typeof value === 'string') ?? ''}`.trim();
  });
  return calls.join(' · ') || textOf(parts);
}
