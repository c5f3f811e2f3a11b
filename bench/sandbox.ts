// What the sandbox costs: a command inside beside one outside, and its start beside a Node that does nothing.
// Exits 1 past 1.5 and 2 times as long.
import { execFileSync, spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Executor } from '../src/core/ports/process.ts';
import { createRedactor } from '../src/core/redaction.ts';
import { localExecutor } from '../src/exec/local.ts';
import { createSandbox } from '../src/exec/sandbox/sandbox.ts';
import { runShell } from '../src/exec/shell.ts';

const folder = realpathSync(mkdtempSync(join(tmpdir(), 'belay-bench-')));
const root = join(folder, 'work');
mkdirSync(root);
execFileSync('git', ['init', '--quiet'], { cwd: root });

const open = () =>
  createSandbox({
    writable: [root],
    belayHome: join(folder, 'home'),
    guarded: () => ({ control: ['belay.json', '.mcp.json'].map((name) => join(root, name)), protected: [] }),
    proxy: (socket) => socket.destroy(),
    warn: console.error,
  });

async function timeMs(work: () => unknown): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

async function startMs(): Promise<number> {
  const start = performance.now();
  const sandbox = open();
  const failure = await sandbox.check();
  const ms = performance.now() - start;
  await sandbox.close();
  if (failure) throw new Error(`${failure.problem}. ${failure.remedy}`);
  return ms;
}

async function runTrue(executor: Executor): Promise<void> {
  const processes = { marker: 'bench', started: async () => {} };
  const { exitCode, output } = await runShell(
    { line: 'true', timeoutMs: 10_000, signal: new AbortController().signal, processes },
    { executor, cwd: root, env: process.env, redactor: createRedactor([]) },
  );
  if (exitCode !== 0) throw new Error(output);
}

/** Interleaved, so that a busy moment slows both. */
async function compare(name: string, rounds: number, most: number, ...pair: (() => Promise<number>)[]): Promise<void> {
  const times: number[][] = [[], []];
  for (let round = 0; round < rounds; round++) for (const at of [0, 1]) times[at].push(await pair[at]());
  const [base, sandboxed] = times.map((each) => each.toSorted((a, b) => a - b)[rounds >> 1]);
  const ratio = sandboxed / base;
  console.log(
    `${name}: ${base.toFixed(1)} ms, ${sandboxed.toFixed(1)} ms: ${ratio.toFixed(2)} times (medians of ${rounds})`,
  );
  if (ratio > most) process.exitCode = 1;
}

const sandbox = open();
try {
  const bareNode = () => timeMs(() => spawnSync(process.execPath, ['-e', '0'], { env: {} }));
  await compare("node -e 0, the sandbox's start", 31, 2, bareNode, startMs);
  const [outside, inside] = [localExecutor, sandbox].map((executor) => () => timeMs(() => runTrue(executor)));
  await compare('true outside, inside', 201, 1.5, outside, inside);
} finally {
  await sandbox.close();
  rmSync(folder, { recursive: true, force: true });
}
