import { join } from 'node:path';
import type { Browser, BrowserContextOptions, Locator } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { launchChromium } from './chromium.ts';

/** One browser for a file, and a fresh profile for each page. A page that throws or breaks its policy fails the test. */
export function useBrowser() {
  let browser: Browser;
  beforeAll(async () => {
    browser = await launchChromium();
  });
  afterAll(() => browser?.close());

  return async function visit(link: string, options: BrowserContextOptions = {}) {
    const context = await browser.newContext({ viewport: { width: 1360, height: 900 }, locale: 'en-GB', ...options });
    context.setDefaultTimeout(60_000);
    const page = await context.newPage();
    const faults: string[] = [];
    page.on('pageerror', (error) => faults.push(error.message));
    page.on('dialog', (dialog) => faults.push(`a dialog: ${dialog.message()}`));
    page.on('console', (line) => /Content Security|Trusted/i.test(line.text()) && faults.push(line.text()));
    page.on('request', (sent) => new URL(sent.url()).origin === new URL(link).origin || faults.push(sent.url()));
    onTestFinished(async () => {
      await context.close();
      expect(faults).toEqual([]);
    });
    await page.goto(link);

    const input = page.getByRole('textbox', { name: 'Message' });
    return {
      page,
      input,
      thread: page.locator('.thread'),
      timeline: page.getByRole('region', { name: 'Timeline' }),
      click: (name: string) => page.getByRole('button', { name, exact: true }).click(),
      /** Loses the reply to the next request that matches, after the server has acted on it. */
      loseReply: (url: string) => page.route(url, (route) => route.fetch().then(() => route.abort()), { times: 1 }),
      reaches: (state: string) => page.locator('.state', { hasText: state }).waitFor(),
      async shoot(name: string) {
        const folder = process.env.SCREENSHOTS;
        if (folder) await page.screenshot({ path: join(folder, `${name}.png`), animations: 'disabled' });
      },
      async say(text: string) {
        await input.fill(text);
        await input.press('Enter');
      },
    };
  };
}

export const textOf = (locator: Locator) => expect.poll(() => locator.innerText());
