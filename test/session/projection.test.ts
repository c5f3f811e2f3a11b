import { expect, test } from 'vitest';
import { eventReplayer } from '../../src/session/projection.ts';
import { TreeReader } from '../../src/session/read-tree.ts';
import { served } from '../runtime/harness.ts';
import { open } from '../store/support.ts';
import { call } from '../support/provider.ts';

/** One agent's events, without what only the process that runs it can know: deltas, diffs, the window and stamps. */
const eventsOf = (events, agent) =>
  events
    .filter((event) => event.agent === agent && event.type !== 'result' && !event.type.endsWith('_delta'))
    .map(({ diff, contextWindow, at, seq, ...event }) => event);

const stampOf = ({ type, agent, at, seq }) => ({ type, agent, at, seq });

test('a reader of the journals gets the events that the run emitted', async () => {
  const child = [
    call('write', { path: 'a.json', content: '{"a":' }),
    call('write', { path: 'a.json', content: '{}' }),
    'Written.',
  ];
  const root = [call('agent', { name: 'writer', prompt: 'You are the writer.' })];
  const t = await served(
    ({ messages }) => (messages[0].text.includes('You are the writer.') ? child.shift() : (root.shift() ?? 'Done.')),
    { subagents: true, store: 'file', verify: 'node -e 0', files: { 'a.json': '[]' } },
  );
  const { outcome, events: live } = await t.run();
  expect(outcome).toBe('completed');

  const reader = new TreeReader(await open('file', t.home), 's');
  const replay = eventReplayer(reader.sessions, async () => 'openai/main');
  const replayed = [];
  await reader.catchUp({ afterEntry: async (state, entry) => void replayed.push(...(await replay(state, entry))) });

  expect(replayed.map(({ type }) => type)).toEqual(expect.arrayContaining(['damage', 'run_end', 'check_start']));
  expect(eventsOf(replayed, 'writer')).toEqual(eventsOf(live, 'writer'));
  expect(replayed.map(stampOf)).toEqual(expect.arrayContaining(live.filter(({ seq }) => seq).map(stampOf)));
  // The journal has no summary of a call outside the workspace, such as the root's call of `agent`.
  const types = (events) => eventsOf(events, undefined).map(({ type }) => type);
  expect(types(replayed)).toEqual(types(live));
});
