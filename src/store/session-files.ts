// The files beside a session's journal: captures, the state cache, the inbox, and the full text of long results.

import fs from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { BelayError, codeOf, messageOf } from '../core/errors.ts';
import { MB } from '../core/limits.ts';
import type { CaptureRead } from '../core/ports/store.ts';
import { realPathOf } from '../system/paths.ts';
import { sha256 } from '../util/hash.ts';
import { namesIn, replaceFile, withFile } from './disk.ts';

const CAPTURE_PREFIX = 'capture-';
const OUTPUTS = 'outputs';
const INBOX = 'inbox';
const STATE_CACHE = 'bookmark';
const CAPTURE_MB = 128;

export function capturePath(root: string, session: string, run: number): string {
  return join(sessionFolder(root, session), `${CAPTURE_PREFIX}${run}.json`);
}

export function checkCaptureSize(bytes: Uint8Array): void {
  if (bytes.length > CAPTURE_MB * MB) {
    throw new BelayError('store', `The task, its attachments and its tools exceed ${CAPTURE_MB} MB. Attach less.`);
  }
}

export function writeCaptureFile(path: string, bytes: Uint8Array): void {
  if (fs.lstatSync(path, { throwIfNoEntry: false })?.isDirectory()) fs.rmSync(path, { recursive: true });
  replaceFile(path, bytes);
}

export function readCaptureFile(path: string): CaptureRead {
  // The flags and the second stat catch a file that is swapped between the first stat and the open.
  const { O_RDONLY, O_NOFOLLOW = 0, O_NONBLOCK = 0 } = fs.constants;
  try {
    return (
      refusalOf(fs.lstatSync(path)) ??
      withFile(
        path,
        O_RDONLY | O_NOFOLLOW | O_NONBLOCK,
        (fd) => refusalOf(fs.fstatSync(fd)) ?? { bytes: fs.readFileSync(fd) },
      )
    );
  } catch (error) {
    const code = codeOf(error);
    return {
      problem: code === 'ENOENT' || code === 'ENOTDIR' ? 'is missing' : `can't be read (${code ?? messageOf(error)})`,
    };
  }
}

function refusalOf(stats: fs.Stats): CaptureRead | undefined {
  if (stats.isSymbolicLink()) return { problem: 'is a link' };
  if (stats.isDirectory()) return { problem: 'is a folder' };
  if (!stats.isFile()) return { problem: 'is not a regular file' };
  return stats.size > CAPTURE_MB * MB ? { problem: `is larger than ${CAPTURE_MB} MB` } : undefined;
}

export function stateCachePath(root: string, session: string): string {
  return join(sessionFolder(root, session), STATE_CACHE);
}

export function inboxFolder(root: string, session: string): string {
  return join(sessionFolder(root, session), INBOX);
}

export function outputPath(root: string, session: string, call: string): string {
  return join(sessionFolder(root, session), OUTPUTS, `${sessionFolderName(call)}.txt`);
}

/** Resolves links first, so that a link in an outputs folder gives no access to other files. */
export function sessionOfOutput(root: string, path: string): string | undefined {
  const folder = dirname(realPathOf(resolve(path)));
  const isOutput = basename(folder) === OUTPUTS && dirname(dirname(folder)) === realPathOf(sessionsFolder(root));
  return isOutput ? sessionIdOfFolder(basename(dirname(folder))) : undefined;
}

export function removeSessionFiles(root: string, session: string): void {
  const folder = sessionFolder(root, session);
  for (const name of namesIn(folder)) {
    const isOurs = [OUTPUTS, INBOX, STATE_CACHE].includes(name) || name.startsWith(CAPTURE_PREFIX);
    if (isOurs) fs.rmSync(join(folder, name), { recursive: true, force: true });
  }
}

// Ids as file names.

const SUFFIX_CHARS = 8;

/** The hash suffix keeps `Demo` and `demo` apart on case-insensitive disks, and makes `con` a legal name on Windows. */
function sessionFolderName(id: string): string {
  const safe = id.replace(/[^\w-]/g, (char) => `%${char.charCodeAt(0).toString(16).padStart(4, '0')}`);
  return `${safe}-${sha256(id).slice(0, SUFFIX_CHARS)}`;
}

/** Undefined for a name that `sessionFolderName` didn't make. */
export function sessionIdOfFolder(name: string): string | undefined {
  const id = name
    .slice(0, -SUFFIX_CHARS - 1)
    .replace(/%([0-9a-f]{4})/g, (_, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)));
  return sessionFolderName(id) === name ? id : undefined;
}

export function sessionsFolder(root: string): string {
  return join(root, 'sessions');
}

let lastAsked = { root: '', session: '', folder: '' };

/** A run asks for its own several times a step, so the last answer is kept. */
export function sessionFolder(root: string, session: string): string {
  if (lastAsked.root !== root || lastAsked.session !== session)
    lastAsked = { root, session, folder: join(sessionsFolder(root), sessionFolderName(session)) };
  return lastAsked.folder;
}
