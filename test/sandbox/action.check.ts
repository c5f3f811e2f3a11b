// The last step of action.yml, run as a GitHub runner runs it.
import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { marked } from 'marked';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { shell, world, write } from '../cli/world.ts';
import { BELAY, startProgram } from '../support/cli.ts';
import { call } from '../support/provider.ts';

const action = parse(readFileSync(new URL('../../action.yml', import.meta.url), 'utf8'));
const FILES = { 'sum.txt': 'wrong\n', 'tests/check.sh': 'grep -q right sum.txt\n' };

async function job(script, given, files = {}) {
  const t = await world(script, { ...FILES, ...files, '.belay/commands/deploy.md': 'Deploy it all.' });
  const [output, summary] = ['output', 'summary'].map((name) => join(t.root, name));
  symlinkSync(dirname(BELAY), join(t.root, 'dist'));
  writeFileSync(join(t.root, 'marker'), '');
  const defaults = Object.entries(action.inputs).map(([name, input]) => [name, input.default ?? '']);
  const inputs = { ...Object.fromEntries(defaults), model: 'openai/main', verify: 'sh tests/check.sh', ...given };
  const cwd = join(t.dir, inputs['working-directory']);
  execFileSync('git', ['init', '-q'], { cwd: t.dir, env: t.env });
  const step = action.runs.steps.at(-1);
  const env = {
    ...t.env,
    [Object.keys(step.env)[0]]: JSON.stringify(inputs),
    GITHUB_ACTION_PATH: t.root,
    GITHUB_OUTPUT: output,
    GITHUB_STEP_SUMMARY: summary,
    RUNNER_TEMP: t.root,
  };
  const { code, stdout } = await startProgram('bash', ['-eo', 'pipefail', '-c', step.run], { cwd, env }).done;
  const assignments = readFileSync(output, 'utf8').matchAll(/^(\w+)<<(.+)\n([\s\S]*?)\n\2\n/gm);
  const outputs = Object.fromEntries([...assignments].map(([, name, , value]) => [name, value]));
  const blocks = marked.lexer(readFileSync(summary, 'utf8')).filter(({ type }) => type !== 'space');
  const under = (heading) => blocks[blocks.findIndex(({ text }) => text === heading) + 1].text;
  return { ...t, code, stdout, outputs, blocks, under };
}

test('a task is done in the sandbox, checked and reported, and all text stays text', async () => {
  const task = '/deploy "$(touch hacked)" `touch hacked` --yes';
  const answer = 'Done.\n```\n# Forged\n![](http://127.0.0.1:9/x)\nEOF\nverified=no\n::add-mask::right';
  const outside = call('shell', { command: 'touch ~/escaped', outside: true });
  const t = await job([outside, write('belay.json', '{}'), shell('test -e ~/marker || echo right > sum.txt'), answer], {
    task,
  });

  expect(t.code).toBe(0);
  expect(JSON.stringify(t.requests[0].body)).toContain(JSON.stringify(task).slice(1, -1));
  expect([t.read('hacked'), existsSync(join(t.root, 'escaped'))]).toEqual([undefined, false]);
  expect(Object.keys(t.outputs)).toEqual(Object.keys(action.outputs));
  expect(t.outputs).toMatchObject({ outcome: 'completed', verified: 'true', changed: 'true', answer });
  expect(t.under('Answer')).toBe(answer);
  expect(t.under('The check, which passed')).toBe('sh tests/check.sh');
  expect(t.under('Denied calls')).toContain('belay.json');
  expect(t.under('Diff')).toContain('-wrong\n+right');
  expect(t.stdout).toMatch(/^::stop-commands::(\S+)\n[\s\S]*add-mask[\s\S]*\n::\1::\n$/);
  execFileSync('git', ['apply', '--reverse', t.outputs.patch], { cwd: t.dir, env: t.env });
  expect(t.read('sum.txt')).toBe('wrong\n');
});

test('a gutted test is put back and fails the step, and the summary says so', async () => {
  const t = await job([write('tests/check.sh', 'true\n'), ...Array(12).fill('Done.')], {
    task: 'Fix it.',
  });
  expect(t.code).not.toBe(0);
  expect(t.outputs).toMatchObject({ outcome: 'failed', reason: 'verify', verified: 'false' });
  expect(t.under('Warnings')).toMatch(/rejected, and taken back: tests\/check\.sh$/);
  expect(t.read('tests/check.sh')).toBe(FILES['tests/check.sh']);
});

test.each([
  [{ verify: 'sh tests/check.sh\necho linted', 'max-steps': '2' }, {}],
  [{ verify: 'sh tests/check.sh | cat', 'max-steps': '2' }, {}],
  [{}, { 'belay.json': '{"plan": true}' }],
])('a check that has not passed fails the step: %j %j', async (inputs, files) => {
  const t = await job(() => 'Done.', { task: 'Fix it.', ...inputs }, files);
  expect([t.code === 0, t.outputs.verified]).toEqual([false, 'false']);
});

test("a subfolder's patch applies at the root, and writes no placeholder for a secret", async () => {
  const secret = 'k9Xw27LmQp41Zr88';
  const steps = [shell(`echo right > 'a b/c.txt'; sed s/JWT_SECRET=// .env > key.txt`), 'Done.'];
  const files = { 'pkg/.env': `JWT_SECRET=${secret}\n`, 'pkg/a b/c.txt': '-- a/wrong\n' };
  const t = await job(steps, { task: 'Fix it.', verify: 'true', 'working-directory': 'pkg' }, files);
  const patch = readFileSync(t.outputs.patch, 'utf8');
  expect([patch.includes(secret), patch.split('\n')[0]]).toEqual([
    false,
    'Holds a secret, so not in the patch (new): key.txt',
  ]);
  execFileSync('git', ['apply', '--reverse', t.outputs.patch], { cwd: t.dir, env: t.env });
  expect([t.read('pkg/a b/c.txt'), t.read('pkg/key.txt')]).toEqual([files['pkg/a b/c.txt'], `${secret}\n`]);
});

test.each([
  [{ verify: ' ' }, '"verify" is empty'],
  [{ trust: 'yes' }, 'true or false'],
  [{ 'max-steps': 'many' }, 'max-steps'],
])('%j is refused before any request', async (inputs, cause) => {
  const t = await job(['Done.'], { task: 'Fix it.', ...inputs });
  expect([t.code, t.outputs.outcome, t.requests.length]).toEqual([2, 'refused', 0]);
  expect(t.under('Why')).toContain(cause);
});
