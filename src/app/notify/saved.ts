// Keeps the values of `--notify` for a resume. A webhook's URL is often a secret, in a command too, so the values go in
// a file that only the user can read, and the journal gets that file's random name.

import { randomUUID } from 'node:crypto';
import { mkdirSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { BelayError, messageOf } from '../../core/errors.ts';
import { tryParseJson } from '../../util/json.ts';
import { listNames, readTextOrEmpty } from '../../workspace/changes/file-state.ts';

const folderOf = (home: string): string => join(home, 'notify');

/** Returns the file's name. Runs with the same values share a file. */
export function saveNotifyValues(home: string, values: readonly string[]): string {
  const [folder, text] = [folderOf(home), JSON.stringify(values)];
  const known = listNames(folder).find((name) => readTextOrEmpty(join(folder, name)) === text);
  if (known) return known;
  try {
    const name = `${randomUUID()}.json`;
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    writeFileSync(join(folder, name), text, { mode: 0o600, flush: true });
    return name;
  } catch (error) {
    throw new BelayError('store', `The value of --notify can't be saved in ${folder}: ${messageOf(error)}`);
  }
}

/** Undefined if the file is gone or damaged, or was saved on another machine. */
export function readNotifyValues(home: string, name: string): string[] | undefined {
  const values = tryParseJson(readTextOrEmpty(join(folderOf(home), basename(name))));
  return Array.isArray(values) ? values.map(String) : undefined;
}
