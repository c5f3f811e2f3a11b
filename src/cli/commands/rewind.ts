// `belay rewind` and `belay fork`.

import { newSessionName } from '../../api/session-name.ts';
import { forkRun, rewindRun } from '../../app/changes.ts';
import { storedSettings, targetOf } from '../../app/launch.ts';
import { readRunOwnership } from '../../app/sessions.ts';
import type { Flags } from '../../app/settings/validate.ts';
import { BelayError } from '../../core/errors.ts';
import { isPostgres } from '../../core/store-choice.ts';
import type { OutsideEffect } from '../../session/cut.ts';
import { sessionExists } from '../../session/read-tree.ts';
import { projectFolder } from '../../system/worktrees.ts';
import { pluralize } from '../../util/text.ts';
import { findSession, locateSession } from '../locations.ts';
import { belayCommand, describeSteps, type NextStep, resumeStep } from '../next-steps.ts';
import { line } from '../terminal/format.ts';
import { print, printJson, warn } from '../terminal/streams.ts';
import { styleFor } from '../terminal/style.ts';
import { chooserFor, describePaths, openRunChanges, revertWith } from './changes.ts';

const SHOWN_EFFECTS = 20;

/** Exits 1 where a conflict left part of the work in place. The conversation goes back all the same. */
export async function rewind(flags: Flags, session: string): Promise<number> {
  const redo = flags.redo === true;
  if (flags.toStep === undefined && !redo) {
    throw new BelayError('usage', 'Name the last step to keep, as in --to-step 3, or give --redo to return.');
  }
  const { place, target, range, ...where } = await openRunChanges(flags, session);
  const step = range.afterStep;
  const goal = step === undefined ? { redo: true as const } : { toStep: step, run: range.run };
  const undone = await revertWith(where, chooserFor(flags), (confirm) =>
    rewindRun(place, session, target, { ...goal, confirm, warn }),
  );
  const { reverted, declined, conflicts } = undone;
  const { run, isOpen, effects } = undone.report;
  if (flags.json) printJson({ session, redo, run, step, isOpen, reverted, declined, conflicts, effects });
  else if (run === undefined) print('There is no rewind to return from.');
  else {
    const title = redo ? `Returned to where ${session} was.` : `Rewound ${session} to step ${step} of run ${run}.`;
    const back = redo ? [] : [{ label: 'To return', command: belayCommand('rewind', session, '--redo') }];
    const steps = [...continueSteps(session, isOpen, where.dir && projectFolder(place.home, where.dir)), ...back];
    printReport(title, describePaths(undone, redo), effects, steps);
  }
  return conflicts.length > 0 ? 1 : 0;
}

/** Exits 1 where a file of the fork isn't as it was at that step. The fork is made all the same. */
export async function fork(flags: Flags, original: string): Promise<number> {
  const place = await findSession(original, flags.store);
  const session = (flags.session as string | undefined) ?? newSessionName();
  // The other local store counts too, since commands look in both.
  if (!isPostgres(place.store) && (await locateSession(session, undefined))) throw sessionExists(session);
  const settings = await storedSettings(place, original);
  const dir = settings.dir ?? (await readRunOwnership(place, original)).target?.location;
  const step = flags.toStep as number;
  const options = { session, toStep: step, run: flags.run as number | undefined, dir: flags.dir as string | undefined };

  const report = await forkRun(place, original, targetOf({ ...settings, dir }), { ...options, warn });
  const { run, isOpen, conflicts, effects } = report;
  if (flags.json) printJson({ ...report, from: original, step });
  else {
    const title = `Forked ${original} after step ${step} of run ${run}, as ${session} in ${line(report.dir ?? '', 1000)}`;
    const paths = describePaths({ unit: 'file', reverted: [], declined: [], conflicts }, false);
    printReport(title, paths, effects, continueSteps(session, isOpen));
  }
  return conflicts.length > 0 ? 1 : 0;
}

/** A run defaults to the current folder, so `--dir` is added for any other. A fork finds its own, and gives no `dir`. */
function continueSteps(session: string, isOpen: boolean, dir = process.cwd()): NextStep[] {
  const flags = ['--session', session, ...(dir === process.cwd() ? [] : ['--dir', dir])];
  const run = { label: 'To go on with a new message', command: belayCommand('run', undefined, 'MESSAGE', ...flags) };
  return isOpen ? [run, resumeStep('To let the model go on from there', session)] : [run];
}

function printReport(title: string, paths: string[], effects: readonly OutsideEffect[], steps: NextStep[]): void {
  print(
    [title, ...paths, ...describeEffects(effects), '', ...describeSteps(steps, styleFor(process.stdout))].join('\n'),
  );
}

export function describeEffects(effects: readonly OutsideEffect[]): string[] {
  const calls = effects.slice(0, SHOWN_EFFECTS).map(({ tool, summary }) => `  ${line(tool)}: ${line(summary, 200)}`);
  if (effects.length > SHOWN_EFFECTS) calls.push(`  and ${effects.length - SHOWN_EFFECTS} more, which --json lists`);
  const heading = `Not taken back: whatever ${pluralize(effects.length, 'later call')} did outside the workspace`;
  return effects.length > 0 ? [styleFor(process.stdout).bold(heading), ...calls] : [];
}
