// Every request is one that a strict provider would take, and tells the model what really happened.

import type { IdentifiedCall, ResultPart } from '../../../src/core/messages.ts';
import type { ModelRequest } from '../../../src/core/ports/model.ts';
import { isRecord, tryParseJson } from '../../../src/util/json.ts';
import type { Universe } from '../universe.ts';

export function checkRequest(universe: Universe, request: ModelRequest, provider: string, key: number): void {
  const check = (holds: unknown, problem: string): void => universe.check(holds, `A request ${problem}.`);
  const { messages } = request;
  check(key >= 0 && key < universe.scenario.keys, 'uses a key that is not in the pool');
  check(messages[0]?.role === 'user', "doesn't begin with the user");
  check(messages.at(-1)?.role !== 'assistant', 'ends with a reply');

  const asked: IdentifiedCall[] = [];
  const told: ResultPart[] = [];
  for (const [at, message] of messages.entries()) {
    if (message.role === 'results') check(messages[at - 1]?.role === 'assistant', 'has results without calls');
    if (message.role !== 'assistant') continue;
    const calls = message.parts.filter((part) => part.type === 'call');
    const next = messages[at + 1];
    const results = next?.role === 'results' ? next.results : [];
    const thoughts = message.parts.filter((part) => part.type === 'reasoning');
    check(thoughts.length < message.parts.length, 'has an empty reply');
    check(!thoughts.some(({ text }) => text !== provider), "carries another endpoint's reasoning");
    check(`${calls.map(({ id }) => id)}` === `${results.map(({ id }) => id)}`, 'parts a call from its result');
    check(!calls.some(({ json }) => !isRecord(tryParseJson(json))), 'has arguments that are no JSON object');
    asked.push(...calls);
    told.push(...results);
  }
  check(new Set(asked.map(({ id }) => id)).size === asked.length, 'uses a call id twice');

  const isSummary = request.tools.length === 0;
  if (isSummary) return;
  const said = messages.flatMap((message) => (message.role === 'user' ? message.parts : []));
  const hasTask = said.some((part) => part.type === 'text' && /^task-\d+$/.test(part.text));
  const isSubagent = request.system.includes('You are the subagent');
  check(isSubagent || hasTask, 'has lost the task');

  // A business key is left out: another session may be the one that got its receipt.
  for (const [item, receipt] of universe.receipts) {
    const isAskedFor = !item.includes('order') && asked.some(({ json }) => json.includes(`"${item}"`));
    const isReverted = (text: string): boolean => text.includes(`Not applied (${item})`) && !universe.files.has(item);
    check(
      !isAskedFor || told.some(({ text }) => text.includes(receipt) || isReverted(text)),
      `has lost the result of ${item}`,
    );
  }
}
