// Steering a run from the page: corrections, Stop and approvals, and that the page claims only what happened.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { mcpJson, shopOverHttp } from '../mcp/support.ts';
import { gate, MODEL, world } from '../server/support.ts';
import { until } from '../support/cli.ts';
import { call, type Received, refusal, silence } from '../support/provider.ts';
import { textOf, useBrowser } from './support.ts';

const visit = useBrowser();

const touch = (name: string, more = '') => ({ tool: 'shell', args: { command: `echo made > ${name}${more}` } });
const saw = ({ messages }: Received, text: string) => messages.filter((each) => each.text.includes(text)).length;

test('a run of another process is followed, corrected and stopped, also after a lost reply', async () => {
  const working = gate();
  const { serve, start, provider } = await world([
    () => working.wait().then(() => call('glob', { pattern: '*' }, { text: 'Looking.' })),
    silence,
    { text: 'Half of a reply, and its rest', interrupt: gate().wait },
  ]);
  const job = start(['run', 'Paint it red.', ...MODEL, '--session', 'outside']);
  const [api] = await Promise.all([serve(), provider.request(0)]);
  const { page, input, thread, say, click, loseReply, reaches, shoot } = await visit(api.link);
  await page.goto(`${api.origin}/#/outside`);
  await reaches('running');

  await loseReply('**/messages');
  await say('No, blue.');
  await page.getByText('may have arrived').waitFor();
  await page.reload();
  await textOf(thread.locator('.bubble').last()).toMatch(/No, blue\.\s+Sent\. The agent reads it before its next step/);
  await input.press('Enter');
  await expect.poll(() => input.inputValue()).toBe('');
  await shoot('correction');
  working.open();
  expect(saw(await provider.request(1), 'No, blue.')).toBe(1);
  await textOf(thread).toMatch(/Looking\..*No, blue\.\s+Sent, and delivered/s);
  expect(await thread.getByText('No, blue.').count()).toBe(1);

  await loseReply('**/stop');
  await click('Stop');
  await reaches('stopped');
  await until('the other process to end', () => job.code !== undefined);
  await click('Resume');
  await textOf(thread).toContain('Half of a');
  await thread.click();
  await page.keyboard.press('Escape');
  await reaches('stopped');
  await textOf(thread).toMatch(/Half of a.*Stopped in mid-reply/s);
  expect(await page.getByText('may have arrived').count()).toBe(0);
  await shoot('stopped');
});

test("a subagent's calls get a card each while its sibling works, and each card and question has its own answer", async () => {
  const busy = gate();
  const long = `\n${'# a line that must be read\n'.repeat(60)}# the last line`;
  const spawn = (name: string) => ({ tool: 'agent', args: { name, prompt: `Be the ${name}.` } });
  const mkdir = call('shell', { command: 'mkdir -p made' });
  const { serve, dir, provider } = await world(async ({ messages }) => {
    const isFirst = !messages.some(({ role }) => role === 'assistant');
    const is = (name: string) => messages[0].text.includes(`Be the ${name}.`);
    if (is('thinker')) return busy.wait().then(() => 'Thought.');
    if (is('tester') && messages.filter(({ role }) => role === 'assistant').length === 1) return mkdir;
    if (!isFirst) return 'Done.';
    if (is('asker')) return call('ask_user', { question: 'Which shade?', choices: ['Navy', 'Sky'] });
    if (is('maker')) return mkdir;
    if (is('builder')) return { calls: [touch('a.txt'), touch('b.txt')] };
    return is('tester')
      ? { calls: [touch('c.txt', long)] }
      : { calls: ['asker', 'builder', 'tester', 'maker', 'thinker'].map(spawn) };
  });
  const api = await serve();
  const { page, say, click, reaches, shoot } = await visit(api.link);
  const cards = page.getByRole('region', { name: 'Approval needed' }).getByRole('article');
  const button = (file: string, name: string) => cards.filter({ hasText: file }).getByRole('button', { name });
  await say('Split it up.');
  await expect.poll(() => cards.locator('.asker').allInnerTexts()).toEqual(['builder', 'builder', 'tester', 'maker']);
  const question = page.getByRole('region', { name: 'A question for you' });
  await textOf(question).toMatch(/A question from asker.*Which shade\?/s);
  await button('a.txt', 'Approve').click({ trial: true });
  await expect.poll(() => page.title()).toBe('(1) Needs you · Belay');
  await shoot('cards');
  await click('Switch between light and dark');
  await shoot('cards-dark');
  await page.setViewportSize({ width: 380, height: 760 });
  await shoot('cards-narrow');

  // The long call's button can be reached only by scrolling through the whole call.
  const isOnScreen = (element: Element) => {
    const { x, y } = element.getBoundingClientRect();
    return element.contains(document.elementFromPoint(x + 8, y + 8));
  };
  expect(await button('a.txt', 'Approve').evaluate(isOnScreen)).toBe(true);
  expect(await question.getByRole('button', { name: 'Navy' }).evaluate(isOnScreen)).toBe(true);
  expect(await button('c.txt', 'Approve').evaluate(isOnScreen)).toBe(false);
  expect(await page.getByRole('button', { name: 'Approve' }).count()).toBe(4);

  // The main agent has given its answer, and wakes for the message.
  await say('Mind the edges.');
  await until('the main agent to hear it', () => provider.requests.some((each) => saw(each, 'Mind the edges.')));
  await button('mkdir', 'Always').click();
  await expect.poll(() => cards.count()).toBe(3);

  await cards.filter({ hasText: 'b.txt' }).getByLabel('Reason to deny').fill('One file is enough.');
  await question.getByLabel('Answer to asker').fill('Teal');
  await question.getByRole('button', { name: 'Answer', exact: true }).click();
  await until('the answer', () => provider.requests.some((each) => saw(each, 'The user answers: Teal')));
  await button('a.txt', 'Approve').click();
  await expect.poll(() => cards.count()).toBe(2);
  await button('b.txt', 'Deny').click();
  await until('the builder to hear why', () => provider.requests.some((each) => saw(each, 'One file is enough.')));
  const made = () => ['a.txt', 'b.txt', 'c.txt'].filter((name) => existsSync(join(dir, name)));
  expect(made()).toEqual(['a.txt']);
  await button('c.txt', 'Approve').click();
  await expect.poll(made).toEqual(['a.txt', 'c.txt']);
  // A narrow window hides the panel.
  await page.setViewportSize({ width: 1280, height: 760 });
  // The tester's second command is the one that "Always" has allowed.
  await textOf(page.getByRole('region', { name: 'Subagents' })).toMatch(/tester \w+\s+completed · 3 steps/);
  expect(await page.locator('.state').textContent()).toBe('running');
  expect(await page.getByText('Paused: ').count()).toBe(0);
  busy.open();
  await reaches('completed');
  expect((await api.get(`/sessions/${page.url().split('#/')[1]}/tasks`)).json.tasks).toHaveLength(1);
});

test('no double click and no typed message answers a call, and an answer to a question is shown', async () => {
  const [first, asked] = [gate(), gate()];
  const { serve, dir, provider } = await world([
    'Ready.',
    () => first.wait().then(() => ({ calls: [touch('one.txt')] })),
    { calls: [touch('two.txt')] },
    () => asked.wait().then(() => call('ask_user', { question: 'Which shade?' })),
    'Done.',
  ]);
  const { page, input, thread, say, click, reaches, shoot } = await visit((await serve()).link);
  const card = page.getByRole('region', { name: 'Approval needed' });
  /** The second click of a double click, which here comes only after the page has changed. */
  async function clickAgain(name: string): Promise<void> {
    await page.getByRole('button', { name, exact: true }).click({ trial: true });
    await page.mouse.down({ clickCount: 2 });
    await page.mouse.up({ clickCount: 2 });
  }
  await say('Hello.');
  await textOf(thread).toContain('Ready.');
  await reaches('completed');

  const sending = gate();
  await page.route('**/runs', (route) => sending.wait().then(() => route.continue()), { times: 1 });
  await input.fill('Go.');
  await click('Send');
  await page.getByRole('button', { name: 'Sending' }).waitFor();
  sending.open();
  await page.getByRole('button', { name: 'Stop' }).waitFor();
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
  await page.evaluate(() => {
    const record = () => (window.wasOff ??= document.querySelector('.proposal button')?.disabled);
    new MutationObserver(record).observe(document.body, { childList: true, subtree: true });
  });
  first.open();

  await textOf(card).toContain('one.txt');
  expect(await page.evaluate(() => window.wasOff)).toBe(true);
  await say('yes');
  await textOf(thread).toMatch(/yes\s+Sent\. It answers nothing below/);
  await shoot('approval');
  await click('Approve');
  await textOf(card).toContain('two.txt');
  await clickAgain('Approve');
  await click('Deny');
  expect(saw(await provider.request(3), 'yes')).toBe(1);
  expect(['one.txt', 'two.txt'].filter((name) => existsSync(join(dir, name)))).toEqual(['one.txt']);

  await input.fill('Also mind the');
  asked.open();
  await page.getByText('The model asks: Which shade?').waitFor();
  await input.pressSequentially(' edges.\n');
  await textOf(thread).toMatch(/Also mind the edges\.\s+Sent\./);
  await expect.poll(() => input.inputValue()).toBe('');
  await say('Navy');
  await textOf(thread).toContain('You answered: Navy');
  expect((await provider.request(4)).lastResult).toContain('The user answers: Navy');
  await shoot('answered');
});

test("an MCP server's prompt starts a task, and its form waits for answers and shows them", async () => {
  const { url, log } = await shopOverHttp();
  const { serve } = await world([call('mcp__shop__order'), 'Done.'], { files: mcpJson({ shop: { url } }) });
  const { page, input, thread, say, click, reaches, shoot } = await visit(
    (await serve([...MODEL, '--trust', '--yes'])).link,
  );
  await input.fill('/sh');
  await page.getByRole('option', { name: /shop:write-review/ }).click();
  await input.pressSequentially('pot\n');
  await page.getByText('(1 of 2) How many').waitFor();
  await reaches('paused');
  expect(await thread.locator('.tag').allInnerTexts()).toEqual(['waiting']);
  await say('3');
  await page.getByRole('button', { name: 'Small', disabled: false }).waitFor();
  await shoot('form');
  await click('Small');
  await textOf(thread).toMatch(/Review \{"item":"pot"\}.*You answered: 3 · Small.*Done\./s);
  expect(log.at(-1)).toBe('order {"action":"accept","content":{"count":3,"size":"s"}}');
});

test('an approval that expires stops offering Approve, and a retry is claimed only once it is made', async () => {
  const { serve, dir } = await world([
    { calls: [touch('late.txt')] },
    refusal(429, 'Too many requests', {}, { 'retry-after': '45' }),
  ]);
  const { page, timeline, say, click } = await visit((await serve([...MODEL, '--approval-timeout', '600'])).link);
  const card = page.getByRole('region', { name: 'Approval needed' });
  await say('Go.');
  await card.getByRole('button', { name: 'Approve' }).waitFor();
  await page.clock.setFixedTime(Date.now() + 601_000);
  await textOf(card).toContain('so it can no longer run');
  expect(await card.getByRole('button').allInnerTexts()).toEqual(['Go on without it']);
  await click('Go on without it');
  await textOf(timeline).toMatch(/Planned a retry in \d+ s/);
  expect(await page.getByText('Retried').count()).toBe(0);
  expect(existsSync(join(dir, 'late.txt'))).toBe(false);
});

test('after a crash the page says that a command may come again, and marks it when it does', async () => {
  const command = 'echo ran >> log.txt; test -e once || { touch once; sleep 600; }';
  const { serve, start, dir } = await world([call('shell', { command }), call('shell', { command }), 'Done.']);
  const job = start(['run', 'Go.', ...MODEL, '--yes', '--session', 's']);
  const [api] = await Promise.all([serve(), until('the command', () => existsSync(join(dir, 'once')))]);
  await job.kill();
  const { page, thread, click, reaches, shoot } = await visit(api.link);
  await page.goto(`${api.origin}/#/s`);
  await textOf(page.getByRole('region', { name: 'This run was cut off' })).toContain('may then ask for the call again');
  expect(await thread.locator('.tag').allInnerTexts()).toEqual(['cut off']);
  await shoot('cut-off');
  await click('Resume');
  await reaches('completed');
  expect(readFileSync(join(dir, 'log.txt'), 'utf8')).toBe('ran\nran\n');
  expect(await thread.locator('.tag').allInnerTexts()).toEqual(['interrupted', 'repeats a cut-off call']);
});

test('steps that a rewind left behind leave the page, and come back with a redo', async () => {
  const look = (text: string) => call('glob', { pattern: text }, { text });
  const { serve, run } = await world([look('First.'), look('Second.'), 'Third.']);
  const [api] = await Promise.all([serve(), run('run', 'Go.', ...MODEL, '--session', 's')]);
  const { page, thread } = await visit(api.link);
  await page.goto(`${api.origin}/#/s`);
  const replies = () => expect.poll(() => thread.locator('.prose').allInnerTexts());
  await replies().toEqual(['First.', 'Second.', 'Third.']);
  await run('rewind', 's', '--to-step', '1');
  await replies().toEqual(['First.']);
  expect(await thread.innerText()).not.toContain('Not verified');
  await run('rewind', 's', '--redo');
  await replies().toEqual(['First.', 'Second.', 'Third.']);
});
