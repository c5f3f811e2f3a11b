// Connects a client or a worker to Temporal and to the shared store, and checks that both answer.
import * as z from 'zod';
import type { StoreLocation } from '../api/services.ts';
import { BelayError, messageOf } from '../core/errors.ts';
import type { Store } from '../core/ports/store.ts';
import { isPostgres } from '../core/store-choice.ts';
import { openStore } from '../store/open.ts';
import { loadOptional } from '../system/optional.ts';
import type { SessionJob } from './workflow.ts';

const PACKAGES = ['pg', '@temporalio/client', '@temporalio/worker', '@temporalio/workflow', '@temporalio/activity'];
const ADDRESS = /^([\w.-]+|\[[\da-f:]+\]):\d{1,5}$/i;

export interface TemporalOptions {
  /** The Temporal server, as `host:port`. */
  address: string;
  /** Default `default`. */
  namespace?: string;
  /** Default `belay`. All workers of a queue must have the same agent and the same database. */
  taskQueue?: string;
  /** Both are passed to Temporal's connection as they are. */
  tls?: boolean | object;
  apiKey?: string;
}

/** A worker's own options pass too, so that both sides can be given one object. */
export const TEMPORAL_OPTIONS = z.strictObject({
  address: z.string(),
  namespace: z.string().optional(),
  taskQueue: z.string().optional(),
  tls: z.union([z.boolean(), z.looseObject({})]).optional(),
  apiKey: z.string().optional(),
  concurrency: z.unknown().optional(),
  context: z.function().optional(),
});

export interface TemporalConnection {
  /** Open for as long as the connection, which keeps the database's pool alive between runs. */
  store: Store;
  taskQueue: string;
  /** Has a worker look at the session, starting its workflow if none is open. */
  signalWorkflow(job: SessionJob): Promise<void>;
  close(): Promise<void>;
}

export function loadTemporal<T>(load: () => Promise<T>): Promise<T> {
  return loadOptional('Running on Temporal', PACKAGES, load);
}

export async function connectTemporal(location: StoreLocation, options: TemporalOptions): Promise<TemporalConnection> {
  const { address, namespace = 'default', taskQueue = 'belay', tls, apiKey } = options;
  if (!isPostgres(location.store)) {
    throw new BelayError('usage', 'Workers need a store that they all reach. Give --store (store) a postgres:// URL.');
  }
  if (!ADDRESS.test(address))
    throw new BelayError('usage', "Temporal's address must be host:port, as in localhost:7233.");
  if (!/^[\w.-]{1,100}$/.test(taskQueue)) {
    throw new BelayError('usage', 'The name of a task queue is 1 to 100 letters, digits, "_", "." or "-".');
  }
  const { Client, Connection } = await loadTemporal(() => import('@temporalio/client'));
  const store = await openStore(location.store, location.home);
  const connection = Connection.lazy({ address, tls, apiKey });
  const { workflow } = new Client({ connection, namespace });
  const close = async (): Promise<void> => void (await Promise.all([store.close(), connection.close()]));
  const unreachable =
    (advice: string) =>
    (cause: unknown): never => {
      throw new BelayError('store', `Can't use Temporal at ${address}: ${messageOf(cause)}. ${advice}`, { cause });
    };

  try {
    // Both are asked at once, so that a wrong address shows before anything is stored.
    await store.inbox.read('');
    await connection
      .ensureConnected()
      .then(() => connection.workflowService.describeNamespace({ namespace }))
      .catch(unreachable('Check the address and the namespace, and that the server is running.'));
  } catch (error) {
    await close();
    throw error;
  }
  return {
    store,
    taskQueue,
    close,
    async signalWorkflow(job) {
      await workflow
        .signalWithStart('belaySession', {
          workflowId: `${taskQueue}/${job.session}`,
          taskQueue,
          args: [job],
          signal: 'news',
        })
        .catch(unreachable(`Nothing is lost: resume ${job.root} once it answers.`));
    },
  };
}
