import { chmodSync, linkSync, mkdirSync, rmSync, symlinkSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { workspace } from '../../../src/index.ts';
import { after, BROKEN, batch, edit, GOOD, onWindows, read, shell, world, write } from './world.ts';

describe('a batch of edits', () => {
  test('that breaks a file is reverted whole, and the model is told where and what to do', async () => {
    const w = world({ 'a.js': `// top\n${GOOD}`, 'notes.txt': 'old\r\n' });
    const before = w.contents();
    const run = await w.run([
      batch(write('new/deep/x.txt', 'x'), edit('notes.txt', 'old', 'new'), edit('a.js', '42', '(42')),
    ]);
    expect(w.contents()).toEqual(before);
    expect(run.told[0]).toMatch(/rolled back[\s\S]*- a\.js:2: \S[\s\S]*Send the corrected edits again/);
    expect(run).toMatchObject({ outcome: 'completed', changed: [], damage: [{ rollback: 'reverted' }] });
  });

  test.skipIf(onWindows)('keeps modes, symbolic links and hard links through a revert', async () => {
    const w = world({ 'a.js': GOOD, 'b.txt': 'b' });
    chmodSync(w.path('a.js'), 0o751);
    symlinkSync('a.js', w.path('link.js'));
    linkSync(w.path('b.txt'), w.path('twin.txt'));
    const before = w.contents();
    await w.run([batch(write('b.txt', 'new'), write('link.js', BROKEN))]);
    expect(w.contents()).toEqual(before);
    w.save({ 'b.txt': 'still one file' });
    expect(w.text('twin.txt')).toBe('still one file');
  });

  test('is kept where it was broken only midway', async () => {
    const w = world({ 'a.js': GOOD });
    const run = await w.run([batch(edit('a.js', '42', '(42'), edit('a.js', ';', ');'))]);
    expect([w.text('a.js'), run.changed]).toEqual(['export const answer = (42);\n', ['a.js']]);
  });

  test('is kept where it moves an old error, or reveals the next', async () => {
    const w = world({ 'a.js': 'let a = (1;\nlet b = [2;\n' });
    const run = await w.run([batch(edit('a.js', 'let a', '// top\nlet a')), batch(edit('a.js', '(1', '1'))]);
    expect([w.text('a.js'), run.outcome, run.damage]).toEqual(['// top\nlet a = 1;\nlet b = [2;\n', 'completed', []]);
  });

  test('is kept with allow_errors, which covers no other file', async () => {
    const w = world();
    const run = await w.run([
      batch(write('bad.js', BROKEN, { allow_errors: true })),
      batch(write('worse.js', BROKEN, { allow_errors: true }), write('slip.json', '{"a": 1')),
    ]);
    expect([Object.keys(w.contents()), run.outcome]).toEqual([['bad.js'], 'completed']);
  });

  test('leaves the files free to be written again after a revert', async () => {
    const w = world({ 'a.js': GOOD });
    await w.run([batch(read('a.js')), batch(write('a.js', BROKEN)), batch(write('a.js', 'let b;\n'))]);
    expect(w.text('a.js')).toBe('let b;\n');
  });

  test("goes back to the user's newer text, which a revert doesn't count as seen", async () => {
    const w = world({ 'a.js': GOOD });
    const mine = `// mine\n${GOOD}`;
    const run = await w.run([
      batch(read('a.js')),
      after(() => w.save({ 'a.js': mine }), batch(edit('a.js', '42', '(42'))),
      batch(write('a.js', 'let b;\n')),
    ]);
    expect(run.told[1]).toContain('rolled back');
    expect(w.text('a.js')).toBe(mine);
  });

  test.each(['before', 'after'])("doesn't revert what someone saves just %s an edit, and says so", async (moment) => {
    const w = world({ 'a.js': GOOD, 'b.txt': 'b' });
    const saveAt = (now) => now === moment && w.save({ 'a.js': `${w.text('a.js')}// mine\n` });
    const interfered = (tool) => ({
      ...tool,
      async run(input, call) {
        saveAt('before');
        return tool.run(input, call).finally(() => saveAt('after'));
      },
    });
    async function open(host) {
      const target = await workspace({ dir: w.dir }).open(host);
      return { ...target, tools: target.tools.map((tool) => (tool.name === 'edit' ? interfered(tool) : tool)) };
    }
    const run = await w.run([batch(write('b.txt', 'new'), edit('a.js', '42', '(42'))], { target: { open } });
    expect([w.text('a.js'), w.text('b.txt')]).toEqual([`${BROKEN}// mine\n`, 'b']);
    expect(run.told[0]).toMatch(/Reverting it failed[\s\S]*a\.js/);
    expect(run.told[0]).not.toMatch(/rolled back/i);
    expect(run).toMatchObject({ reason: 'regression', changed: ['a.js'], damage: [{ rollback: 'failed' }] });
  });

  test('is reverted where its command was denied or skipped', async () => {
    const w = world({ 'a.js': GOOD });
    const hooks = { beforeTool: [({ tool }) => (tool === 'shell' ? { block: 'No.' } : undefined)] };
    const breaks = write('a.js', BROKEN);
    const run = await w.run([batch(breaks, shell('true')), batch(breaks, edit('no.txt', 'a', 'b'), shell('true'))], {
      hooks,
    });
    expect([w.text('a.js'), run.damage.map(({ rollback }) => rollback)]).toEqual([GOOD, ['reverted', 'reverted']]);
  });

  test('is reverted after a pause for approval, without what the user did meanwhile', async () => {
    const w = world({ 'a.js': GOOD, 'mine.txt': 'old' });
    expect((await w.run([batch(write('a.js', BROKEN), shell('true'))], { allow: [] })).outcome).toBe('paused');
    w.save({ 'mine.txt': 'new' });
    const run = await w.resume([], { deny: true }, { allow: [] });
    expect([w.text('a.js'), w.text('mine.txt'), run.changed]).toEqual([GOOD, 'new', []]);
  });

  test('stays, and is named, where its command ran', async () => {
    const w = world({ 'rolled back.js': GOOD });
    const run = await w.run([batch(write('rolled back.js', BROKEN), shell('echo hi'))]);
    expect(w.text('rolled back.js')).toBe(BROKEN);
    expect(run.told[0]).toMatch(/back\.js:1: [\s\S]*still in place/);
    expect(run.told[0]).not.toMatch(/rolled back/i);
    expect(run.reason).toBe('regression');
  });

  test('stays with rollback switched off, and can still be undone', async () => {
    const w = world({ 'a.js': GOOD }, { rollback: false });
    const run = await w.run([batch(write('a.js', BROKEN))]);
    expect([w.text('a.js'), run.outcome]).toEqual([BROKEN, 'completed']);
    await w.undo();
    expect(w.text('a.js')).toBe(GOOD);
  });

  test('leaves a folder that was there, however empty', async () => {
    const w = world();
    mkdirSync(w.path('empty'));
    await w.run([batch(write('empty/a.js', BROKEN))]);
    expect(Object.keys(w.contents())).toEqual(['empty']);
  });
});

describe.skipIf(onWindows)('the regression check', () => {
  const breakIt = batch(shell(`echo '(' >> a.js`));
  const files = { 'a.js': GOOD, 'old.js': `${BROKEN}// old\n` };

  test.each([
    ['broken by a command', [breakIt]],
    ['broken by a command, then edited', [breakIt, batch(edit('a.js', '42', '43'))]],
    ['deleted, then written broken by a command', [batch(shell('rm a.js')), breakIt]],
    ['broken, then renamed', [breakIt, batch(shell('mv a.js za.js'))]],
  ])('fails a run that leaves a file %s', async (_, steps) => {
    const run = await world(files).run(steps);
    expect([run.outcome, run.reason]).toEqual(['failed', 'regression']);
    expect(run.requests.at(-1).messages.findLast(({ text }) => text.includes('a.js:'))?.role).toBe('user');
  });

  test.each([
    ['repaired', [breakIt, batch(read('a.js'), write('a.js', 'let b;\n'))]],
    ['deleted', [breakIt, batch(shell('rm a.js'))]],
    ['declared broken on purpose', [breakIt, batch(edit('a.js', '42', '43', { allow_errors: true }))]],
    ['broken before, and moved over a sound one', [batch(shell('mv old.js a.js'))]],
    ['broken before, and moved by hand', [batch(write('moved.js', files['old.js']), shell('rm old.js'))]],
  ])('passes a file that was %s', async (_, steps) => {
    expect((await world(files).run(steps)).outcome).toBe('completed');
  });

  test('passes a file that the user broke, before or after an edit', async () => {
    const w = world({ 'a.js': GOOD, 'b.js': GOOD, 'c.js': GOOD });
    const run = await w.run([
      batch(edit('a.js', '42', '43'), edit('b.js', '42', '43'), edit('c.js', '42', '43')),
      after(
        () => {
          w.save({ 'a.js': BROKEN, 'b.js': BROKEN });
          rmSync(w.path('c.js'));
        },
        batch(edit('b.js', '42', '44')),
      ),
    ]);
    expect([run.outcome, run.damage]).toEqual(['completed', []]);
  });

  test('only warns of a broken file that a command created, and not of one that it renamed', async () => {
    const run = await world(files).run([batch(shell(`echo '(' > made.js; mv old.js renamed.js`))]);
    expect(run.told[0]).toMatch(/Warning[\s\S]*made\.js:/);
    expect(run.told[0]).not.toContain('renamed.js');
    expect(run.outcome).toBe('completed');
  });
});
