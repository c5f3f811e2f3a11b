import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { basename, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { inject } from 'vitest';

const root = fileURLToPath(new URL('../..', import.meta.url));

/** The folder of belay.js, index.js and testing.js. */
export const built = (): Promise<string> => buildOnce('dist', []);

/** A program of the tests as plain JavaScript, which starts several times sooner than through tsx. */
export async function builtProgram(source: URL): Promise<string> {
  const path = fileURLToPath(source);
  const name = basename(path, '.ts');
  return join(await buildOnce(name, ['--no-config', path]), `${name}.mjs`);
}

/** The first test file that asks for a folder builds it, and the others wait. */
async function buildOnce(name: string, args: string[]): Promise<string> {
  const folder = inject('buildFolder');
  const output = join(folder, name);
  const problems = `${output}.problems`;
  // A recursive mkdir gives a path only to the caller that made the folder.
  if (mkdirSync(output, { recursive: true })) {
    const tsdown = createRequire(import.meta.url).resolve('tsdown/run');
    const command = [tsdown, ...args, '--out-dir', output, '--no-dts', '--no-clean'];
    const build = spawnSync(process.execPath, command, { cwd: root });
    writeFileSync(`${problems}.new`, build.status === 0 ? '' : `The build failed:\n${build.stdout}${build.stderr}`);
    renameSync(`${problems}.new`, problems);
  }
  while (!existsSync(problems)) await sleep(25);
  const failure = readFileSync(problems, 'utf8');
  if (failure) throw new Error(failure);
  return output;
}
