// Reads the guards' state back from the journal. The runtime keeps it as plain JSON, so this is the one place where it
// is validated and gets its types, and where what earlier releases wrote is brought up to date.
//
// The keys are a stored format and keep their spelling. Stored paths are absolute, as they are throughout this folder.

import * as z from 'zod';
import { parseStored } from '../../core/errors.ts';
import type { Change, SessionGuardState } from '../../core/ports/target.ts';
import { openRunOf, type SessionState } from '../../core/state.ts';
import { type Json, tryParseJson } from '../../util/json.ts';
import type { ObservedChange, Write } from './attribution.ts';
import type { FileChange, PathState } from './file-state.ts';
import type { Baseline } from './observe.ts';
import type { SnapshotRef } from './snapshots/snapshot.ts';
import type { Findings } from './transaction.ts';

/** What a transaction journals as it goes, so that the attempt after a crash or a pause can carry on from there. */
export type TransactionNote =
  /** The calls are about to run. */
  | { kind: 'baseline'; baseline: Baseline }
  /** An attempt ended early, having changed this much. */
  | { kind: 'seen'; sightings: ObservedChange[]; watches?: Record<string, StoredWatch | null> }
  /** These changes are about to be reverted. */
  | { kind: 'revert'; changes: FileChange[]; findings: Findings };

/** The port's `Watch`, with the type of its snapshot. */
export type StoredWatch = { marker: string; changesBefore: number; snapshot: SnapshotRef };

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
    z.object({ kind: z.literal('folder'), mode: z.number(), gap, folders }),
  ])
  .nullable();

const transition = { path: z.string(), before: pathState, after: pathState, overtaken: z.boolean().optional() };
const fileChange: z.ZodType<FileChange> = z.object({
  ...transition,
  by: z.enum(['edit', 'command']),
  allowErrors: z.boolean().optional(),
  stray: flag,
  duringCheck: flag,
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
});

const watchOrEnd: z.ZodType<StoredWatch | null> = z
  .object({ marker: z.string(), changesBefore: z.number(), snapshot: snapshotRef })
  .nullable();

const damages = z.array(z.object({ path: z.string(), line: z.number().optional(), message: z.string() }));
const transactionNote = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('baseline'), baseline }),
  z.object({
    kind: z.literal('seen'),
    sightings: z.array(z.object({ ...transition, source: z.enum(['edits', 'others', 'both']) })),
    watches: z.record(z.string(), watchOrEnd).optional(),
    memos: z.array(z.tuple([z.string(), z.string()])).optional(),
  }),
  z.object({
    kind: z.literal('revert'),
    changes: z.array(fileChange),
    findings: z.object({ broken: damages, tampered: damages, warnings: damages, unchecked: damages.optional() }),
  }),
]);

const write: z.ZodType<Write> = z.object({ before: z.string().nullable(), after: z.string() });

/** Each batch reads all of the task's changes again, and there may be thousands. */
const validated = new WeakMap<Change, FileChange>();

export function readChanges(changes: readonly Change[]): FileChange[] {
  return changes.map((change) => {
    const read = validated.get(change) ?? parseStored(fileChange, change, 'a changed file');
    validated.set(change, read);
    return read;
  });
}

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

/** The notes of one `write` or `edit` call. */
export function readWrites(notes: readonly Json[]): Write[] {
  return notes.map((note) => parseStored(write, note, 'an edit'));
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
