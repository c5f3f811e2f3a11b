import { join } from 'node:path';
import { expect, test } from 'vitest';
import { call } from '../support/provider.ts';
import { writeFiles } from '../support/scratch.ts';
import { world, write } from './world.ts';

async function withHooks(hooks: object, script: Parameters<typeof world>[0]) {
  const t = await world(script);
  writeFiles(t.home, { 'config.json': JSON.stringify({ hooks }) });
  return { ...t, job: await t.task() };
}

test('a stop hook gets JSON on stdin, and exit 2 sends the model back with its output', async () => {
  const stop = 'test -e seen && exit 0; cat > seen; echo "Add $((1+1)) tests." >&2; exit 2';
  const t = await withHooks({ stop }, ['First try.', 'Second try.']);
  expect(JSON.parse(t.read('seen') ?? '')).toEqual({ hook: 'stop', session: 's1', answer: 'First try.', blocks: 0 });
  expect(t.requests[1].source).toContain('Add 2 tests.');
  expect([t.job.code, t.job.stdout]).toEqual([0, 'Second try.\n']);
  expect(t.job.stderr).toContain('sent back by a stop hook');
});

test('a printed decision blocks a call, and no later allow lifts that', async () => {
  const block = `echo noise >&2; if grep -q 'bad[.]txt'; then echo '{"decision": "block", "reason": "Not there."}'; fi`;
  const allow = `echo '{"decision": "allow"}'`;
  const t = await withHooks({ beforeTool: [block, allow], afterTool: 'echo Lint it.; exit 2' }, [
    write('bad.txt', 'x'),
    write('fine.txt', 'x'),
    'Done.',
  ]);
  expect([t.read('bad.txt'), t.read('fine.txt')]).toEqual([undefined, 'x']);
  expect(t.requests[1].lastResult).toContain('Not there.');
  expect(t.requests[2].lastResult).toContain('Lint it.');
});

test.each([
  ['exits with an error', 'exit 7', 'exited with 7'],
  ['is missing', 'node no-such-policy.mjs', 'exited with 1'],
  ['gives a decision that means nothing', `echo '{"decision": "deny"}'`, 'decision "deny"'],
  ['times out', 'sleep 60', /took more than|did not finish/],
])('a beforeTool hook that %s denies the call', async (_, hook, cause) => {
  const t = await world([write('a.txt', 'x'), 'Done.']);
  const hooks = { beforeTool: [hook, `echo '{"decision": "allow"}'`] };
  writeFiles(t.home, { 'config.json': JSON.stringify({ hooks, hookTimeout: hook === 'sleep 60' ? 0.3 : 60 }) });
  const job = await t.task();
  expect([t.read('a.txt'), t.requests[1].lastResult]).toEqual([undefined, expect.stringMatching(cause)]);
  expect(job.stderr).toContain('a call to write was denied');
});

test("a subagent's hooks run in the workspace, and are told its folder", async () => {
  const t = await world(
    ({ source, lastResult }) => {
      if (lastResult) return 'Done.';
      const spawn = call('agent', { name: 'a', prompt: 'Write.', dir: 'sub' });
      return source.includes('Do the job.') ? spawn : write('a.txt', 'x');
    },
    { 'policy.sh': 'cat > seen', 'sub/policy.sh': 'exit 2' },
  );
  writeFiles(t.home, { 'config.json': '{"hooks": {"beforeTool": "sh policy.sh"}}' });
  await t.task();
  expect(t.read('sub/a.txt')).toBe('x');
  expect(JSON.parse(t.read('seen') ?? '')).toMatchObject({ tool: 'write', agent: 'a', dir: join(t.dir, 'sub') });
});

test('a stop hook that fails has no opinion, and is warned about', async () => {
  const { job } = await withHooks({ stop: 'exit 7' }, ['Done.']);
  expect([job.code, job.stderr]).toEqual([0, expect.stringMatching(/warning:.*exited with 7/)]);
});

test.each([
  ['too long to keep', `printf '{"decision":"block","reason":"No. %035000d"}' 0`],
  ['mixed with braces', `echo 'checking {a}' >&2; printf '{\\n"decision": "block",\\n"reason": "No."\\n}\\n'`],
])('a block holds in output that is %s', async (_, beforeTool) => {
  const t = await withHooks({ beforeTool }, [write('a.txt', 'x'), 'Done.']);
  expect([t.read('a.txt'), t.requests[1].lastResult]).toEqual([undefined, expect.stringContaining('No.')]);
});

test('a decision that means nothing is warned about', async () => {
  const { job } = await withHooks({ stop: `echo '{"decision": "deny"}'` }, ['Done.']);
  expect(job.stderr).toMatch(/warning:.*decision "deny"/);
});
