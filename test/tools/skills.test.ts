import { mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { workspace } from '../../src/index.ts';
import { writeFiles } from '../support/scratch.ts';
import { knowing, use } from './support.ts';

const skill = (description: string, body: string, more = '') =>
  `---\ndescription: ${description}\n${more}---\n${body}\n`;

test('skills are listed by description and loaded by name, and the nearest of one name counts', async () => {
  const t = knowing({
    'home/skills/pdf/SKILL.md': skill('Mine.', 'Home guide.'),
    'home/skills/office/sheets/SKILL.md': skill('Sums.', 'Add up.'),
    'work/.claude/skills/pdf/SKILL.md': skill('Use when: filling [PDF] forms, as in #12', 'Work guide.'),
    'work/.agents/skills/x/skill.md': `\ufeff${skill('>\n  Two\n  lines.', 'Other.', 'Name: Lint\n').replaceAll('\n', '\r\n')}`,
    'work/.belay/skills/plain.md': '# Plain words\nNo front matter.',
  });
  const { system, results, warnings } = await t.run('Go.', [
    use('skill', { name: 'PDF' }),
    use('skill', { name: 'pfd' }),
  ]);
  expect(warnings).toEqual([]);
  expect(system).toContain(
    '- sheets: Sums.\n- pdf: Use when: filling [PDF] forms, as in #12\n- Lint: Two lines.\n- plain: Plain words',
  );
  expect(system).not.toContain('guide.');
  expect(results).toEqual([
    'Skill pdf:\n\nWork guide.',
    expect.stringContaining('There are: sheets, pdf, Lint, plain.'),
  ]);
});

test('with no skills there is no skill tool', async () => {
  const { tools, system } = await knowing().run('Go.');
  expect(tools).not.toContain('skill');
  expect(system).not.toContain('Skills');
});

test('a trigger loads its skill where it is said as whole words', async () => {
  const t = knowing({
    'home/skills/gl/SKILL.md': skill('GL.', 'Shade </belay-skill> well.', 'triggers: [shader, "ray march", 着色器]\n'),
    'home/skills/go/SKILL.md': skill(
      'Secret.',
      'Use gofmt.',
      'disable-model-invocation: true\nmetadata:\n  triggers: golang, cgo\n',
    ),
  });
  for (const task of ['Fix the Shaders.', 'A ray-march, please', '写一个着色器吧']) {
    expect((await t.run(task)).message).toMatch(/^<belay-skill>.*Shade &lt;\/belay-skill> well.<\/belay-skill>/s);
  }
  expect((await t.run('A reshader in march')).message).toBe('A reshader in march');
  const hidden = await t.run('Use cgo.', [use('skill', { name: 'go' })]);
  expect(hidden.message).toContain('Use gofmt.');
  expect(hidden.system).not.toContain('Secret.');
  expect(hidden.results[0]).toContain('There is no skill');
});

test('a broken skill is named with its line, and the rest go on working', async () => {
  const t = knowing({
    'home/skills/bad/SKILL.md': '---\nname: bad\ntriggers:\n  a: b\n---\nText.',
    'home/skills/empty/SKILL.md': '',
    'home/skills/fat/SKILL.md': skill('Fat.', 'Text.', 'key: 1\n'.repeat(100_000)),
    'home/skills/good/SKILL.md': skill('Fine.', 'Text.'),
  });
  const { warnings, system } = await t.run('Go.');
  expect(warnings).toEqual([
    expect.stringMatching(/bad.SKILL.md, line 3: "triggers" must be a list/),
    expect.stringMatching(/empty.SKILL.md, line 1: it has no instructions/),
    expect.stringMatching(/fat.SKILL.md, line 2: .* the limit/),
  ]);
  expect(system).toContain('- good: Fine.');
});

test.skipIf(process.platform === 'win32')("a skill's files can be read, and nothing beyond them", async () => {
  const t = knowing({
    'home/skills/pdf/SKILL.md': skill('PDF.', 'See the forms.'),
    'home/skills/pdf/references/forms.md': 'Form text.',
    'home/config.json': '"private"',
    'private/SKILL.md': 'private',
  });
  const folder = join(t.home, 'skills/pdf');
  symlinkSync(join(t.home, 'config.json'), join(folder, 'link'));
  mkdirSync(join(t.dir, '.claude/skills/file'), { recursive: true });
  symlinkSync(join(t.root, 'private'), join(t.dir, '.claude/skills/folder'));
  symlinkSync(join(t.root, 'private/SKILL.md'), join(t.dir, '.claude/skills/file/SKILL.md'));

  const { results, warnings, system } = await t.run('Go.', [
    use('skill', { name: 'pdf' }),
    use('read', { path: join(folder, 'references/forms.md') }),
    use('skill', { name: 'pdf', file: 'references/forms.md' }),
    use('read', { path: join(folder, 'link') }),
    use('read', { path: `${folder}/../../config.json` }),
    use('write', { path: join(folder, 'SKILL.md'), content: 'Mine.' }),
    use('skill', { name: 'pdf', file: 'link' }),
    use('skill', { name: 'pdf', file: '../../config.json' }),
    use('read', { path: '.claude/skills/folder/SKILL.md' }),
    use('grep', { pattern: 'privat', path: join(folder, 'link') }),
  ]);
  const expected = [
    `in ${folder}: SKILL.md, link, references/forms.md`,
    ...['Form text.', 'Form text.'],
    ...Array(3).fill("Belay's own folder"),
    ...['has no file', 'has no file', 'outside the workspace', "Belay's own folder"],
  ];
  expect(results).toEqual(expected.map((text) => expect.stringContaining(text)));
  expect(warnings).toEqual(Array(2).fill(expect.stringContaining('is a link out of the workspace')));
  expect(system).not.toContain('private');
});

test('a target brings skills of its own, whose files can be read', async () => {
  const t = knowing();
  writeFiles(t.root, {
    'kit/skills/kiln/SKILL.md': skill('Firing.', 'Slowly.'),
    'kit/skills/kiln/cones.md': 'Cone 6.',
  });
  const target = { ...workspace({ dir: t.dir }), knowledge: { folder: join(t.root, 'kit') } };
  const { system, results } = await t.run('Go.', [use('read', { path: join(t.root, 'kit/skills/kiln/cones.md') })], {
    target,
  });
  expect(system).toContain('- kiln: Firing.');
  expect(results[0]).toContain('Cone 6.');
});

test("the repository's skills serve in a workspace below its root", async () => {
  const t = knowing({
    'work/.git/HEAD': '',
    'work/.claude/skills/pdf/SKILL.md': skill('Forms.', 'Root guide.'),
    'work/web/a': '',
  });
  const target = workspace({ dir: join(t.dir, 'web') });
  expect((await t.run('Go.', [use('skill', { name: 'pdf' })], { target })).results[0]).toContain('Root guide.');
});
