import { expect, test } from 'vitest';
import { scratch } from '../support/scratch.ts';
import { batch, read, world, write } from './changes/world.ts';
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
  });
  const found = async (dir) => rulesIn(await (await openWorkspace({}, { dir: `${top}/${dir}` })).target.instructions());
  expect(await found('repo/apps/web')).toEqual(['rule-root', 'rule-apps', 'rule-web']);
  expect(await found('plain')).toEqual(['rule-plain']);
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
