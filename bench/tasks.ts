// A real model on small tasks with hidden checks, with the guards on and off.
//   npx tsx bench/tasks.ts --model NAME [--base-url URL] [--max-steps 12] [--deadline 900] [--deny-tool NAME]
//     [--minutes N, after which no task starts] [--trace FILE, which gets every event]
// On: rollback, the loop guard, `verify` with the task's visible test, and `protect` for that test. Off: none of them.
// The model may run `node test.js` and `ls` alone. The checks run the code that it writes, and in no sandbox.
import { appendFileSync, mkdirSync, mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { defaultHome } from '../src/api/home.ts';
import { isEmbedded } from '../src/models/local/source.ts';
import { PROVIDERS } from '../src/models/providers.ts';
import { resolveModel } from '../src/models/resolve.ts';
import { formatSize } from '../src/util/text.ts';
import { TASKS } from './tasks/cases.ts';
import { type Conditions, type Score, trial } from './tasks/trial.ts';

const COLUMNS = {
  Solved: 'solved',
  'Left broken': 'broken',
  'False exit 0': 'falseSuccess',
  Steps: 'steps',
  'Steps wasted': 'wastedSteps',
} as const;

const { values: flags } = parseArgs({
  options: {
    model: { type: 'string' },
    'base-url': { type: 'string' },
    'max-steps': { type: 'string', default: '12' },
    deadline: { type: 'string', default: '900' },
    minutes: { type: 'string', default: 'Infinity' },
    'deny-tool': { type: 'string', multiple: true, default: [] },
    trace: { type: 'string' },
  },
});
const { model, trace } = flags;
if (!model || !(Number(flags.minutes) > 0)) {
  console.error('Name a model, as in --model local. --minutes, after which no task starts, is a number above 0.');
  process.exit(2);
}

/** Commands inherit the environment, so only what reaches the model stays. Belay itself withholds the keys. */
function cleanEnvironment(home: string): void {
  const providers = Object.values(PROVIDERS).flatMap(({ keyVariable, urlVariable }) => [keyVariable, urlVariable]);
  const kept = ['PATH', 'PATHEXT', 'SYSTEMROOT', 'OLLAMA_HOST', ...providers];
  for (const name of Object.keys(process.env)) if (!kept.includes(name.toUpperCase())) delete process.env[name];
  Object.assign(process.env, { HOME: home, USERPROFILE: home });
}

/** Downloads go into the user's own BELAY_HOME, while their npm settings are still in the environment. */
async function shareEmbedded(name: string, throwAwayHome: string): Promise<void> {
  const home = defaultHome(process.env);
  for (const folder of [join(home, 'local'), throwAwayHome]) mkdirSync(folder, { recursive: true });
  symlinkSync(join(home, 'local'), join(throwAwayHome, 'local'), 'junction');
  const embedded = await resolveModel(name, { env: process.env, embedded: { home: throwAwayHome } });
  await embedded.prepare?.({
    signal: new AbortController().signal,
    onDownload: (file) => file.bytes === 0 && console.error(`Downloading ${formatSize(file.totalBytes)}: ${file.name}`),
  });
}

const root = mkdtempSync(join(tmpdir(), 'belay-tasks-'));
const conditions: Conditions = {
  root,
  model,
  baseUrl: flags['base-url'],
  maxSteps: Number(flags['max-steps']),
  deadline: Number(flags.deadline),
  deny: ['git', ...flags['deny-tool']],
  onEvent: trace ? (event) => appendFileSync(trace, `${JSON.stringify(event)}\n`) : undefined,
};
const scores: Record<'on' | 'off', Score[]> = { on: [], off: [] };
try {
  if (isEmbedded(model)) await shareEmbedded(model, join(root, 'home'));
  cleanEnvironment(root);
  const endMs = Date.now() + Number(flags.minutes) * 60_000;
  for (const task of TASKS) {
    if (Date.now() > endMs) break;
    for (const guards of ['on', 'off'] as const) {
      const score = await trial(task, guards === 'on', conditions);
      scores[guards].push(score);
      console.error(`${task.name}, guards ${guards}: ${JSON.stringify(score)}`);
    }
  }
} finally {
  rmSync(root, { recursive: true, force: true });
}

console.log(`${model}: ${scores.on.length} of ${TASKS.length} tasks, at most ${conditions.maxSteps} steps each\n`);
console.log(`| Guards | ${Object.keys(COLUMNS).join(' | ')} |\n|${' --- |'.repeat(6)}`);
for (const [guards, all] of Object.entries(scores)) {
  const sums = Object.values(COLUMNS).map((key) => all.reduce((sum, score) => sum + Number(score[key]), 0));
  console.log(`| ${guards} | ${sums.join(' | ')} |`);
}
