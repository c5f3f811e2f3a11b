// Reads the guards' state back from the journal. The runtime keeps it as plain JSON, so this is the one place where it
// is validated and gets its types, and where what earlier releases wrote is brought up to date.
//
// The keys are a stored format and keep their spelling. Stored paths are absolute, as they are throughout this folder.

import * as z from 'zod';
import { parseStored } from '../../core/errors.ts';
import type { Change, SessionGuardState } from '../../core/ports/target.ts';
import type { Assessment } from '../../core/ports/tool.ts';
import { openRunOf, type SessionState } from '../../core/state.ts';
import { type Json, tryParseJson } from '../../util/json.ts';
import type { ObservedChange, Write } from './attribution.ts';
import type { WatchChange } from './background.ts';
import type { FileChange, PathState } from './file-state.ts';
import type { GitChange } from './git-changes.ts';
import type { Baseline } from './observe.ts';
import type { SnapshotRef } from './snapshots/snapshot.ts';
import type { Findings } from './transaction.ts';

/** What a transaction journals as it goes, so that the attempt after a crash or a pause can carry on from there. */
export type TransactionNote =
  /** The calls are about to run. */
  | { kind: 'baseline'; baseline: Baseline }
  /** An attempt ended early, having changed this much. */
  | { kind: 'seen'; sightings: ObservedChange[]; git?: GitChange[]; watches?: Record<string, StoredWatch | null> }
  /** These changes are about to be reverted. */
  | { kind: 'revert'; changes: FileChange[]; findings: Findings; kept?: Kept };

/** What a batch's hooks changed besides the edited files. A rollback leaves it. */
export type Kept = { files: FileChange[]; git: GitChange[] };

/** The port's `Watch`, with the type of its snapshot. */
export type StoredWatch = { marker: string; changesBefore: number; snapshot: SnapshotRef; logPosition?: number };

const flag = z.literal(true).optional();
const gap = z.string().optional();
const folders = z.array(z.number()).optional();
const pathState: z.ZodType<PathState> = z
  .discriminatedUnion('kind', [
    z.object({
      kind: z.literal('file'),
      hash: z.string(),
      mode: z.number(),
      linked: flag,
      gap,
      movedIn: flag,
      folders,
    }),
    z.object({ kind: z.literal('link'), target: z.string(), folders }),
    z.object({
      kind: z.literal('folder'),
      mode: z.number(),
      gap,
      replaced: z.object({ paths: z.array(z.string()), sinceMs: z.number() }).optional(),
      folders,
    }),
  ])
  .nullable();

const span = z.object({ session: z.string(), since: z.number(), until: z.number() }).optional();
const transition = { path: z.string(), before: pathState, after: pathState, overtaken: z.boolean().optional() };
const fileChange: z.ZodType<FileChange> = z.object({
  ...transition,
  by: z.enum(['edit', 'command']),
  allowErrors: z.boolean().optional(),
  stray: flag,
  duringCheck: flag,
  span,
});

const table = z.record(z.string(), z.string());
const gitChange: z.ZodType<GitChange> = z.object({
  path: z.string(),
  internal: z.literal('git'),
  by: z.enum(['edit', 'command']),
  before: table.nullable(),
  after: table,
  pushed: z.array(z.string()).optional(),
  stays: z.string().optional(),
  head: z.string().optional(),
  span,
});

const snapshotRef: z.ZodType<SnapshotRef> = z.object({
  takenMs: z.number(),
  trees: z.array(
    z.object({ root: z.string(), isOfProtected: z.boolean(), isOfChecks: z.boolean().optional(), id: z.string() }),
  ),
});
const baseline: z.ZodType<Baseline> = z.object({
  files: z.array(z.object({ path: z.string(), state: pathState, earlierWrites: z.number() })),
  snapshot: snapshotRef.nullable(),
  git: table.optional(),
  logPosition: z.number().optional(),
});

const watchOrEnd: z.ZodType<StoredWatch | null> = z
  .object({ marker: z.string(), changesBefore: z.number(), snapshot: snapshotRef, logPosition: z.number().optional() })
  .nullable();

const watchChange: z.ZodType<WatchChange> = z.object({
  path: z.string(),
  internal: z.literal('watch'),
  by: z.literal('command'),
  id: z.string(),
  before: z.null(),
  after: watchOrEnd,
});

const damages = z.array(z.object({ path: z.string(), line: z.number().optional(), message: z.string() }));
const transactionNote = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('baseline'), baseline }),
  z.object({
    kind: z.literal('seen'),
    sightings: z.array(z.object({ ...transition, source: z.enum(['edits', 'others', 'both']) })),
    git: z.array(gitChange).optional(),
    watches: z.record(z.string(), watchOrEnd).optional(),
    memos: z.array(z.tuple([z.string(), z.string()])).optional(),
  }),
  z.object({
    kind: z.literal('revert'),
    changes: z.array(fileChange),
    findings: z.object({
      broken: damages,
      tampered: damages,
      warnings: damages,
      unchecked: damages.optional(),
      unmerged: damages.optional(),
    }),
    kept: z.object({ files: z.array(fileChange), git: z.array(gitChange) }).optional(),
  }),
]);

const write = z.object({ before: z.string().nullable(), after: z.string().nullable() });
/** `write` and `edit` note each write to their one file. `move` and `delete` note all of theirs at once. */
const callNote = z.union([z.object({ writes: z.array(write.extend({ path: z.string() })) }), write]);

/** Each batch reads all of the task's changes again, and there may be thousands. */
const validated = new WeakMap<Change, FileChange>();

/** The changes to files and folders. */
export function readChanges(changes: readonly Change[]): FileChange[] {
  return ofKind(changes, undefined).map((change) => {
    const read = validated.get(change) ?? parseStored(fileChange, change, 'a changed file');
    validated.set(change, read);
    return read;
  });
}

export function readGitChanges(changes: readonly Change[]): GitChange[] {
  return ofKind(changes, 'git').map((change) => parseStored(gitChange, change, 'a change to a repository'));
}

export function readWatchChanges(changes: readonly Change[]): WatchChange[] {
  return ofKind(changes, 'watch').map((change) => parseStored(watchChange, change, 'a background process'));
}

const ofKind = (changes: readonly Change[], kind: string | undefined): Change[] =>
  changes.filter(({ internal }) => internal === kind);

export function readBaseline(stored: Json): Baseline {
  return parseStored(baseline, stored, 'the workspace before a check');
}

export function readTransactionNotes(notes: readonly Json[]): TransactionNote[] {
  return notes.map((stored) => {
    const note = parseStored(transactionNote, stored, 'an unfinished batch');
    if (note.kind !== 'seen' || !note.memos) return note;
    return { kind: 'seen', sightings: note.sightings, watches: Object.fromEntries(watchesInMemos(note.memos)) };
  });
}

/** The writes that a batch's edits have announced, by path and in order. `callNotes` has the notes of each call. */
export function readWrites(
  calls: readonly Assessment[],
  callNotes: readonly (readonly Json[])[],
): Map<string, Write[]> {
  const byPath = new Map<string, Write[]>();
  for (const [at, { edits }] of calls.entries()) {
    if (!edits) continue;
    for (const stored of callNotes[at] ?? []) {
      const note = parseStored(callNote, stored, 'an edit');
      const writes = 'writes' in note ? note.writes : edits.paths.map((path) => ({ path, ...note }));
      for (const { path, ...each } of writes) byPath.set(path, [...(byPath.get(path) ?? []), each]);
    }
  }
  return byPath;
}

/** The watches that one of these sessions opened and none has ended, by id. */
export function readOpenWatches(sessions: readonly SessionGuardState[]): Map<string, StoredWatch> {
  const all = sessions.flatMap(({ memos, watches }) => [
    ...watchesInMemos(memos),
    ...[...watches].map(([id, watch]) => [id, readWatch(watch)] as const),
  ]);
  const ended = new Set(all.flatMap(([id, watch]) => (watch ? [] : id)));
  return new Map(all.flatMap(([id, watch]) => (watch && !ended.has(id) ? [[id, watch]] : [])));
}

/** The folders whose snapshots a resume or an undo would load: those of an open batch, check or watch. */
export function rootsNeeded(state: SessionState): string[] {
  const run = openRunOf(state);
  const notes = readTransactionNotes(run?.batch?.transaction?.notes ?? []);
  const users = [
    ...notes.flatMap((note) => (note.kind === 'baseline' ? note.baseline : [])),
    ...(run?.check ? [readBaseline(run.check.baseline)] : []),
    ...readOpenWatches([state]).values(),
  ];
  return users.flatMap(({ snapshot }) => snapshot?.trees.map(({ root }) => root) ?? []);
}

const readWatch = (stored: unknown): StoredWatch | null => parseStored(watchOrEnd, stored, 'a background process');

const WATCH_MEMO = 'left running:';

/** Format 1 kept each watch among the session's memos: as JSON text while it was open, and then as the word `ended`. */
function watchesInMemos(memos: Iterable<[string, string]>): [string, StoredWatch | null][] {
  return [...memos]
    .filter(([key]) => key.startsWith(WATCH_MEMO))
    .map(([key, text]) => [key.slice(WATCH_MEMO.length), text === 'ended' ? null : readWatch(tryParseJson(text))]);
}
