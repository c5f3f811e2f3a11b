// `npm run simulate`: any number of seeds, or one of them step by step.
import { Command, InvalidArgumentError } from 'commander';
import { simulateMerge } from './merge/simulate.ts';
import { type Report, simulate, sweep } from './simulate.ts';

function wholeNumber(text: string): number {
  if (/^\d{1,9}$/.test(text)) return Number(text);
  throw new InvalidArgumentError('Give a whole number of up to nine digits.');
}

const flags = new Command('npm run simulate --')
  .description('Crash seeded runs of the real runtime, and check that its guarantees hold.')
  .option('--seeds <count>', 'how many seeds to play', wholeNumber, 200)
  .option('--from <seed>', 'the first of them', wholeNumber, 1)
  .option('--sweep', 'play each seed once for every point at which it can crash')
  .option('--merges', 'in place of runs, crash a merge and its undo after each write')
  .option('--seed <seed>', 'play this seed alone, and print all that happens', wholeNumber)
  .option('--crash-at <point>', 'crash only at this point, as a sweep did', wholeNumber)
  .option('--tally', 'list what was reached, and how often')
  .parse()
  .opts();

const [first, seeds] = flags.seed === undefined ? [flags.from, flags.seeds] : [flags.seed, 1];
const options = { crashAt: flags.crashAt, trace: flags.seed === undefined ? undefined : console.log };
const tally = new Map<string, number>();
let [crashes, failures] = [0, 0];

function add(report: Pick<Report, 'crashes' | 'tally'>): void {
  crashes += report.crashes;
  for (const [what, times] of report.tally) tally.set(what, (tally.get(what) ?? 0) + times);
}

for (let seed = first; seed < first + seeds; seed++) {
  try {
    if (flags.merges) add(await simulateMerge(seed, options));
    else if (flags.sweep) for await (const report of sweep(seed, options)) add(report);
    else add(await simulate(seed, options));
  } catch (error) {
    failures++;
    console.error(options.trace ? error : (error as Error).message);
  }
}

if (flags.tally) for (const [what, times] of [...tally].sort()) console.log(`${String(times).padStart(7)}  ${what}`);
console.log(`Seeds ${first} to ${first + seeds - 1}: ${crashes} crashes survived, ${failures} seeds failed.`);
process.exitCode = failures > 0 ? 1 : 0;
