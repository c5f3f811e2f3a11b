// Ids as file names.
import { join } from 'node:path';
import { sha256 } from '../core/hash.ts';

const TAG_CHARS = 8;

/** The id and a tag. The tag keeps `Demo` from `demo` where case doesn't count, and `con` from Windows' console. */
export function sessionFolderName(id: string): string {
  const safe = id.replace(/[^\w-]/g, (char) => `%${char.charCodeAt(0).toString(16).padStart(4, '0')}`);
  return `${safe}-${sha256(id).slice(0, TAG_CHARS)}`;
}

/** Undefined for a name that `nameOf` didn't make. */
export function sessionIdOfFolder(name: string): string | undefined {
  const id = name
    .slice(0, -TAG_CHARS - 1)
    .replace(/%([0-9a-f]{4})/g, (_, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)));
  return sessionFolderName(id) === name ? id : undefined;
}

export function sessionsFolder(root: string): string {
  return join(root, 'sessions');
}

export function sessionFolder(root: string, session: string): string {
  return join(sessionsFolder(root), sessionFolderName(session));
}
