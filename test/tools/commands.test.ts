import { expect, test } from 'vitest';
import { capabilitiesOf } from '../../src/tools/capabilities.ts';
import { loadCommands } from '../../src/tools/commands.ts';
import { world } from '../cli/world.ts';
import { call } from '../support/provider.ts';
import { scratch, writeFiles } from '../support/scratch.ts';

async function commanding(files = {}) {
  const t = await world(() => 'Done.', files);
  const send = (task: string) => t.run('run', task, '--model', 'openai/main');
  const sent = async (task: string) => (await send(task)) && t.requests.at(-1)?.messages[0]?.text;
  return { ...t, send, sent };
}

test("belay run expands the shipped commands, and the workspace's over the user's", async () => {
  const t = await commanding({
    '.belay/commands/Fix.MD': '\ufeff---\r\nargument-hint: [a] [b]\r\n---\r\nFix $1 in $2.\r\n',
  });
  writeFiles(t.home, { 'commands/fix.md': 'Mine.' });
  expect(await t.sent('/FIX "the bug" a.js')).toBe('Fix the bug in a.js.');
  expect(await t.sent('/explain src/a.js')).toMatch(/^Explain the subject.*Subject: src\/a.js$/s);
});

test('an unknown command is refused, a broken one is named, and a path stays a task', async () => {
  const t = await commanding({ '.claude/commands/bad.md': '---\ndescription: a\ndescription: b\n---\nText.' });
  const job = await t.send('/explian this');
  expect([job.code, t.requests.length]).toEqual([2, 0]);
  expect(job.stderr).toContain('There is no command /explian. There are: /check, /explain, /tour.');
  expect(job.stderr).toContain('bad.md, line 3:');
  expect(await t.sent('/etc/hosts is wrong')).toBe('/etc/hosts is wrong');
  if (process.platform !== 'win32') expect(await t.sent('/tmp is full')).toBe('/tmp is full');
});

test.each([
  ['A $ARGUMENTS, $1.', "$1 $& it's", "A $1 $& it's, $1."],
  ['$2 before $1', "'a b' c d", 'c before a b\n\nd'],
  ['Costs $10, $1.50 or \\$1.', 'a\nb', 'Costs $10, $1.50 or $1.\n\na\nb'],
  ['[$1]', '', '[]'],
  ['Fix $1', 'a if x:\n  y', 'Fix a\n\nif x:\n  y'],
])('the prompt %j takes the arguments %j as text', async (prompt, args, expected) => {
  const commands = await loadCommands({ home: scratch({ 'commands/a.md': prompt }), warn: expect.fail });
  expect(commands[0]?.expand(args)).toBe(expected);
});

test('the capability index speaks only of tools that are loaded', async () => {
  const t = await world([call('capabilities'), 'Done.']);
  expect((await t.task('--deny-tool', 'shell', '--deny-tool', 'agent')).code).toBe(0);
  const titles = t.requests[1]?.lastResult.match(/^[\w ]+(?=:)/gm);
  expect(titles).toEqual(['Explore', 'Build', 'Review', 'Look up', 'Remember']);
});

test("a target's groups come first, and tools of no group are named last", () => {
  const group = { summary: 'Pots.', examples: ['Fire it.', 'Cool it.'] };
  const capabilities = [
    { ...group, title: 'Fire', needs: ['kiln_fire'] },
    { ...group, title: 'Glaze', needs: ['kiln_glaze'] },
  ];
  const tools = ['shell', 'kiln_fire', 'kiln_door', 'mail_send'].map((name) => ({ name }));
  expect(capabilitiesOf(tools, { capabilities })).toMatchObject([
    { title: 'Fire' },
    { title: 'Diagnose' },
    { title: 'Reach', summary: 'Use connected tools: mail_send.' },
  ]);
});

test('a command in a subfolder is called by both names, and loose front matter does no harm', async () => {
  const loose = 'argument-hint: "<a>" or "<b>"\nallowed-tools: [Bash(git:*), Read\nglobs: *.ts\nmodel: a\nmodel: b';
  const t = await commanding({
    '.claude/commands/DB/test data/seed.md': `---\n${loose}\n---\nFill $1.`,
    '.claude/skills/weigh/SKILL.md': `---\n${loose}\ndescription: "Weigh" two: fairly\nauthor: @me\n---\nText.`,
  });
  expect(await t.sent('/db:test-data:seed users')).toBe('Fill users.');
  expect(t.requests[0].source).toContain('weigh: \\"Weigh\\" two: fairly');
});
