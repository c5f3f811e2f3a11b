// Starts a Temporal worker. Its one activity drives an agent for as long as that has something to do.

import { existsSync } from 'node:fs';
import { mkdir, readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { agentInternals } from '../api/agent.ts';
import type { Agent } from '../api/options.ts';
import { openInvocation, type StoreLocation, withInvocation } from '../api/services.ts';
import { withStoredGuards } from '../api/stored-guards.ts';
import { BelayError, checkOptionsOf, messageOf } from '../core/errors.ts';
import type { AgentEvent } from '../core/run-events.ts';
import { onAbort, startTimer } from '../runtime/abort.ts';
import { writeAtomically } from '../system/atomic-write.ts';
import { sha256 } from '../util/hash.ts';
import { type AttemptOptions, runActivityAttempt } from './activity.ts';
import {
  connectTemporal,
  loadTemporal,
  TEMPORAL_OPTIONS,
  type TemporalConnection,
  type TemporalOptions,
} from './connection.ts';
import { survey } from './view.ts';
import type { Activities } from './workflow.ts';

const HEARTBEAT_MS = 1000;
/** Under the 30 seconds that Kubernetes and ECS allow by default. */
const DRAIN_MS = 20_000;

export interface WorkerOptions<Context = unknown> extends TemporalOptions {
  /** How many agents it drives at once. Default 100. */
  concurrency?: number;
  /** Makes the `context` of tools and hooks, which can't travel from the client. `session` is the root's. */
  context?(session: string): Context | Promise<Context>;
}

export interface Worker {
  /** Resolves once it has drained, after `stop`, SIGTERM or SIGINT. */
  readonly done: Promise<void>;
  /** Lets each agent finish its step, and hands it to another worker. */
  stop(): Promise<void>;
}

type AgentFor = (root: string) => Promise<Agent>;

export async function startWorker<Context>(
  agent: Agent<Context>,
  options: WorkerOptions<NoInfer<Context>> & (undefined extends Context ? unknown : { context: unknown }),
): Promise<Worker> {
  checkOptionsOf('startWorker', TEMPORAL_OPTIONS, options);
  return startWorkerIn(agentInternals(agent).place, async () => agent as Agent, options);
}

/** For the command line, whose agent is built anew from each session's own settings. */
export async function startWorkerIn(place: StoreLocation, agentFor: AgentFor, options: WorkerOptions): Promise<Worker> {
  const { address, namespace, tls, apiKey, concurrency = 100 } = options;
  if (!Number.isSafeInteger(concurrency) || concurrency < 1) {
    throw new BelayError('usage', 'The concurrency must be a whole number, 1 or more.');
  }
  const fleet = await connectTemporal(place, options);
  const opened: { close(): Promise<void> }[] = [fleet];
  const close = async (): Promise<void> => void (await Promise.allSettled(opened.map((each) => each.close())));
  try {
    const temporal = await loadTemporal(() => import('@temporalio/worker'));
    const { ApplicationFailure, Context } = await loadTemporal(() => import('@temporalio/activity'));
    const logger = loggerOf(temporal);
    const connection = await temporal.NativeConnection.connect({ address, tls, apiKey });
    opened.push(connection);

    const activities: Activities = {
      async belayShift(job) {
        const activity = Context.current();
        const heartbeat = setInterval(() => activity.heartbeat(), HEARTBEAT_MS);
        const warn = (message: string): void => logger.warn(`${job.session}: ${message}`);
        // Cancelled by a drain, or because Temporal has given up on this attempt. Either way the step may finish: the
        // next attempt waits for the lease.
        const { cancellationSignal: cancelled } = activity;
        const isDraining = (): boolean => cancelled.aborted || worker.getState() !== 'RUNNING';
        const drainTimeout = new AbortController();
        onAbort(cancelled, () => startTimer(DRAIN_MS, () => drainTimeout.abort()).unref());
        try {
          const attempt = { job, isRetry: activity.info.attempt > 1, drainTimeout: drainTimeout.signal };
          return (await handleAttempt({ ...attempt, isDraining, warn }, fleet, agentFor, options)) ?? null;
        } catch (error) {
          warn(messageOf(error));
          // An error can quote a task or a tool, so Temporal is told only where to look.
          throw ApplicationFailure.retryable("The activity was cut short. The worker's log says why.");
        } finally {
          clearInterval(heartbeat);
        }
      },
    };
    const worker = await temporal.Worker.create({
      ...{ connection, namespace, activities, taskQueue: fleet.taskQueue },
      workflowBundle: await workflowBundle(temporal, place.home),
      maxConcurrentActivityTaskExecutions: concurrency,
      maxHeartbeatThrottleInterval: HEARTBEAT_MS,
      // A frozen worker's open polls still get tasks, and each of those has to time out.
      maxConcurrentActivityTaskPolls: 1,
      maxConcurrentWorkflowTaskPolls: 2,
      // With more, a busy worker takes tasks that time out before their turn comes, and gets nothing done.
      maxConcurrentWorkflowTaskExecutions: 4,
      // The history is a few events long, so a cache would only tie the workflow to a worker that may die.
      maxCachedWorkflows: 0,
    });
    const done = worker.run().finally(close);
    return {
      done,
      stop() {
        if (worker.getState() === 'RUNNING') worker.shutdown();
        return done;
      },
    };
  } catch (error) {
    await close();
    throw error;
  }
}

interface Attempt extends Omit<AttemptOptions, 'signalWorkflow' | 'problem'> {
  warn(message: string): void;
}

async function handleAttempt(
  attempt: Attempt,
  fleet: TemporalConnection,
  agentFor: AgentFor,
  options: WorkerOptions,
): Promise<number | undefined> {
  const { job, warn } = attempt;
  const { root, session } = job;
  const { store } = fleet;
  const { heads, notices } = await survey(store, root, [root]);
  if (heads.length === 0) {
    warn("This worker's database has no such session. Give each database a task queue of its own, and resume it.");
    return undefined;
  }
  // The run has moved to another queue, and left its workflow behind.
  if (notices.some((notice) => notice.kind === 'commission' && notice.taskQueue !== fleet.taskQueue)) return undefined;
  const agent = await agentFor(root).catch(async (error: unknown) => {
    if (!(error instanceof BelayError) || error.code === 'store') throw error;
    warn(error.message);
    await store.inbox.post(root, { kind: 'refusal', session, message: error.message });
  });
  if (!agent) return undefined;

  const { config: own, place } = agentInternals(agent);
  const config = await withStoredGuards(place, own, root);
  const emit = (event: AgentEvent): void => void (event.type === 'warning' && warn(event.message));
  const signalWorkflow = (other: string): Promise<void> => fleet.signalWorkflow({ root, session: other });
  const { context, problem } = await contextFor(root, options);
  return withInvocation(openInvocation(place, { config, emit, context }), (invocation) =>
    runActivityAttempt(invocation, { ...attempt, signalWorkflow, problem }),
  );
}

async function contextFor(root: string, options: WorkerOptions): Promise<{ context?: unknown; problem?: string }> {
  try {
    return { context: await options.context?.(root) };
  } catch (error) {
    return { problem: `The worker's context function failed: ${messageOf(error)}` };
  }
}

/** Quiet, unless the program has set Temporal's runtime up itself. */
function loggerOf({ Runtime, DefaultLogger }: typeof import('@temporalio/worker')): { warn(message: string): void } {
  try {
    return Runtime.install({ logger: new DefaultLogger('WARN') }).logger;
  } catch {
    return Runtime.instance().logger;
  }
}

// The workflow, bundled for Temporal's sandbox. Bundling takes most of a worker's start-up, so the result is cached.

type Temporal = typeof import('@temporalio/worker');

async function workflowBundle(temporal: Temporal, home: string): Promise<{ code: string }> {
  // The build puts it beside this code.
  const built = new URL('workflow.js', import.meta.url);
  const workflowsPath = fileURLToPath(existsSync(built) ? built : new URL('workflow.ts', import.meta.url));
  const require = createRequire(import.meta.url);
  const versions = ['worker', 'workflow'].map((name) => require(`@temporalio/${name}/package.json`).version);
  const path = join(home, 'fleet', `${sha256(`${versions} ${await readFile(workflowsPath, 'utf8')}`)}.js`);
  const cached = await readFile(path, 'utf8').catch(() => undefined);
  if (cached) return { code: cached };

  const { code } = await temporal.bundleWorkflowCode({ workflowsPath, logger: new temporal.DefaultLogger('WARN') });
  // A home that can't be written costs only time.
  await Promise.allSettled([
    mkdir(dirname(path), { recursive: true, mode: 0o700 }).then(() => writeAtomically(path, code)),
  ]);
  return { code };
}
