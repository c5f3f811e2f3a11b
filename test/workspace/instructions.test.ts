import { expect, test } from 'vitest';
import { scriptedModel } from '../../src/testing/index.ts';
import { scratch } from '../support/scratch.ts';
import { batch, onWindows, read, shell, world, write } from './changes/world.ts';
import { openWorkspace } from './support.ts';

const rulesIn = (value) => JSON.stringify(value).match(/rule-\w+/g) ?? [];

test("instructions come from the repository's root down, with CLAUDE.md where a folder has no AGENTS.md", async () => {
  const top = scratch({
    'AGENTS.md': 'rule-above',
    'repo/.git': 'gitdir: elsewhere',
    'repo/AGENTS.md': 'rule-root',
    'repo/CLAUDE.md': 'rule-second',
    'repo/apps/CLAUDE.md': 'rule-apps',
    'repo/apps/web/agents.md': 'rule-web',
    'plain/CLAUDE.md': 'rule-plain',
    'tucked/.claude/CLAUDE.md': 'rule-tucked',
  });
  const found = async (dir) => rulesIn(await (await openWorkspace({}, { dir: `${top}/${dir}` })).target.instructions());
  expect(await found('repo/apps/web')).toEqual(['rule-root', 'rule-apps', 'rule-web']);
  expect(await found('plain')).toEqual(['rule-plain']);
  expect(await found('tucked')).toEqual(['rule-tucked']);
});

test("a CLAUDE.md brings the repository's Markdown that it imports, and names what it can't", async () => {
  const top = scratch({
    'private.md': 'rule-private',
    'repo/CLAUDE.md': 'See @docs/style.md, @../private.md, @gone.md and @.env, not `@quoted.md` or me@quoted.md.',
    'repo/docs/style.md': 'rule-style\r\n@deep.md\r\n@../CLAUDE.md',
    'repo/docs/deep.md': 'rule-deep',
    'repo/quoted.md': 'rule-quoted',
    'repo/.env': 'rule-env',
  });
  const { requests, warnings } = await world({}, { dir: `${top}/repo` }).run([]);
  expect(rulesIn(requests[0])).toEqual(['rule-style', 'rule-deep']);
  expect(warnings).toEqual([
    expect.stringMatching(/private.md is left out/),
    expect.stringMatching(/^gone.md is left/),
  ]);
});

test("a subfolder's are sent once, when a file there is first touched, and each request extends the last", async () => {
  const w = world({
    'pay/AGENTS.md': 'rule-pay',
    'pay/api/CLAUDE.md': 'rule-api',
    'pay/api/a': 'a',
    'pay/b': 'b',
    'web/AGENTS.md': 'rule-web',
    'node_modules/x/AGENTS.md': 'rule-foreign',
    'node_modules/x/c': 'c',
  });
  const { requests } = await w.run([
    batch(read('pay/api/a'), read('pay/b'), read('node_modules/x/c')),
    batch(read('pay/b')),
    batch(write('web/new/d', 'd')),
  ]);
  const paid = ['rule-pay', 'rule-api'];
  expect(requests.map(({ messages }) => rulesIn(messages))).toEqual([[], paid, paid, [...paid, 'rule-web']]);
  for (const [at, { messages }] of requests.slice(0, -1).entries()) {
    expect(requests[at + 1].messages.slice(0, messages.length)).toEqual(messages);
  }
});

test.skipIf(onWindows)(
  "a subfolder's are sent when a command changes a file there, but not a folder that it made",
  async () => {
    const w = world({ 'pay/AGENTS.md': 'rule-pay', 'pay/a': 'a', theirs: 'rule-cloned' });
    const { requests } = await w.run([batch(shell('echo b >> pay/a; mkdir clone; cp theirs clone/AGENTS.md'))]);
    expect(rulesIn(requests[1].messages)).toEqual(['rule-pay']);
  },
);

test("a subfolder's return after a compaction, when a file there is touched again", async () => {
  const w = world({ 'pay/AGENTS.md': 'rule-pay', 'pay/a': 'a', big: 'word '.repeat(12).concat('\n').repeat(400) });
  const work = [read('pay/a'), ...Array(6).fill(read('big')), { tool: 'read', args: { path: 'pay/a', limit: 1 } }];
  const steps = work.map((call) => batch(call));
  const reply = ({ tools }) => (tools.length === 0 ? 'Notes.' : (steps.shift() ?? 'Done.'));
  const model = scriptedModel(Array(30).fill(reply));
  await w.run([], { model, contextWindow: 24_000 });
  const sent = model.requests.filter(({ tools }) => tools.length > 0).map(({ messages }) => rulesIn(messages));
  expect([sent[1], sent.at(-2), sent.at(-1)]).toEqual([['rule-pay'], [], ['rule-pay']]);
});

test('a model that has no tools is told nothing about them', async () => {
  const { requests } = await world().run([], { deny: ['*'] });
  expect(requests[0].tools).toEqual([]);
  expect(JSON.stringify(requests[0])).not.toContain('TMPDIR');
});
