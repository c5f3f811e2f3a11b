// The status block that ends every request. It is built afresh each time and never stored.
import { childrenOf, type Family, nameOf } from '../core/family.ts';
import { openRunOf, type RunState, runOf, type SessionState } from '../core/state.ts';
import { escaped, tagged } from '../core/tags.ts';
import { oneLine } from '../core/text.ts';
import { describeRun, statusOf } from './agent-status.ts';
import { type Repeats, repeatedTools } from './repeats.ts';

const ROWS = 10;
const RECENT_MS = 10 * 60_000;

/** Without a `family`, subagents go unmentioned. */
export function tailOf(state: SessionState, repeats: Repeats, nowMs: number, family: Family | undefined): string {
  const run = runOf(state);
  const lines = [`Now: ${localTime(nowMs)}. You are in run ${run.number}, step ${run.steps + 1}.`];
  const repeated = repeatedTools(repeats).map(({ tool, times }) => `${oneLine(tool, 64)} ×${times}`);
  if (repeated.length > 0) {
    lines.push(`Repeated: ${repeated.join(', ')}, with the same result. A third time is refused: try something else.`);
  }
  if (family && state.children.size > 0) lines.push(...subagents(childrenOf(family, state), run, nowMs));
  return tagged('belay-status', {}, lines.join('\n'));
}

/** Whether a status block says more than its first line, which is the time and the step. */
export function hasNews(tail: string): boolean {
  return tail.includes('\n');
}

/** Whether a reply is a status block and nothing else, whole or cut off. */
export function isOnlyTail(text: string): boolean {
  return /^<belay-status>Now: [^<]*(<\/belay-status>)?$/.test(text);
}

function subagents(children: SessionState[], own: RunState, nowMs: number): string[] {
  const since = Math.min(nowMs - RECENT_MS, own.lastStep?.at ?? nowMs);
  const endOf = (child: SessionState): RunState['end'] => child.runs.at(-1)?.end;
  const open = children.filter(openRunOf).sort((a, b) => runOf(a).startedAt - runOf(b).startedAt);
  const ended = children.filter(endOf).sort((a, b) => (endOf(b)?.at ?? 0) - (endOf(a)?.at ?? 0));
  const lost = ended.filter((child) => endOf(child)?.outcome === 'lost');
  const recent = ended.filter((child) => endOf(child)?.outcome !== 'lost' && (endOf(child)?.at ?? 0) >= since);
  const paused = open.filter((child) => statusOf(child) === 'paused');
  const running = open.filter((child) => statusOf(child) === 'running');

  const list = (title: string, rows: SessionState[]): string[] => [
    ...(rows.length > 0 ? [`${title}:`] : []),
    ...rows.slice(0, ROWS).map((child) => `- ${escaped(`${nameOf(child)}: ${describeRun(runOf(child), nowMs)}`)}`),
    ...(rows.length > ROWS ? [`- and ${rows.length - ROWS} more`] : []),
  ];
  return [
    `Subagents: ${running.length} running, ${children.length - open.length} idle, ${paused.length} paused.`,
    ...list('Running', running),
    ...list('Paused until a person answers', paused),
    ...list('Finished lately', recent),
    ...list('Lost to a crash or a new run', lost),
  ];
}

/** As in 2027-01-05T10:00:00+01:00. */
function localTime(ms: number): string {
  const offsetMinutes = -new Date(ms).getTimezoneOffset();
  const offset = new Date(Math.abs(offsetMinutes) * 60_000).toISOString().slice(11, 16);
  return `${new Date(ms + offsetMinutes * 60_000).toISOString().slice(0, 19)}${offsetMinutes < 0 ? '-' : '+'}${offset}`;
}
