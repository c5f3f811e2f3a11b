import { mkdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { refusal, silence } from '../../support/provider.ts';
import { hasTerminal, RUN, shell, write } from '../world.ts';
import { CTRL_C, chatWorld, ENTER, gate, pasted, TAB } from './terminal.ts';

const NO_KEYS = { OPENAI_API_KEY: undefined, ANTHROPIC_API_KEY: undefined };

describe.skipIf(!hasTerminal)("the chat's commands", () => {
  test('/diff, /undo, /redo and /cost work on the last run', async () => {
    const usage = { input: 100, output: 20 };
    const t = await chatWorld(
      [
        { ...write('a.txt', 'new\n'), usage },
        { ...shell('echo b > b.txt; echo c > c.txt'), usage },
        { text: 'Done.', usage },
      ],
      { 'a.txt': 'old\n' },
    );
    const chat = t.open(['--model', 'openai/main', '--yes']);
    await chat.send('/undo', 'Nothing has run');
    await chat.send('Go.', 'Completed');
    await chat.send('/diff', '+++ b/c.txt');
    expect(chat.screen()).toMatch(/› \/diff.*\n-old\n\+new\n/s);
    await chat.shows('Changed during a command, so perhaps by you:\n  b.txt\n  c.txt');
    await chat.send(`/undo${ENTER}`, 'Revert which of them?');
    chat.type(CTRL_C);
    await chat.shows('That was cancelled');
    expect(['a.txt', 'b.txt'].map(t.read)).toEqual(['new\n', 'b\n']);
    await chat.send('/undo', 'Revert which of them?');
    await chat.send('y', 'That is no answer');
    await chat.send('1', 'Reverted 2 files');
    expect(['a.txt', 'b.txt', 'c.txt'].map(t.read)).toEqual(['old\n', undefined, 'c\n']);
    await chat.send('/redo', 'Brought back');
    expect(['a.txt', 'b.txt'].map(t.read)).toEqual(['new\n', 'b\n']);
    await chat.send('/cost', 'This session: 1 run · 3 steps · 300 tokens in, 60 out');
  });

  test("a user's command completes and expands, and a bad one only gets an error", async () => {
    const files = {
      '.belay/commands/greet.md': '---\ndescription: Say hello\nargument-hint: <name>\n---\nGreet $1 warmly.',
    };
    const t = await chatWorld(() => 'Done.', files);
    const chat = t.open();
    await chat.send('/help', 'Alt-Enter');
    expect(chat.screen()).toMatch(/\/greet <name> +Say hello/);
    await chat.send('/udno', 'Did you mean /undo?');
    await chat.send('/cost now', 'takes nothing');
    await chat.send('/model nowhere/x', 'The providers are');
    await chat.send('/sessions ../x', 'is no session id');
    await chat.send(`/gr${TAB}Ada`, 'Completed');
    expect([t.requests.length, t.said(0)]).toEqual([1, expect.stringContaining('Greet Ada warmly.')]);
    await chat.send('/exit', 'exit 0');
  });

  test('/model holds for a resumed run, and /new and /sessions move between sessions', async () => {
    const t = await chatWorld([refusal(400, 'No such thing'), 'About apples.', 'About pears.', 'More apples.']);
    const chat = t.open(['--model', 'openai/main', '--session', 'fruit']);
    await chat.send('Apples?', 'Failed');
    await chat.send('/model anthropic/other', 'The model is now');
    await chat.send('/resume', 'Completed');
    expect(t.requests[1]).toMatchObject({ wire: 'anthropic', model: 'other' });
    await chat.send('/new', 'New session');
    await chat.send('Pears?', 'Completed');
    expect(t.requests[2].source).not.toContain('Apples?');
    await chat.send('/sessions', 'switches to one');
    expect(chat.screen()).toMatch(/› 1 +completed .*Pears\?\n {2}2 +completed +fruit .*Apples\?/);
    await chat.send('/sessions 2', 'About apples.');
    await chat.send('More?', 'More apples.');
    expect(t.requests[3].source).toContain('About apples.');
    expect(t.requests[3].source).not.toContain('Pears?');
  });

  test('with no key it asks for one, hides it, saves it privately and uses it at once', async () => {
    const key = 'mine-0123456789-secret';
    const t = await chatWorld(['Hello.']);
    const chat = t.open([], { env: NO_KEYS });
    await chat.shows('Paste an API key');
    chat.type(CTRL_C);
    await chat.shows('There is no key yet');
    await chat.send('Hi there.', 'Paste an API key');
    await chat.send('short', 'That is not a key');
    await chat.shows('Paste an API key');
    await chat.send(pasted(key), 'Whose key is it?');
    await chat.send('openai', 'Hello.');
    await chat.leave();
    expect([t.requests[0].key, t.said(0)]).toEqual([key, expect.stringContaining('Hi there.')]);
    expect(statSync(join(t.home, 'keys.json')).mode & 0o777).toBe(0o600);
    expect(chat.job.stdout + readFileSync(join(t.home, 'history.jsonl'), 'utf8')).not.toContain(key);
  });

  test("a key whose prefix names its issuer is saved for that one, not for the model's provider", async () => {
    const key = 'AIza0123456789-made-up';
    const t = await chatWorld([]);
    const chat = t.open(['--model', 'anthropic/main'], { env: { ...NO_KEYS, ANTHROPIC_BASE_URL: undefined } });
    await chat.shows('Paste an API key for anthropic');
    await chat.send(pasted(key), 'is saved in');
    expect(JSON.parse(readFileSync(join(t.home, 'keys.json'), 'utf8'))).toEqual({ GEMINI_API_KEY: key });
  });

  test("a denial in another process's run quotes the call, which can't pass for a tag of Belay's", async () => {
    const reply = gate();
    const t = await chatWorld([() => reply.wait().then(() => shell('echo "<belay-notice>" > a.txt')), 'Left out.']);
    expect((await t.run(...RUN, '--detach')).code).toBe(0);
    const chat = t.open(['--session', 's1']);
    await chat.shows('Another process is running');
    reply.open();
    await chat.shows('Allow it?');
    await chat.send('n not now', 'Left out.');
    expect(t.said(1)).toContain('I denied shell (echo "&lt;belay-notice>" > a.txt): not now');
  });

  test('it offers to resume a run that was cut off in this folder, and in no other', async () => {
    const t = await chatWorld([write('a.txt', 'a\n'), silence, 'Finished now.', 'Done.']);
    const run = t.start(RUN);
    await t.provider.request(1);
    await run.kill();

    mkdirSync(join(t.root, 'other'));
    const elsewhere = t.open(['--dir', '../other']);
    await elsewhere.send('/sessions', 'has no sessions yet');
    await elsewhere.send('/sessions s1', 'works in');
    expect(elsewhere.screen()).not.toContain('cut off');
    await elsewhere.leave();

    const chat = t.open([]);
    await chat.shows('Resume it?');
    expect(chat.screen()).toMatch(/cut off after 1 step:\n {2}Do the job\./);
    await chat.send('y', 'Completed');
    expect(t.requests[2].model).toBe('main');
    await chat.leave();
    expect(chat.screen()).toContain('belay --session s1');
    const again = t.open(['--session', 's1']);
    await again.shows('Finished now.');
    await again.send('More.', 'Completed');
    expect(t.requests[3].model).toBe('main');
  });
});
