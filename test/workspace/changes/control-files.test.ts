// Belay's own settings, and the files that hooks and checkers run.
import { linkSync, mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { world as cliWorld, write as writeCall } from '../../cli/world.ts';
import { scratch, writeFiles } from '../../support/scratch.ts';
import { batch, onWindows, shell, world, write } from './world.ts';

/** Those of `paths` that the model is asked to wait for. */
async function askedAbout(w, paths) {
  const run = await w.run([batch(...paths.map((path) => write(path, '{}')))], { allow: [] });
  return run.request?.calls.map(({ args }) => args.path) ?? [];
}

test('writing settings needs approval, in any folder and letter case', async () => {
  const added = scratch();
  const settings = [
    'belay.json',
    'BELAY.Json',
    '.mcp.json',
    '.belay/agents/a.md',
    'sub/belay.json',
    join(added, '.mcp.json'),
  ];
  const others = ['not-belay.json', 'belay.json.md', '.belay/skills/a/SKILL.md', 'agents/a.md'];
  expect(await askedAbout(world({}, { addDirs: [added] }), [...settings, ...others])).toEqual(settings);
});

test.skipIf(onWindows)('so does a write through a link, or to what a link among the settings leads to', async () => {
  const w = world({ 'conf/real.json': '{}', '.mcp.json': '{}', 'conf/mine.json': '{}', 'conf/other.json': '{}' });
  symlinkSync('conf/real.json', w.path('belay.json'));
  symlinkSync('.mcp.json', w.path('soft.json'));
  linkSync(w.path('.mcp.json'), w.path('hard.json'));
  symlinkSync('shared', w.path('.belay'));
  symlinkSync(w.path('conf/mine.json'), join(w.home, 'config.json'));
  const linked = ['conf/real.json', 'soft.json', 'hard.json', 'shared/agents/new.md', 'conf/mine.json'];
  expect(await askedAbout(w, [...linked, 'conf/other.json'])).toEqual(linked);
});

test.skipIf(onWindows)('a link that the same batch makes gives no way round', async () => {
  const w = world({ 'belay.json': '{"maxSteps": 1}' });
  const run = await w.run([batch(shell('ln -s belay.json x'), write('x', '{}'))], { allow: ['shell'] });
  expect([run.told[0], w.text('belay.json')]).toEqual([expect.stringContaining('needs approval'), '{"maxSteps": 1}']);
});

test.each([
  ['sh policy.sh', 'policy.sh'],
  ['./hooks/a.sh --rules=rules.txt', 'rules.txt'],
  ['bash "my hooks/a.sh"', 'my hooks/a.sh'],
  ['bash my\\ hooks/a.sh', 'my hooks/a.sh'],
  ['sh -c "cd hooks && ./a.sh"', 'hooks/a.sh'],
  ['"$PWD"/hooks/a.sh', 'hooks/a.sh'],
  ['$(git rev-parse --show-toplevel)/a.sh', 'a.sh'],
  ['node --no-warnings policy', 'policy.js'],
  ['python3 -m tools.policy', 'tools/policy.py'],
  ['lint src tool.cfg', 'TOOL.cfg'],
])('the command %s guards %s, and no other file', async (command, path) => {
  const w = world({}, { hookCommands: [command] });
  mkdirSync(w.path('src'));
  expect(await askedAbout(w, [path, `src/${path}`, 'notes.txt'])).toEqual([path]);
});

test("the command line guards its hooks' and checkers' scripts, and a rule can approve one", async () => {
  const t = await cliWorld([writeCall('lint.sh', 'true'), writeCall('policy.sh', 'touch ran'), 'Done.'], {
    'policy.sh': 'true',
  });
  writeFiles(t.home, {
    'config.json': '{"hooks": {"afterTool": "sh policy.sh"}, "checkers": {"*.x": "sh lint.sh {}"}}',
  });
  expect([(await t.task()).code, t.read('lint.sh')]).toEqual([3, undefined]);
  expect((await t.run('resume', 's1', '--allow', 'write:lint.sh')).code).toBe(3);
  expect([t.read('lint.sh'), t.read('policy.sh'), t.read('ran')]).toEqual(['true', 'true', undefined]);
});

test('an approval shows the whole of a large change', async () => {
  const content = JSON.stringify({ a: 'x'.repeat(20_000), yes: true, b: 'y'.repeat(20_000) }, null, 2);
  const { request } = await world().run([batch(write('belay.json', content))], { allow: [] });
  expect(request.calls[0].preview).toContain('+  "yes": true');
});
