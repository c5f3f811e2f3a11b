// `belay sessions`: lists the stored sessions.

import { listSessions } from '../../app/sessions.ts';
import type { Flags } from '../../app/settings/validate.ts';
import { BelayError } from '../../core/errors.ts';
import { nameOfStore } from '../../core/store-choice.ts';
import { storeLocations } from '../locations.ts';
import { belayCommand } from '../next-steps.ts';
import { dollars, line, table, timestamp } from '../terminal/format.ts';
import { note, print, printError, printJson, warn } from '../terminal/streams.ts';
import { columnsOf, styleFor } from '../terminal/style.ts';

const MIN_WIDE_COLUMNS = 80;

export async function sessions(flags: Flags): Promise<number> {
  let exitCode = 0;
  const found = [];
  for (const place of storeLocations(flags.store)) {
    try {
      for (const session of await listSessions(place)) found.push({ ...session, store: nameOfStore(place.store) });
    } catch (error) {
      if (!(error instanceof BelayError)) throw error;
      printError(error.message);
      exitCode = 1;
    }
  }
  found.sort((a, b) => b.updatedAt - a.updatedAt);

  if (flags.json) for (const session of found) printJson(session);
  else if (found.length > 0) {
    const columns = columnsOf(process.stdout);
    const rows = found.map(({ session, state, runs, steps, usage, updatedAt, task }) => {
      const updated = timestamp(updatedAt).slice(0, 16);
      return [line(session), state, updated, `${runs}`, `${steps}`, dollars(usage.costUsd), line(task)];
    });
    const all = [['SESSION', 'STATE', 'UPDATED', 'RUNS', 'STEPS', 'COST', 'TASK'], ...rows];
    const [heading = '', ...lines] = table(
      columns < MIN_WIDE_COLUMNS ? all.map((row) => row.toSpliced(2, 4)) : all,
      columns,
    );
    print(styleFor(process.stdout).dim(heading), lines.join('\n'));
    for (const { session, problem } of found) if (problem) warn(`${session}: ${problem}`);
  } else if (exitCode === 0) note(`There are no sessions yet. Start one with: ${belayCommand('run')} "…"`);
  return exitCode;
}
