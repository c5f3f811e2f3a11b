import { existsSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { cli, type Job, KEY } from '../support/cli.ts';
import { RUN, world } from './world.ts';

function expectRefusal(job: Job, home: string, message: string | RegExp) {
  expect(job.stderr).toMatch(message);
  expect(job.stderr).not.toMatch(/^\s+at /m);
  expect([job.code, job.stdout, existsSync(home)]).toEqual([2, '', false]);
}

test.each([
  [[...RUN, '--max-steps', 'many'], '--max-steps must be a whole number'],
  [[...RUN, '--deadline', ''], '--deadline must be a number of seconds'],
  [[...RUN, '--max-step', '3'], 'Did you mean --max-steps?'],
  [[...RUN, '--store', 'mysql://db'], '--store must be sqlite, file or a URL'],
  [[...RUN, '--target', 'spreadsheet'], '--target must be workspace'],
  [[...RUN, '--allow', 'Bash(npm test)'], "--allow must be a tool's name or TOOL:PATTERN"],
  [[...RUN, '--session', '../up'], 'is no session id'],
  [[...RUN, '--dir', 'nowhere'], 'nowhere'],
  [[...RUN, '--attach', 'gone.png'], 'gone.png'],
  [[...RUN, '--verify', `check ${KEY}`], `"verify" holds a provider's key`],
  [['sessions', '--stor=postgres://ada:secret@db/x'], "'--stor=postgres://ada@db/x'"],
  [['log', 'postgres://ada:secret@db/x'], '"postgres://ada@db/x" is no session id'],
  [['run', 'fix', 'it'], 'Put the task in quotes'],
  [['run', '- fix it'], 'Put -- before'],
  [['run', ' '], 'The task is empty'],
  [['resume', 'nobody'], 'There is no session nobody'],
  [['resume', 's1', '--approve', '--deny'], 'cannot be used with'],
  [['undo', 's1', '--to-step', '1.5'], '--to-step'],
  [['prune', '--older-than', 'soon'], '--older-than'],
  [['sesions'], 'Did you mean sessions'],
])('%j is refused with exit 2, and nothing is stored', async (args, message) => {
  const t = await world([]);
  expectRefusal(await t.run(...args), t.home, message);
});

test.each(
  [
    ['{\n  "maxStep": 3\n}', 'line 2: "maxStep" is unknown. Did you mean "maxSteps"?'],
    ['{"hooks": {\r\n"stop": ["a",\r\n7]}}', 'line 3: "hooks.stop[1]" must be a string'],
    ['{"prices": {"a/b": {\n"input": 1}}}', 'line 1: "prices.a/b.output" must be US dollars'],
    ['{"recovery": {"rules": [{"category": "auth", "message": "/(/"}]}}', 'valid /regular expression/'],
    ['{\n"yes": true\n"json": true}', 'line 3: comma expected'],
    ['{"yes": true,\n"yes": false}', 'line 2: "yes" is given twice'],
    ['[]', 'line 1: the settings must be an object'],
    [`// a " in a comment\n${'['.repeat(50_000)}`, 'line 2: it nests deeper than 200'],
    [' '.repeat(2 ** 20 + 1), 'is larger than 1 MB'],
    [Buffer.from('{"verify": "caf\xe9"}', 'latin1'), 'Save it as UTF-8'],
  ].map(([content, message]) => ({ content, message })),
)('a broken belay.json is refused: $message', async ({ content, message }) => {
  const t = await world([], { 'belay.json': content });
  const job = await t.task();
  expectRefusal(job, t.home, message as string);
  expect(job.stderr).toContain(join(t.dir, 'belay.json'));
});

test('a folder named belay.json is refused', async () => {
  const t = await world([]);
  mkdirSync(join(t.dir, 'belay.json'));
  expectRefusal(await t.task(), t.home, 'is not a regular file');
});

test('with no model and no key, the message says how to get either', async () => {
  const t = cli();
  expectRefusal(await t.run('run', 'Hello.'), t.home, /ANTHROPIC_API_KEY.*--model/s);
});

test('a task past 2 MB is refused without waiting for stdin to end', async () => {
  const t = await world([]);
  const job = t.start(['run', '-'], { stdin: null });
  job.child.stdin.write('x'.repeat(2 * 2 ** 20 + 1));
  expectRefusal(await job.done, t.home, 'larger than 2 MB');
});

test('belay alone prints its help', async () => {
  const { code, stdout } = await cli().run();
  expect([code, stdout]).toEqual([0, expect.stringMatching(/Usage: belay.*resume/s)]);
});
