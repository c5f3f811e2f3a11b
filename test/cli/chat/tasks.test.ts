import { describe, expect, test } from 'vitest';
import { withAgent } from '../../other-agents/support.ts';
import { call, refusal, silence } from '../../support/provider.ts';
import { hasTerminal, write } from '../world.ts';
import { chatWorld, ENTER, ESC, TAB } from './terminal.ts';

const YES = ['--model', 'openai/main', '--yes'];

describe.skipIf(!hasTerminal)("the chat's tasks", () => {
  test('each is reviewed, undone and redone after "thanks", and a step is rewound to or forked from', async () => {
    const t = await chatWorld([
      ...[write('a.txt', 'a\n'), 'Wrote a.', write('b.txt', 'b\n'), write('c.txt', 'c\n'), 'Wrote more.', 'Welcome.'],
      ...[write('d.txt', 'd\n'), 'Forked work.'],
    ]);
    const files = () => ['a', 'b', 'c', 'd'].filter((name) => t.read(`${name}.txt`)).join('');
    const chat = t.open();
    for (const task of ['First.', 'Second.', 'Thanks.']) await chat.send(task, 'Completed');
    await chat.send('/diff 1', '+++ b/a.txt');
    expect(chat.screen().split('/diff 1')[1]).not.toContain('b.txt');
    await chat.send('/undo', 'Reverted 2 files');
    await chat.send('/undo', 'Reverted 1 file');
    await chat.send('/redo', 'Brought back');
    await chat.send('/tasks', '/undo N');
    expect(chat.screen()).toMatch(/1 +1 file +First\.\n +2 +2 files, undone +Second\.\n +3 +nothing +Thanks\./);
    expect(files()).toBe('a');
    await chat.send('/redo', 'Brought back');
    await chat.send('/undo 1', 'Reverted 3 files');
    await chat.send('/redo', 'Brought back');
    await chat.send('/undo 9', 'There is no task 9');

    await chat.send('/rewind', '2.1  write b.txt');
    await chat.send('/rewind 2.7', 'There is no step 2.7');
    await chat.send('/rewind 2.1', 'Rewound');
    expect(files()).toBe('ab');
    await chat.send('/rewind back', 'Returned');
    await chat.send('/fork 1.2', 'goes back');
    await chat.send('Otherwise.', 'Forked work.');
    expect(t.requests[6].source).toContain('Wrote a.');
    expect(t.requests[6].source).not.toContain('Second.');
    await chat.send('!echo *.txt', 'a.txt d.txt');
    expect(files()).toBe('abc');
    await chat.leave();
    await t.open(['--continue']).shows('Forked work.');
  });

  test('plan mode denies every change under --yes, in subagents and after a resume too', async () => {
    const changes = [
      { tool: 'write', args: { path: 'a.txt', content: 'new\n' } },
      { tool: 'shell', args: { command: 'touch made' } },
      { tool: 'delete', args: { path: 'a.txt' } },
      { tool: 'read', args: { path: 'a.txt' } },
    ];
    let isBroken = false;
    const t = await chatWorld(
      ({ messages, source }) => {
        if (isBroken) return refusal(400, 'Not now');
        const said = messages
          .filter(({ role }) => role === 'user')
          .map(({ text }) => text)
          .join();
        if (said.includes('Do it.')) return source.includes('done.txt') ? 'Did it.' : write('done.txt', 'x');
        if (!source.includes('this call was not run')) return { calls: changes };
        return said.includes('Help.') || source.includes('Help.')
          ? 'The plan.'
          : call('agent', { name: 'aide', prompt: 'Help.' });
      },
      { 'a.txt': 'old words\n' },
    );
    const chat = t.open([...YES, '--verify', 'touch checked']);
    isBroken = true;
    await chat.send('Start.', 'Failed');
    isBroken = false;
    await chat.send('/plan', 'plan mode: read-only');
    await chat.send('/resume', 'Completed');
    expect([chat.count('(denied)'), chat.count('[aide] write (denied)')]).toEqual([6, 1]);
    expect(t.requests[2].source).toMatch(/Plan mode is on: only tools that read.*old words/);
    expect(['a.txt', 'made', 'checked'].map(t.read)).toEqual(['old words\n', undefined, undefined]);
    await chat.send('/plan', 'Plan mode is off');
    await chat.send('Do it.', 'Completed');
    expect(['done.txt', 'checked'].map(t.read)).toEqual(['x', '']);
  });

  test('@ completes files, ! runs a command for the next message, and /compact shrinks what /context shows', async () => {
    const files = {
      'docs/My Notes.md': 'word '.repeat(3000).replace(/(.{100})/g, '$1\n'),
      '.gitignore': 'notes.log',
      'notes.log': '',
    };
    const t = await chatWorld(
      [
        call('read', { path: 'docs/My Notes.md' }),
        'It takes 5~10 or **maybe** 20~30 days.',
        silence,
        'Notes were read.',
        'Again.',
      ],
      files,
    );
    const chat = t.open([...YES, '--continue']);
    await chat.shows('no session to continue');
    await chat.send('!echo one$((1+1)); exit 3', 'Exit code 3');
    await chat.send('!echo wait$((1+1)); sleep 600', 'wait2');
    chat.type(ESC);
    await chat.shows('Stopped.');
    chat.type('See @notes');
    await chat.shows('docs/My Notes.md');
    expect(chat.screen()).not.toContain('notes.log');
    chat.type(`${TAB}now${ENTER}`);
    await chat.shows('Completed');
    expect(t.said(0)).toMatch(/See @"docs\/My Notes.md" now\n.*one2\nExit code 3/s);
    expect(chat.screen()).toContain('It takes 5~10 or maybe 20~30 days.');

    await chat.send('/context', 'Conversation');
    await chat.send('/compact', 'Summarising');
    await t.provider.request(2);
    chat.type(ESC);
    await chat.shows('The conversation is as it was.');
    await chat.send('/compact', 'The context went from');
    await chat.send('/context', 'Summary');
    const [before, after] = [...chat.screen().matchAll(/About ([\d.]+)k of/g)].map(([, size]) => Number(size));
    expect(before - after).toBeGreaterThan(3);
    await chat.send('More.', 'Again.');
    expect(t.requests[4].source).toMatch(/Notes were read\..*It takes 5~10.*More\./);
    expect(t.requests[4].source).not.toContain('word word');
    expect(t.said(4)).not.toContain('one2');
  });

  test('a session of another agent goes on with that agent, which keeps its own context', async () => {
    const t = await chatWorld([]);
    const { command } = withAgent({ turns: [[{ say: 'First.' }], [{ say: 'Second.' }]] });
    await t.run('run', 'Go.', '--agent', command);
    const chat = t.open(['--continue']);
    await chat.send('More.', 'Second.');
    await chat.send('/context', 'keeps its own context');
  });

  test('the reason for a denial reaches another agent', async () => {
    const t = await chatWorld([]);
    const other = withAgent({ turns: [[{ ask: 'npm install' }], [{ say: 'With pnpm, then.' }]] });
    const chat = t.open(['--agent', other.command]);
    await chat.send('Go.', 'Allow it?');
    await chat.send('n use pnpm', 'With pnpm, then.');
    expect(other.prompts()[1]).toContain('use pnpm');
  });

  test('a number that is one of the choices is the answer', async () => {
    const t = await chatWorld([call('ask_user', { question: 'Workers?', choices: ['2', '4', '8'] }), 'Done.']);
    const chat = t.open();
    await chat.send('Go.', 'Your answer');
    await chat.send('2', 'Completed');
    expect(t.requests[1].lastResult).toMatch(/: 2$/);
  });

  test("after a bad key, another provider's key is used", async () => {
    const t = await chatWorld([refusal(401, 'Bad key'), 'Hello.']);
    const chat = t.open([], { env: { OPENAI_API_KEY: undefined } });
    await chat.send('Hi.', 'Paused');
    await chat.send('/key', 'Paste an API key');
    await chat.send('good-0123456789-secret', 'Whose key is it?');
    await chat.send('openai', 'The model is now openai/');
    await chat.send('/resume', 'Completed');
    expect(t.requests.map(({ wire }) => wire === 'anthropic')).toEqual([true, false]);
    expect(t.requests[1].key).toBe('good-0123456789-secret');
  });
});
