// `npm run test:undo`: plays any number of seeds of the undo property.
import { Command, InvalidArgumentError } from 'commander';
import { play } from './play.ts';

function wholeNumber(text: string): number {
  if (/^\d{1,9}$/.test(text)) return Number(text);
  throw new InvalidArgumentError('Give a whole number of up to nine digits.');
}

const { from, seeds } = new Command('npm run test:undo --')
  .description('Undo seeded random runs, and check every file afterwards.')
  .option('--seeds <count>', 'how many seeds to play', wholeNumber, 2000)
  .option('--from <seed>', 'the first of them', wholeNumber, 1)
  .parse()
  .opts();

const tally: Record<string, number> = {};
let failures = 0;
for (let seed = from; seed < from + seeds; seed++) {
  try {
    for (const what of await play(seed)) tally[what] = (tally[what] ?? 0) + 1;
  } catch (error) {
    failures++;
    console.error((error as Error).message);
  }
  if ((seed - from + 1) % 100 === 0) console.log(`Up to seed ${seed}: ${failures} failed.`);
}
console.log(`${seeds} seeds, ${failures} failed. Seeds that reached each case:`, tally);
process.exitCode = failures > 0 ? 1 : 0;
