import { join } from 'node:path';
import type { BrowserContextOptions, Locator } from 'playwright-core';
import { afterAll, expect, onTestFinished } from 'vitest';
import { launchChromium } from './chromium.ts';

/** The page's own waits, such as between two polls, pass four times as fast. */
function shortenWaits(): void {
  for (const name of ['setTimeout', 'setInterval'] as const) {
    const real = window[name];
    window[name] = (work, ms = 0, ...args) => real(work, ms >= 500 ? ms / 4 : ms, ...args);
  }
}

/** One browser for a file, and a fresh profile for each page. A page that throws or breaks its policy fails the test. */
export function useBrowser() {
  // Not awaited, so that it starts while the first test starts its server.
  const launched = launchChromium();
  afterAll(async () => (await launched).close());

  return async function visit(link: string, options: BrowserContextOptions = {}) {
    const browser = await launched;
    // Without a graphics card, a spinner that turns keeps a core busy.
    const defaults = { viewport: { width: 1360, height: 900 }, locale: 'en-GB', reducedMotion: 'reduce' } as const;
    const context = await browser.newContext({ ...defaults, ...options });
    context.setDefaultTimeout(60_000);
    await context.addInitScript(shortenWaits);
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
      reaches: (state: string) => expect.poll(() => page.locator('.state').textContent()).toBe(state),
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
