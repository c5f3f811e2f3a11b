// `npm run test:agents`: installs two real agents into a temporary folder, and runs the checks in a network namespace
// that has only loopback, since both agents look for updates and for hosted models. It needs Linux, `unshare` and `ip`.
// AGENTS_DIR keeps the installation for the next time. Further arguments go to Vitest.
import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';

// pi needs Node 22.
const PACKAGES = ['opencode-ai@1.19.5', 'pi-acp@0.0.34', '@earendil-works/pi-coding-agent@1.11.0', 'node@22.24.0'];
const OFFLINE = ['--map-root-user', '--net', 'sh', '-c', 'ip link set lo up && exec "$@"', 'sh'];

function run(program, args, options) {
  const { status, error } = spawnSync(program, args, { stdio: 'inherit', ...options });
  if (status !== 0) throw new Error(`This failed: ${[program, ...args].join(' ')}\n${error?.message ?? ''}`);
}

const kept = process.env.AGENTS_DIR;
const folder = kept ? resolve(kept) : mkdtempSync(join(tmpdir(), 'belay-agents-'));
const bin = join(folder, 'node_modules', '.bin');
try {
  run('unshare', [...OFFLINE, 'true']);
  if (!existsSync(join(bin, 'opencode'))) {
    mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, 'package.json'), '{"private": true}');
    run('npm', ['install', '--prefix', folder, '--no-audit', '--no-fund', '--loglevel=error', ...PACKAGES]);
  }
  const vitest = ['node_modules/vitest/vitest.mjs', 'run', '--config', 'test/other-agents/real/vitest.config.mjs'];
  run('unshare', [...OFFLINE, process.execPath, ...vitest, ...process.argv.slice(2)], {
    env: { PATH: process.env.PATH, AGENTS_BIN: bin },
  });
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
} finally {
  if (!kept) rmSync(folder, { recursive: true, force: true });
}
