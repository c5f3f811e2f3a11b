// What Belay adds to a run, beside a bare loop, the AI SDK's ToolLoopAgent and pi. The steps are in overhead-loads.ts.
// The model answers at once, so all of the time is the program's own. Linux only, as memory is read from /proc.
//
//   npx tsx bench/overhead.ts [--load read|work|write] [--steps 50,500] [--rounds 3] [--belay path/to/belay.js]
import { mkdirSync, writeFileSync } from 'node:fs';
import { availableParallelism, cpus, loadavg } from 'node:os';
import { join, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { ensureBuilt } from '../scripts/ready.mjs';
import { LOADS } from './overhead-loads.ts';
import { type Figures, type Program, trial } from './overhead-trial.ts';
import { installPeers, VERSIONS } from './peers/install.ts';

const TASK = 'Go through the files one by one.';
/** So large that nobody compacts, and all send the same history. */
const WINDOW_TOKENS = 10_000_000;

const { values } = parseArgs({
  options: {
    load: { type: 'string', default: 'read' },
    steps: { type: 'string' },
    rounds: { type: 'string', default: '3' },
    belay: { type: 'string' },
  },
});
if (!Object.hasOwn(LOADS, values.load)) quit('--load takes read, work or write.');
const load = LOADS[values.load as keyof typeof LOADS];
const isWork = load !== LOADS.read;
const lengths = (values.steps ?? (isWork ? '150' : '50,500')).split(',').map(Number);
const rounds = Number(values.rounds);
if (![...lengths, rounds].every((n) => Number.isInteger(n) && n > 0))
  quit('--steps and --rounds take whole numbers above 0.');
if (process.platform !== 'linux') quit('This benchmark runs on Linux only.');

const peers = installPeers();
const belay = resolve(values.belay ?? (await ensureBuilt()));

const aiSdk: Program = {
  name: `AI SDK ${VERSIONS.aiSdk}`,
  prepare: ({ url, steps }) => [peers.aiSdk, url, TASK, `${steps + 1}`],
};

const PROGRAMS: Program[] = [
  { name: 'Bare loop', prepare: ({ url }) => [peers.bare, url, TASK] },
  {
    name: 'Belay',
    prepare: ({ url, steps }) => [
      ...[belay, 'run', TASK, '--model', 'openai/bench', '--base-url', url],
      ...['--max-steps', `${steps + 1}`, '--context-window', `${WINDOW_TOKENS}`],
      ...(isWork ? ['--yes'] : []),
    ],
  },
  ...(isWork ? [] : [aiSdk]),
  {
    name: `pi ${VERSIONS.pi}`,
    translate({ name, args }) {
      if (name === 'shell') return { name: 'bash', args };
      if (name !== 'edit') return { name, args };
      return { name, args: { path: args.path, edits: [{ oldText: args.old_string, newText: args.new_string }] } };
    },
    // No update check and no refresh of its catalogue. This version has no telemetry to switch off.
    env: { PI_OFFLINE: '1', PI_SKIP_VERSION_CHECK: '1' },
    prepare({ url, home }) {
      const folder = join(home, '.pi', 'agent');
      const models = [{ id: 'bench', contextWindow: WINDOW_TOKENS }];
      const bench = { baseUrl: url, api: 'openai-completions', apiKey: 'none', models };
      mkdirSync(folder, { recursive: true });
      writeFileSync(join(folder, 'models.json'), JSON.stringify({ providers: { bench } }));
      return [peers.pi, '--provider', 'bench', '--model', 'bench', '--print', TASK];
    },
  },
];

console.log(
  `Node ${VERSIONS.node}, ${availableParallelism()} cores of ${cpus()[0].model}, load ${loadavg()[0].toFixed(1)}.`,
);
console.log(
  `Medians of ${rounds} interleaved rounds, with the range of the time per step. × is against the bare loop.`,
);

// Not counted: it brings each program's files into the disk cache.
for (const program of PROGRAMS) await trial(peers.node, program, LOADS.read, 1);

for (const steps of lengths) {
  const trials: Figures[][] = PROGRAMS.map(() => []);
  for (let round = 0; round < rounds; round++) {
    for (let turn = 0; turn < PROGRAMS.length; turn++) {
      // Each round begins with another program, so that none always follows the same one.
      const at = (round + turn) % PROGRAMS.length;
      trials[at].push(await trial(peers.node, PROGRAMS[at], load, steps));
    }
  }
  console.log(`\n| ${steps} steps | Time per step | Range | Start to first request | Peak memory | Stored |`);
  console.log('|---|--:|--:|--:|--:|--:|');
  for (const [at, { name }] of PROGRAMS.entries())
    console.log(`| ${[name, ...cells(trials[at], trials[0])].join(' | ')} |`);
}

function cells(own: Figures[], bare: Figures[]): string[] {
  const time = (key: keyof Figures, digits: number) =>
    `${median(own, key).toFixed(digits)} ms (${(median(own, key) / median(bare, key)).toFixed(1)}×)`;
  const stepsMs = own.map(({ stepMs }) => stepMs);
  return [
    time('stepMs', 2),
    `${Math.min(...stepsMs).toFixed(2)}–${Math.max(...stepsMs).toFixed(2)} ms`,
    time('startMs', 0),
    `${(median(own, 'peakBytes') / 2 ** 20).toFixed(0)} MB`,
    `${(median(own, 'storedBytes') / 2 ** 20).toFixed(2)} MB`,
  ];
}

function median(trials: Figures[], key: keyof Figures): number {
  const sorted = trials.map((figures) => figures[key]).sort((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

function quit(problem: string): never {
  console.error(problem);
  process.exit(2);
}
