// Agents that share a folder in one process. Sessions of their own stand in for subagents where each needs a script.
import { describe, expect, test } from 'vitest';
import { after, BROKEN, batch, edit, GOOD, onWindows, shell, world, write } from './world.ts';

const waitFor = (name) => `until [ -e .vite/${name}.flag ]; do sleep 0.02; done`;
// The flags lie in a cache folder, which scans pass over.
const FLAGS = { '.vite/keep': '' };
const appears = (w, name) =>
  expect.poll(() => w.has(`.vite/${name}.flag`), { timeout: 30_000, interval: 10 }).toBe(true);

test("one agent's rollback never reverts another's edit, in whatever order they name the files", async () => {
  const w = world({ 'a.js': GOOD, a: 'END', b: 'END' });
  const add = (path, word) => edit(path, 'END', `${word} END`);
  const rounds = (calls) => [0, 1, 2].map((n) => batch(...calls(n)));
  await Promise.all([
    w.run(
      rounds((n) => [add('a', `bad${n}`), add('b', `bad${n}`), write(`new/bad${n}.js`, BROKEN)]),
      { session: 'x' },
    ),
    w.run(
      rounds((n) => [add('b', n), add('a', n), write(`new/${n}`, '')]),
      { session: 'y' },
    ),
  ]);
  expect([w.text('a'), w.text('b')]).toEqual(['0 1 2 END', '0 1 2 END']);
  expect(Object.keys(w.contents()).filter((path) => path.startsWith('new'))).toHaveLength(4);
});

describe.skipIf(onWindows)('while a command runs', () => {
  test("another agent's edits are not put down to it, even on a file of the same batch", async () => {
    const w = world({ ...FLAGS, a: 'one two' });
    const [waiter, editor] = await Promise.all([
      w.run([batch(edit('a', 'one', '1'), shell(`touch .vite/up.flag; ${waitFor('go')}; touch made`))], {
        session: 'x',
      }),
      w.run(
        [
          after(() => appears(w, 'up'), batch(edit('a', 'two', '2'), write('new/b', 'b'))),
          after(() => w.save({ '.vite/go.flag': '' }), 'Done.'),
        ],
        { session: 'y' },
      ),
    ]);
    expect([waiter.changed.toSorted(), editor.changed.toSorted()]).toEqual([
      ['a', 'made'],
      ['a', 'new/b'],
    ]);
    expect((await w.undo({ session: 'y' })).conflicts).toEqual({});
    expect((await w.undo({ session: 'x' })).conflicts).toEqual({});
    expect(w.text('a')).toBe('one two');
  });

  test("another agent's broken edit, not yet reverted, is not put down to it", async () => {
    const w = world({ ...FLAGS, 'a.js': GOOD });
    const waiter = w.run([batch(shell(`touch .vite/up.flag; ${waitFor('go')}`))], { session: 'x' });
    const linger = async () => {
      w.save({ '.vite/go.flag': '' });
      await waiter;
    };
    const steps = [after(() => appears(w, 'up'), batch(write('a.js', BROKEN)))];
    const editor = await w.run(steps, { session: 'y', hooks: { afterTool: [linger] } });
    expect(await waiter).toMatchObject({ outcome: 'completed', changed: [], damage: [] });
    expect([editor.damage[0].rollback, w.text('a.js')]).toEqual(['reverted', GOOD]);
  });

  test("another agent's command runs too, and each change is reported once", async () => {
    const w = world({ ...FLAGS, log: '0\n' });
    const [long, short] = await Promise.all([
      w.run([batch(shell(`echo 1 >> log; touch .vite/up.flag; ${waitFor('go')}; echo 3 >> log`))], { session: 'x' }),
      w.run(
        [
          after(() => appears(w, 'up'), batch(shell('echo 2 >> log; touch short'))),
          after(() => w.save({ '.vite/go.flag': '' }), 'Done.'),
        ],
        { session: 'y' },
      ),
    ]);
    expect([long.changed, short.changed.toSorted()]).toEqual([['log'], ['log', 'short']]);
    expect((await w.diff('x')).match(/^\+\d$/gm)).toEqual(['+1', '+3']);
    expect((await w.diff('y')).match(/^\+\d$/gm)).toEqual(['+2']);
  });

  test("a subagent's work in a subfolder is undone with the parent's, without conflicts", async () => {
    const w = world({ ...FLAGS, 'sub/log': '0\n' });
    const before = w.contents();
    const scripts = {
      root: [
        batch({ tool: 'agent', args: { name: 'helper', prompt: 'You are the helper.', dir: 'sub' } }),
        batch(shell(`echo 1 >> sub/log; touch .vite/up.flag; ${waitFor('go')}; echo 4 >> sub/log`)),
      ],
      helper: [
        batch(shell(`(cd ..; ${waitFor('up')}); echo 2 >> log`)),
        batch(edit('log', '2', '3')),
        batch(shell('touch ../.vite/go.flag')),
      ],
    };
    const step = ({ messages }) =>
      scripts[messages[0].text.includes('the helper') ? 'helper' : 'root'].shift() ?? 'Done.';
    const run = await w.run(Array(10).fill(step), { subagents: true });
    expect([run.changed, w.text('sub/log')]).toEqual([['sub/log'], '0\n1\n3\n4\n']);
    expect((await w.undo()).conflicts).toEqual({});
    expect(w.contents()).toMatchObject(before);
  });
});
