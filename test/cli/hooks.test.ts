import { expect, test } from 'vitest';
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

test('a printed decision blocks a call, and a later allow overrules it', async () => {
  const block = `echo noise >&2; echo '{"decision": "block", "reason": "Not there."}'`;
  const allow = `if grep -q fine.txt; then echo '{"decision": "allow"}'; fi`;
  const t = await withHooks({ beforeTool: [block, allow], afterTool: 'echo Lint it.; exit 2' }, [
    write('bad.txt', 'x'),
    write('fine.txt', 'x'),
    'Done.',
  ]);
  expect([t.read('bad.txt'), t.read('fine.txt')]).toEqual([undefined, 'x']);
  expect(t.requests[1].lastResult).toContain('Not there.');
  expect(t.requests[2].lastResult).toContain('Lint it.');
});

test('a hook that fails has no opinion, and is warned about', async () => {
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
