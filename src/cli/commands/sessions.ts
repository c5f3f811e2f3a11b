// `belay sessions`: an overview on a terminal, and one line for each session anywhere else.

import { listSessions, type SessionRow } from '../../app/session-list.ts';
import type { Flags } from '../../app/settings/validate.ts';
import { BelayError } from '../../core/errors.ts';
import { formatDuration, pluralize, tail } from '../../util/text.ts';
import { storeLocations } from '../locations.ts';
import { belayCommand } from '../next-steps.ts';
import { abbreviateHome, dollars, line, STATE_COLOURS, timestamp, widthOf } from '../terminal/format.ts';
import { safeJson } from '../terminal/sanitize.ts';
import { note, print, printError, warn } from '../terminal/streams.ts';
import { columnsOf, isTerminal, type Style, styleFor } from '../terminal/style.ts';

interface Group {
  heading: string;
  /** How many the overview shows without `--all`. */
  shown: number;
  has(row: SessionRow): boolean;
}

/** In the order of the overview. A session goes in the first that fits. */
const GROUPS: Group[] = [
  { heading: 'Needs you', shown: 10, has: ({ needsYou }) => needsYou },
  { heading: 'Ready to merge', shown: 20, has: ({ worktree }) => worktree === 'ready' },
  { heading: 'Running', shown: 20, has: ({ state }) => state === 'running' },
  { heading: 'Done or stopped', shown: 5, has: () => true },
];

const WORKTREE_STATUS = {
  merged: 'merged',
  discarded: 'discarded',
  cut_off: 'merge cut off',
  conflict: 'merge conflicts',
  check_failed: 'merge failed its check',
};

const FOLDER_CHARS = 26;
const DAY_MS = 24 * 3_600_000;

export async function sessions(flags: Flags): Promise<number> {
  let exitCode = 0;
  let rows: SessionRow[] = [];
  for (const place of storeLocations(flags.store)) {
    try {
      rows = rows.concat(await listSessions(place));
    } catch (error) {
      if (!(error instanceof BelayError)) throw error;
      printError(error.message);
      exitCode = 1;
    }
  }
  rows.sort((a, b) => b.updatedAt - a.updatedAt);

  if (rows.length === 0) {
    if (!flags.json && exitCode === 0) note(`There are no sessions yet. Start one with: ${belayCommand('run')} "…"`);
  } else if (flags.json) print(rows.map(safeJson).join('\n'));
  else {
    const groups = new Map<Group | undefined, SessionRow[]>(GROUPS.map((group) => [group, []]));
    for (const row of rows) groups.get(GROUPS.find(({ has }) => has(row)))?.push(row);
    const lines = isTerminal(process.stdout)
      ? GROUPS.flatMap((group) => describeGroup(group, groups.get(group) ?? [], flags.all === true)).slice(1)
      : tableOf([...groups.values()].flat());
    print(lines.join('\n'));
    for (const { session, problem } of rows) if (problem) warn(`${session}: ${problem}`);
  }
  return exitCode;
}

function describeGroup({ heading, shown }: Group, rows: SessionRow[], showsAll: boolean): string[] {
  if (rows.length === 0) return [];
  const [style, columns] = [styleFor(process.stdout), columnsOf(process.stdout)];
  const listed = showsAll ? rows : rows.slice(0, shown);
  const more = `  … and ${rows.length - listed.length} more: ${belayCommand('sessions', undefined, '--all')}`;
  return [
    '',
    style.bold(`${heading} (${rows.length})`),
    ...listed.flatMap((row) => describeSession(row, style, columns)),
    ...(listed.length < rows.length ? [style.dim(more)] : []),
  ];
}

function describeSession(row: SessionRow, style: Style, columns: number): string[] {
  const { session, title, state, message, next } = row;
  const status = statusOf(row);
  const colour = row.needsYou && state === 'completed' ? 'yellow' : (STATE_COLOURS[state] ?? 'yellow');
  const heading = line(title || session, columns - 4 - widthOf(status));
  const details = [...wrapFacts(factsOf(row), columns - 4), ...(message ? [line(message, columns - 4)] : [])];
  return [
    `  ${style[colour](status)}  ${heading}`,
    ...details.map((text) => `    ${style.dim(text)}`),
    // It is never cut, since it has to be copied.
    ...(next ? [`    ${style.cyan(next)}`] : []),
  ];
}

function statusOf({ state, reason, queued, waitingUntil, worktree, verified }: SessionRow): string {
  if (worktree === 'ready') return verified ? 'checked and ready' : 'ready';
  if (worktree && worktree !== 'open') return WORKTREE_STATUS[worktree];
  if (queued) return 'queued';
  if (waitingUntil !== null) return `waiting until ${clockTime(waitingUntil)}`;
  return reason ? `${state} (${line(reason, 30)})` : state;
}

/** With the date, unless that is today. */
function clockTime(ms: number): string {
  const [date, time = ''] = timestamp(ms).split(' ');
  return timestamp(Date.now()).startsWith(date as string) ? time.slice(0, 5) : `${date} ${time.slice(0, 5)}`;
}

function factsOf({ state, dir, verified, changedFiles, usage, updatedAt }: SessionRow): string[] {
  if (state === 'unreadable') return [];
  const ageMs = Date.now() - updatedAt;
  const age = ageMs < 2 * DAY_MS ? `${formatDuration(Math.max(ageMs, 1000))} ago` : timestamp(updatedAt).slice(0, 10);
  return [
    ...(dir ? [shortFolder(dir)] : []),
    ...(state === 'completed' ? [verified ? 'verified' : 'not verified'] : []),
    changedFiles > 0 ? pluralize(changedFiles, 'file') : 'no changes',
    usage.costUsd === null ? 'cost unknown' : dollars(usage.costUsd),
    age,
  ];
}

/** Keeps the end of a long path, which tells projects apart. */
function shortFolder(dir: string): string {
  const path = line(abbreviateHome(dir), 1000);
  return path.length > FOLDER_CHARS ? `…${tail(path, FOLDER_CHARS - 1)}` : path;
}

/** Breaks between facts, never inside one. */
function wrapFacts(facts: string[], columns: number): string[] {
  const lines: string[] = [];
  for (const fact of facts) {
    const joined = `${lines.at(-1)} · ${fact}`;
    if (lines.length > 0 && widthOf(joined) <= columns) lines[lines.length - 1] = joined;
    else lines.push(fact);
  }
  return lines;
}

const HEADINGS = ['SESSION', 'STATE', 'UPDATED', 'VERIFIED', 'FILES', 'COST', 'FOLDER', 'NEXT'];

/** For `grep` and files, so nothing is cut. Cells are padded by their length, as measuring thousands is slow. */
function tableOf(rows: SessionRow[]): string[] {
  const widths = HEADINGS.map(({ length }) => length);
  const cells = rows.map((row) => {
    const cells = [
      row.session,
      statusOf(row),
      timestamp(row.updatedAt).slice(0, 16),
      row.verified ? 'yes' : 'no',
      `${row.changedFiles}`,
      dollars(row.usage.costUsd),
      line(row.dir ?? '-', 1000),
      row.next ?? '-',
    ];
    for (let at = 0; at < cells.length; at++) widths[at] = Math.max(widths[at] ?? 0, cells[at]?.length ?? 0);
    return cells;
  });
  const lineOf = (padded: string[], title: string): string =>
    [...padded.map((cell, at) => cell.padEnd(widths[at] ?? 0)), title].join('  ').trimEnd();
  return [lineOf(HEADINGS, 'TITLE'), ...rows.map((row, at) => lineOf(cells[at] ?? [], line(row.title)))];
}
