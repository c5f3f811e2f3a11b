// Tells whether another session changed a path while one of this session's commands ran.
//
// A scan can't see who wrote a file, and sessions may be in different processes and stores. So each appends the paths
// that it records to one log in Belay's home. Positions in that log, not times, say which work overlapped.
//
// The log also says when a run's background processes ended, which may be long after its journal was closed.

import { randomUUID } from 'node:crypto';
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import * as z from 'zod';
import { identifyProcess } from '../../system/identity.ts';
import { isWithin } from '../../system/paths.ts';
import { fingerprint } from '../../util/hash.ts';
import { tryParseJson } from '../../util/json.ts';
import { listNames, readTextOrEmpty } from './file-state.ts';
import { append, hasLog, linesFrom, logPosition, oldestPosition } from './shared-log.ts';

/** Whose work it was, and the position in the log when it began and when it ended. */
export type Span = { session: string; since: number; until: number };

const logLine = z.object({ session: z.string(), since: z.number(), paths: z.array(z.string()) });

const endLine = z.object({ marker: z.string(), endedMs: z.number().nullable() });

const SHARED = 'Another session changed it at the same time.';
const STILL_RUNNING =
  'A command of another session may have changed it, and is still running. Undo again once it has ended.';
const FORGOTTEN = 'It is too long ago to tell whether another session changed it at the same time.';

/** The log holds no names, since it outlives the sessions that are pruned. */
const keyOf = (path: string): string => fingerprint(path).slice(0, 12);

/** Called before a command. Only a command's scan can pick up another session's edit, so until then none is logged. */
export function openLog(home: string): void {
  if (!hasLog(home)) append(home, '');
}

const runningCommand = z.object({ session: z.string(), since: z.number(), root: z.string() });
const runningIn = (home: string): string => join(home, 'running-commands');

/** Shows other processes that a command is under way, whose changes the log can't have yet. Call the result at its end. */
export function announceCommand(home: string, command: z.infer<typeof runningCommand>): () => void {
  const path = join(runningIn(home), `${process.pid}-${randomUUID()}`);
  try {
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    writeFileSync(path, JSON.stringify(command), { mode: 0o600 });
  } catch {
    // The journal is on the same disk, and reports why it can't be written.
  }
  return () => rmSync(path, { force: true });
}

function runningCommands(home: string): z.infer<typeof runningCommand>[] {
  return listNames(runningIn(home)).flatMap((name) => {
    const path = join(runningIn(home), name);
    if (!identifyProcess(Number.parseInt(name, 10))) rmSync(path, { force: true });
    return runningCommand.safeParse(tryParseJson(readTextOrEmpty(path))).data ?? [];
  });
}

/** Logs the paths that some work changed, and returns its span. */
export function logChanges(home: string, session: string, since: number, paths: readonly string[]): Span {
  const until = logPosition(home);
  const line = { session, since, paths: [...new Set(paths.map(keyOf))] };
  // The line break comes first, so that a line that a full disk cut short doesn't spoil the next.
  if (paths.length > 0 && hasLog(home)) append(home, `\n${JSON.stringify(line)}`);
  return { session, since, until };
}

/** Logs when the last process with this marker ended, or with null that there is one again. */
export function logProcessesEnd(home: string, marker: string, endedMs: number | null): void {
  append(home, `\n${JSON.stringify({ marker, endedMs })}`);
}

/** Undefined if nobody saw them end. */
export async function processesEndOf(home: string, marker: string, since: number): Promise<number | undefined> {
  let endedMs: number | undefined;
  for await (const { text } of linesFrom(home, since)) {
    const line = endLine.safeParse(tryParseJson(text)).data;
    if (line?.marker === marker) endedMs = line.endedMs ?? undefined;
  }
  return endedMs;
}

/** The paths of these changes that another session recorded too, for work that overlapped theirs, with the reason. */
export async function sharedPaths(
  home: string,
  changes: readonly { path: string; span?: Span }[],
): Promise<Map<string, string>> {
  const byKey = new Map<string, { path: string; span: Span }[]>();
  let from = Number.POSITIVE_INFINITY;
  for (const { path, span } of changes) {
    if (!span) continue;
    byKey.set(keyOf(path), [...(byKey.get(keyOf(path)) ?? []), { path, span }]);
    from = Math.min(from, span.since);
  }
  const shared = new Map<string, string>();
  for (const { session, since, root } of runningCommands(home)) {
    for (const { path, span } of changes) {
      if (span && span.session !== session && since <= span.until && isWithin(root, path))
        shared.set(path, STILL_RUNNING);
    }
  }
  for await (const { text, position } of linesFrom(home, from)) {
    const other = logLine.safeParse(tryParseJson(text)).data;
    for (const { path, span } of other?.paths.flatMap((key) => byKey.get(key) ?? []) ?? []) {
      if (other && other.session !== span.session && position > span.since && other.since <= span.until)
        shared.set(path, SHARED);
    }
  }
  const oldest = oldestPosition(home);
  for (const { path, span } of changes) if (span && span.since < oldest) shared.set(path, FORGOTTEN);
  return shared;
}
