// Spares a scan the `stat` of each file, by asking the system to report changes.
//
// The system doesn't report a write through a memory map, or through a hard link in another folder, so a scan that
// relies on it may keep an outdated copy. Undo would restore that copy if a command then changed the file. So the
// watcher serves only commands that change nothing. Whatever goes wrong here, the result is a full scan.

import { type FSWatcher, type Stats, watch } from 'node:fs';
import { basename } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import type { Assessment } from '../../../core/ports/tool.ts';
import { reportsChangesAtOnce } from '../../../system/file-systems.ts';
import type { KnownCopies } from './cache.ts';
import type { LeafNode } from './tree.ts';

/** Watches count against a limit that all of the user's programs share. */
const MAX_FOLDERS = 2000;
/** The kernel silently drops events once 16,384 are waiting, so a burst of far fewer already ends all watches. */
const MAX_EVENTS = 1000;
const LIFETIME_MS = 60_000;

/** These write no file and start no other program, whatever their arguments. */
const READING_PROGRAMS = new Set(
  `basename cat cd cmp cut date diff dirname du echo false grep head ls nl printf pwd readlink realpath seq stat tac
   tail test tr true wc which`.split(/\s+/),
);

/** Whether these calls change only the files that their edits name. A line that redirects to a file has no subjects. */
export function areWatchable(calls: readonly Assessment[]): boolean {
  const onlyReads = (command: string): boolean => READING_PROGRAMS.has(command.split(' ', 1)[0] ?? '');
  return (
    calls.length > 0 && calls.every(({ edits, subjects }) => edits || (subjects?.length && subjects.every(onlyReads)))
  );
}

/** What is known of a watched folder. A report of a change takes back all that it puts in doubt. */
export interface WatchedFolder {
  /** By name, the nodes of the files for which no change has been reported since they were examined. */
  readonly unchanged: Map<string, LeafNode>;
  /** Present while nothing at all has been reported since the last scan. */
  summary?: FolderSummary;
}

/** Lets a scan pass over a folder's unchanged files at once. */
export interface FolderSummary {
  /** The entries that it sums up. */
  entries: ReadonlyMap<string, unknown>;
  copies: KnownCopies;
  /** The names that must still be examined: subfolders, and files that have no copy or can't be watched. */
  others: string[];
}

export class FolderWatcher {
  readonly #folders = new Map<string, WatchedFolder & { identity: string; watcher: FSWatcher }>();
  readonly #watchableDevices = new Map<number, boolean>();
  #events = 0;
  #expiry: NodeJS.Timeout | undefined;

  /** Waits for the reports of all changes so far. The event loop polls for them between two immediates. */
  async catchUp(): Promise<void> {
    await setImmediate();
    await setImmediate();
    this.#events = 0;
  }

  /** Call it before examining the folder's files. Undefined if the folder can't be watched. */
  watch(path: string, { dev, ino, birthtimeMs }: Stats): WatchedFolder | undefined {
    const identity = `${dev} ${ino} ${birthtimeMs}`;
    const known = this.#folders.get(path);
    if (known?.identity === identity) return known;
    this.#unwatch(path);
    if (!this.#watchableDevices.has(dev)) this.#watchableDevices.set(dev, reportsChangesAtOnce(path));
    if (!this.#watchableDevices.get(dev) || this.#folders.size >= MAX_FOLDERS) return undefined;

    const folder: WatchedFolder = { unchanged: new Map() };
    try {
      const watcher = watch(path, { persistent: false }, (_, name) => {
        folder.summary = undefined;
        if (++this.#events > MAX_EVENTS) this.close();
        // The folder's own name is reported when it is moved or deleted.
        else if (!name || name === basename(path)) this.#unwatch(path);
        else folder.unchanged.delete(name);
      });
      watcher.on('error', () => this.#unwatch(path));
      this.#folders.set(path, Object.assign(folder, { identity, watcher }));
    } catch {
      return undefined;
    }
    this.#expiry ??= setTimeout(() => this.close(), LIFETIME_MS).unref();
    return folder;
  }

  close(): void {
    for (const path of this.#folders.keys()) this.#unwatch(path);
    clearTimeout(this.#expiry);
    this.#expiry = undefined;
  }

  #unwatch(path: string): void {
    const folder = this.#folders.get(path);
    if (!folder) return;
    folder.watcher.close();
    folder.unchanged.clear();
    folder.summary = undefined;
    this.#folders.delete(path);
  }
}
