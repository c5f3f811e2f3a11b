// The store as plain files, for those who want to read, grep and back them up with ordinary tools.
import { join } from 'node:path';
import type { StoreBackend } from '../backend.ts';
import { namesIn } from '../disk.ts';
import { sessionFolder, sessionIdOfFolder, sessionsFolder } from '../paths.ts';
import { replaceClaim, takeClaim } from './claims.ts';
import { hasEntries, type JournalPosition, type JournalRead, readJournal, scanJournal } from './journal.ts';
import { liveHolderIn } from './lease.ts';
import { acquireFileLease } from './tenure.ts';

export function createBackend(root: string): StoreBackend {
  const claims = join(root, 'claims');
  const journalOf = (session: string): string => join(sessionFolder(root, session), 'journal.jsonl');
  /** Where each journal was last read to, so that a poll costs only what is new. */
  const positions = new Map<string, JournalPosition>();

  function read(session: string, afterSeq: number, enough?: number): JournalRead {
    const known = positions.get(session);
    const from = known && known.seq <= afterSeq ? known : undefined;
    const reading = readJournal(journalOf(session), from, enough && enough + afterSeq - (from?.seq ?? 0));
    positions.set(session, reading.end);
    return reading;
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
    scan(session, seq, see) {
      const position = scanJournal(journalOf(session), seq, see);
      if (position) positions.set(session, position);
    },
    liveHolder: (session) => liveHolderIn(sessionFolder(root, session)),
    acquire: (session, holder) => acquireFileLease(session, journalOf(session), holder, () => read(session, Infinity)),
    claim: (key, claim) => takeClaim(claims, key, claim),
    updateClaim: (key, holder, claim) => replaceClaim(claims, key, holder, claim),
  };
}
