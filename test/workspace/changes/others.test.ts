// Changes that aren't plainly a call's own: those of hooks, background jobs and other sessions, and lost originals.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { describe, expect, it } from 'vitest';
import { built } from '../../support/build.ts';
import { startProgram, until } from '../../support/cli.ts';
import { scratch } from '../../support/scratch.ts';
import { after, BROKEN, batch, GOOD, onWindows, world } from './world.ts';

const shell = (command) => batch({ tool: 'shell', args: { command } });
const write = (path, content) => batch({ tool: 'write', args: { path, content } });

/** A file outside the workspace, for a command to wait for. */
function gate() {
  const path = join(scratch(), 'go');
  return { wait: `until [ -e ${path} ]; do sleep 0.01; done`, open: () => writeFileSync(path, '') };
}

describe('what a hook writes', () => {
  const formatter = (w) => ({
    afterTool: [() => w.save({ 'a.js': w.text('a.js').replace(';', ''), 'index.txt': 'generated\n' })],
  });

  it('is rolled back with the edit that it followed', async () => {
    const w = world({ 'a.js': GOOD });
    const { told } = await w.run([write('a.js', BROKEN)], { hooks: formatter(w) });
    expect(told[0]).toContain('was rolled back');
    expect(w.text('a.js')).toBe(GOOD);
    expect(await w.undo()).toEqual({ asked: ['index.txt'], reverted: ['index.txt'], conflicts: {} });
  });

  it.each([
    ['make-index > index.txt', 'old\n'],
    ["sed -i 's/;$//' index.txt", 'old\n'],
    ['lint --config index.txt > /dev/null', 'generated\n'],
  ])('is rolled back in another file only if its command says that it writes that: %s', async (command, left) => {
    const w = world({ 'a.js': GOOD, 'index.txt': 'old\n' }, { hookCommands: [command] });
    await w.run([write('a.js', BROKEN)], { hooks: formatter(w) });
    expect([w.text('a.js'), w.text('index.txt')]).toEqual([GOOD, left]);
  });

  it("is kept aside by a rollback, as it may be the user's save", async () => {
    const w = world({ 'a.js': GOOD });
    const hooks = { afterTool: [() => w.save({ 'a.js': `${BROKEN}// mine\n` })] };
    const { warnings } = await w.run([write('a.js', BROKEN)], { hooks });
    const kept = readFileSync(/is in (.*)\.$/.exec(warnings[0])[1], 'utf8');
    expect([w.text('a.js'), kept]).toEqual([GOOD, `${BROKEN}// mine\n`]);
  });

  it('is undone after a step that only read', async () => {
    const w = world({ 'a.js': GOOD });
    await w.run([batch({ tool: 'read', args: { path: 'a.js' } })], { hooks: formatter(w) });
    expect(await w.undo()).toMatchObject({ reverted: ['a.js', 'index.txt'], conflicts: {} });
  });

  it('is undone with it, and only files that no edit named are asked about', async () => {
    const w = world({ 'a.js': GOOD });
    const before = w.contents();
    await w.run([write('a.js', 'export const b = 1;\n')], { hooks: formatter(w) });
    expect(await w.undo()).toMatchObject({ asked: ['index.txt'], conflicts: {} });
    expect(w.contents()).toEqual(before);
  });
});

describe.skipIf(onWindows)('what a background job writes', () => {
  const job = ({ wait }) => shell(`(${wait}; mkdir out; echo x > out/x; echo job > a.txt) >/dev/null 2>&1 &`);
  const finish = (w, { open }) => {
    open();
    return until('the job', () => w.text('a.txt') === 'job\n');
  };

  it('is undone if it came during the run', async () => {
    const [w, go] = [world({ 'a.txt': 'mine\n' }), gate()];
    const before = w.contents();
    await w.run([job(go), after(() => finish(w, go), shell('true'))]);
    expect(await w.undo()).toMatchObject({ asked: ['a.txt', 'out/x'], conflicts: {} });
    expect(w.contents()).toEqual(before);
  });

  it('is named if the check left it', async () => {
    const [w, go] = [world({ 'a.txt': 'mine\n' }), gate()];
    await w.run([write('b.txt', '')], { verify: job(go).calls[0].args.command });
    await finish(w, go);
    const { reverted, conflicts } = await w.undo();
    expect([reverted, Object.keys(conflicts).sort()]).toEqual([['b.txt'], ['a.txt', 'out/x']]);
  });

  it('is named, and left, if it came after the run', async () => {
    const [w, go] = [world({ 'a.txt': 'mine\n' }), gate()];
    await w.run([job(go)]);
    await finish(w, go);
    expect(Object.keys((await w.undo()).conflicts).sort()).toEqual(['a.txt', 'out/x']);
    expect(w.text('a.txt')).toBe('job\n');
  });
});

describe.skipIf(onWindows)('another session, in another process,', () => {
  it('keeps what it wrote while a command ran, and can undo that itself', async () => {
    const [w, go] = [world(), gate()];
    const first = w.run([shell(`touch own.txt; ${go.wait}`)], { session: 'first' });
    await until('the command', () => w.has('own.txt'));
    const plan = { dist: await built(), dir: w.dir, home: w.home, ...write('b.txt', 'theirs\n') };
    const script = fileURLToPath(new URL('dying-agent.mjs', import.meta.url));
    await startProgram(process.execPath, [script, JSON.stringify(plan)], { env: { PATH: process.env.PATH } }).done;
    go.open();
    await first;
    expect(await w.undo({ session: 'first' })).toMatchObject({
      reverted: ['own.txt'],
      conflicts: { 'b.txt': expect.stringContaining('Another session') },
    });
    expect(w.text('b.txt')).toBe('theirs\n');
    expect(await w.undo()).toMatchObject({ reverted: ['b.txt'], conflicts: {} });
  });

  it('keeps what its command wrote while that is still running', async () => {
    const [w, go] = [world(), gate()];
    const first = w.run([shell('touch own.txt; until [ -e b.txt ]; do sleep 0.01; done')], { session: 'first' });
    await until('the command', () => w.has('own.txt'));
    const second = w.run([shell(`echo theirs > b.txt; ${go.wait}`)], { session: 'second' });
    await first;
    expect((await w.undo({ session: 'first' })).conflicts['b.txt']).toContain('still running');
    expect(w.text('b.txt')).toBe('theirs\n');
    go.open();
    await second;
  });

  it('is no obstacle if it made the same change at another time', async () => {
    const w = world({ 'b.txt': 'old\n' });
    for (const session of ['one', 'two']) {
      await w.run([shell('echo new > b.txt')], { session });
      expect(await w.undo({ session })).toMatchObject({ reverted: ['b.txt'], conflicts: {} });
    }
  });
});

it.skipIf(onWindows)('keeps what may be the last copy of a folder that undo has none of', async () => {
  const w = world({ 'node_modules/x/patched.js': GOOD, 'a.txt': 'a\n' });
  await w.run([shell('cp node_modules/x/patched.js saved.js'), shell('rm -r node_modules a.txt'), write('b.txt', '')]);
  const { reverted, conflicts } = await w.undo();
  expect(reverted).toEqual(['a.txt', 'b.txt']);
  expect(conflicts).toEqual({ node_modules: expect.any(String), 'saved.js': expect.stringContaining('only copy') });
  expect(w.text('saved.js')).toBe(GOOD);
});
