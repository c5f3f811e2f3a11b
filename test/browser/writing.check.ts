// Writing a message and reading a reply: nothing that the user typed, attached or selected is lost.
import { expect, test } from 'vitest';
import { gate, world } from '../server/support.ts';
import { call } from '../support/provider.ts';
import { textOf, useBrowser } from './support.ts';

const visit = useBrowser();

test('a draft outlasts a chip, a reload and an old link, and a reply can be selected and copied', async () => {
  const deep = `${'a-folder-with-a-long-name/'.repeat(8)}the-file.txt`;
  const commands = Array.from({ length: 20 }, (_, n) => [`.belay/commands/c${n + 10}.md`, 'Do it.']);
  const rest = gate();
  const reply = `Steady words, 5~10 or 20~30, ~~not this~~.${' And more.'.repeat(12)}\n\n\`\`\`js\nlet a = 1;\n\`\`\``;
  const { serve, provider } = await world([call('read', { path: deep }), { text: reply, interrupt: rest.wait }], {
    files: { ...Object.fromEntries(commands), [deep]: 'x' },
  });
  const api = await serve();
  const { page, input, thread, reaches, shoot } = await visit(api.link, {
    viewport: { width: 380, height: 760 },
    permissions: ['clipboard-read', 'clipboard-write'],
  });

  await input.fill('/c');
  const list = page.getByRole('listbox');
  await list.waitFor();
  await input.press('ArrowUp');
  await expect.poll(() => list.evaluate((element) => element.scrollTop)).toBeGreaterThan(0);
  await input.press('Escape');
  await list.waitFor({ state: 'detached' });

  await input.fill('My own words.');
  const chips = page.getByRole('list', { name: 'Suggestions' }).getByRole('button');
  await chips.nth(1).click();
  await chips.first().click();
  await expect.poll(() => input.inputValue()).toBe('My own words.\nGive me a tour of this project.');

  const note = (n: number) => ({ name: `note${n}.txt`, mimeType: 'text/plain', buffer: Buffer.from(`Note ${n}.`) });
  const attached = page.getByRole('list', { name: 'Attachments' });
  await page.locator('input[type=file]').setInputFiles(Array.from({ length: 11 }, (_, n) => note(n)));
  await textOf(page.getByRole('alert')).toContain('at most 10 attachments');
  await page.locator('input[type=file]').setInputFiles(note(1));
  await textOf(attached).toBe('note1.txt');

  const other = await page.context().newPage();
  await other.goto(`${api.origin}/#token=${'x'.repeat(32)}`);
  await other.getByRole('list', { name: 'Suggestions' }).getByRole('button').first().waitFor();
  await other.close();
  await page.reload();
  await textOf(attached).toBe('note1.txt');
  await input.press('Enter');
  expect((await provider.request(0)).messages[0].text).toMatch(/My own words.*Note 1\./s);

  await textOf(thread.locator('.prose')).toContain('5~10 or 20~30, not this.');
  await thread.locator('.prose p').dblclick({ position: { x: 10, y: 10 } });
  rest.open();
  await reaches('completed');
  expect(await page.evaluate(() => String(getSelection()))).toBe('Steady');
  expect(await thread.locator('del').allInnerTexts()).toEqual(['not this']);
  // The label changes back after a moment, so it is recorded.
  const copy = thread.getByRole('button', { name: 'Copy' });
  await copy.evaluate((button) => {
    new MutationObserver(() => (window.label ??= button.textContent)).observe(button, { childList: true });
  });
  await copy.click();
  await expect.poll(() => page.evaluate(() => window.label)).toBe('Copied');
  expect(await page.evaluate(() => navigator.clipboard.readText())).toBe('let a = 1;');
  const name = await thread.getByText('/the-file.txt').boundingBox();
  expect(name && name.x + name.width).toBeLessThan(380);
  await shoot('reply-narrow');
});

test('a reply keeps its paths, globs and table cells, and its emphasis', async () => {
  const kept = ['src/**/*.ts, a*b*c and __init__.py', 'C:\\Users\\me\\_x', '[TODO]: migrate'];
  const table = '| Command | Note |\n|---|---|\n| `a | b` | not in prod |';
  const reply = [...kept, table, '| A |\n|---|\n| **bold** and _soft_ |', 'See [the config](src/config.ts).'];
  const { serve } = await world([reply.join('\n\n')]);
  const { thread, say, reaches, shoot } = await visit((await serve()).link);
  await say('Go.');
  await reaches('completed');
  for (const text of [...kept, 'not in prod', 'the config (src/config.ts)']) await textOf(thread).toContain(text);
  expect(await thread.locator('td strong, td em').allTextContents()).toEqual(['bold', 'soft']);
  await shoot('markdown');
});
