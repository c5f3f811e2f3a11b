// One whole task on each later Node. It uses what differs most between them: the native modules, fetch and signals.
import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { expect, test } from 'vitest';
import { BELAY, cli, startProgram, until } from '../support/cli.ts';
import { call, startProvider } from '../support/provider.ts';
import { scratch } from '../support/scratch.ts';

/** The package that npm's `node` package installs for this system. */
const NODE = `node-${process.platform === 'darwin' && process.arch === 'arm64' ? 'bin-' : ''}${process.platform}-${process.arch}`;
const SUM = 'exports.sum = 2 - 3;\n';

/** Unpacks only the program, since the package also has thousands of header files. */
function installNode(major: number): string {
  const cwd = scratch();
  execFileSync('npm', ['pack', '--loglevel=error', `${NODE}@${major}`], { cwd });
  execFileSync('tar', ['-xzf', readdirSync(cwd)[0], 'package/bin/node'], { cwd });
  return join(cwd, 'package', 'bin');
}

test.each([22, 24])('on Node %i, a task is rolled back, killed, resumed, verified and undone', async (major) => {
  const bin = installNode(major);
  const provider = await startProvider([
    call('grep', { pattern: 'sum' }),
    call('read', { path: 'sum.js' }),
    call('edit', { path: 'sum.js', old_string: '- 3', new_string: '+' }),
    call('edit', { path: 'sum.js', old_string: '- 3', new_string: '+ 3' }),
    call('shell', { command: 'node --version > version.txt; touch ../began; sleep 60' }),
    'The sum is fixed.',
  ]);
  const { root, dir, env } = cli({
    url: provider.url,
    files: { 'sum.js': SUM },
    env: { PATH: bin + delimiter + process.env.PATH },
  });
  const belay = (...args: string[]) => startProgram(join(bin, 'node'), [BELAY, ...args, '--json'], { cwd: dir, env });
  const read = (name: string) => readFileSync(join(dir, name), 'utf8');

  const verify = `node -e "process.exit(require('./sum.js').sum - 5)"`;
  const first = belay('run', 'Fix the sum.', '--model', 'openai/main', '--session', 's', '--yes', '--verify', verify);
  await until('the command', () => existsSync(join(root, 'began')) || first.code !== undefined);
  await first.kill();
  const second = await belay('resume', 's').done;

  expect(first.stderr + second.stderr, "Node's own warnings").not.toContain('(node:');
  expect(second.json().at(-1), first.stderr + second.stderr).toMatchObject({ outcome: 'completed', verified: true });
  expect(provider.requests[1].lastResult).toContain('sum.js');
  expect(provider.requests[3].lastResult).toMatch(/rolled back/i);
  expect(read('version.txt')).toMatch(`v${major}.`);

  expect((await belay('undo', 's', '--yes').done).code).toBe(0);
  expect([readdirSync(dir), read('sum.js')]).toEqual([['sum.js'], SUM]);
});
