import { resolve } from 'node:path';
import type { Store } from '../core/ports/store.ts';
import { isPostgres, type StoreChoice } from '../core/store-choice.ts';
import { toStoreError } from './errors.ts';
import { createBackend as createFileBackend } from './file/backend.ts';
import { createBackend as createSqliteBackend } from './sqlite/backend.ts';
import { createStore } from './store.ts';

/** Touches nothing on disk: a store's folder appears with its first write. */
export async function openStore(choice: StoreChoice, home: string): Promise<Store> {
  const kind = isPostgres(choice) ? 'postgres' : choice;
  const root = resolve(home, kind);
  try {
    if (kind === 'postgres')
      return createStore(root, await (await import('./postgres/backend.ts')).createPostgresBackend(choice));
    return createStore(root, kind === 'sqlite' ? createSqliteBackend(root) : createFileBackend(root));
  } catch (error) {
    throw toStoreError(error, `load the ${kind} store`, root);
  }
}
