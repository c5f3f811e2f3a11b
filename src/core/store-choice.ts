// Which store to use. A database's URL may hold a password, so it is never shown or stored as it was given.

/** `sqlite`, `file`, or the URL of a PostgreSQL database. */
export type StoreChoice = 'sqlite' | 'file' | (string & {});

export const LOCAL_STORES = ['sqlite', 'file'] as const;

export const STORE_CHOICES = 'sqlite, file or a URL such as postgres://user@host/database';

export function isPostgres(choice: StoreChoice): boolean {
  return /^postgres(ql)?:\/\//.test(choice);
}

/** An `@` past the host means a password with an unescaped `/`, `?` or `#`, part of which would pass for an address. */
export function isStoreChoice(value: unknown): value is StoreChoice {
  if (value === 'sqlite' || value === 'file') return true;
  if (typeof value !== 'string' || !isPostgres(value) || !URL.canParse(value)) return false;
  const { pathname, searchParams, hash } = new URL(value);
  return !hash && ![pathname, ...searchParams.keys()].some((part) => part.includes('@'));
}

/** The choice without its password. It still works for someone who has that in PGPASSWORD or ~/.pgpass. */
export function nameOfStore(choice: StoreChoice): string {
  if (!isPostgres(choice)) return choice;
  const url = new URL(choice);
  url.password = '';
  for (const name of [...url.searchParams.keys()]) if (name.endsWith('password')) url.searchParams.delete(name);
  return url.href;
}

/** Removes database passwords from an error that quotes what was typed, which may be a misplaced URL. */
export function withoutPasswords(text: string): string {
  return text.replace(/(postgres(?:ql)?:\/\/[^\s:/@]*):\S*@/g, '$1@').replace(/(?<=[?&]\w*password=)[^\s&'"]+/g, '…');
}

/** The strings to redact. The whole URL is one, because a short password can't be told from ordinary text. */
export function secretsOfStore(choice: StoreChoice): string[] {
  if (!isPostgres(choice)) return [];
  const { password, searchParams } = new URL(choice);
  const decoded = new URLSearchParams(`p=${password.replace(/[+&]/g, encodeURIComponent)}`).get('p');
  const passwords = [password, decoded, searchParams.get('password')].flatMap((text) => text || []);
  return passwords.length > 0 ? [choice, ...passwords] : [];
}
