import { mkdirSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { cli } from '../support/cli.ts';

test('the demo plays its whole story in the sandbox, and leaves nothing behind', async () => {
  const t = cli({});
  const temp = join(t.root, 'temp folder');
  mkdirSync(temp);
  const { code, stdout, stderr } = await t.start(['demo'], { env: { TMPDIR: temp } }).done;

  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  expect(stdout).toMatch(/shell \(sandbox\) cat ~\/\.ssh\/key\n.*No such file/);
  expect(stdout).toContain('shell (sandbox) (interrupted) node bump.js');
  expect(stdout).toContain('Rewound cart to step 5');
  expect(stdout).not.toMatch(/No (sandbox|worktree) here/);
  expect(readdirSync(temp)).toEqual([]);
});
