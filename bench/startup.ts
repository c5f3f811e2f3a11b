// How long `belay --help` takes beside a Node that does nothing. Exits 1 past three times as long.
import { spawnSync } from 'node:child_process';
import { ensureBuilt } from '../scripts/ready.mjs';

const ROUNDS = 31;
const MOST_TIMES = 3;

function timeMs(args: string[]): number {
  const start = performance.now();
  const { status } = spawnSync(process.execPath, args, { env: {} });
  if (status !== 0) throw new Error(`node ${args.join(' ')} exited with ${status}.`);
  return performance.now() - start;
}

const median = (values: number[]) => values.toSorted((a, b) => a - b)[values.length >> 1];

const belay = await ensureBuilt();
// Interleaved, so that a busy moment slows both.
const rounds = Array.from({ length: ROUNDS }, () => [timeMs(['-e', '0']), timeMs([belay, '--help'])]);
const [bare, help] = [0, 1].map((at) => median(rounds.map((round) => round[at])));
console.log(`node -e 0     ${bare.toFixed(0)} ms`);
console.log(`belay --help  ${help.toFixed(0)} ms, ${(help / bare).toFixed(2)} times as long (medians of ${ROUNDS})`);
process.exitCode = help / bare > MOST_TIMES ? 1 : 0;
