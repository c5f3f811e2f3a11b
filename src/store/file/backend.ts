// The store as plain files, for those who want to read, grep and back them up with ordinary tools.

import fs from 'node:fs';
import { join } from 'node:path';
import type { Claim } from '../../core/ports/store.ts';
import { parseClaim, type StoreBackend } from '../backend.ts';
import { createFile, namesIn, syncFolder } from '../disk.ts';
import { sessionFolder, sessionIdOfFolder, sessionsFolder } from '../session-files.ts';
import { hasEntries, type JournalPosition, type JournalRead, readJournal, scanJournal } from './journal.ts';
import { acquireFileLease, liveHolderIn } from './lease.ts';

export function createBackend(root: string): StoreBackend {
  const claims = join(root, 'claims');
  const journalOf = (session: string): string => join(sessionFolder(root, session), 'journal.jsonl');
  /** Where each journal was last read to, so that a poll costs only what is new. */
  const positions = new Map<string, JournalPosition>();

  function read(session: string, afterSeq: number, enough?: number): JournalRead {
    const known = positions.get(session);
    const from = known && known.seq <= afterSeq ? known : undefined;
    const result = readJournal(journalOf(session), from, enough && enough + afterSeq - (from?.seq ?? 0));
    positions.set(session, result.end);
    return result;
  }

  return {
    sessions: () =>
      namesIn(sessionsFolder(root))
        .flatMap((name) => sessionIdOfFolder(name) ?? [])
        .filter((session) => hasEntries(journalOf(session))),
    read(session, afterSeq, enough) {
      const { entries, tornBytes } = read(session, afterSeq, enough);
      return { entries: entries.filter((entry) => entry.seq > afterSeq), tornBytes };
    },
    scan(session, seq, visit) {
      const position = scanJournal(journalOf(session), seq, visit);
      if (position) positions.set(session, position);
    },
    salvage: (session, visit) => visit(fs.readFileSync(journalOf(session))),
    liveHolder: (session) => liveHolderIn(sessionFolder(root, session)),
    acquire: (session, holder) => acquireFileLease(session, journalOf(session), holder, () => read(session, Infinity)),
    claim: (key, claim) => takeClaim(claims, key, claim),
    updateClaim: (key, holder, claim) => replaceClaim(claims, key, holder, claim),
  };
}

// A claim is a series of files, `<key>.1`, `<key>.2` and so on, of which the last counts. Only one process can create the
// next, so a change needs no lock that a crash could leave behind.

const FREED = 'null';

function takeClaim(folder: string, key: string, claim: Claim): Claim {
  for (;;) {
    const { current, next } = latest(folder, key);
    if (current) {
      // The process that wrote it may have died before syncing the folder.
      syncFolder(folder);
      return current;
    }
    if (createFile(next, JSON.stringify(claim), { durable: true })) return claim;
  }
}

function replaceClaim(folder: string, key: string, holder: string, claim: Claim | undefined): boolean {
  for (;;) {
    const { current, next } = latest(folder, key);
    if (current?.holder !== holder) return false;
    if (createFile(next, claim ? JSON.stringify(claim) : FREED, { durable: true })) return true;
  }
}

function latest(folder: string, key: string): { current: Claim | undefined; next: string } {
  const pathOf = (version: number): string => join(folder, `${key}.${version}`);
  let version = 0;
  while (fs.lstatSync(pathOf(version + 1), { throwIfNoEntry: false })) version++;
  const text = version === 0 ? FREED : fs.readFileSync(pathOf(version), 'utf8');
  return { current: text === FREED ? undefined : parseClaim(text, pathOf(version)), next: pathOf(version + 1) };
}
