// One run in which much goes wrong. With SCREENSHOTS=FOLDER it leaves pictures there, the README's among them.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { gate, world } from '../server/support.ts';
import { call, refusal, type ServerStep } from '../support/provider.ts';
import { textOf, useBrowser } from './support.ts';

const visit = useBrowser();

const WIDE = { width: 1360, height: 1000 };
const CART = `export function total(items, discount = 0) {
  const sum = items.reduce((all, item) => all + item.price * item.count, 0);
  return sum * (1 - discount);
}
`;
const prices = { 'openai/scripted': { input: 3, output: 15 } };
const files = { 'shop/src/cart.js': CART, '../belay-home/config.json': JSON.stringify({ prices }) };

const round = (to: string, text: string) =>
  call('edit', { path: 'src/cart.js', old_string: 'sum * (1 - discount);', new_string: to }, { text });

test('a busy run shows its retry, rollback, refused repeat, subagents and approval', async () => {
  const reported = gate();
  const search = call('grep', { pattern: 'total\\(' });
  const scripts: Record<string, ServerStep[]> = {
    'Cart totals': [
      {
        calls: [
          { tool: 'read', args: { path: 'src/cart.js' } },
          { tool: 'agent', args: { name: 'callers', type: 'reader', prompt: 'List the callers of total().' } },
        ],
      },
      async () => reported.wait().then(() => refusal(429, 'Too many requests', {}, { 'retry-after': '1' })),
      round('Math.round(sum * (1 - discount) * 100 / 100;', 'The discounted sum is never rounded to cents.'),
      round('Math.round(sum * (1 - discount) * 100) / 100;', 'I left a bracket open. Here it is again.'),
      call('shell', { command: 'node --check src/cart.js' }),
      'Totals are now rounded to cents.',
    ],
    'List the callers': [search, search, search, 'Nothing calls `total()` outside its own file.'],
  };
  const { serve, dir } = await world(
    (request) => {
      const [, steps = []] = Object.entries(scripts).find(([start]) => request.messages[0].text.includes(start)) ?? [];
      const step = steps.shift() ?? 'Nothing more to do.';
      return typeof step === 'function' ? step(request) : step;
    },
    { files },
  );
  const api = await serve(['--model', 'openai/scripted', '--dir', 'shop']);
  for (const task of ['Explain the checkout flow', 'Bring the README in line with the code'])
    await api.rest(await api.start(task));
  const { page, thread, timeline, say, click, reaches, shoot } = await visit(api.link, { viewport: WIDE });
  await page.getByRole('list', { name: 'Suggestions' }).getByRole('button').first().waitFor();
  await shoot('welcome');

  await say('Cart totals are sometimes off by a cent. Find out why, and fix it.');
  const subagents = page.getByRole('region', { name: 'Subagents' });
  await textOf(subagents).toMatch(/callers reader\s+completed · 4 steps/);
  reported.open();
  await page.getByRole('button', { name: 'Approve', disabled: false }).waitFor();
  await textOf(thread.locator('.diff-line.added')).toContain('* 100) / 100');
  expect(await timeline.locator('b').allInnerTexts()).toEqual([
    'Refused a repeated call',
    expect.stringMatching(/^Retried after .*: rate limit$/),
    'Rolled back a breaking change',
    'Held 1 call for approval',
  ]);
  expect(await timeline.innerText()).toContain('src/cart.js:3');
  expect(await thread.locator('.tag').allInnerTexts()).toEqual(['rolled back', 'waiting']);
  expect(await page.locator('footer').innerText()).toMatch(/8 steps · [\d.]+K in, 80 out · 0% cached · ≈ \$0\.\d+/);
  await textOf(page.getByRole('navigation')).toContain('paused');
  await shoot('chat');

  await click('Switch between light and dark');
  expect(await page.locator('body').evaluate((body) => getComputedStyle(body).colorScheme)).toBe('dark');
  await shoot('dark');
  await page.setViewportSize({ width: 380, height: 760 });
  await shoot('narrow');
  await click('Show the timeline and subagents');
  await shoot('narrow-timeline');
  await timeline.getByRole('button', { name: /Rolled back/ }).click();
  await textOf(page.locator('.row:focus')).toContain('Rolled back a breaking change');
  await page.setViewportSize(WIDE);

  await subagents.getByRole('link').click();
  await textOf(thread).toContain('List the callers of total().');
  await shoot('subagent');
  await click('Approve');
  await page.getByRole('link', { name: 'Back to the main agent' }).click();
  await textOf(thread).toContain('Totals are now rounded to cents.');
  await reaches('completed');
  expect(readFileSync(join(dir, 'shop/src/cart.js'), 'utf8')).toContain('* 100) / 100;');
  await click('Changes');
  await expect.poll(() => page.getByRole('dialog').textContent()).toContain('src/cart.js');
  await shoot('changes');
});
