// The home page, work in a worktree from its start to its merge, and the choice of model.
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { gate, MODEL, world } from '../server/support.ts';
import { detachedRuns } from '../support/detached.ts';
import { call, KEY, type Received, refusal, type ServerStep } from '../support/provider.ts';
import { gitIn } from '../workspace/git/support.ts';
import { textOf, useBrowser } from './support.ts';

const visit = useBrowser();

const WIDE = { width: 1360, height: 900 };
const prices = { 'openai/main': { input: 3, output: 15 } };
const write = (path: string, content: string) => call('write', { path, content });
const read = (path: string) => call('read', { path });

/** A git repository, and a model that follows the script named by a session's first task. */
async function project(scripts: Record<string, ServerStep[]>, files: Record<string, string>) {
  const t = await world(
    (request) => {
      const [, steps = []] = Object.entries(scripts).find(([task]) => request.messages[0].text.includes(task)) ?? [];
      const step = steps.shift() ?? 'Nothing more to do.';
      return typeof step === 'function' ? step(request) : step;
    },
    { files: { ...files, '../belay-home/config.json': JSON.stringify({ prices }) } },
  );
  const detached = detachedRuns(t.home);
  const shop = join(t.dir, 'shop');
  const git = gitIn(shop);
  git('init');
  git('add', '.');
  git('-c', 'user.name=Test', '-c', 'user.email=test@example.com', 'commit', '--no-gpg-sign', '-m', 'First');
  return { ...t, detached, shop, content: (name: string) => readFileSync(join(shop, name), 'utf8') };
}

test('the home page sorts sessions of all folders, and a task in a worktree is reviewed, merged and taken back', async () => {
  const [slow, asked] = [gate(), gate()];
  const check = (rate: number) => `require('assert').ok(require('../vat.cjs') >= ${rate});\n`;
  const { serve, run, shop, content } = await project(
    {
      'Raise the VAT': [
        read('vat.cjs'),
        read('test/vat.test.cjs'),
        write('vat.cjs', 'module.exports = 0.21;\n'),
        write('test/vat.test.cjs', check(0.21)),
        call('shell', { command: 'git push' }),
        'VAT is now 21%.',
      ],
      'Publish the release': [() => asked.wait().then(() => call('shell', { command: 'npm publish' }))],
      'Port it to COBOL': [call('give_up', { reason: 'There is no compiler.' })],
      'Speed up the search': [() => slow.wait().then(() => 'It is quicker.')],
    },
    { 'shop/vat.cjs': 'module.exports = 0.19;\n', 'shop/test/vat.test.cjs': check(0.19), 'café/post.md': '' },
  );
  const [api] = await Promise.all([
    serve([...MODEL, '--verify', 'node test/vat.test.cjs'], shop),
    run('run', 'Proofread the menu', ...MODEL, '--dir', 'café'),
  ]);
  const { page, input, thread, say, click, shoot } = await visit(api.link, { viewport: WIDE });
  const group = (name: string) => page.getByRole('region', { name, exact: true });
  const dialog = page.getByRole('dialog');
  // Headless Chromium shows no notifications, so they are recorded instead.
  await page.addInitScript(() => {
    window.notified = [];
    window.Notification = class {
      static permission = 'default';
      static requestPermission = async () => (Notification.permission = 'granted');
      constructor(title) {
        window.notified.push(title);
      }
    };
  });
  await page.reload();
  await click('Notify me');
  await textOf(group('Ready')).toMatch(/Proofread the menu\s+café/);
  for (const task of ['Publish the release', 'Speed up the search index']) await api.start(task);
  await textOf(group('Running')).toContain('Publish the release');
  expect(await page.title()).toBe('Belay');
  asked.open();
  await textOf(group('Needs you')).toMatch(/Publish the release\s+.*npm publish/);
  expect(await page.title()).toBe('(1) Needs you · Belay');
  expect(await page.evaluate(() => window.notified)).toEqual(['Needs you: Publish the release']);

  await page.getByRole('checkbox', { name: /In a worktree/ }).check();
  await say('Raise the VAT to 21%');
  await group('Needs you').getByText('Raise the VAT').click();
  await click('Deny');
  await textOf(thread).toContain('VAT is now 21%.');
  await page.getByRole('link', { name: 'Belay' }).click();
  await textOf(group('Ready')).toMatch(/Raise the VAT to 21%\s+shop · ready to merge · 2 files.*\s+checked/);
  expect(await input.inputValue()).toBe('');
  await shoot('home');
  await click('Switch between light and dark');
  await shoot('home-dark');
  await page.setViewportSize({ width: 380, height: 760 });
  await shoot('home-narrow');
  await page.setViewportSize(WIDE);
  await page.getByRole('searchbox').fill('CAFE menu');
  await expect.poll(() => page.locator('.card b').allInnerTexts()).toEqual(['Proofread the menu']);
  await page.getByRole('searchbox').clear();
  await api.start('Port it to COBOL');
  await group('Needs you').getByText('Port it to COBOL').click();
  await expect.poll(() => page.title()).toBe('(1) Needs you · Belay');
  await page.getByRole('link', { name: 'Belay' }).click();
  await textOf(group('Earlier')).toMatch(/Port it to COBOL.*failed/s);

  await click('Review');
  await textOf(dialog.getByRole('list', { name: 'How far to trust it' })).toMatch(
    /Checked\. node test\/vat\.test\.cjs passed\.\s+Changed 1 check: test\/vat\.test\.cjs\s+1 denied call:\s+shell git push\s+6 steps.*≈ \$0\.\d/,
  );
  await expect.poll(() => dialog.locator('.path').allTextContents()).toEqual(['test/vat.test.cjs', 'vat.cjs']);
  await shoot('review-dark');
  await click('Close');
  await click('Switch between light and dark');
  await click('Review');
  writeFileSync(join(shop, 'package.json'), 'broken');
  await click('Merge');
  await textOf(dialog).toMatch(/Nothing was merged\..*package\.json.*Have the agent mend it/s);
  expect(content('vat.cjs')).toContain('0.19');
  rmSync(join(shop, 'package.json'));
  await click('Merge');
  await textOf(dialog.getByRole('status')).toBe('Merged 2 files into shop. Your check passed on the result.');
  expect(content('vat.cjs')).toContain('0.21');
  await shoot('merged');
  await click('Close');

  // The worktree is gone, and the conversation's diffs still show.
  await group('Earlier').getByText('Raise the VAT').click();
  await textOf(thread.locator('.diff-line.added').first()).toBe('module.exports = 0.21;');
  await click('Review');
  await textOf(dialog).toContain('Changed 1 check: test/vat.test.cjs');
  await click('Undo the merge');
  await textOf(dialog.getByRole('status')).toContain('Took the merge back');
  expect(content('vat.cjs')).toContain('0.19');
  await dialog.getByRole('button', { name: /Raise the VAT/ }).click();
  await click('Undo');
  await textOf(dialog).toMatch(/Not checked\. .* hasn't passed on the work as it is now/);
  await click('Redo');
  await textOf(dialog).toContain('Checked. node');
  await click('All of the work');
  await dialog.getByRole('button', { name: 'Discard' }).dblclick();
  await click('Keep it');
  await click('Discard');
  await click('Delete the work');
  await textOf(dialog.getByRole('status')).toContain('Discarded');
  expect((await api.get('/sessions')).json.find(({ worktree }) => worktree).worktree).toBe('discarded');
  expect(content('vat.cjs')).toContain('0.19');
});

test('a merge that conflicts changes nothing, and the agent settles it in the worktree', async () => {
  const { serve, shop, content } = await project(
    {
      'Greet them': [
        read('a.txt'),
        write('a.txt', 'agent\n'),
        'Done.',
        read('a.txt'),
        write('a.txt', 'both\n'),
        'Settled.',
      ],
    },
    { 'shop/a.txt': 'old\n' },
  );
  const api = await serve(MODEL, shop);
  const session = await api.start('Greet them', { worktree: true });
  const { revision } = await api.rest(session);
  writeFileSync(join(shop, 'a.txt'), 'mine\n');
  expect((await api.post(`/sessions/${session}/merge`, { revision: revision - 1 })).status).toBe(409);
  const { page, click, shoot } = await visit(api.link, { viewport: { width: 380, height: 700 } });
  await click('Review');
  await textOf(page.getByRole('dialog')).toContain('Not checked. No check was set.');
  await click('Merge');
  await textOf(page.getByRole('dialog').getByRole('status')).toMatch(/conflicts with your folder in:\s+a\.txt/);
  expect(content('a.txt')).toBe('mine\n');
  await shoot('conflict-narrow');
  await click('Have the agent settle it');
  await page.getByRole('dialog').waitFor({ state: 'detached' });
  await api.rest(session);
  await page.getByRole('region', { name: 'Ready' }).getByRole('button', { name: 'Review' }).click();
  await click('Merge');
  await textOf(page.getByRole('dialog').getByRole('status')).toBe('Merged 1 file into shop.');
  expect(content('a.txt')).toBe('both\n');
});

test('a run in a worktree that is answered in the page outlives the server, and its diff names odd files', async () => {
  const last = gate();
  const command = `mv 'old "name".txt' 'new é.txt'; printf 'a\\0b' > 'dot 1.bin'; printf 'caf\\351\\n' > 'menu 2.txt'`;
  const { serve, shop, provider, detached, content } = await project(
    {
      'Tidy up': [
        call('shell', { command }),
        () => last.wait().then(() => call('ask_user', { question: 'Anything else?' })),
      ],
    },
    { 'shop/old "name".txt': 'The same words as before.\n', 'shop/menu 2.txt': 'tea\n' },
  );
  const first = await serve(MODEL, shop);
  const session = await first.start('Tidy up', { worktree: true });
  const { page, click, reaches, shoot } = await visit(first.link);
  await page.goto(`${first.origin}/#/${session}`);
  await reaches('paused');
  await click('Approve');
  await provider.request(1);
  await first.job.kill();
  expect(detached.processesOf(session)).toHaveLength(2);
  last.open();

  await page.getByRole('textbox', { name: 'Link' }).fill((await serve([...MODEL, '--port', first.port], shop)).link);
  await click('Reconnect');
  await page.getByText('The model asks: Anything else?').waitFor();
  await reaches('paused');
  await click('Review');
  const captions = page.getByRole('dialog').locator('figcaption');
  await expect
    .poll(() => captions.allTextContents())
    .toEqual([
      expect.stringMatching(/^dot 1\.bin.*new, binary/),
      expect.stringMatching(/^menu 2\.txt.*\+1−1$/),
      expect.stringMatching(/^new é\.txt.*was old "name"\.txt/),
    ]);
  await shoot('odd-files');
  await click('Merge unfinished');
  await textOf(page.getByRole('dialog').getByRole('status')).toBe('Merged 4 files into shop.');
  expect(content('new é.txt')).toBe('The same words as before.\n');
});

test("after a refused key, another provider's is used, and models are chosen and keys removed", async () => {
  const BAD = 'sk-ant-refused-0123456789';
  const { serve, provider, home } = await world(
    ({ key, index }: Received) => (key === BAD ? refusal(401, 'Invalid key') : `Answer ${index}.`),
    { env: { OPENAI_API_KEY: undefined, ANTHROPIC_API_KEY: undefined } },
  );
  const first = await serve([]);
  const { page, thread, say, click, reaches, shoot } = await visit(first.link);
  await page.getByLabel('API key').fill(BAD);
  await click('Save key');
  await say('Hello?');
  await reaches('paused');
  await expect.poll(() => page.getByLabel('Provider', { exact: true }).inputValue()).toBe('anthropic');
  await say('sk-proj-in-the-wrong-field-0123');
  await page.getByText('That looks like an API key').waitFor();
  await page.getByLabel('Provider', { exact: true }).selectOption('openai');
  await page.getByLabel('API key').fill(KEY);
  await shoot('refused-key');
  await click('Save key');
  await reaches('completed');
  await say('And now?');
  await textOf(thread).toContain('Answer 2.');
  await reaches('completed');

  await click('Model and keys');
  await page.getByRole('button', { name: /^anthropic/ }).click();
  await page.getByRole('button', { name: /^anthropic/, pressed: true }).waitFor();
  await click('Close');
  await say('Once more?');
  await page.getByRole('button', { name: /^Go on with openai/ }).click();
  await textOf(thread).toContain('Answer 4.');
  await reaches('completed');

  await click('Model and keys');
  await page.getByLabel('Another model').fill('nonsense');
  await click('Use it');
  await textOf(page.getByRole('dialog').getByRole('alert')).toContain('PROVIDER/NAME');
  await page.getByLabel('Another model').fill('openai/mine');
  await click('Use it');
  await page.getByRole('button', { name: 'openai/mine', pressed: true }).waitFor();
  await shoot('models');
  await click('Remove the Anthropic key');
  await textOf(page.getByRole('list', { name: 'Keys' })).not.toContain('Anthropic');
  expect(readFileSync(join(home, 'keys.json'), 'utf8')).not.toContain(BAD);
  await click('Close');
  await say('And with that?');
  await textOf(thread).toContain('Answer 5.');
  expect(provider.requests.map(({ key }) => key)).toEqual([BAD, KEY, KEY, BAD, KEY, KEY]);
  expect(provider.requests[5].model).toBe('mine');
  expect((await (await serve([])).get('/overview')).json.model).toBe('openai/mine');
});
