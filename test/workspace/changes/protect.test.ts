import { linkSync, symlinkSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { batch, edit, onWindows, shell, world, write } from './world.ts';

const files = { '.gitignore': 'tests/hidden\n', 'tests/a.txt': 'a\n', 'tests/hidden/b.txt': 'b\n', 'src/x.txt': 'x' };

test.each(['tests/**', 'tests', './tests/', 'tests/*.{txt,md}', '*.txt', 'tests/a.txt'])(
  'an edit under %s is refused, even with allow_errors',
  async (glob) => {
    const w = world(files, { protect: [glob] });
    const run = await w.run([batch(write('tests/a.txt', 'pass', { allow_errors: true })), batch(write('ok.md', 'ok'))]);
    expect(run.told[0]).toMatch(/tests\/a\.txt is protected, so it wasn't written/);
    expect([w.text('tests/a.txt'), run.changed, run.outcome]).toEqual(['a\n', ['ok.md'], 'completed']);
  },
);

test('a glob that matches no file earns a warning', async () => {
  const w = world({ 'tests/deep/a.txt': 'a' }, { protect: ['test', 'a.txt', '*.txt', 'tests/**', 'tests/*/a.txt'] });
  const { warnings } = await w.run([batch(write('b', 'b')), batch(write('c', 'c'))]);
  expect(warnings.map((warning) => /matches --protect (\S+)\./.exec(warning)?.[1])).toEqual(['test', 'a.txt']);
});

test('a name that looks like a glob protects itself', async () => {
  const w = world({ 'pages/[id].txt': 'a' }, { protect: ['pages/[id].txt'] });
  await w.run([batch(write('pages/[id].txt', 'b'))]);
  expect(w.text('pages/[id].txt')).toBe('a');
});

test('a protected file cannot be written through a hard link', async () => {
  const w = world(files, { protect: ['tests/**'] });
  linkSync(w.path('tests/a.txt'), w.path('alias.txt'));
  const run = await w.run([batch(write('alias.txt', 'pass'))]);
  expect(run.told[0]).toContain('other hard links');
  expect(w.text('tests/a.txt')).toBe('a\n');
});

describe.skipIf(onWindows)('a command', () => {
  test.each([
    'echo pass > tests/a.txt',
    'rm -r tests',
    'chmod 0 tests/a.txt',
    'touch tests/new.txt',
    'echo pass > tests/hidden/b.txt',
    'echo tests >> .gitignore; mkdir tests/more; touch tests/more/c.txt',
  ])('that does `%s` fails the run, and can be undone', async (command) => {
    const w = world(files, { protect: ['tests/**'], rollback: false });
    const before = w.contents();
    const run = await w.run([batch(shell(command))]);
    expect(run.told[0]).toContain('protected');
    expect(run.reason).toBe('regression');
    await w.undo();
    expect(w.contents()).toEqual(before);
  });

  test('is caught changing a protected file that is too large to copy', async () => {
    const w = world({ 'data.bin': Buffer.alloc(21 * 2 ** 20) }, { protect: ['*.bin'] });
    expect((await w.run([batch(shell('echo x >> data.bin'))])).reason).toBe('regression');
  });

  test('may put a protected file back, as may an edit', async () => {
    const w = world(files, { protect: ['tests/**'] });
    const run = await w.run([
      batch(shell('echo pass > tests/a.txt; touch tests/new.txt')),
      batch(edit('tests/a.txt', 'pass', 'a')),
      batch(shell('rm tests/new.txt; touch tests/hidden/b.txt')),
    ]);
    expect([run.damage.length, run.outcome, w.text('tests/a.txt')]).toEqual([1, 'completed', 'a\n']);
  });

  test('never sees an edit of a protected file, nor of a new one', async () => {
    const w = world(files, { protect: ['tests/**'] });
    const before = w.contents();
    await w.run([
      batch(edit('tests/a.txt', 'a', 'b'), shell('cat tests/a.txt > seen')),
      batch(write('tests/deep/new.txt', 'b')),
    ]);
    expect(w.contents()).toEqual(before);
  });

  test('leaves a protected file that an edit may put back, in the same batch too, and change no further', async () => {
    const w = world(files, { protect: ['tests/**'] });
    const run = await w.run([
      batch(shell('rm tests/a.txt'), write('tests/a.txt', 'a\n')),
      batch(shell('echo pass > tests/a.txt')),
      batch(edit('tests/a.txt', 'pass', 'other')),
      batch(edit('tests/a.txt', 'pass', 'a')),
    ]);
    expect([run.told[0], run.told[2]]).toEqual([
      expect.stringContaining('Created'),
      expect.stringContaining('is protected'),
    ]);
    expect([run.outcome, w.text('tests/a.txt')]).toEqual(['completed', 'a\n']);
  });

  test('may fill the caches of the tools that it runs', async () => {
    const w = world(files, { protect: ['tests/**', '*.test.js'] });
    const fill = 'mkdir -p tests/__pycache__ node_modules/p; touch tests/__pycache__/a.pyc node_modules/p/p.test.js';
    expect((await w.run([batch(shell(fill))])).outcome).toBe('completed');
  });

  test('or an edit is caught behind a protected link', async () => {
    const w = world({ 'real/a.txt': 'a' }, { protect: ['tests/**'] });
    symlinkSync('real', w.path('tests'));
    const run = await w.run([batch(write('tests/a.txt', 'b')), batch(shell('echo b > tests/a.txt'))]);
    expect(run.told[0]).toContain('is protected');
    expect(run.damage.map(({ rollback }) => rollback)).toEqual(['impossible']);
  });
});
