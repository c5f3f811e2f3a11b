// Finding memories. SQLite is loaded only once there is something to find.
import { rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import type { TargetHost } from '../../core/ports/target.ts';
import { SerialQueue } from '../../core/queue.ts';
import { ownWords } from '../wording.ts';
import { filesIn, type Memory, type MemoryFile, type MemoryFolder, readMemory } from './files.ts';
import type { SearchIndex } from './search-index.ts';

/** The number goes up when the tables or the terms change. */
const INDEX_FILE = 'memory-1.db';
const FEWEST_MATCHES = 5;
const MOST_MATCHES = 10;
const MOST_INSTRUCTIONS = 3;
/** Checking this many files costs more than a search, so while none comes or goes, a check holds for a moment. */
const MANY_FILES = 500;
const CHECK_HOLDS_MS = 2000;

export interface Recall {
  /** What bears on a task: the instructions that it names, and the best of the rest. */
  forTask(task: string): Promise<Memory[]>;
  search(query: string, limit: number): Promise<Memory[]>;
  close(): Promise<void>;
}

export function createRecall(
  host: Pick<TargetHost, 'home' | 'redactor' | 'warn'>,
  folders: readonly MemoryFolder[],
): Recall {
  const indexPath = join(host.home, 'cache', INDEX_FILE);
  const warned = new Set<string>();
  let index: SearchIndex | undefined;
  let checked: { at: number; folderTimes: string } | undefined;
  const queue = new SerialQueue();

  function warn(message: string): void {
    if (!warned.has(message)) host.warn(message);
    warned.add(message);
  }

  async function ask(path: string | undefined, question: (index: SearchIndex) => MemoryFile[]): Promise<MemoryFile[]> {
    const folderTimes = folders.map(({ path: folder }) => modifiedAt(folder)).join();
    if (index && checked?.folderTimes === folderTimes && Date.now() - checked.at < CHECK_HOLDS_MS) {
      return question(index);
    }
    const files = folders.flatMap((folder) => filesIn(folder, warn));
    if (files.length === 0) return [];
    index ??= (await import('./search-index.ts')).openIndex(path, { folders, redactor: host.redactor, warn });
    await index.update(files);
    checked = files.length > MANY_FILES ? { at: Date.now(), folderTimes } : undefined;
    return question(index);
  }

  /** Where the shared index is busy, damaged or can't be written, one of this process's own gives the same answer. */
  async function askAny(question: (index: SearchIndex) => MemoryFile[]): Promise<MemoryFile[]> {
    try {
      return await ask(indexPath, question);
    } catch (error) {
      index?.close();
      index = undefined;
      if (/^SQLITE_(CORRUPT|NOTADB)/.test((error as { sqliteCodeName?: string }).sqliteCodeName ?? '')) {
        for (const suffix of ['', '-wal', '-shm']) rmSync(indexPath + suffix, { force: true });
      }
      return ask(undefined, question);
    }
  }

  async function find(question: (index: SearchIndex) => MemoryFile[]): Promise<Memory[]> {
    const found = await queue.run(() => askAny(question));
    const read = await Promise.allSettled(found.map(readMemory));
    return read.flatMap((each) => (each.status === 'fulfilled' ? each.value : []));
  }

  return {
    forTask: (task) =>
      find((opened) => {
        const named = opened.namedIn(ownWords(task)).slice(0, MOST_INSTRUCTIONS);
        const hits = opened.search(task, { limit: MOST_MATCHES - named.length, withInstructions: false });
        const goodScore = (hits[0]?.score ?? 0) / 2;
        return [...named, ...hits.filter(({ score }, rank) => rank < FEWEST_MATCHES || score >= goodScore)];
      }),
    search: (query, limit) => find((opened) => opened.search(query, { limit, withInstructions: true })),
    async close() {
      await queue.drained();
      index?.close();
      index = undefined;
    },
  };
}

function modifiedAt(path: string): number | undefined {
  try {
    return statSync(path).mtimeMs;
  } catch {
    return undefined;
  }
}
