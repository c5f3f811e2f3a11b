import { once } from 'node:events';
import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { KEY } from '../../support/cli.ts';
import { call, refusal } from '../../support/provider.ts';
import { chunk, DONE } from '../../support/provider-replies.ts';
import { hasTerminal, shell } from '../world.ts';
import { CTRL_C, chatWorld, ENTER, gate, pasted, TAB, UP } from './terminal.ts';

const MARKDOWN = `# Plan

Some **bold** words and a [link](http://example.invalid/a), in a sentence that is longer than the window.

1. first
2. second
   - inner

\`\`\`js
const a = 1 < 2;
\`\`\`

| Name | Size |
|---|--:|
| 語語 | 12 |

| Name | Remark |
|---|---|
| wide | a remark that no narrow window has room for |

pkg/__init__.py, 2*3*4

src/**/*.ts and test/**/*.js

C:\\Users\\me\\.ssh\\_x

| Code |
|---|
| a || b |

The end.`;

const RENDERED = `
  Plan

  Some bold words and a link
  (http://example.invalid/a), in a
  sentence that is longer than the
  window.

  1. first
  2. second
     • inner

    const a = 1 < 2;

  Name  Size
  ────  ────
  語語    12

  Name: wide
  Remark: a remark that no narrow
  window has room for

  pkg/__init__.py, 2*3*4

  src/**/*.ts and test/**/*.js

  C:\\Users\\me\\.ssh\\_x

  | Code |
  |---|
  | a || b |

  The end.
`;

test('without a terminal, belay prints help and belay chat says what to use', async () => {
  const t = await chatWorld([]);
  const [bare, chat] = await Promise.all([t.run(), t.run('chat')]);
  expect(bare).toMatchObject({ code: 0, stdout: expect.stringContaining('Usage: belay') });
  expect(chat).toMatchObject({ code: 2, stderr: expect.stringContaining('needs a terminal') });
});

describe.skipIf(!hasTerminal)('a conversation', () => {
  test('attachments and the warnings of the settings wait for the first message that starts a run', async () => {
    const t = await chatWorld(['Seen.'], { '.mcp.json': '{"mcpServers": ' });
    const chat = t.open(['--model', 'openai/main', '--session', 's', '--attach', 'late.txt']);
    await chat.send('Look.', 'late.txt');
    writeFileSync(join(t.dir, 'late.txt'), 'worth the wait');
    await chat.send('Look again.', 'Completed');
    await chat.leave();
    expect(t.requests[0].source).toContain('worth the wait');
    expect((await t.run('log', 's', '--json')).stdout).toContain('.mcp.json');
    expect(chat.screen()).toMatch(/Seen\..*1 warning/s);
  });

  test('bare belay suggests a start, renders Markdown to a narrow window, and restores the terminal', async () => {
    const t = await chatWorld([MARKDOWN, 'Again.']);
    const chat = t.open([], { columns: 40 });
    await chat.shows('Give me a tour of this project.');
    expect(chat.terminal.modes.bracketedPasteMode).toBe(true);
    chat.type(TAB + ENTER);
    await chat.shows('Completed');
    expect(t.said(0)).toContain('Give me a tour of this project.');
    expect(chat.screen()).toContain(RENDERED);
    expect(chat.screen()).not.toContain('Try one');
    await chat.send('More.', 'Completed');
    expect(t.requests[1].source).toContain('The end.');
    expect(chat.lines().filter((row) => row?.isWrapped)).toEqual([]);
    await chat.leave();
    expect(chat.terminal.modes).toMatchObject({ bracketedPasteMode: false, wraparoundMode: true });
    expect(t.read('../modes')).toMatch(/ icanon .* echo /s);
  });

  test('a reply that comes a few characters at a time, or is very long, is shown whole and once', async () => {
    const code = Array.from({ length: 900 }, (_, at) => `line_${at} = **${at}**;`);
    const pieces = (text: string) => (text.match(/.{1,3}/gs) ?? []).map((content) => chunk({ content }));
    const stream = (text: string) => ({
      frames: [...pieces(text), chunk({}, 'stop'), DONE],
      splitAt: Array.from({ length: 300 }, (_, at) => ((at * text.length) / 13) | 0),
    });
    const t = await chatWorld([stream(MARKDOWN), stream(`\`\`\`\n${code.join('\n')}\n\`\`\`\nAfter **it**.`)]);
    const chat = t.open(undefined, { columns: 40, rows: 14 });
    await chat.send('Go.', 'Completed');
    await chat.send('Code.', 'Completed');
    expect(chat.screen()).toContain(`› Go.\n${RENDERED}\n✓`);
    expect(chat.screen()).toContain(`› Code.\n\n${code.map((row) => `    ${row}`).join('\n')}\n\n  After it.\n`);
  });

  test('a retried stream replaces its partial text, and voids what had left the panel', async () => {
    const replies = ['Wrong start', 'Settled block.\n\nOpen block\nwith a tail', 'The right answer.'];
    // Each stream stays open until the test has seen it on the screen.
    const streams: ServerResponse[] = [];
    const frame = (data: object) => `data: ${JSON.stringify(data)}\n\n`;
    const server = createServer((request, response) => {
      request.resume();
      response.writeHead(200, { 'content-type': 'text/event-stream' });
      response.write(frame(chunk({ content: replies[streams.push(response) - 1] })));
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => server.close().closeAllConnections());
    const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`;
    const chat = (await chatWorld([])).open(['--model', 'openai/main', '--base-url', url]);
    await chat.send('Go.', 'Wrong start');
    streams[0].destroy();
    await chat.shows('with a tail');
    streams[1].destroy();
    await chat.shows('The right answer.');
    streams[2].end(frame(chunk({}, 'stop')) + DONE);
    await chat.shows('Completed');
    expect(chat.screen()).not.toMatch(/Wrong start|Open block/);
    expect(chat.screen()).toMatch(
      /Settled block\.\n\n✗ The reply above broke off, and is discarded.*The right answer/s,
    );
  });

  test('a window that narrows in mid-reply loses nothing, and a paste past the limit is refused', async () => {
    const rest = gate();
    const text = `Kept one.\n\nKept two.\n\n${'word '.repeat(30)}\n${'more '.repeat(120)}`;
    const t = await chatWorld([{ text, interrupt: rest.wait }]);
    const chat = t.open();
    await chat.send('Go.', 'more more');
    chat.resize(40);
    chat.type('abc');
    await chat.shows(`\n${'─'.repeat(39)}\n› abc`);
    rest.open();
    await chat.shows('Completed');
    expect(chat.screen()).toMatch(/› Go\.\s+Kept one\.\s+Kept two\./);
    chat.type(pasted('a line of twenty 語\n'.repeat(110_000)));
    await chat.shows('110001 lines');
    chat.type(ENTER);
    await chat.shows('error: The task');
    expect(t.requests.length).toBe(1);
  });

  test('hostile text from a model or a tool stays text', async () => {
    const hostile = 'a\x1b]0;hijack\x07b\x1b[2J\x1b[?2004lc\x9b31m\u202ed';
    const reply = `${hostile}\n\n&#27;[2J <b>x</b>\n\n? Allow it?\n\n${'>'.repeat(3000)} deep`;
    const t = await chatWorld([shell('cat evil.txt'), reply], { 'evil.txt': `tool ${hostile}` });
    const chat = t.open(['--model', 'openai/main', '--yes']);
    await chat.send('Go.', 'Completed');
    expect(chat.screen()).toMatch(/tool abc.*\n {2}abcd\n\n {2}&#27;\[2J <b>x<\/b>\n\n {2}\? Allow it\?/s);
    for (const control of ['\x1b]', '\x1b[2J', '\x1b[?2004l', '\x9b', '\u202e'])
      expect(chat.job.stdout).not.toContain(control);
  });

  test('a paste is one message, marked or not, and the history is private and holds no key', async () => {
    const t = await chatWorld(() => 'Done.');
    const chat = t.open();
    await chat.drafts('');
    chat.type(pasted('one\r\n\ttwo\x03\rthree\r'));
    await chat.shows('4 lines');
    expect(t.requests).toEqual([]);
    chat.type(ENTER);
    await chat.shows('Completed');
    expect(t.said(0)).toContain('one\n\ttwo\nthree');
    chat.type('four\rfive\r');
    await chat.shows('3 lines');
    chat.type(ENTER);
    await chat.shows('Completed', 2);
    expect(t.said(1)).toContain('four\nfive');
    await chat.send(`Use ${KEY} please`, 'Completed');
    await chat.send('sk-other-abcdefghijklmnopqrstuvwxyz', 'looks like an API key');
    await chat.send('x👩‍👩‍👧\x7fbc\x01\x04a\x05 junk\x17d', 'Completed');
    expect(t.said(3)).toContain('abc d');
    await chat.leave();
    const file = join(t.home, 'history.jsonl');
    expect(statSync(file).mode & 0o777).toBe(0o600);
    expect(readFileSync(file, 'utf8') + chat.screen()).not.toMatch(/\bsk-/);

    const next = t.open();
    await next.drafts('');
    next.type(UP.repeat(3));
    await next.drafts('Use [redacted key] please');
  });

  test('a message behind /new is queued in view, and Ctrl-C stops the run and hands it back', async () => {
    const t = await chatWorld([{ text: 'Half of an answer.', interrupt: 'stall' }, 'Resumed.']);
    const chat = t.open();
    await chat.send(`One${ENTER}`, 'Half of');
    await chat.send('/new', 'queued: /new');
    await chat.send(`Two${ENTER}`, 'queued: Two');
    expect(chat.count('queued:')).toBe(2);
    chat.type(CTRL_C);
    await chat.shows('Stopped');
    await chat.drafts('Two');
    chat.type(CTRL_C);
    await chat.send('/resume', 'Resumed.');
    expect(t.requests[1].source).not.toContain('Two');
  });

  test('typed-ahead text never answers an approval or a question', async () => {
    const reply = gate();
    const t = await chatWorld([
      () => reply.wait().then(() => shell('echo one >> log')),
      call('write', { path: 'a.txt', content: 'a\n' }),
      shell('echo two >> log'),
      call('ask_user', { question: 'Which one?', choices: ['red', 'blue'] }),
      'Done.',
    ]);
    const chat = t.open();
    await chat.send('Go.', 'waiting for');
    await chat.send('yes', 'Sent.');
    chat.type('y');
    await chat.drafts('y');
    reply.open();
    await chat.shows('Allow it?');
    expect(chat.screen()).toContain('$ echo one >> log');
    chat.type(ENTER + ENTER);
    await chat.shows('typed before the question came');
    expect(t.read('log')).toBeUndefined();
    await chat.send(`y${ENTER}`, '$ echo two');
    await chat.shows('Allow it?', 2);
    await chat.send('n', 'Your answer:');
    await chat.send('/cost', 'queued: /cost');
    await chat.send('2', 'This session:');
    expect([t.read('log'), t.requests[4].lastResult]).toEqual(['one\n', expect.stringContaining('blue')]);
  });

  test('Ctrl-C at an approval runs nothing, and a failure or a pause leaves the chat open', async () => {
    const t = await chatWorld([shell('echo ran >> log'), refusal(401, 'Bad key'), 'Back again.']);
    const chat = t.open();
    await chat.send('Go.', 'Allow it?');
    chat.type(CTRL_C);
    await chat.shows('Stopped');
    await chat.send('Something else.', 'Paused');
    expect(chat.screen()).toMatch(/Bad key.*\/key.*\/resume/s);
    await chat.send('/resume', 'Back again.');
    expect(t.read('log')).toBeUndefined();
  });

  test('SIGTERM stops the run and restores the terminal', async () => {
    const t = await chatWorld([{ text: 'Half of an answer.', interrupt: 'stall' }]);
    const chat = t.open();
    await chat.send('Go.', 'Half of');
    chat.signal('SIGTERM');
    await chat.shows('exit 143');
    await chat.job.done;
    expect(chat.terminal.modes.bracketedPasteMode).toBe(false);
    expect(t.read('../modes')).toMatch(/ icanon .* echo /s);
  });
});
