// Edits to a file that was broken before the run.
import { describe, expect, test } from 'vitest';
import { batch, edit, onWindows, shell, world } from './world.ts';

const JS = 'function a() {\n  return 1;\n}\n\nfunction b() {\n  return 2 +;\n}\n\nfunction c() {\n  return 3;\n}\n';
const PY = 'def a():\n    return 1\n\ndef b():\n    return 2 +\n\ndef c():\n    return 3\n';

describe.each([
  ['a.js', JS, 10],
  ['a.ts', JS, 10],
  ['a.py', PY, 8],
])('a second error in %s', (path, text, lastLine) => {
  test.each([
    ['above', 'return 1', 2],
    ['below', 'return 3', lastLine],
  ])('%s the old one is rolled back, and named instead of it', async (_, spot, line) => {
    const w = world({ [path]: text });
    const run = await w.run([batch(edit(path, spot, `${spot} 0`))]);
    expect(run.told[0]).toContain('rolled back');
    expect([w.text(path), run.damage[0].errors, run.outcome]).toMatchObject([text, [{ path, line }], 'completed']);
  });
});

test.each([
  ['is sound', JS, 'return 1', 'return 1;\n  return 0'],
  ['is a failed repair', JS, '2 +', '2 + *'],
  ['repairs one of two errors', JS.replace('return 3', 'return 3 0'), '2 +', '2'],
  ['repairs the lower of two errors', JS.replace('return 3', 'return 3 0'), '3 0', '3'],
  ['closes what the broken statement left open', 'run(() => {\n  f(1 2);\ng();\nh();\n', 'h();', 'h();\n});'],
  ['uncovers an error that a comment hid', '/*\nf(1 2);\n/** G. */\ng();\nh(3 4);\n', '/*\nf', 'f'],
])('an edit that %s is kept', async (_, text, from, to) => {
  const w = world({ 'a.js': text });
  const run = await w.run([batch(edit('a.js', from, to))]);
  expect([w.text('a.js'), run.damage, run.outcome]).toEqual([text.replace(from, to), [], 'completed']);
});

test('a second error is kept with allow_errors', async () => {
  const run = await world({ 'a.js': JS }).run([batch(edit('a.js', 'return 3', 'return 3 0', { allow_errors: true }))]);
  expect([run.changed, run.damage, run.outcome]).toEqual([['a.js'], [], 'completed']);
});

test('a repair may be taken back', async () => {
  const w = world({ 'a.js': JS.replace('return 3', 'return 3 0') });
  const run = await w.run([batch(edit('a.js', '3 0', '3')), batch(edit('a.js', '3', '3 0'))]);
  expect([run.damage, run.outcome]).toEqual([[], 'completed']);
});

describe.skipIf(onWindows)('a second error from a command', () => {
  const damage = batch(shell("echo 'f(1 2);' >> a.js"));

  test('fails the run', async () => {
    const run = await world({ 'a.js': JS }).run([damage]);
    expect(run).toMatchObject({ reason: 'regression', message: expect.stringContaining('a.js:12') });
  });

  test('may be repaired, with the old one left', async () => {
    const run = await world({ 'a.js': JS }).run([damage, batch(edit('a.js', '1 2', '1, 2'))]);
    expect([run.damage.length, run.outcome]).toEqual([1, 'completed']);
  });
});
