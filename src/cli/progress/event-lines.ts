import type { ProgressEvent } from '../../core/run-events.ts';
import { formatSize, pluralize } from '../../core/text.ts';
import { amount, diffLines, line, paintDiffLine, truncateToWidth, widthOf } from '../terminal/format.ts';
import { stripControls } from '../terminal/sanitize.ts';
import type { Colour, Style } from '../terminal/style.ts';

type Event = ProgressEvent & { agent?: string };

const MOST_DIFF_LINES = 24;
const MOST_DETAIL_LINES = 4;

const ROLLBACKS = {
  reverted: 'Rolled back: the edits broke something',
  failed: 'The edits broke something, and the rollback failed',
  impossible: 'Something is broken, and was not rolled back',
};
const COMPACTIONS = { trim: 'trimmed', summarise: 'summarised', cut: 'cut' };
const BLOCKERS = {
  schema: 'its schema',
  regression: 'the regression check',
  verify: '--verify',
  checks: 'the old checks',
  hook: 'a stop hook',
};

/** The lines that tell a person of an event. Most events have none. */
export function eventLines(event: Event, style: Style, columns: number): string[] {
  const tag = event.agent ? `[${line(event.agent, 40)}] ` : '';
  const heading = (colour: Colour, mark: string, title: string, rest = ''): string => {
    const room = columns - widthOf(`${mark} ${tag}${title} `);
    return `${style[colour](mark)} ${style.cyan(tag)}${style.bold(title)} ${line(rest, room)}`.trimEnd();
  };
  const details = (text: string, keep: 'first' | 'last' = 'first'): string[] => {
    const rows = stripControls(text)
      .split('\n')
      .filter((row) => row.trim());
    const shown = keep === 'first' ? rows.slice(0, MOST_DETAIL_LINES) : rows.slice(-MOST_DETAIL_LINES);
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
      const tool = line(event.tool, 40);
      if (status !== 'ok') {
        const title = status === 'error' ? tool : `${tool} (${status})`;
        const [colour, mark] =
          status === 'error' || status === 'invalid' ? (['red', '✗'] as const) : (['yellow', '○'] as const);
        return [heading(colour, mark, title, summary), ...details(text)];
      }
      // A command's exit code is in its output, and is no failure of the call: it gets no tick.
      if (event.tool === 'shell') return [heading('cyan', '•', tool, summary), ...details(text, 'last')];
      return [heading('green', '✓', tool, summary), ...(diff ? shortDiff(diff, style, columns) : [])];
    }
    case 'recovery': {
      const title = event.category.replaceAll('_', ' ');
      const ends = event.action === 'pause' || event.action === 'halt';
      // Where the run ends here, its closing message has the provider's words in full.
      const said = ends && !event.agent ? [] : details(event.message);
      return [heading('yellow', '↻', `${title}:`, event.reason), ...said];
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
    case 'check_start':
      return [heading('cyan', '▸', event.withOldChecks ? 'Checking with the old checks' : 'Checking', event.command)];
    case 'stop_blocked':
      return [heading('yellow', '↩', `Answer sent back by ${BLOCKERS[event.by]}`), ...details(event.reason)];
    case 'warning':
      return [`${style.yellow('warning:')} ${style.cyan(tag)}${stripControls(event.message)}`];
    default:
      return [];
  }
}

/** The hunks alone, as the line above names the file. */
function shortDiff(diff: string, style: Style, columns: number): string[] {
  const all = diffLines(diff);
  const firstHunk = all.findIndex((row) => row.startsWith('@@'));
  const rows = all.slice(Math.max(0, firstHunk));
  const shown = rows.slice(0, MOST_DIFF_LINES).map((row) => truncateToWidth(row.replaceAll('\t', '  '), columns - 4));
  const more = rows.length > shown.length ? [style.dim(`… ${pluralize(rows.length - shown.length, 'more line')}`)] : [];
  return [...shown.map((row) => paintDiffLine(row, style)), ...more].map((row) => `    ${row}`);
}
