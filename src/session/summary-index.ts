// Lists a store's sessions without reading every journal.
//
// A summary is kept with the version of each journal that it was made from, and is used only while the store reports
// those same versions. So an entry that is old, missing or torn costs a read of the journal, and nothing else. Each run
// appends its summary as it ends, and a listing adds whatever it had to read.

import { setImmediate as nextTurn } from 'node:timers/promises';
import { BelayError } from '../core/errors.ts';
import type { JournalHead, Store, SummaryFile } from '../core/ports/store.ts';
import { tryParseJson } from '../util/json.ts';
import { readTreeSummary, type StoredSessionTree } from './read-tree.ts';
import { FOLD_EDITION } from './state-cache.ts';
import { type SessionSummary, summarize } from './summary.ts';

/** Raise it when `summarize` changes, or anything that it calls. */
const SUMMARY_EDITION = 4;
const EDITION = `${SUMMARY_EDITION} ${FOLD_EDITION}`;
/** Fewer sessions than this are quick to read, so they get no file. */
const MIN_SESSIONS = 200;
/** A long listing lets the process answer others this often. */
const TURN_MS = 10;

export type Listed = { summary: SessionSummary; isOwned: boolean } | { session: string; problem: string };

interface IndexEntry {
  /** Each journal of the tree. The version is null for a subagent that has written nothing yet. */
  versions: [session: string, version: string | null][];
  summary: SessionSummary;
}

type Heads = Map<string, JournalHead>;

/** Keep one for as long as the store is open, to spare each listing the file. Calls of `list` must not overlap. */
export class SummaryIndex {
  readonly #store: Store;
  readonly #file: SummaryFile;
  #entries = new Map<string, IndexEntry>();

  constructor(store: Store, file: SummaryFile) {
    this.#store = store;
    this.#file = file;
  }

  /** The top-level sessions, in no order. */
  async list(): Promise<Listed[]> {
    const heads = await headsIn(this.#file);
    const current = new Map<string, IndexEntry>();
    const covered = new Set<string>();
    const keepIfCurrent = (entry: IndexEntry | undefined): void => {
      if (!entry || !isCurrent(entry, heads)) return;
      current.set(entry.summary.session, entry);
      for (const journal of entry.versions) covered.add(journal[0]);
    };
    this.#entries.forEach(keepIfCurrent);
    const usesFile = heads.size - covered.size >= MIN_SESSIONS;
    const lines = usesFile ? (await this.#file.read()).split('\n').filter(Boolean) : [];
    for (const line of lines) keepIfCurrent(parseLine(line));
    const unknown = [...heads.keys()].filter((session) => !covered.has(session));

    const listed: Listed[] = [];
    const added: IndexEntry[] = [];
    for (const { summary } of current.values()) listed.push({ summary, isOwned: isOwned(heads, summary.session) });
    const yieldIfDue = createYielder();
    for (const session of unknown) {
      const { row, entry } = await this.#read(session, heads);
      if (row) listed.push(row);
      if (entry) added.push(entry);
      await yieldIfDue();
    }
    for (const entry of added) current.set(entry.summary.session, entry);
    this.#entries = current;

    if (lines.length > current.size + MIN_SESSIONS) await this.#file.replace(linesOf([...current.values()]));
    else if (usesFile && added.length > 0) await this.#file.append(linesOf(added));
    return listed;
  }

  async #read(session: string, heads: Heads): Promise<{ row?: Listed; entry?: IndexEntry }> {
    try {
      const tree = await readTreeSummary(this.#store, session);
      const summary = summarize(tree);
      if (!summary) return {};
      // A run may have begun since the heads were read, and it would look interrupted.
      const isRunning =
        isOwned(heads, session) || (summary.state === 'interrupted' && (await this.#store.owner(session)));
      return { row: { summary, isOwned: Boolean(isRunning) }, entry: entryOf(tree, summary, heads) };
    } catch (error) {
      if (!(error instanceof BelayError)) throw error;
      return { row: { session, problem: error.message } };
    }
  }
}

/** Saves the summary of a tree whose lease was just released, so that the next listing needn't read it. */
export async function indexTree({ summaries }: Store, tree: Omit<StoredSessionTree, 'warnings'>): Promise<void> {
  if (!summaries || (await summaries.size()) < MIN_SESSIONS) return;
  const summary = summarize(tree);
  const entry = summary && entryOf(tree, summary, await headsIn(summaries, [...tree.sessions.keys()]));
  if (entry) await summaries.append(linesOf([entry]));
}

async function headsIn(file: SummaryFile, sessions?: string[]): Promise<Heads> {
  const heads: Heads = new Map();
  for (const head of await file.heads(sessions)) heads.set(head.session, head);
  return heads;
}

/** Undefined if the tree is being written, or if `heads` is from another moment than the tree. */
function entryOf(
  { sessions }: Pick<StoredSessionTree, 'sessions'>,
  summary: SessionSummary,
  heads: Heads,
): IndexEntry | undefined {
  const states = [...sessions.values()];
  if (states.some(({ id, seq }) => isOwned(heads, id) || seq !== (heads.get(id)?.lastSeq ?? 0))) return undefined;
  return { versions: states.map(({ id }) => [id, versionOf(heads, id)]), summary };
}

function isCurrent({ versions }: IndexEntry, heads: Heads): boolean {
  return versions.every((journal) => journal[1] === versionOf(heads, journal[0]));
}

const versionOf = (heads: Heads, session: string): string | null => heads.get(session)?.version ?? null;

const isOwned = (heads: Heads, session: string): boolean => heads.get(session)?.isOwned === true;

/** Starts with a line break, so that what a killed writer left can't run into the first entry. */
function linesOf(entries: readonly IndexEntry[]): string {
  return entries.map(({ versions, summary }) => `\n${JSON.stringify([EDITION, versions, pack(summary)])}`).join('');
}

/** Undefined for a line that is torn, or of another edition. */
function parseLine(line: string): IndexEntry | undefined {
  const parsed: unknown = tryParseJson(line);
  if (!Array.isArray(parsed) || parsed[0] !== EDITION) return undefined;
  return { versions: parsed[1], summary: unpack(parsed[2]) };
}

/** Without the names of its fields, a summary is shorter, and quicker to read. */
function pack(s: SessionSummary) {
  const about = [s.session, s.title, s.task, s.dir] as const;
  const status = [s.state, s.reason, s.message, s.asks, s.verified, s.waitingUntil] as const;
  return [...about, ...status, s.changedFiles, s.runs, s.steps, s.usage, s.updatedAt] as const;
}

function unpack(packed: ReturnType<typeof pack>): SessionSummary {
  return {
    session: packed[0],
    title: packed[1],
    task: packed[2],
    dir: packed[3],
    state: packed[4],
    reason: packed[5],
    message: packed[6],
    asks: packed[7],
    verified: packed[8],
    waitingUntil: packed[9],
    changedFiles: packed[10],
    runs: packed[11],
    steps: packed[12],
    usage: packed[13],
    updatedAt: packed[14],
  };
}

/** The local stores answer without ever leaving the event loop's turn, so a loop of reads has to yield by itself. */
export function createYielder(): () => Promise<void> {
  let since = performance.now();
  return async () => {
    if (performance.now() - since < TURN_MS) return;
    await nextTurn();
    since = performance.now();
  };
}
