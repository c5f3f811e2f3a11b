import { diffRun } from '../../api/changes.ts';
import { openRunChanges } from '../changes.ts';
import type { Flags } from '../settings/validate.ts';
import { diffLines, paintDiffLine } from '../terminal/format.ts';
import { note, print, printJson, warn } from '../terminal/streams.ts';
import { isTerminal, styleFor } from '../terminal/style.ts';

export async function diff(flags: Flags, session: string): Promise<number> {
  const { place, target, afterStep } = await openRunChanges(flags, session);
  const patch = await diffRun(place, session, target, { afterStep, warn });
  const style = styleFor(process.stdout);
  if (flags.json) printJson({ session, diff: patch });
  else if (!patch) note(`The last run of ${session} has no changes${afterStep ? ` after step ${afterStep}` : ''}.`);
  else if (isTerminal(process.stdout))
    print(
      diffLines(patch)
        .map((row) => paintDiffLine(row, style))
        .join('\n'),
    );
  // A patch applies only if every byte of it is kept.
  else process.stdout.write(patch);
  return 0;
}
