import { spawnSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { scratch } from '../support/scratch.ts';

const check = (files: Record<string, string>) =>
  spawnSync(process.execPath, ['scripts/check-imports.mjs', scratch(files)], { encoding: 'utf8' });

test('the import check names each file that breaks a rule, with its line', () => {
  const files = {
    'core/upward.ts': "import { x } from '../policy/x.ts';",
    'core/type.ts': "type X = import('../api/x.ts').X;",
    'core/disk.ts': "import { readFileSync } from 'node:fs';",
    'core/random.ts': "import { hash, randomUUID } from 'node:crypto';",
    'policy/clock.ts': 'const now = Date.now();',
    'policy/date.ts': 'const now = new Date();',
    'policy/dice.ts': 'const roll = Math.random;',
    'policy/env.ts': 'const home = process.env.HOME;',
    'policy/timer.ts': 'setTimeout(() => {}, 1);',
    'store/sideways.ts': "const models = await import('../models/resolve.ts');",
    'runtime/face.ts': "export * from '../cli/main.ts';",
    'cli/deep.ts': "import type { X } from '../runtime/driver.ts';",
    'server/target.ts': "import '../touchdesigner/target.ts';",
    'touchdesigner/target.ts': "import '../workspace/scope.ts';",
    'api/front-end.ts': "import '../app/sessions.ts';",
    'util/domain.ts': "import '../core/state.ts';",
    'runtime/machine.ts': "import '../exec/shell.ts';",
    'workspace/spawn.ts': "import { spawn } from 'node:child_process';",
    'stray/new.ts': '',
  };
  const { status, stdout } = check(files);
  expect(status).toBe(1);
  for (const file of Object.keys(files)) expect(stdout).toContain(`${file}:1:`);
});

test('the import check passes what the layers allow', () => {
  const { status, stdout } = check({
    'core/hash.ts': "import { hash } from 'node:crypto'; // never Date.now()",
    'policy/time.ts': "import '../core/hash.ts'; const show = (ms: number) => new Date(ms);",
    'workspace/read.ts': "import '../core/schema.ts'; import 'node:fs';",
  });
  expect([status, stdout]).toEqual([0, 'The imports of 3 files point the right way.\n']);
});

test('the import check reports a cycle of values, but not one through types or an import on demand', () => {
  const files = { 'runtime/a.ts': "import { b } from './b.ts';", 'runtime/b.ts': "export { c as b } from './c.ts';" };
  const closedBy = (text: string) => check({ ...files, 'runtime/c.ts': text });
  expect(closedBy("import { a } from './a.ts';")).toMatchObject({
    status: 1,
    stdout: 'runtime/a.ts:1: a cycle of values: runtime/a.ts -> runtime/b.ts -> runtime/c.ts -> runtime/a.ts\n',
  });
  expect(closedBy("import type { A } from './a.ts';").status).toBe(0);
  expect(closedBy("const load = () => import('./a.ts');").status).toBe(0);
});
