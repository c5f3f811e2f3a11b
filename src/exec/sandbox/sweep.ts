// Undoes what the sandbox's mounts can't prevent: guard files that a command creates, and links that it replaces.
//
// While anything runs inside, a record on disk says what to look for. If Belay crashes, the next start finds the record
// and sweeps before it reads a setting or runs a hook.

import { randomBytes } from 'node:crypto';
import { appendFileSync, mkdirSync, renameSync, rmSync, utimesSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import type { ProcessIdentity } from '../../core/ports/process.ts';
import { identifyProcess, isAlive, processSpace } from '../../system/identity.ts';
import { tryParseJson } from '../../util/json.ts';
import { recordsIn, unreportedIn } from './crashes.ts';
import { statOf, textOf } from './disk.ts';
import { type Guards, moveAway, restoreLinks } from './guards.ts';
import { disarmRepositories, knownGitFiles } from './new-repositories.ts';

/** A file that is newer than a record's last sign of life by more than this is the user's, made after the crash. */
const CRASH_MARGIN_MS = 5000;

interface Watched {
  /** The workspace and the added folders. */
  folders: readonly string[];
  writable: readonly string[];
  /** Git's files that are mounted read-only, and so need no sweeping. */
  mounted: string[];
  /** Guard files that don't exist, and must not appear. */
  missing: string[];
  /** Links that must stay as they are, each with its target. */
  links: [string, string][];
  /** Hashes of the hooks and settings that the other repositories had at the start. */
  known: string[];
}

interface WatchRecord extends Watched {
  space: string;
  owner: ProcessIdentity | undefined;
}

/** Moves forbidden files away. It is on from the start of a command until nothing runs inside any more. */
export class Sweeper {
  readonly #belayHome: string;
  readonly #record: string;
  readonly #owner = { space: processSpace(), owner: identifyProcess(process.pid) };
  #watched: Watched | undefined;

  constructor(belayHome: string) {
    this.#belayHome = belayHome;
    this.#record = join(recordsIn(belayHome), `${randomBytes(8).toString('hex')}.json`);
  }

  get isOn(): boolean {
    return this.#watched !== undefined;
  }

  /** If it is on already, it keeps its earlier lists, or a file that a command has made since would pass for the user's. */
  begin({ existing, missing, links }: Guards, folders: readonly string[], writable: readonly string[]): void {
    const earlier = this.#watched;
    const mounted = [...existing.keys()].filter((path) => path.includes('/.git'));
    this.#save({
      folders,
      writable,
      mounted,
      missing: [...new Set([...missing, ...(earlier?.missing ?? [])])],
      links: [...new Map([...links, ...(earlier?.links ?? [])])],
      known: earlier?.known ?? knownGitFiles(folders, mounted),
    });
  }

  /** The user has approved a write to this file. */
  allow(path: string): void {
    const watched = this.#watched;
    const missing = watched?.missing.filter((each) => !`${path}/`.startsWith(`${each}/`)) ?? [];
    if (watched && missing.length < watched.missing.length) this.#save({ ...watched, missing });
  }

  /** Returns a warning for each file that it has moved or put back. */
  sweep(): string[] {
    return this.#watched ? sweep(this.#watched, this.#belayHome, () => true) : [];
  }

  /** Notes that Belay is still alive. */
  touch(): void {
    const now = new Date();
    if (statOf(this.#record)) utimesSync(this.#record, now, now);
  }

  end(): void {
    if (this.#watched) rmSync(this.#record, { force: true });
    this.#watched = undefined;
  }

  #save(watched: Watched): void {
    if (JSON.stringify(watched) === JSON.stringify(this.#watched)) return;
    this.#watched = watched;
    mkdirSync(dirname(this.#record), { recursive: true, mode: 0o700 });
    writeFileSync(`${this.#record}.new`, JSON.stringify({ ...watched, ...this.#owner } satisfies WatchRecord));
    renameSync(`${this.#record}.new`, this.#record);
  }
}

/** Sweeps for the Belay that left the record at `path`, if it ran on this machine and has ended. */
export function sweepIfCrashed(path: string, belayHome: string): void {
  const record = tryParseJson(textOf(path)) as WatchRecord | undefined;
  if (record?.space !== processSpace() || (record.owner && isAlive(record.owner))) return;
  const until = (statOf(path)?.mtimeMs ?? 0) + CRASH_MARGIN_MS;
  const notes = sweep(record, belayHome, (file) => (statOf(file)?.ctimeMs ?? 0) <= until);
  for (const note of notes) appendFileSync(unreportedIn(belayHome), `${note}\n`);
  rmSync(path, { force: true });
}

function sweep(watched: Watched, belayHome: string, isSuspect: (path: string) => boolean): string[] {
  const { writable, missing, links } = watched;
  const quarantine = resolve(belayHome, 'sandbox', 'refused');
  return [
    ...restoreLinks(new Map(links.filter(([path]) => isSuspect(path))), writable, quarantine),
    ...moveAway(missing.filter(isSuspect), writable, quarantine),
    ...disarmRepositories(watched, { writable, quarantine, isSuspect }),
  ];
}
