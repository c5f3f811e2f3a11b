import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { describe, expect, test } from 'vitest';
import { built } from '../../support/build.ts';
import { startProgram } from '../../support/cli.ts';
import { BROKEN, edit, GOOD, onWindows, shell, world, write } from './world.ts';

const dist = await built();
const script = fileURLToPath(new URL('dying-agent.mjs', import.meta.url));
const files = { 'a.js': GOOD, 'notes.txt': 'old' };
const calls = [write('new/x.txt', 'x'), edit('notes.txt', 'old', 'new'), edit('a.js', '42', '(42')];

async function killed(w, point, batch = calls) {
  const plan = JSON.stringify({ dist, dir: w.dir, home: w.home, calls: batch, point });
  const job = await startProgram(process.execPath, [script, plan], { env: { PATH: process.env.PATH } }).done;
  expect([job.stderr, job.child.signalCode]).toEqual(['', 'SIGKILL']);
}

describe.skipIf(onWindows)('after a kill', () => {
  test.each(['baseline noted', 'before a.js', 'calls run', 'revert noted', 'report made'])(
    'at "%s", resume finishes the rollback and reports it',
    async (point) => {
      const w = world(files);
      const before = w.contents();
      await killed(w, point);
      const run = await w.resume();
      expect(w.contents()).toEqual(before);
      expect(run.told[0]).toMatch(/rolled back[\s\S]*a\.js:1/);
      expect(run).toMatchObject({ outcome: 'completed', changed: [] });
    },
  );

  test('in mid-revert, resume reverts the rest', async () => {
    const w = world(files);
    const before = w.contents();
    await killed(w, 'revert noted');
    rmSync(w.path('new/x.txt'));
    w.save({ 'a.js': GOOD });
    expect((await w.resume()).told[0]).toContain('rolled back');
    expect(w.contents()).toEqual(before);
  });

  test.each(['calls run', 'revert noted'])(
    'at "%s", what a person then wrote survives resume and undo',
    async (point) => {
      const w = world(files);
      await killed(w, point);
      w.save({ 'notes.txt': 'mine' });
      const run = await w.resume();
      expect(run.told[0]).toMatch(/failed[\s\S]*notes\.txt/);
      expect(run.told[0]).not.toMatch(/rolled back/i);
      expect(Object.keys((await w.undo()).conflicts)).toEqual(['notes.txt']);
      expect([w.text('notes.txt'), w.text('a.js'), w.has('new')]).toEqual(['mine', GOOD, false]);
    },
  );

  test("before the edit, the rollback goes back to the person's newer text", async () => {
    const w = world(files);
    await killed(w, 'baseline noted');
    w.save({ 'a.js': `// mine\n${GOOD}` });
    expect((await w.resume()).told[0]).toContain('rolled back');
    expect(w.text('a.js')).toBe(`// mine\n${GOOD}`);
  });

  test('in mid-command, resume sees what the command changed', async () => {
    const w = world(files);
    const before = w.contents();
    await killed(w, 'never', [shell(`rm notes.txt; printf '${BROKEN}' > a.js; kill -9 $AGENT_PID`)]);
    const run = await w.resume();
    expect(run.told[0]).toContain('a.js:1');
    expect([run.reason, run.changed.toSorted()]).toEqual(['regression', ['a.js', 'notes.txt']]);
    await w.undo();
    expect(w.contents()).toEqual(before);
  });

  test('and the loss of the cache, resume says what it can no longer cover', async () => {
    const w = world(files);
    await killed(w, 'calls run', [shell('rm notes.txt')]);
    rmSync(join(w.home, 'snapshots'), { recursive: true });
    const run = await w.resume();
    expect([run.outcome, run.warnings]).toEqual(['completed', [expect.stringContaining('snapshot')]]);
  });
});
