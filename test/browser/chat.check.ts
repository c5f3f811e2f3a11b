import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { machine, weights } from '../models/local/support.ts';
import { gate, MODEL, PNG, serveIn, world } from '../server/support.ts';
import { call, KEY, type Received, refusal, silence } from '../support/provider.ts';
import { textOf, useBrowser } from './support.ts';

const visit = useBrowser();

test('first run: a pasted key works at once, and the chips fill the input and then go', async () => {
  const env = { OPENAI_API_KEY: undefined, ANTHROPIC_API_KEY: undefined };
  const { serve, provider } = await world(['A **small** project.'], { env });
  const { page, input, thread, click, shoot } = await visit((await serve([])).link);
  await page.getByLabel('Provider').selectOption('openai');
  expect(page.url()).not.toContain('token');
  await shoot('first-run');
  await page.getByLabel('API key').fill('short');
  await click('Save key');
  await textOf(page.getByRole('alert')).toContain('That is not a key');
  await page.getByLabel('API key').fill(KEY);
  await click('Save key');

  const chips = page.getByRole('list', { name: 'Suggestions' }).getByRole('button');
  await chips.first().click();
  expect(await chips.count()).toBe(6);
  await expect.poll(() => input.inputValue()).toBe('Give me a tour of this project.');
  await page.keyboard.press('Enter');
  await page.keyboard.press('Enter');
  await textOf(thread.locator('strong')).toBe('small');
  expect(await chips.count()).toBe(0);
  expect(provider.requests.map(({ key }) => key)).toEqual([KEY]);
});

test("the embedded model's download shows its progress, before there is a session", async () => {
  const t = await machine({ 'owner/repo': { 'tiny.gguf': weights('Hello.') } });
  t.hub.serving = 'half';
  const { page, thread, say, shoot } = await visit((await serveIn(t, ['--model', 'local/owner/repo'])).link);
  const download = page.getByRole('region', { name: 'Download' });
  await say('Hello?');
  await textOf(download).toContain('Downloading tiny.gguf, 200 kB.');
  await expect.poll(() => download.getByRole('progressbar').getAttribute('value')).toBe('100000');
  await shoot('download');
  t.hub.finish();
  await textOf(thread).toContain('Hello.');
  await download.waitFor({ state: 'detached' });
});

test('a reply streams, a retry replaces its partial text, and a reload in mid-run loses and doubles nothing', async () => {
  const [stalled, whole] = [gate(), gate()];
  const { serve } = await world([
    call('write', { path: 'a.txt', content: 'alpha\n' }, { text: 'Writing it.' }),
    { text: 'Wrong start, never ended', interrupt: () => stalled.wait().then(() => 'reset') },
    { text: 'Right start, then an end', interrupt: whole.wait },
  ]);
  const api = await serve();
  const { page, input, thread, timeline, say, reaches } = await visit(api.link);
  await say('Write it.');
  await textOf(thread).toContain('Wrong start');
  stalled.open();
  await textOf(thread).toContain('Right start');
  expect(await thread.innerText()).not.toContain('Wrong');
  await input.fill('Not sent yet');

  await page.reload();
  await textOf(thread.locator('.draft')).toBe('Right start,');
  expect(await input.inputValue()).toBe('Not sent yet');
  whole.open();
  await reaches('completed');
  expect(await thread.locator('.prose').allInnerTexts()).toEqual(['Writing it.', 'Right start, then an end']);
  await textOf(thread.locator('.diff-line.added')).toBe('alpha');
  await textOf(timeline).toMatch(/Retried after .*: network/);
});

test('the timeline gives the reason for a failover, a compaction and a blocked stop', async () => {
  const { serve } = await world(
    [
      refusal(404, 'The model main does not exist', { code: 'model_not_found' }),
      call('read', { path: 'long.txt' }),
      call('glob', { pattern: '*' }),
      refusal(400, 'Too many tokens', { code: 'context_length_exceeded' }),
      ...Array(4).fill(({ tools, messages }: Received) => {
        if (tools.length === 0) return 'A summary.';
        const isSentBack = messages.some(({ text }) => text.includes("You can't finish yet"));
        const hasWritten = messages.some(({ calls }) => calls[0]?.tool === 'write');
        return isSentBack && !hasWritten ? call('write', { path: 'made.txt', content: 'x' }) : 'Done.';
      }),
    ],
    { files: { 'long.txt': 'A line of some length, to fill the context.\n'.repeat(600) } },
  );
  const api = await serve([...MODEL, '--fallback-model', 'openai/spare', '--verify', 'cat made.txt']);
  const { thread, timeline, say, reaches } = await visit(api.link);
  await say('Make it.');
  await reaches('completed');
  const caught = await timeline.innerText();
  expect(caught).toMatch(/Failed over to openai\/spare\s+.*does not exist/);
  expect(caught).toMatch(/From [\d,]+ to [\d,]+ tokens/);
  expect(caught).toMatch(/Stop blocked by your check\s+.*made\.txt/);
  expect(await thread.innerText()).toContain('Your check passed.');
});

test('a person approves, denies, answers, stops, resumes and undoes', async () => {
  const { serve, dir, provider } = await world([
    call('shell', { command: 'echo one > one.txt # \u202e' }),
    call('shell', { command: 'echo two > two.txt' }),
    call('ask_user', { question: 'Which colour?', choices: ['red', 'blue'] }),
    call('ask_user', { question: 'Which shade?' }),
    silence,
    'Done.',
  ]);
  const { page, input, say, click, reaches } = await visit((await serve()).link);
  const asked = page.getByRole('region', { name: 'Approval needed' });
  await say('Go.');
  await textOf(asked).toContain('$ echo one > one.txt # \\u{202e}');
  expect(existsSync(join(dir, 'one.txt'))).toBe(false);
  await click('Approve');
  await textOf(asked).toContain('echo two');
  await click('Deny');
  await click('blue');
  await page.getByText('The model asks: Which shade?').waitFor();
  await say('Navy');
  expect((await provider.request(4)).lastResult).toContain('Navy');
  expect(provider.requests[3].lastResult).toContain('blue');

  await page.getByRole('button', { name: 'Stop' }).waitFor();
  await input.press('Escape');
  await click('Resume');
  await reaches('completed');
  expect(['one.txt', 'two.txt'].map((name) => existsSync(join(dir, name)))).toEqual([true, false]);

  await click('Changes');
  await textOf(page.getByRole('dialog').locator('figcaption')).toMatch(/one\.txt\s+during a command\s+new\s+\+1/);
  await click('Undo');
  await page.getByRole('checkbox').check();
  await click('Undo, and keep none');
  await page.getByText('Reverted 1 file.').waitFor();
  expect(existsSync(join(dir, 'one.txt'))).toBe(false);
  await click('Redo');
  await page.getByText('Brought back 1 file.').waitFor();
  expect(readFileSync(join(dir, 'one.txt'), 'utf8')).toBe('one\n');
  await page.getByText('You brought back the changes to 1 file.').waitFor();
  expect(await page.getByText('Read them again').count()).toBe(0);
});

test('a killed server shows a banner, a stale token another, and the run is resumed from its preview', async () => {
  const { serve, provider } = await world([call('glob', { pattern: '*' }, { text: 'Looking.' }), silence, 'Finished.']);
  const first = await serve();
  const { page, thread, timeline, say, click, reaches, shoot } = await visit(first.link);
  await say('Go.');
  await provider.request(1);
  await textOf(thread).toContain('Looking.');
  await first.job.kill();
  await textOf(page.getByRole('alert')).toContain('Run belay serve again');

  const second = await serve([...MODEL, '--port', first.port]);
  await page.getByRole('textbox', { name: 'Link' }).fill(second.link);
  await shoot('stale-link');
  await click('Reconnect');
  await textOf(page.getByRole('region', { name: 'This run was cut off' })).toContain('The model is asked for step 2');
  await click('Resume');
  await reaches('completed');
  expect(await thread.locator('.prose').allInnerTexts()).toEqual(['Looking.', 'Finished.']);
  expect(await timeline.innerText()).toContain('Resumed after a crash');
  expect(await page.getByRole('alert').count()).toBe(0);
});

test('one click switches an open server to a token, and a message whose answer was lost is sent once', async () => {
  const { serve, provider } = await world(['Still here.']);
  const api = await serve([...MODEL, '--auth', 'open']);
  const { page, input, thread, say, click } = await visit(api.link);
  await click('Switch to a token');
  await page.getByRole('alert').waitFor({ state: 'detached' });
  expect((await api.get('/sessions')).status).toBe(401);

  await page.route('**/sessions', async (route) => {
    if (route.request().method() !== 'POST') return route.continue();
    await route.fetch();
    await route.abort();
  });
  await say('Are you there?');
  await page.getByText('try again once it is back').waitFor();
  await page.unrouteAll({ behavior: 'ignoreErrors' });
  await page.reload();
  await input.press('Enter');
  await textOf(thread).toContain('Still here.');
  expect(provider.requests).toHaveLength(1);
});

test('hostile text from a model, a tool, a file or a provider stays text', async () => {
  const tag = '<img src=/trap onerror=alert(1)><script>alert(2)</script>';
  const markdown = [
    tag,
    `<code>${tag}</code> <iframe src=/trap></iframe> <form><input autofocus onfocus=alert(3)></form> <style>*{}</style>`,
    '![leak](http://127.0.0.1:1/trap.png) [run](javascript:alert(4)) [data](data:text/html,x) [own](/trap)',
  ].join('\n\n');
  const { serve } = await world(
    [
      refusal(500, tag, {}, { 'retry-after-ms': '1' }),
      {
        calls: [
          { tool: 'read', args: { path: 'evil.txt' } },
          { tool: 'write', args: { path: '<b>.txt', content: tag } },
        ],
      },
      { text: markdown, reasoning: tag },
    ],
    { files: { 'evil.txt': tag } },
  );
  const { page, thread, timeline, say, reaches } = await visit((await serve()).link);
  await say(tag);
  await reaches('completed');
  await thread.locator('.call summary').first().click();
  for (const part of ['.bubble', '.prose', '.output', '.diff']) await textOf(thread.locator(part)).toContain(tag);
  expect(await timeline.innerText()).toContain('onerror=alert(1)');
  expect(
    await page.locator('.app').locator('script, iframe, style, [onerror], img:not([src="/icon.svg"])').count(),
  ).toBe(0);
  const links = await thread.locator('a[href]').evaluateAll((all) => all.map((link) => link.getAttribute('href')));
  expect(links).toEqual(['http://127.0.0.1:1/trap.png']);
});

test('a long run from the command line shows up and opens at its end, in a narrow window too', async () => {
  const { serve, run } = await world(({ index }) =>
    index < 70 ? call('glob', { pattern: `${index}.txt` }, { text: `Step ${index}.` }) : 'The end.',
  );
  const { page, thread, click } = await visit((await serve()).link, { viewport: { width: 360, height: 640 } });
  await run('run', 'From the terminal.', ...MODEL);
  await click('Show the sessions');
  await page
    .getByRole('navigation')
    .getByRole('link', { name: /From the terminal/ })
    .click();
  await expect.poll(async () => (await page.getByText('The end.').boundingBox())?.y).toBeLessThan(640);
  expect(await thread.evaluate((element) => element.scrollWidth)).toBeLessThanOrEqual(360);
  expect(await thread.innerText()).not.toContain('Step 0.');
  await click('Show earlier steps');
  await textOf(thread).toContain('Step 0.');
});

test("commands are offered by keyboard, and attachments and a tool's image are shown", async () => {
  const files = { '.belay/commands/zoom.md': 'Zoom in on $1.', 'shot.png': PNG };
  const { serve, provider } = await world([call('read', { path: 'shot.png' }), 'A dot.'], { files });
  const { page, input, thread } = await visit((await serve()).link);
  await input.fill('/zo');
  await page.getByRole('option', { name: /zoom/ }).waitFor();
  await input.press('Tab');
  await page.locator('input[type=file]').setInputFiles([
    { name: 'dot.png', mimeType: 'image/png', buffer: PNG },
    { name: 'note.txt', mimeType: 'text/plain', buffer: Buffer.from('A note.') },
  ]);
  await input.pressSequentially('this\n');
  for (const name of ['Attached image', 'Image from read']) {
    await expect
      .poll(() => thread.getByAltText(name).evaluate((image: HTMLImageElement) => image.naturalWidth))
      .toBe(1);
  }
  expect(await thread.locator('.bubble').innerText()).toMatch(/^Zoom in on this\.\s+note\.txt/);
  expect(provider.requests[0].images).toBe(1);
});

test("a run of another process shows its stored warnings, and that it wasn't verified", async () => {
  const { serve, run } = await world(['Done.'], { files: { '.belay/agents/odd.md': '---\n[\n---\n' } });
  const [api] = await Promise.all([serve(), run('run', 'Do it.', ...MODEL, '--session', 's')]);
  const { page, thread, reaches, shoot } = await visit(api.link);
  await page.getByText('Do it.').first().click();
  await reaches('completed');
  expect(await thread.innerText()).toContain('Not verified: no check was run.');
  expect(await page.locator('p.warning').textContent()).toContain('odd.md');
  await shoot('not-verified');
});
