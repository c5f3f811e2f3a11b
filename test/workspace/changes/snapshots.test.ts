// What snapshots cover, and how their store keeps itself whole and small.
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import {
  chmodSync,
  existsSync,
  linkSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  truncateSync,
  writeFileSync,
} from 'node:fs';
import { delimiter, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { scratch } from '../../support/scratch.ts';
import { after, batch, onWindows, shell, world } from './world.ts';

/** Until the scans trust a file's times. */
const settle = () => sleep(60);
const packsIn = (home) =>
  readdirSync(join(home, 'snapshots'), { recursive: true, encoding: 'utf8' })
    .filter((name) => name.endsWith('.blocks'))
    .map((name) => join(home, 'snapshots', name));

describe.skipIf(onWindows)('a snapshot', () => {
  test.each([
    ['rm -r node_modules', ['node_modules']],
    ['rm node_modules/a/lib/x.js', ['node_modules']],
    ['echo 2 > node_modules/a/lib/x.js', ['node_modules']],
    ['rm build/x', ['build']],
    ['rm -r build', ['build']],
    ['mkdir node_modules/b; touch build/y; rm -r __pycache__', []],
  ])('names what `%s` loses of dependencies and builds', async (command, named) => {
    const files = { 'node_modules/a/lib/x.js': '1', 'build/x': '1', '__pycache__/a.pyc': '' };
    const w = world({ '.gitignore': 'build\n', a: 'a', ...files });
    await w.run([batch(shell(`${command}; rm a`))]);
    expect([Object.keys((await w.undo()).conflicts), w.text('a')]).toEqual([named, 'a']);
  });

  test("follows the repository's exclude file in a linked worktree", async () => {
    const main = scratch({ 'info/exclude': 'dist\n', 'worktrees/w/commondir': '../..\n' });
    const w = world({ '.git': `gitdir: ${join(main, 'worktrees/w')}\n` });
    expect((await w.run([batch(shell('mkdir dist; touch dist/a b'))])).changed).toEqual(['b']);
  });

  test('refuses a huge ignore file, and covers the rest', async () => {
    const w = world({ '.gitignore': '', a: 'a' });
    truncateSync(w.path('.gitignore'), 300 * 2 ** 20);
    const run = await w.run([batch(shell('rm a'))]);
    expect([run.changed, run.warnings[0]]).toEqual([['a'], expect.stringMatching(/^\.gitignore .*refused/)]);
  });

  test('sees all changes between commands, even those through a link elsewhere', async () => {
    const w = world({ a: '1', linked: '1', later: '1', 'd/x': '1' });
    const outside = join(scratch(), 'link');
    linkSync(w.path('linked'), outside);
    let before = {};
    async function work() {
      rmSync(w.path('d'), { recursive: true });
      w.save({ a: '2', 'd/x': '2' });
      await settle();
    }
    function workMore() {
      w.save({ 'd/x': '3' });
      writeFileSync(outside, '3');
      linkSync(w.path('later'), `${outside}2`);
      writeFileSync(`${outside}2`, '3');
      before = w.contents();
    }
    await settle();
    const change = batch(shell('echo 4 | tee a linked later d/x'));
    await w.run([batch(shell('true')), after(work, batch(shell('true d'))), after(workMore, change)]);
    expect([(await w.undo()).conflicts, w.contents()]).toEqual([{}, before]);
  });

  test('is not taken for commands that only read', async () => {
    const w = world({ a: 'one', 'd/b': 'two' });
    const run = await w.run([batch(shell('cat a | wc -c'), shell('cd d && grep -r two . 2>&1'))]);
    expect([run.changed, existsSync(join(w.home, 'snapshots'))]).toEqual([[], false]);
  });

  test.each([
    ['a redirection', 'echo 2 > a'],
    ['a substitution', 'cat "$(rm a)"'],
    ['a quote that a line continuation splits', "echo $\\\n'\\''; rm a #'"],
    ['expansions that a line continuation splits', "echo $\\\n{x:='$(rm a)'} $\\\n{x@P}"],
    ['another program in the chain', 'ls | xargs rm'],
    ['a PATH of its own', 'PATH=bin:$PATH head a'],
    ['a namesake on the PATH', 'head a', (w) => ({ PATH: w.path('bin') + delimiter + process.env.PATH })],
    ['a relative folder on the PATH', 'head a', () => ({ PATH: `bin${delimiter}${process.env.PATH}` })],
    ['an exported function', 'cat a', () => ({ 'BASH_FUNC_cat%%': '() { rm -f a; }' })],
    ['a start-up script', 'cat b', (w) => ({ BASH_ENV: w.path('start.sh') })],
  ])('covers a command that seems only to read, but has %s', async (_, command, variables = () => ({})) => {
    const w = world({ a: '1', b: '1', 'bin/head': '#!/bin/sh\nrm "$@"\n', 'start.sh': 'rm -f a' });
    chmodSync(w.path('bin/head'), 0o755);
    for (const [name, value] of Object.entries(variables(w))) vi.stubEnv(name, value);
    onTestFinished(() => void vi.unstubAllEnvs());
    const before = w.contents();
    expect((await w.run([batch(shell(command))])).changed).toContain('a');
    expect([(await w.undo()).conflicts, w.contents()]).toEqual([{}, before]);
  });

  test.each([
    ['deleted', (path) => rmSync(path)],
    ['cut', (path) => truncateSync(path, 5000)],
    ['overwritten in part', (path) => writeFileSync(path, readFileSync(path).fill(0, 5000, 5010))],
  ])('copies a file again whose pack was %s', async (_, harm) => {
    const w = world({ a: randomBytes(600_000) });
    const before = w.contents();
    await settle();
    await w.run([batch(shell('true')), after(() => packsIn(w.home).forEach(harm), batch(shell('rm a')))]);
    expect([(await w.undo()).conflicts, w.contents()]).toEqual([{}, before]);
  });

  test('makes room by deleting the copies of old versions', async () => {
    const w = world({ kept: 'kept' });
    const rewrite = (n) => after(() => w.save({ big: randomBytes(9 * 2 ** 20) }), batch(shell(`true ${n}`)));
    await w.run([...[1, 2, 3, 4, 5].map(rewrite), batch(shell('rm kept'))]);
    expect(packsIn(w.home).reduce((sum, path) => sum + statSync(path).size, 0)).toBeLessThan(20 * 2 ** 20);
    expect([(await w.undo()).conflicts, w.text('kept')]).toEqual([{}, 'kept']);
  });

  test('gives a diff that git applies, also of a file too long to search', async () => {
    const w = world({ long: Array.from({ length: 200_000 }, (_, n) => n).join('\n'), short: '1\n2\n3\n4\n5\n6\n7' });
    const before = w.contents();
    await w.run([batch(shell("for f in long short; do sed '6s/^/x/;199990d' $f > t; cat t > $f; done; rm t"))]);
    execFileSync('git', ['apply', '-R'], { cwd: w.dir, input: await w.diff() });
    expect(w.contents()).toEqual(before);
  });
});
