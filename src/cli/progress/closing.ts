import { changeUnit } from '../../api/nouns.ts';
import type { RunResult } from '../../core/run-events.ts';
import { formatDuration, pluralize } from '../../core/text.ts';
import { belayCommand, describePause, describeSteps, resumeStep, stepsOfPause } from '../next-steps.ts';
import { line, usageFacts, widthOf } from '../terminal/format.ts';
import { stripControls } from '../terminal/sanitize.ts';
import type { Style } from '../terminal/style.ts';

const MOST_LISTED = 12;

const OUTCOMES = {
  completed: ['green', '✓ Completed'],
  failed: ['red', '✗ Failed'],
  paused: ['yellow', '‖ Paused'],
  stopped: ['yellow', '■ Stopped'],
} as const;

export function whyNotCompleted({ message, request }: RunResult, style: Style): string[] {
  if (request) return describePause(message ?? request.message, request, style);
  return message ? [stripControls(message).trim()] : [];
}

/** Why a run didn't complete, and what to type. */
export function describeNextSteps(result: RunResult, style: Style): string[] {
  const { session, outcome, request } = result;
  if (outcome === 'completed') return [];
  const why = whyNotCompleted(result, style);
  const offered = request ? stepsOfPause(session, request) : [];
  const plainStep =
    outcome === 'failed' ? resumeStep('To try again', session, '--retry') : resumeStep('To go on', session);
  return [...why, ...(why.length > 0 ? [''] : []), ...describeSteps(offered.length > 0 ? offered : [plainStep], style)];
}

export function whatChanged(
  { session, changed }: RunResult,
  target: string | undefined,
  style: Style,
  columns: number,
  howToSee = belayCommand('diff', session),
): string[] {
  if (changed.length === 0) return [];
  const more = changed.length > MOST_LISTED ? [style.dim(`  … and ${changed.length - MOST_LISTED} more`)] : [];
  return [
    `${style.bold(`Changed ${pluralize(changed.length, changeUnit(target))}`)} ${style.dim(`(${howToSee})`)}`,
    ...changed.slice(0, MOST_LISTED).map((path) => `  ${line(path, columns - 2)}`),
    ...more,
  ];
}

/** On a narrow terminal it breaks between facts, never inside one. */
export function closingLine(result: RunResult, tookMs: number, style: Style, columns: number): string {
  const [colour, word] = OUTCOMES[result.outcome];
  const title = result.reason && result.outcome !== 'stopped' ? `${word} (${line(result.reason)})` : word;
  let text = style[colour](style.bold(title));
  let used = widthOf(title);
  const facts = [
    ...factsOfTrust(result),
    pluralize(result.steps, 'step'),
    formatDuration(tookMs),
    ...usageFacts(result.usage),
  ];
  for (const fact of facts) {
    const fits = used + 3 + fact.length <= columns;
    text += fits ? style.dim(` · ${fact}`) : `\n  ${style.dim(fact)}`;
    used = (fits ? used + 3 : 2) + fact.length;
  }
  return text;
}

/** What to know before relying on the outcome. */
function factsOfTrust({ outcome, verified, warnings, denied }: RunResult): string[] {
  return [
    ...(outcome === 'completed' ? [verified ? 'verified' : 'not verified'] : []),
    ...(warnings.length > 0 ? [pluralize(warnings.length, 'warning')] : []),
    ...(denied.length > 0 ? [`${pluralize(denied.length, 'call')} denied`] : []),
  ];
}
