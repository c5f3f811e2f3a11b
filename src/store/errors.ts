import { BelayError, codeOf, messageOf } from '../core/errors.ts';

const ADVICE: readonly [cause: RegExp, advice: string][] = [
  [/^(ENOSPC|EDQUOT|EFBIG|SQLITE_FULL)/, 'The disk is full, or a limit on file size is reached. Free some space.'],
  [/^(EIO|SQLITE_IOERR)/, 'The disk may be full or failing.'],
  [/^(EACCES|EPERM|EROFS|SQLITE_(READONLY|CANTOPEN|PERM))/, 'Check its permissions, or set BELAY_HOME.'],
  [/^(ENOTDIR|EEXIST|EISDIR)/, 'Move what is in the way, or set BELAY_HOME.'],
  [/^SQLITE_(CORRUPT|NOTADB)/, 'The database is damaged. Restore it from a backup, or move it away to start afresh.'],
  [/^SQLITE_BUSY/, 'Another process keeps the database locked. Let it go on, or end it.'],
  [/^ERR_DLOPEN_FAILED/, 'SQLite does not load on this system. Use --store file.'],
  [/^(ECONN|ENOTFOUND|EAI_AGAIN|EHOSTUNREACH|ETIMEDOUT|57P0)/, 'Check the address, and that the server is running.'],
  [/^28(000|P01)/, 'Check the user and the password, which may be in the URL, PGPASSWORD or ~/.pgpass.'],
  [/^3D000/, 'Create the database first: Belay creates only its own tables.'],
  [/^42501/, 'The user needs the right to create the schema "belay" in this database, or to own it.'],
];

/** SQLite's name for an error, such as `SQLITE_BUSY`, or else the system's. */
export function causeOf(error: unknown): string {
  return (error as { sqliteCodeName?: string } | undefined)?.sqliteCodeName ?? codeOf(error) ?? '';
}

/** SQLite reports some writes that find no room as I/O errors. */
export const mayBeDiskFull = (error: unknown): boolean => /^(ENOSPC|EDQUOT|SQLITE_(FULL|IOERR))/.test(causeOf(error));

/** Wraps any error in a message with advice for the user. `action` completes "Can't …". */
export function toStoreError(error: unknown, action: string, root: string): BelayError {
  if (error instanceof BelayError) return error;
  const advice = ADVICE.find(([cause]) => cause.test(causeOf(error)))?.[1];
  const message = `Can't ${action} in ${root}: ${messageOf(error) || causeOf(error)}.${advice ? ` ${advice}` : ''}`;
  return new BelayError('store', message, { cause: error });
}

export function damagedError(where: string, problem: string): BelayError {
  return new BelayError('store', `${where} is damaged: ${problem}. Nothing was changed. Restore it from a backup.`);
}

export function tooNewError(what: string, found: number, known: number): BelayError {
  return new BelayError(
    'store',
    `${what} was written by a newer Belay: it has format ${found}, and this one reads up to ${known}. Upgrade Belay.`,
  );
}

export function leaseLostError(session: string): BelayError {
  return new BelayError(
    'store',
    `This process no longer holds the lease of session ${session}, so it can't add to it.`,
  );
}
