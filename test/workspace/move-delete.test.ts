import { chmodSync, mkdirSync, symlinkSync, truncateSync, writeFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import * as z from 'zod';
import { defineTool } from '../../src/index.ts';
import { built } from '../support/build.ts';
import { startProgram } from '../support/cli.ts';
import { scratch } from '../support/scratch.ts';
import { BROKEN, batch, contentsOf, edit, GOOD, onWindows, world, write } from './changes/world.ts';
import { KEY, openWorkspace } from './support.ts';

const move = (from, to) => ({ tool: 'move', args: { from, to } });
const remove = (path) => ({ tool: 'delete', args: { path } });
const UNATTENDED = { allow: [] };

function project(options = {}) {
  const w = world({ 'a.js': GOOD, 'lib/b.js': GOOD, 'lib/deep/bad.js': BROKEN, 'old/c.txt': 'c' }, options);
  const outside = scratch({ f: 'theirs' });
  for (const folder of ['lib', 'old']) mkdirSync(w.path(`${folder}/empty`));
  for (const name of ['link', 'lib/link', 'old/link']) symlinkSync(outside, w.path(name));
  chmodSync(w.path('old/c.txt'), 0o755);
  return { ...w, outside, before: w.contents() };
}
const CALLS = [move('lib', 'src/core'), remove('old'), remove('link')];

describe.skipIf(onWindows)('move and delete', () => {
  test('take folders and links, need no approval, and are undone without a question', async () => {
    const w = project();
    const run = await w.run([batch(...CALLS, edit('src/core/b.js', '42', '43'))], UNATTENDED);
    expect([run.outcome, run.damage]).toEqual(['completed', []]);
    expect(['lib', 'old', 'link', 'src/core/empty', 'src/core/link/f'].map(w.has)).toEqual([
      false,
      false,
      false,
      true,
      true,
    ]);
    expect(Object.keys(contentsOf(w.outside))).toEqual(['f']);
    expect(await w.undo()).toMatchObject({ asked: [], conflicts: {} });
    expect(w.contents()).toEqual(w.before);
  });

  test('are rolled back with their batch', async () => {
    const w = project();
    const { told } = await w.run([batch(...CALLS, edit('a.js', '42', '[42'))]);
    expect(told[0]).toContain('rolled back');
    expect(w.contents()).toEqual(w.before);
  });

  test.each(['before old', 'calls run'])(
    'are finished after a kill at "%s", and can still be undone',
    async (point) => {
      const w = project();
      const script = new URL('changes/dying-agent.mjs', import.meta.url).pathname;
      const plan = JSON.stringify({ dist: await built(), dir: w.dir, home: w.home, calls: CALLS, point });
      expect((await startProgram(process.execPath, [script, plan], { env: {} }).done).child.signalCode).toBe('SIGKILL');
      expect((await w.resume()).outcome).toBe('completed');
      expect(['lib', 'old', 'src/core/b.js'].map(w.has)).toEqual([false, false, true]);
      expect(await w.undo()).toMatchObject({ asked: [], conflicts: {} });
      expect(w.contents()).toEqual(w.before);
    },
  );

  test.each([
    [remove('lib'), /lib\/b.js is protected/],
    [move('lib', 'other'), /is protected/],
    [move('a.js', 'lib/new.js'), /is protected/],
    [move('a.js', 'old/c.txt'), /exists already/],
    [move('old', 'old/inner'), /into itself/],
    [move('a.js', 'link/a.js'), /outside the workspace/],
    [remove('link/f'), /outside the workspace/],
    [remove(''), /the workspace/],
    [remove('gone'), /doesn't exist/],
  ])('refuse %j', async (call, refusal) => {
    const w = project({ protect: ['lib/*.js'] });
    expect((await w.run([batch(call)])).told[0]).toMatch(refusal);
    expect(w.contents()).toEqual(w.before);
  });
});

test('a folder that gained a file in the same step is not deleted, since undo would miss that file', async () => {
  const w = world({ 'd/a': 'a' });
  expect((await w.run([batch(write('d/b', 'b'), remove('d'))])).told[0]).toContain('again by itself');
  expect([w.has('d/a'), w.has('d/b')]).toEqual([true, true]);
});

test('settings, .git and a .env file that would lose its name need approval', async () => {
  const w = await openWorkspace({ 'p/belay.json': '{}', 'r/.git/HEAD': '', '.env': 'A=1', x: '' });
  for (const { tool, args } of [remove('p'), remove('r'), move('x', '.mcp.json'), move('.env', 'env.txt')]) {
    expect((await w.prepare(tool, args)).assessment.needsApproval).toBe(true);
  }
});

test('what has no copy for undo, or has changed since it was read, is refused', async () => {
  const w = await openWorkspace({ 'd/key': KEY, big: '', f: 'one' });
  truncateSync(w.path('big'), 30e6);
  await expect(w.call('move', { from: 'd', to: 'e' })).rejects.toThrow(/provider key/);
  await expect(w.call('delete', { path: 'big' })).rejects.toThrow(/larger than/);
  await w.call('read', { path: 'f' });
  writeFileSync(w.path('f'), 'two');
  await w.call('move', { from: 'f', to: 'g' });
  await expect(w.call('delete', { path: 'g' })).rejects.toThrow(/changed since you last saw it/);
});

test('a delete that was cut off is finished, unless the folder has changed since', async () => {
  const w = await openWorkspace({ 'd/a': 'a', 'd/b': 'b' });
  const notes = [];
  const note = async (value) => {
    notes.push(value);
    throw new Error('killed');
  };
  await expect(w.call('delete', { path: 'd' }, { note })).rejects.toThrow('killed');
  writeFileSync(w.path('d/a'), 'mine');
  expect((await w.call('delete', { path: 'd' }, { notes })).status).toBe('interrupted');
  await w.call('delete', { path: 'd/a' });
  for (const _ of ['finishes', 'finds it done']) {
    expect((await w.call('delete', { path: 'd' }, { notes })).text).toBe('Deleted d, with 2 items in it.');
  }
});

test("denying write switches both off, and a program's own tool of the name wins", async () => {
  const w = world({ f: 'x' });
  const denied = await w.run([batch(remove('f')), batch(move('f', 'g'))], { deny: ['write'] });
  expect(denied.told.slice(0, 2)).toEqual([
    expect.stringContaining('Unknown tool'),
    expect.stringContaining('Unknown tool'),
  ]);
  const own = defineTool({
    name: 'delete',
    description: 'Deletes a row.',
    input: z.object({}),
    effect: 'read',
    run: () => 'own',
  });
  expect((await w.run([batch({ tool: 'delete', args: {} })], { session: 't', tools: [own] })).told[0]).toContain('own');
  expect(w.has('f')).toBe(true);
});

test('a move into a folder names the whole path, and makes no file of that name', async () => {
  const w = await openWorkspace({ 'a.txt': 'a', 'old/b.txt': 'b' });
  await expect(w.call('move', { from: 'a.txt', to: 'new/' })).rejects.toThrow('whole new path: new/a.txt');
  await expect(w.call('move', { from: 'a.txt', to: 'old' })).rejects.toThrow('whole new path: old/a.txt');
  await w.call('move', { from: 'old/', to: 'new/' });
  expect(Object.keys(contentsOf(w.dir))).toEqual(['a.txt', 'new', 'new/b.txt']);
});
