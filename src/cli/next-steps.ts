// Builds the commands that Belay suggests next, ready to paste.
import type { PauseRequest } from '../core/outcome.ts';
import { describeCall } from './terminal/calls.ts';
import { diffLines, line, paintDiffLine, timestamp } from './terminal/format.ts';
import { stripControls } from './terminal/sanitize.ts';
import type { Style } from './terminal/style.ts';

export interface NextStep {
  label: string;
  command: string;
}

const repeated = new Map<string, { value: string; commands?: readonly string[] }>();

/**
 * Adds a flag to every command suggested from now on, or only to `commands`, because they need it to find the session.
 */
export function repeatInCommands(flag: string, value: string, commands?: readonly string[]): void {
  repeated.set(flag, { value, commands });
}

/**
 * A command line as this user would type it. From a clone there is no `belay` on the path, so BELAY_COMMAND names it.
 */
export function belayCommand(command: string, session?: string, ...own: string[]): string {
  const taken = [...repeated].filter(([, { commands }]) => commands?.includes(command) ?? true);
  const flags = [...own, ...taken.flatMap(([flag, { value }]) => [flag, value])];
  const program = process.env.BELAY_COMMAND ?? 'belay';
  const words = session?.startsWith('-') ? [...flags, '--', session] : [session ?? [], flags].flat();
  return [program, command, ...words.map(quoted)].join(' ');
}

/** An answer may be a model's words, and must stay one argument when pasted. Single quotes suit PowerShell too. */
function quoted(word: string): string {
  if (/^[\w./:-]+$/.test(word)) return word;
  const text = stripControls(word).replace(/\s/g, ' ');
  return `'${process.platform === 'win32' ? text.replace(/['‘’‚‛]/g, '$&$&') : text.replaceAll("'", `'\\''`)}'`;
}

export function resumeStep(label: string, session: string, ...flags: string[]): NextStep {
  return { label, command: belayCommand('resume', session, ...flags) };
}

const hasExpired = ({ expiresAt = Infinity }: PauseRequest): boolean => expiresAt < Date.now();

/** The ways to go on that are still open. An approval that has expired counts as denied, whatever is answered. */
export function openActions(request: PauseRequest): PauseRequest['actions'] {
  return hasExpired(request) ? [{ label: 'To go on without it', resume: {} }] : request.actions;
}

export function stepsOfPause(session: string, request: PauseRequest): NextStep[] {
  return openActions(request).map(({ label, resume: { approve, deny, answer, always } }) => {
    if (always) return resumeStep(label, session, '--always');
    const flags = [approve ? '--approve' : [], deny ? '--deny' : [], answer === undefined ? [] : ['--answer', answer]];
    return resumeStep(label, session, ...flags.flat());
  });
}

export function describeSteps(steps: NextStep[], style: Style): string[] {
  return steps.flatMap(({ label, command }) => [`${line(label).replace(/[.:]$/, '')}:`, `  ${style.cyan(command)}`]);
}

/** What a pause waits for, with the whole of each call that it asks about. */
export function describePause(message: string, request: PauseRequest, style: Style): string[] {
  const { kind, calls = [], choices = [], diff, expiresAt } = request;
  const details =
    kind === 'clarification'
      ? choices.map((choice) => `  - ${line(choice, 1000)}`)
      : calls.flatMap((call) => [
          style.bold(`${call.agent ? `[${line(call.agent)}] ` : ''}${line(call.tool)}:`),
          ...describeCall(call, style),
        ]);
  const changes = diff ? ['', ...diffLines(diff).map((row) => `  ${paintDiffLine(row, style)}`)] : [];
  const until = hasExpired(request) ? 'It can no longer be approved: that expired at' : 'It can be approved until';
  const expiry = expiresAt ? [style.dim(`${until} ${timestamp(expiresAt)}.`)] : [];
  return [stripControls(message).trim(), ...details, ...changes, ...expiry];
}
