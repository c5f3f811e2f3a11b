import { execFileSync } from 'node:child_process';
import { cpSync, renameSync, symlinkSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { scratch } from '../../support/scratch.ts';
import { after, batch, contentsOf, edit, onWindows, shell, world, write } from './world.ts';

describe('undo', () => {
  test("reverts the agent's edits without asking, and leaves what the user changed since", async () => {
    const w = world({ a: 'a', b: 'b' });
    await w.run([
      batch(write('a', '1'), write('b', '1'), write('new/x', '1'), write('kept/x', '1')),
      batch(write('a', '2')),
    ]);
    w.save({ b: 'mine', 'kept/mine': 'mine' });
    expect(await w.undo()).toEqual({
      asked: [],
      reverted: ['a', 'kept/x', 'new/x'],
      conflicts: { b: expect.stringContaining('changed since') },
    });
    expect([Object.keys(w.contents()).length, w.text('a'), w.text('b'), w.has('new')]).toEqual([4, 'a', 'mine', false]);
  });

  test("stops at the user's edit between two of the agent's", async () => {
    const w = world({ a: 'one two three' });
    await w.run([
      batch(edit('a', 'one', '1')),
      after(() => w.save({ a: '1 mine three' }), batch(edit('a', 'three', '3'))),
    ]);
    expect(await w.diff()).not.toMatch(/^\+1 mine three/m);
    expect(Object.keys((await w.undo()).conflicts)).toEqual(['a']);
    expect([w.text('a'), (await w.undo()).reverted]).toEqual(['1 mine three', []]);
  });

  test('goes back in stages, and a redo returns one stage', async () => {
    const w = world({ a: '0' });
    await w.run(['1', '2', '3'].map((text) => batch(write('a', text))));
    const stages = [];
    for (const stage of [{ afterStep: 2 }, { afterStep: 1 }, { redo: true }, {}, { afterStep: 2 }, {}]) {
      const { reverted, conflicts } = await w.undo(stage);
      stages.push([w.text('a'), reverted.length, Object.keys(conflicts).length].join());
    }
    expect(stages).toEqual(['2,1,0', '1,1,0', '2,1,0', '0,1,0', '0,0,0', '0,0,0']);
  });

  test('is no part of the history of a run that goes on from it', async () => {
    const w = world({ a: '0\n', b: 'b\n' });
    await w.run([batch(write('a', '1\n')), batch(write('a', '2\n'), write('b', '2\n'))], { maxSteps: 2 });
    await w.undo({ afterStep: 1 });
    expect((await w.resume([batch(edit('a', '1', '9'))])).changed).toEqual(['a']);
    expect((await w.diff()).match(/^[-+]\w$/gm)).toEqual(['-0', '+9']);
    expect(await w.undo()).toMatchObject({ reverted: ['a'], conflicts: {} });
    expect(w.text('a')).toBe('0\n');
  });

  test('is redone stage by stage, and a redo that met a conflict can be tried again', async () => {
    const w = world({ a: 'a', b: 'b', c: 'c' });
    await w.run([batch(write('a', '1')), batch(write('b', '1'), write('c', '1'))]);
    await w.undo({ afterStep: 1 });
    await w.undo();
    w.save({ b: 'mine' });
    const redo = () => w.undo({ redo: true });
    expect((await redo()).reverted).toEqual(['a']);
    expect(await redo()).toMatchObject({ reverted: ['c'], conflicts: { b: expect.any(String) } });
    w.save({ b: 'b' });
    expect([(await redo()).reverted, (await redo()).reverted]).toEqual([['b'], []]);
    expect((await w.undo()).reverted).toEqual(['a', 'b', 'c']);
  });

  test("takes back an earlier run's work that a redo has brought into this one", async () => {
    const w = world({ a: 'a' });
    await w.run([batch(write('a', '1'))]);
    await w.undo();
    await w.run([]);
    await w.undo({ redo: true });
    expect([w.text('a'), (await w.undo()).reverted, w.text('a')]).toEqual(['1', ['a'], 'a']);
  });

  test('tries again only what was in conflict', async () => {
    const w = world({ a: 'a', b: 'b' });
    await w.run([batch(write('a', '1'), write('b', '1'))]);
    w.save({ b: 'mine' });
    await w.undo();
    w.save({ a: 'mine', b: '1' });
    expect(await w.undo()).toMatchObject({ reverted: ['b'], conflicts: {} });
  });

  test.skipIf(onWindows)('keeps track of a file that a command changed and then had ignored', async () => {
    const w = world({ a: '0', '.gitignore': '' });
    await w.run([batch(shell('echo a > .gitignore; echo 1 > a')), batch(shell('echo 2 > a'))]);
    expect([(await w.undo()).conflicts, w.text('a')]).toEqual([{}, '0']);
  });

  test('finishes what an interrupted undo began, and redoes all of it', async () => {
    const w = world({ a: 'a', b: 'b' });
    await w.run([batch(write('a', '1'), write('b', '1')), batch(write('a', '2'))]);
    w.save({ a: 'a' });
    expect(await w.undo()).toMatchObject({ reverted: ['a', 'b'], conflicts: {} });
    await w.undo({ redo: true });
    expect([w.text('a'), w.text('b')]).toEqual(['2', '1']);
  });

  test.skipIf(onWindows)('asks about what changed during a command, and looks again after the answer', async () => {
    const w = world({ a: 'a', b: 'b', c: 'c', d: 'd' });
    await w.run([batch(write('a', '1'), shell('echo 1 | tee b c d'))]);
    const pick = (paths) => {
      w.save({ d: 'saved while asked' });
      return paths.filter((path) => !path.endsWith('c'));
    };
    expect(await w.undo({ pick })).toMatchObject({ asked: ['b', 'c', 'd'], reverted: ['a', 'b'] });
    expect(['a', 'b', 'c', 'd'].map(w.text)).toEqual(['a', 'b', '1\n', 'saved while asked']);
  });

  test.skipIf(onWindows)('never writes through a link that now leads elsewhere', async () => {
    const w = world({ 'dir/a': 'a', b: 'b' });
    await w.run([batch(write('dir/a', '1'), write('dir/new', '1'), write('b', '1'))]);
    const away = scratch();
    for (const name of ['dir', 'b']) {
      renameSync(w.path(name), `${away}/${name}`);
      symlinkSync(`${away}/${name}`, w.path(name));
    }
    const before = contentsOf(away);
    expect(Object.keys((await w.undo()).conflicts).sort()).toEqual(['b', 'dir/a', 'dir/new']);
    expect(contentsOf(away)).toEqual(before);
  });

  test.skipIf(onWindows)("doesn't write through a hard link that a command made", async () => {
    const w = world({ a: 'a', b: 'b' });
    await w.run([batch(shell('ln -f a b'))]);
    await w.undo();
    expect([w.text('a'), w.text('b')]).toEqual(['a', 'b']);
  });
});

describe.skipIf(onWindows)('diff', () => {
  async function applies(files, steps) {
    const w = world(files);
    const copy = scratch();
    cpSync(w.dir, copy, { recursive: true });
    await w.run(steps);
    const patch = await w.diff();
    execFileSync('git', ['apply', '--whitespace=nowarn'], { cwd: copy, input: patch, stdio: 'pipe' });
    return { patch, applied: contentsOf(copy), done: w.contents() };
  }

  test('is a patch with which git makes the same changes', async () => {
    const files = {
      'a b': '1\n2\n3',
      crlf: '\ufeffa\r\nb\r\n',
      'q"\t\\é': 'x\n',
      gone: 'x\n',
      void: '',
      run: 'x',
      kind: 'x\n',
      cut: 'x\n',
    };
    const { applied, done } = await applies(files, [
      batch(edit('a b', '3', '4\n'), edit('crlf', 'b', 'c'), write('new/x', '-- a\n\\ b'), write('empty', '')),
      batch(shell('rm gone void kind; ln -s run kind; chmod +x run; : > cut; for f in q*; do echo y >> "$f"; done')),
      batch(edit('a b', '1', '0')),
    ]);
    expect(applied).toEqual(done);
  });

  test('names binary files, without spoiling the rest', async () => {
    const { patch, applied, done } = await applies({ bin: Buffer.from([0, 1]), text: 'a\n' }, [
      batch(shell('echo x >> bin; echo b >> text')),
    ]);
    expect(patch).toContain('Binary files a/bin and b/bin differ');
    expect(applied.text).toBe(done.text);
  });

  test("shows the changes to text that isn't UTF-8, without spoiling the rest", async () => {
    const files = {
      latin: Buffer.from('café\n1\n', 'latin1'),
      wide: Buffer.from('\ufeffü\n1\n', 'utf16le'),
      text: '1\n',
    };
    const { patch, applied, done } = await applies(files, [
      batch(...Object.keys(files).map((name) => edit(name, '1', '2'))),
    ]);
    expect(patch).toMatch(/changed\): latin\n +@@.*\n +café\n +-1\n +\+2\n.*: wide\n +@@.*\n +ü\n/);
    expect(applied.text).toBe(done.text);
  });

  test('still applies where a file changed too much to find the shortest patch', async () => {
    const lines = Array.from({ length: 40_000 }, (_, n) => `${n}\n`).join('');
    const { applied, done } = await applies({ big: lines }, [batch(shell('seq 40000 -1 0 > big'))]);
    expect(applied.big === done.big).toBe(true);
  });
});
