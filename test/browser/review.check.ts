// Taking work back in the page: undo and redo of each task, rewind and fork.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { MODEL, world } from '../server/support.ts';
import { until } from '../support/cli.ts';
import { call } from '../support/provider.ts';
import { textOf, useBrowser } from './support.ts';

const visit = useBrowser();

const NARROW = { width: 380, height: 700 };
const write = (path: string, content = 'x\n') => call('write', { path, content });
const reader = (dir: string) => (name: string) =>
  existsSync(join(dir, name)) ? readFileSync(join(dir, name), 'utf8') : undefined;

test('after "thanks", each task is reviewed, undone and redone, and its files keep their names', async () => {
  const deep = `${'a-rather-long-folder-name/'.repeat(6)}the-file.txt`;
  const odd = ['my notes.txt', 'plan b/x b/y.txt', 'say "hi" é.txt', deep];
  const { serve, dir } = await world([
    { calls: odd.map((path) => ({ tool: 'write', args: { path, content: 'one\n' } })) },
    'Written.',
    write('my notes.txt', 'two\n'),
    'Changed.',
    'You are welcome.',
  ]);
  const api = await serve();
  const session = await api.start('Write the notes');
  for (const text of ['Change the notes', 'thanks']) {
    await api.rest(session);
    await api.post(`/sessions/${session}/runs`, { text });
  }
  await api.rest(session);
  const { page, click, loseReply, shoot } = await visit(api.link);
  await page.getByRole('navigation').getByText('Write the notes').click();
  await textOf(page.locator('.bar h1')).toBe('Write the notes');
  await click('Changes');
  const [dialog, read] = [page.getByRole('dialog'), reader(dir)];
  const task = (name: string) => dialog.getByRole('list', { name: 'Tasks' }).getByRole('button', { name });
  const names = () => dialog.locator('figcaption .path').allTextContents();
  await expect.poll(names).toEqual(['my notes.txt']);
  await textOf(dialog.locator('.diff-line.added')).toBe('two');

  await loseReply('**/undo');
  await click('Undo');
  await textOf(task('Change the notes')).toContain('undone');
  expect(read('my notes.txt')).toBe('one\n');
  await task('Write the notes').click();
  await expect.poll(names).toEqual(odd.toSorted());
  await shoot('review-tasks');
  await page.setViewportSize(NARROW);
  const name = await dialog.getByText('/the-file.txt').boundingBox();
  expect(name.x + name.width).toBeLessThan(NARROW.width);
  await shoot('review-narrow');
  await click('Undo');
  await textOf(task('Write the notes')).toContain('undone');
  expect(odd.map(read)).toEqual(odd.map(() => undefined));
  await textOf(dialog.getByRole('status')).toBe('Reverted 4 files.');

  await task('Change the notes').click();
  await textOf(dialog).toContain('Redo “Write the notes” first.');
  for (const [text, content] of [
    ['Write the notes', 'one\n'],
    ['Change the notes', 'two\n'],
  ]) {
    await task(text).click();
    await click('Redo');
    await textOf(task(text)).not.toContain('undone');
    expect(read('my notes.txt')).toBe(content);
  }

  await click('Close');
  await click('Show the sessions');
  const isInDrawer = () => page.evaluate(() => Boolean(document.activeElement?.closest('.drawer.sessions')));
  for (const key of ['Shift+Tab', ...Array(8).fill('Tab')]) {
    await page.keyboard.press(key);
    expect(await isInDrawer()).toBe(true);
  }
});

test("files that changed during a command are chosen one by one, and the user's own edit stays", async () => {
  const script = `
    const fs = require('fs');
    for (let n = 0; n < 40; n++) fs.writeFileSync('made-' + n + '.txt', 'x');
    setInterval(() => fs.readFileSync('mine.txt', 'utf8') === 'edited by me' && process.exit(), 20);`;
  const { serve, dir } = await world([write('edit.txt'), call('shell', { command: 'node make.cjs' }), 'Made.'], {
    files: { 'make.cjs': script, 'mine.txt': 'old' },
  });
  const { page, say, click, reaches, shoot } = await visit((await serve([...MODEL, '--yes'])).link, {
    viewport: NARROW,
  });
  const [dialog, read] = [page.getByRole('dialog'), reader(dir)];
  await say('Make them.');
  await until('the command', () => read('made-39.txt'));
  writeFileSync(join(dir, 'mine.txt'), 'edited by me');
  await reaches('completed');
  await click('Changes');
  await expect.poll(() => dialog.getByText('during a command', { exact: true }).count()).toBe(41);
  await click('Undo');
  await dialog.getByRole('checkbox', { name: 'made-7.txt' }).check();
  expect(read('edit.txt')).toBe('x\n');
  const confirm = dialog.getByRole('button', { name: 'Undo, and keep 40' });
  const box = await confirm.boundingBox();
  expect(box.y + box.height).toBeLessThan(NARROW.height);
  await dialog.getByTitle('mine.txt').click();
  await textOf(dialog.locator('.diff-line.added')).toBe('edited by me');
  await shoot('choose-narrow');
  await confirm.click();
  await textOf(dialog.getByRole('status')).toBe('Reverted 2 files. Kept 40 files, as you chose.');
  expect(['edit.txt', 'made-7.txt', 'made-8.txt'].map(read)).toEqual([undefined, undefined, 'x']);
  await textOf(dialog.getByRole('list', { name: 'Tasks' })).toContain('partly undone');

  await click('Undo');
  await click('Tick all');
  await dialog.getByRole('checkbox', { name: 'mine.txt' }).uncheck();
  await click('Undo, and keep 1');
  await textOf(dialog.getByRole('status')).toBe('Reverted 39 files. Kept 1 file, as you chose.');
  expect(['made-8.txt', 'mine.txt'].map(read)).toEqual([undefined, 'edited by me']);
});

test('a step is rewound to and returned from, and a fork goes on in a folder of its own', async () => {
  const { serve, dir, provider } = await world([
    write('one.txt'),
    write('two.txt'),
    'Both written.',
    write('forked.txt'),
    'Forked off.',
  ]);
  const api = await serve();
  const { page, input, thread, say, click, reaches, shoot } = await visit(api.link);
  const [dialog, read] = [page.getByRole('dialog'), reader(dir)];
  async function onFirstStep(name: string) {
    const step = thread.locator('.row.reply').first();
    await step.hover();
    await shoot('step-actions');
    await step.getByRole('button', { name }).click();
  }
  await say('Write two files.');
  await reaches('completed');
  await onFirstStep('Rewind to here');
  await textOf(dialog.locator('option:checked')).toBe('Step 1: write one.txt');
  await shoot('rewind');
  await click('Rewind');
  await textOf(dialog.getByRole('status')).toMatch(/Rewound to step 1\.\s+Reverted 1 file\./);
  expect(['one.txt', 'two.txt'].map(read)).toEqual(['x\n', undefined]);
  await click('Done');
  await textOf(thread).not.toContain('Both written.');

  await say('/rewind 9');
  await textOf(dialog.getByRole('alert')).toContain('no step 9');
  await click('Return from the last rewind');
  await click('Done');
  await textOf(thread).toContain('Both written.');
  expect(read('two.txt')).toBe('x\n');

  await input.fill('/for');
  await page.getByRole('option', { name: /fork/ }).waitFor();
  await say('/fork 2');
  await textOf(dialog.locator('option:checked')).toBe('Step 2: write two.txt');
  await click('Close');
  await onFirstStep('Fork from here');
  await click('Fork');
  await textOf(thread).toContain('Forked from');
  await say('Try another way.');
  await textOf(thread).toContain('Forked off.');
  const [fork] = (await api.get('/sessions')).json;
  expect(['one.txt', 'two.txt', 'forked.txt'].map(reader(fork.dir))).toEqual(['x\n', undefined, 'x\n']);
  expect(read('forked.txt')).toBeUndefined();
  expect(JSON.stringify(provider.requests[3].messages)).not.toContain('two.txt');
});
