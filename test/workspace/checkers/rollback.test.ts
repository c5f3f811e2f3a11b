import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { createAgent, workspace } from '../../../src/index.ts';
import { scriptedModel } from '../../../src/testing/index.ts';
import { scratch } from '../../support/scratch.ts';

async function overwrite(path: string, before: string, content: string, checkers = {}) {
  const dir = scratch({ [path]: before });
  const model = scriptedModel([{ calls: [{ tool: 'write', args: { path, content } }] }, 'Done.']);
  await createAgent({ model, home: scratch(), target: workspace({ dir, checkers }) }).run('Edit.').result;
  return { file: readFileSync(join(dir, path), 'utf8'), told: model.requests[1].lastResult };
}

test.each([
  ['a.js', 'f(<a />);\n', 'f(<a />;\n', 'f(<%= a %>);\n'],
  ['a.ts', 'let a: B;\n', 'let a: ;\n', 'a |> b(%);\n'],
  ['tsconfig.json', '{} // a\n', '{ // a\n', '{"a": {{ b }}}\n'],
  ['a.yaml', 'a: !Ref b\n', 'a: [b\n', '{{- if .a }}\nb: 1\n{{- end }}\n'],
  ['a.toml', 'a = 1\n', 'a = \n', 'a = {{ b }}\n'],
  ['a.py', 'f()\n', 'f(\n', 'print "a"\n'],
])('an edit that breaks %s is rolled back, and one in a dialect is kept', async (path, sound, broken, dialect) => {
  expect(await overwrite(path, sound, broken)).toEqual({ file: sound, told: expect.stringMatching(/rolled back/i) });
  expect((await overwrite(path, sound, dialect)).file).toBe(dialect);
});

test.skipIf(process.platform === 'win32')("a user's command judges the file as it was and as it is", async () => {
  const checkers = { '*.txt': '! grep -Hn bad' };
  expect(await overwrite('a.txt', 'good\n', 'bad\n', checkers)).toEqual({
    file: 'good\n',
    told: expect.stringContaining('a.txt:1'),
  });
  expect((await overwrite('a.txt', 'bad\n', 'still bad\n', checkers)).file).toBe('still bad\n');
});
