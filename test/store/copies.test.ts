// How undo's copies are kept, and their limits. Sparse files stand in for most of the gigabyte.
import fs, { existsSync, mkdirSync, readdirSync, readFileSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { sha256 } from '../../src/util/hash.ts';
import { after, batch, edit, onWindows, shell, world } from '../workspace/changes/world.ts';

const MB = 2 ** 20;
const big = (fill) => Buffer.alloc(17 * MB, fill);
const rewrite = (name, fill) => batch(shell(`head -c ${17 * MB} /dev/zero | tr '\\0' ${fill} > ${name}`));
const folderOf = (w) => join(w.home, 'file', 'blobs', 'copies');
const hasCopy = (w, fill) => existsSync(join(folderOf(w), sha256(big(fill))));
const storedBytes = (w) =>
  readdirSync(folderOf(w)).reduce((sum, name) => sum + statSync(join(folderOf(w), name)).size, 0);

function fill(w) {
  mkdirSync(folderOf(w), { recursive: true });
  for (let n = 0; n < 10; n++) {
    const path = join(folderOf(w), sha256(`${n}`));
    writeFileSync(path, '');
    truncateSync(path, 100 * MB);
  }
}

test.skipIf(onWindows)('old copies make room, undo names what is lost, and the latest run is undone', async () => {
  const w = world({ old: big('o'), data: big('a'), small: 'one' });
  await w.run([batch(shell('rm old')), batch(edit('small', 'one', 'two'))], { session: 'old' });
  await w.run([rewrite('data', 'b'), rewrite('data', 'c'), after(() => fill(w), rewrite('data', 'd'))]);

  expect(storedBytes(w)).toBeLessThan(1024 * MB);
  expect([...'oabcd'].filter((each) => hasCopy(w, each))).toEqual([...'acd']);
  expect((await w.undo()).conflicts).toEqual({});
  expect(readFileSync(w.path('data')).equals(big('a'))).toBe(true);
  expect(await w.undo({ session: 'old' })).toMatchObject({
    reverted: ['small'],
    conflicts: { old: expect.stringContaining('lost its stored copy') },
  });
});

test.skipIf(onWindows)("a running session's copies don't make room for another's", async () => {
  const w = world({ mine: big('m'), data: big('a') });
  async function crowd() {
    fill(w);
    await w.run([rewrite('data', 'b')], { session: 'other' });
  }
  await w.run([batch(shell('rm mine')), after(crowd, 'Done.')]);
  expect(storedBytes(w)).toBeLessThan(1024 * MB);
  expect(await w.undo()).toMatchObject({ reverted: ['mine'], conflicts: {} });
});

test.skipIf(onWindows)('the log of changed paths drops its oldest part, and undo names what that covered', async () => {
  const w = world({ early: '1', late: '1' });
  const log = join(w.home, 'changed-paths');
  await w.run([batch(shell('rm early'))], { session: 'early' });
  writeFileSync(join(log, '7.jsonl'), ' '.repeat(4 * MB));
  await w.run([batch(shell('touch next'))], { session: 'next' });
  await w.run([batch(shell('rm late'))]);

  expect(readdirSync(log).sort()).toEqual(['7.jsonl', '8.jsonl']);
  expect(await w.undo()).toMatchObject({ reverted: ['late'], conflicts: {} });
  expect((await w.undo({ session: 'early' })).conflicts).toEqual({ early: expect.stringContaining('too long ago') });
});

test("an edit isn't made until its file's copy is synced", async () => {
  const w = world({ a: 'one' });
  const { openSync } = fs;
  const failing = vi.spyOn(fs, 'openSync').mockImplementation((path, flags, mode) => {
    if (flags !== 'r+' || path !== join(folderOf(w), sha256('one'))) return openSync(path, flags, mode);
    throw Object.assign(new Error('EIO: i/o error'), { code: 'EIO' });
  });
  onTestFinished(() => failing.mockRestore());
  expect(await w.run([batch(edit('a', 'one', 'two'))])).toMatchObject({ outcome: 'failed', reason: 'storage' });
  expect(w.text('a')).toBe('one');

  failing.mockRestore();
  expect([(await w.resume()).outcome, w.text('a')]).toEqual(['completed', 'two']);
  expect([(await w.undo()).conflicts, w.text('a')]).toEqual([{}, 'one']);
});
