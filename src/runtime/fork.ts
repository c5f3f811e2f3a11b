// Starts a new session from a step of another, in a copy of its target.
//
// The fork gets its own copy of each journal up to that step, and of the captures and long results that those name. So
// it needs nothing of the original afterwards, and `prune` keeps the blobs that it shares.

import { randomBytes, randomUUID } from 'node:crypto';
import { copyFile, mkdir } from 'node:fs/promises';
import { dirname } from 'node:path';
import { BelayError, codeOf } from '../core/errors.ts';
import { type CaptureRef, type Cut, type Entry, type Event, FORMAT } from '../core/events.ts';
import type { Store } from '../core/ports/store.ts';
import type { CopyRequest, Target, TargetCopy, UndoReport } from '../core/ports/target.ts';
import { byJournalOrder } from '../core/session-tree.ts';
import { openRunOf, runOf } from '../core/state.ts';
import { changesSince, findCut, type OutsideEffect, type StepChoice } from '../session/cut.ts';
import { takeLease } from '../session/journal.ts';
import { checkSessionId, readTreeSummary, sessionExists } from '../session/read-tree.ts';
import { sha256 } from '../util/hash.ts';
import { mapStrings, renamer } from '../util/rebase.ts';
import type { Invocation } from './config.ts';
import { shownPath } from './result.ts';
import { noticeOf } from './rewind.ts';
import type { OpenTree } from './tree.ts';
import { inMidStep, withTarget } from './undo.ts';

export interface ForkOptions extends StepChoice {
  /** The new session's id. */
  session: string;
  /** A folder that is new or empty. Default: a git worktree in Belay's home. */
  dir?: string;
}

export interface ForkReport {
  session: string;
  /** Null for a session without a target. */
  dir: string | null;
  run: number;
  /** Whether that run is open, so that `resume` goes on with it. */
  isOpen: boolean;
  /** What isn't as it was at that step. */
  conflicts: UndoReport['conflicts'];
  effects: OutsideEffect[];
}

export async function forkSession(invocation: Invocation, original: string, options: ForkOptions): Promise<ForkReport> {
  const { services } = invocation;
  const { session, toStep } = options;
  checkSessionId(session);
  await checkIsNew(services.store, session);
  return withTarget(invocation, original, async (tree, target) => {
    const { cut, run, effects } = await findCut(services.store, tree, options);
    const journals = new Map<string, Entry[]>();
    for (const id of tree.sessions.keys()) journals.set(id, (await services.store.read(id)).entries);
    const copy = await copyTarget(target, { name: session, dir: options.dir, ...historyAround(tree, journals, cut) });
    const { conflicts = [], location } = copy ?? {};
    const forked: Event = { type: 'forked', session: original, run, step: toStep, location: target?.location };
    try {
      await copyJournals(tree, upTo(journals, cut), session, copy, [
        forked,
        ...noticeOf({ conflicts }, location ?? ''),
      ]);
    } catch (error) {
      await copy?.discard();
      throw error;
    }
    const { root } = await readTreeSummary(services.store, session);
    const shown = conflicts.map(({ path, reason }) => ({ path: shownPath(location ?? '', path), reason }));
    return { session, dir: location ?? null, run, isOpen: openRunOf(root) !== undefined, conflicts: shown, effects };
  });
}

async function checkIsNew(store: Store, session: string): Promise<void> {
  if ((await store.read(session, 0, 1)).entries.length > 0) throw sessionExists(session);
}

type Journals = ReadonlyMap<string, Entry[]>;

function upTo(journals: Journals, cut: Cut): Journals {
  return new Map([...journals].map(([id, entries]) => [id, entries.slice(0, cut[id] ?? 0)]));
}

/** What the target needs to work out how it was at the cut. */
function historyAround({ root, sessions }: OpenTree, journals: Journals, cut: Cut): Omit<CopyRequest, 'name' | 'dir'> {
  const before = [...upTo(journals, cut).values()].flat();
  const after = [...journals].flatMap(([id, entries]) => entries.slice(cut[id] ?? 0));
  const notesIn = (entries: Entry[]) =>
    entries
      .filter((entry) => entry.type === 'batch_noted')
      .sort(byJournalOrder)
      .map(({ note }) => note);
  const without = changesSince(sessions, cut);
  const later = new Set(without);
  return {
    without,
    unfinished: inMidStep(sessions)
      .map(runOf)
      .map(({ batch, check, swap = [] }) => ({ notes: batch?.transaction?.notes ?? [], check: check?.baseline, swap })),
    step: {
      atMs: journals.get(root.id)?.[(cut[root.id] ?? 0) - 1]?.at ?? 0,
      changes: changesSince(sessions, {}).filter((change) => !later.has(change)),
      notesBefore: notesIn(before),
      notesAfter: notesIn(after),
    },
  };
}

async function copyTarget(target: Target | undefined, request: CopyRequest): Promise<TargetCopy | undefined> {
  if (target?.copy) return target.copy(request);
  if (target) throw new BelayError('usage', `A ${target.name} target can't be copied, so it has no forks. Use rewind.`);
  if (request.dir !== undefined) throw new BelayError('usage', 'This session has no workspace to copy. Leave out dir.');
  return undefined;
}

/** The root's journal is written last and in one append, so the fork exists either whole or not at all. */
async function copyJournals(
  tree: OpenTree,
  journals: Journals,
  session: string,
  copy: TargetCopy | undefined,
  last: Event[],
): Promise<void> {
  const { services } = tree.invocation;
  const { store } = services;
  const ids = new Map([[tree.root.id, session]]);
  for (const { id } of tree.sessions.values()) {
    if (!ids.has(id)) ids.set(id, `${session.slice(0, 80)}-${randomBytes(6).toString('hex')}`);
  }
  const outputs = longResults(store, journals, ids);
  const subagentIds = [...ids].slice(1);
  const rewrite = rewriter(ids, new Map([...folderRenames(tree, copy), ...outputs, ...subagentIds]), copy);
  const order = Math.max(...[...tree.sessions.values()].map((state) => state.order));

  const lease = await takeLease(services, session);
  try {
    await checkIsNew(store, session);
    for (const [from, to] of outputs) await copyOutput(from, to);
    for (const [id, entries] of [...journals].reverse()) {
      if (entries.length === 0) continue;
      const newId = ids.get(id) as string;
      const copied = await withCaptures(store, id, newId, entries.map(rewrite.entry), rewrite.data);
      const added = (newId === session ? last : last.slice(0, 1)).map(
        (event, n): Entry => ({ seq: copied.length + 1 + n, at: services.now(), order: order + 1 + n, ...event }),
      );
      const own = newId === session ? lease : await takeLease(services, newId);
      await own.append([...copied, ...added], true).finally(() => own !== lease && own.release());
    }
  } finally {
    await lease.release();
  }
}

/** The model's own calls and their results are rebased too, or it would go on using the original's paths. */
function folderRenames({ root, invocation }: OpenTree, copy: TargetCopy | undefined): [string, string][] {
  if (!copy) return [];
  const { home } = invocation.services;
  const { target, launch } = runOf(root).ownership;
  // The folder as the user spelt it, which may lead through a link.
  const named = (launch?.settings as { dir?: string } | undefined)?.dir;
  const folders = [target?.location, named].filter((folder) => folder !== undefined);
  return [[home, home], copy.folders, ...folders.map((folder): [string, string] => [folder, copy.location])];
}

function longResults(store: Store, journals: Journals, ids: Map<string, string>): [string, string][] {
  return [...journals].flatMap(([id, entries]) =>
    entries.flatMap((entry): [string, string][] =>
      entry.type === 'call_finished' && entry.result.spill
        ? [[entry.result.spill, store.outputPath(ids.get(id) as string, entry.call)]]
        : [],
    ),
  );
}

/** A result that a worker saved on another machine is no more missing from the fork than from the original. */
async function copyOutput(from: string, to: string): Promise<void> {
  await mkdir(dirname(to), { recursive: true, mode: 0o700 });
  await copyFile(from, to).catch((error: unknown) => {
    if (codeOf(error) !== 'ENOENT') throw error;
  });
}

type Rewrite = <Data>(data: Data) => Data;

function rewriter(
  ids: ReadonlyMap<string, string>,
  renames: ReadonlyMap<string, string>,
  target: TargetCopy | undefined,
): { data: Rewrite; entry(entry: Entry): Entry } {
  const escaped = (text: string): string => JSON.stringify(text).slice(1, -1);
  const inText = renamer(renames);
  const inJson = renamer(new Map([...renames].map(([from, to]) => [escaped(from), escaped(to)])));
  const salt = randomUUID();
  const data: Rewrite = (value) => mapStrings(value, (text, field) => (field === 'json' ? inJson : inText)(text));
  // A root's id may be an ordinary word, so it is replaced only where it stands for the session.
  const idOf = (id: string): string => ids.get(id) ?? id;

  function entry(stored: Entry): Entry {
    const copy = data(stored);
    if ('lineage' in copy && copy.lineage) {
      copy.lineage = { ...copy.lineage, root: idOf(copy.lineage.root), parent: idOf(copy.lineage.parent) };
    }
    const message = 'input' in copy ? copy.input : copy.type === 'message_received' ? copy.message : undefined;
    if (message?.from.kind === 'agent') message.from.session = idOf(message.from.session);
    if (copy.type === 'message_sent') copy.to = idOf(copy.to);
    // The fork must not touch the original's repository or background processes.
    const withChanges = 'report' in copy ? copy.report : 'changes' in copy ? copy : undefined;
    if (withChanges)
      withChanges.changes = withChanges.changes.flatMap((change) =>
        change.internal ? (target?.adopt(change) ?? []) : change,
      );
    // A shared marker would let the fork end the original's processes.
    if ('marker' in copy) copy.marker = randomUUID();
    // Idempotency keys are derived from the nonce.
    if (copy.type === 'session_started') Object.assign(copy, { format: FORMAT, nonce: randomUUID() });
    if (copy.type === 'call_started' && !copy.key)
      copy.idempotencyKey = sha256(salt + copy.idempotencyKey).slice(0, 32);
    if (copy.type === 'model_replied' && stored.type === 'model_replied') {
      // Providers sign reasoning, and refuse it once it has been altered.
      copy.parts = copy.parts.map((part, n) => (part.type === 'reasoning' ? (stored.parts[n] ?? part) : part));
    }
    return copy;
  }
  return { data, entry };
}

/** Copies the captures that `entries` name, and gives the entries their new hashes. A damaged one stays unusable. */
async function withCaptures(
  store: Store,
  from: string,
  to: string,
  entries: Entry[],
  rewrite: Rewrite,
): Promise<Entry[]> {
  const copied = new Map<number, CaptureRef>();
  for (const entry of entries) {
    if (entry.type !== 'run_started') continue;
    const { run } = entry.capture;
    const read = copied.has(run) ? undefined : await store.readCapture(from, run);
    if (read && 'bytes' in read && sha256(read.bytes) === entry.capture.sha256) {
      const capture = rewrite(JSON.parse(Buffer.from(read.bytes).toString()));
      const bytes = Buffer.from(`${JSON.stringify(capture, null, 1)}\n`);
      await store.writeCapture(to, run, bytes);
      copied.set(run, { run, sha256: sha256(bytes) });
    }
    entry.capture = copied.get(run) ?? entry.capture;
  }
  return entries;
}
