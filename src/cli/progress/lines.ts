// The lines that show a run: its events, what it is doing now, and its end.

import { defaultHome } from '../../api/home.ts';
import { changeUnit } from '../../app/change-unit.ts';
import { tryReadRecord } from '../../app/worktree-record.ts';
import type { AgentEvent, RunResult } from '../../core/run-events.ts';
import { formatDuration, formatSize, pluralize } from '../../util/text.ts';
import { belayCommand, describePause, describeSteps, resumeStep, stepsOfPause } from '../next-steps.ts';
import { amount, diffLines, line, paintDiffLine, truncateToWidth, usageFacts, widthOf } from '../terminal/format.ts';
import { stripControls } from '../terminal/sanitize.ts';
import type { Colour, Style } from '../terminal/style.ts';

const MAX_DIFF_LINES = 24;
const MAX_DETAIL_LINES = 4;

const ROLLBACKS = {
  reverted: 'Rolled back: the edits broke something',
  failed: 'The edits broke something, and the rollback failed',
  impossible: 'Something is broken, and was not rolled back',
};
const COMPACTIONS = { trim: 'trimmed', summarise: 'summarised', cut: 'cut' };
const CHECK_NAMES = {
  schema: 'its schema',
  regression: 'the regression check',
  verify: '--verify',
  checks: 'the old checks',
  hook: 'a stop hook',
};

/** The lines to print for an event. Streaming events have none. */
export function eventLines(event: AgentEvent, style: Style, columns: number): string[] {
  const tag = event.agent ? `[${line(event.agent, 40)}] ` : '';
  const heading = (colour: Colour, mark: string, title: string, rest = ''): string => {
    const room = columns - widthOf(`${mark} ${tag}${title} `);
    return `${style[colour](mark)} ${style.cyan(tag)}${style.bold(title)} ${line(rest, room)}`.trimEnd();
  };
  const details = (text: string, keep: 'first' | 'last' = 'first'): string[] => {
    const rows = stripControls(text)
      .split('\n')
      .filter((row) => row.trim());
    const shown = keep === 'first' ? rows.slice(0, MAX_DETAIL_LINES) : rows.slice(-MAX_DETAIL_LINES);
    const more = rows.length > shown.length ? [`… ${pluralize(rows.length - shown.length, 'more line')}`] : [];
    const all = keep === 'first' ? [...shown, ...more] : [...more, ...shown];
    return all.map((row) => `    ${style.dim(truncateToWidth(row.replaceAll('\t', '  '), columns - 4))}`);
  };

  switch (event.type) {
    case 'run_start':
      return event.agent ? [heading('cyan', '▸', event.resumed ? 'resumed' : 'started', `run ${event.run}`)] : [];
    case 'download':
      if (event.bytes === 0) return [heading('cyan', '↓', `Downloading ${formatSize(event.totalBytes)}:`, event.name)];
      return event.bytes === event.totalBytes ? [heading('green', '✓', 'Downloaded', event.name)] : [];
    case 'run_end': {
      const colour = event.outcome === 'completed' ? 'green' : 'yellow';
      return [heading(colour, '■', event.outcome, `run ${event.run}${event.reason ? ` (${event.reason})` : ''}`)];
    }
    case 'tool_end': {
      const { status, summary, text, diff } = event;
      const tool = line(event.tool, 40) + (event.inside ? ' (sandbox)' : '');
      if (status !== 'ok') {
        const title = status === 'error' ? tool : `${tool} (${status})`;
        const [colour, mark] =
          status === 'error' || status === 'invalid' ? (['red', '✗'] as const) : (['yellow', '○'] as const);
        return [heading(colour, mark, title, summary), ...details(text)];
      }
      // A command gets no tick, because its call counts as ok whatever the exit code.
      if (event.tool === 'shell' || event.tool === 'process')
        return [heading('cyan', '•', tool, summary), ...details(text, 'last')];
      return [heading('green', '✓', tool, summary), ...(diff ? shortDiff(diff, style, columns) : [])];
    }
    case 'recovery': {
      const title = event.category.replaceAll('_', ' ');
      const ends = event.action === 'pause' || event.action === 'halt';
      // If the run ends here, its closing message prints the provider's error in full.
      const errorLines = ends && !event.agent ? [] : details(event.message);
      return [heading('yellow', '↻', `${title}:`, event.reason), ...errorLines];
    }
    case 'compaction': {
      const sizes = `from ${amount(event.tokensBefore)} to ${amount(event.tokensAfter)} tokens`;
      return [heading('cyan', '≡', `Context ${COMPACTIONS[event.stage]}`, sizes)];
    }
    case 'damage': {
      const errors = event.errors.map(
        ({ path, line: at, message }) => `${path}${at ? `:${at}` : ''}: ${line(message)}`,
      );
      const colour = event.rollback === 'reverted' ? 'yellow' : 'red';
      return [heading(colour, '↶', ROLLBACKS[event.rollback]), ...details(errors.join('\n') || event.hint)];
    }
    case 'check_start': {
      const title = event.withOldChecks ? 'Checking with the old checks' : 'Checking';
      return [heading('cyan', '▸', event.inside ? `${title} (sandbox)` : title, event.command)];
    }
    case 'stop_blocked':
      return [heading('yellow', '↩', `Answer sent back by ${CHECK_NAMES[event.by]}`), ...details(event.reason)];
    case 'warning':
      return [`${style.yellow('warning:')} ${style.cyan(tag)}${stripControls(event.message)}`];
    case 'step_start':
    case 'text_delta':
    case 'reasoning_delta':
    case 'partial_output':
    case 'step_end':
    case 'tool_start':
    case 'tool_output':
      return [];
  }
}

/** The hunks alone, as the line above names the file. */
function shortDiff(diff: string, style: Style, columns: number): string[] {
  const all = diffLines(diff);
  const firstHunk = all.findIndex((row) => row.startsWith('@@'));
  const rows = all.slice(Math.max(0, firstHunk));
  const shown = rows.slice(0, MAX_DIFF_LINES).map((row) => truncateToWidth(row.replaceAll('\t', '  '), columns - 4));
  const more = rows.length > shown.length ? [style.dim(`… ${pluralize(rows.length - shown.length, 'more line')}`)] : [];
  return [...shown.map((row) => paintDiffLine(row, style)), ...more].map((row) => `    ${row}`);
}

interface CurrentAction {
  what: string;
  sinceMs: number;
  /** Set during a back-off. */
  untilMs?: number;
  /** The last lines of a running command. */
  output?: string;
}

/** What each agent is doing now, for the line beside the spinner. The root's name is ''. */
export class Activity {
  readonly #agents = new Map<string, CurrentAction>();
  readonly #calls = new Map<string, Map<string, CurrentAction>>();

  see(event: AgentEvent): void {
    const agent = event.agent ?? '';
    const doing = (what: string): CurrentAction => ({ what: line(what), sinceMs: Date.now() });
    const calls = this.#calls.get(agent) ?? new Map<string, CurrentAction>();
    this.#calls.set(agent, calls);
    switch (event.type) {
      case 'download': {
        const { bytes, totalBytes, name } = event;
        const done = bytes > 0 ? ` ${Math.floor((100 * bytes) / totalBytes)}% of` : '';
        this.#agents.set(
          agent,
          doing(bytes < totalBytes ? `Downloading${done} ${formatSize(totalBytes)}: ${name}` : 'Loading'),
        );
        break;
      }
      case 'step_start':
        this.#agents.set(agent, doing(`Step ${event.step}: waiting for ${event.model}`));
        break;
      case 'reasoning_delta':
      case 'text_delta': {
        const current = this.#agents.get(agent);
        if (current) current.what = event.type === 'text_delta' ? 'Writing' : 'Thinking';
        break;
      }
      case 'tool_start':
        calls.set(event.id, doing(`${event.tool} ${event.summary}`));
        break;
      case 'tool_output': {
        const call = calls.get(event.id);
        if (call) call.output = event.text;
        break;
      }
      case 'tool_end':
        calls.delete(event.id);
        break;
      case 'check_start':
        this.#agents.set(agent, doing(`Checking: ${event.command}`));
        break;
      case 'recovery':
        this.#agents.set(agent, { ...doing('Recovering'), untilMs: Date.now() + (event.waitMs ?? 0) });
        break;
      case 'step_end':
      case 'run_end':
        this.#agents.delete(agent);
        break;
      case 'run_start':
      case 'compaction':
      case 'damage':
      case 'stop_blocked':
      case 'warning':
      case 'partial_output':
        break;
      default:
        event satisfies never;
    }
  }

  /** The rows to show below the spinner: the last lines of the command that started last. */
  outputRows(style: Style, columns: number): string[] {
    const printing = [...this.#calls.values()].flatMap((calls) => [...calls.values()]).filter(({ output }) => output);
    const latest = printing.sort((a, b) => a.sinceMs - b.sinceMs).at(-1);
    const rows = latest?.output ? stripControls(latest.output).split('\n').slice(-MAX_DETAIL_LINES) : [];
    return rows.map((row) => `    ${style.dim(truncateToWidth(row.replaceAll('\t', '  '), columns - 5))}`);
  }

  describe(): string {
    const now = Date.now();
    const parts = [...this.#calls].flatMap(([agent, calls]) => {
      const doing = [...calls.values()].at(-1) ?? this.#agents.get(agent);
      if (!doing) return [];
      const seconds = Math.floor((now - doing.sinceMs) / 1000);
      const leftMs = (doing.untilMs ?? 0) - now;
      const what = leftMs > 0 ? `Trying again in ${Math.ceil(leftMs / 1000)} s` : doing.what;
      return (agent && `[${line(agent)}] `) + what + (seconds > 0 && leftMs <= 0 ? ` (${seconds} s)` : '');
    });
    return (parts.length > 1 ? `${parts.length} agents: ` : '') + (parts.join(' · ') || 'Working');
  }
}

const MAX_LISTED_PATHS = 12;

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
  if (outcome === 'completed') {
    const isUnmerged = tryReadRecord(defaultHome(process.env), session)?.state === 'open';
    const merge = { label: 'To bring the work into your folder', command: belayCommand('merge', session) };
    return isUnmerged ? describeSteps([merge], style) : [];
  }
  const why = whyNotCompleted(result, style);
  const pauseSteps = request ? stepsOfPause(session, request) : [];
  const defaultStep =
    outcome === 'failed' ? resumeStep('To try again', session, '--retry') : resumeStep('To go on', session);
  return [
    ...why,
    ...(why.length > 0 ? [''] : []),
    ...describeSteps(pauseSteps.length > 0 ? pauseSteps : [defaultStep], style),
  ];
}

export function whatChanged(
  { session, changed }: RunResult,
  target: string | undefined,
  style: Style,
  columns: number,
  howToSee = belayCommand('diff', session),
): string[] {
  if (changed.length === 0) return [];
  const more =
    changed.length > MAX_LISTED_PATHS ? [style.dim(`  … and ${changed.length - MAX_LISTED_PATHS} more`)] : [];
  return [
    `${style.bold(`Changed ${pluralize(changed.length, changeUnit(target))}`)} ${style.dim(`(${howToSee})`)}`,
    ...changed.slice(0, MAX_LISTED_PATHS).map((path) => `  ${line(path, columns - 2)}`),
    ...more,
  ];
}

/** On a narrow terminal it breaks between facts, never inside one. */
export function closingLine(result: RunResult, tookMs: number | undefined, style: Style, columns: number): string {
  const [colour, label] = OUTCOMES[result.outcome];
  const title = result.reason && result.outcome !== 'stopped' ? `${label} (${line(result.reason)})` : label;
  let text = style[colour](style.bold(title));
  let used = widthOf(title);
  const facts = [
    ...trustSummary(result),
    pluralize(result.steps, 'step'),
    ...(tookMs === undefined ? [] : [formatDuration(tookMs)]),
    ...usageFacts(result.usage),
  ];
  for (const fact of facts) {
    const fits = used + 3 + fact.length <= columns;
    text += fits ? style.dim(` · ${fact}`) : `\n  ${style.dim(fact)}`;
    used = (fits ? used + 3 : 2) + fact.length;
  }
  return text;
}

/** What the user should know before relying on the outcome. */
function trustSummary({ outcome, verified, warnings, denied }: RunResult): string[] {
  return [
    ...(outcome === 'completed' ? [verified ? 'verified' : 'not verified'] : []),
    ...(warnings.length > 0 ? [pluralize(warnings.length, 'warning')] : []),
    ...(denied.length > 0 ? [`${pluralize(denied.length, 'call')} denied`] : []),
  ];
}
