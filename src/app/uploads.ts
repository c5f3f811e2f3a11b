// Attachments that a front end gets as bytes, as from a browser or an editor.

import { mkdir, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, sep } from 'node:path';
import { BelayError } from '../core/errors.ts';
import { tail } from '../util/text.ts';

export interface Upload {
  name: string;
  /** In base64. */
  data: string;
}

/** Even at three bytes a character, this fits the 255-byte limit on file names. */
const MAX_NAME_CHARS = 80;

/**
 * Writes the uploads to a private folder until `start` resolves, so that it can read them like any other attachment.
 */
export async function withUploads<T>(uploads: readonly Upload[], start: (paths: string[]) => Promise<T>): Promise<T> {
  if (uploads.length === 0) return start([]);
  const root = await mkdtemp(join(tmpdir(), 'belay-upload-'));
  const folders = uploads.map((_, at) => join(root, String(at)) + sep);
  try {
    const paths: string[] = [];
    for (const [at, { name, data }] of uploads.entries()) {
      const folder = folders[at] ?? root;
      const path = folder + tail(name, MAX_NAME_CHARS).replace(/[\p{Cc}<>:"/\\|?*]|[. ]$/gu, '_');
      await mkdir(folder);
      await writeFile(path, data, 'base64');
      paths.push(path);
    }
    return await start(paths);
  } catch (error) {
    if (!(error instanceof BelayError)) throw error;
    const message = folders.reduce((text, folder) => text.replaceAll(folder, ''), error.message);
    throw new BelayError(error.code, message);
  } finally {
    await rm(root, { recursive: true, force: true });
  }
}
