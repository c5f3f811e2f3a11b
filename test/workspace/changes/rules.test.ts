// Allow and deny rules that could do nothing.
import { expect, test } from 'vitest';
import { mcpServers } from '../../../src/index.ts';
import { world as cliWorld, RUN, shell as shellCall } from '../../cli/world.ts';
import { odd, oddLog } from '../../mcp/support.ts';
import { batch, shell, world } from './world.ts';

test.each([
  ['deny', 'bash', 'Did you mean "shell"?'],
  ['deny', 'wrte', 'Did you mean "write"?'],
  ['deny', 'Bash(rm:*)', 'Did you mean "shell"?'],
  ['deny', 'shell:rm*', 'only a whole tool'],
  ['deny', 'shell,git', 'a rule of its own'],
  ['deny', 'shell git', 'a rule of its own'],
  ['deny', 'deploy_*', 'The tools are read, write'],
  ['allow', 'bash:npm test*', 'Did you mean "shell"?'],
  ['allow', 'Shell', 'Did you mean "shell"?'],
  ['allow', 'read:src/*', 'read takes none'],
  ['allow', 'git:push origin', 'the action alone'],
  ['allow', 'shell: npm test', 'with a space'],
  ['allow', 'shell:cd web && npm test', 'give each a rule'],
  ['allow', 'write:./belay.json', 'leading "./"'],
])('the %s rule %s is refused', async (kind, rule, advice) => {
  const refusal = { code: 'usage', message: expect.stringContaining(advice) };
  await expect(world().run([], { [kind]: [rule] })).rejects.toMatchObject(refusal);
});

test('rules that can work are taken, also for a tool that is denied or not offered this time', async () => {
  const allow = ['git:pu*', 'shell:grep "a|b" *', '*:npm test', 'read:*', 'edit:belay.json'];
  const run = await world().run([], { allow, deny: ['GIT', 'ask_user', 'skill', 'g*'] });
  expect([run.outcome, run.warnings]).toEqual(['completed', []]);
});

test('a rule for an MCP server is a warning while that server is away, and else must name a tool of it', async () => {
  const w = world();
  oddLog(w.dir);
  const tools = [mcpServers({ db1: odd(), db2: { ...odd(), disabled: true } })];
  const { warnings } = await w.run([], { tools, deny: ['mcp__db1__pay', 'mcp__db2__*', 'mcp__tracker__close'] });
  expect(warnings.map((text) => /"(.*)".*didn't start/.exec(text)?.[1])).toEqual([
    'mcp__db2__*',
    'mcp__tracker__close',
  ]);
  await expect(w.run([], { tools, deny: ['mcp__db1__pai'] })).rejects.toThrow('Did you mean "mcp__db1__pay"?');
  await expect(w.run([], { tools, deny: ['mcp__bd1__*'] })).rejects.toThrow('Did you mean "mcp__db1__*"?');
});

test("a program's open run resumes with such a rule, and is warned", async () => {
  const w = world();
  await w.run([batch(shell('true'))], { allow: [] });
  const run = await w.resume([], { deny: true }, { deny: ['bash'] });
  expect([run.outcome, run.warnings]).toEqual(['completed', [expect.stringContaining('"bash" matches no tool')]]);
});

test.each([[RUN], [['serve', '--port', '0']], [['mcp']]])('%j exits 2 and stores nothing', async (command) => {
  const t = await cliWorld([]);
  const job = await t.run(...command, '--deny-tool', 'bash');
  expect([job.code, job.stderr]).toEqual([2, expect.stringContaining('Did you mean "shell"?')]);
  expect((await t.run('sessions', '--json')).stdout).toBe('');
});

test('resume and inspect refuse a new rule that cannot work', async () => {
  const t = await cliWorld([shellCall('echo ran > log')]);
  await t.task();
  expect((await t.run('resume', 's1', '--approve', '--deny-tool', 'bash')).code).toBe(2);
  expect((await t.run('inspect', 's1', '--approve', '--deny-tool', 'bash', '--json')).json()[0].next.action).toBe(
    'refuse',
  );
  expect(t.read('log')).toBeUndefined();
});
