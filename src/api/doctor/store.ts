import { accessSync, constants, existsSync, readdirSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { messageOf } from '../../core/errors.ts';
import { isPostgres, nameOfStore } from '../../core/store-choice.ts';
import { pluralize } from '../../core/text.ts';
import { listSessions, type StoreLocation } from '../sessions.ts';
import type { Diagnostic } from './finding.ts';

/** Reads every session, and writes nothing. */
export async function diagnoseStore(place: StoreLocation): Promise<Diagnostic[]> {
  const kind = isPostgres(place.store) ? 'postgres' : place.store;
  const root = join(place.home, kind);
  const broken = (message: string, cure: string): Diagnostic => ({ area: 'store', state: 'broken', message, cure });
  try {
    checkWritable(root);
  } catch (error) {
    return [broken(`${root} can't be written: ${messageOf(error)}.`, 'Mend its permissions, or set BELAY_HOME.')];
  }
  try {
    const sessions = await listSessions(place);
    const message = `The ${kind} store in ${kind === 'postgres' ? nameOfStore(place.store) : root} holds ${pluralize(sessions.length, 'session')}.`;
    const damage = sessions.flatMap(({ session, problem }) =>
      problem ? broken(`The session ${session} can't be read.`, problem) : [],
    );
    return [{ area: 'store', state: 'ok', message }, ...damage];
  } catch (error) {
    return [broken(`The ${kind} store can't be read.`, messageOf(error))];
  }
}

/** A folder that isn't there yet needs only a parent that can be written. */
function checkWritable(root: string): void {
  let folder = root;
  while (!existsSync(folder) && dirname(folder) !== folder) folder = dirname(folder);
  if (!statSync(folder).isDirectory()) throw new Error(`${folder} is a file`);
  const entries = folder === root ? readdirSync(root).map((entry) => join(root, entry)) : [];
  for (const path of [folder, ...entries].filter(existsSync)) accessSync(path, constants.W_OK);
}
