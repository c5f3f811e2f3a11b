// The worker of a detached run: opens the run, waits for its turn, and keeps a standby ready to take over.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Run } from '../../api/options.ts';
import { withServices } from '../../api/services.ts';
import { BelayError, messageOf } from '../../core/errors.ts';
import type { ProcessIdentity } from '../../core/ports/process.ts';
import { endBackgroundProcesses } from '../../exec/background.ts';
import type { DetachedProcess } from '../../exec/detached.ts';
import { identifyProcess, isAlive } from '../../system/identity.ts';
import { loadSavedKeys } from '../keys.ts';
import { buildAgent } from '../launch.ts';
import { flushTraces } from '../tracing.ts';
import { type Job, type Report, spawnDetached, tell } from './job.ts';
import { Queue, storeKeyOf, type Ticket } from './queue.ts';
import { notifyIfStranded } from './stranded.ts';

const DEFAULT_MAX_PARALLEL = 4;
const POLL_MS = 250;
/** The journal bounds the crashes of a resumed run. This bounds those that come before it can record anything. */
const MAX_FAILED_STARTS = 5;
const REPLACE_STANDBY_MS = 100;
/** A database notices a little later than the system that a lease's holder has died. */
const LEASE_TIMEOUT_MS = 60_000;

/** An unexpected error is thrown, and ends the process like any other crash. */
export async function work(job: Job, starterGone: AbortSignal): Promise<void> {
  const worker = new Worker(job);
  try {
    await worker.run(starterGone);
  } catch (error) {
    const isExpected = error instanceof BelayError;
    await report({ type: 'error', code: isExpected ? error.code : 'refused', message: messageOf(error) });
    if (!isExpected) throw error;
    if (job.work.kind === 'recover' && job.work.takeover) await notifyIfStranded(job, error.message);
  }
  await endBackgroundProcesses();
  await worker.leave();
  // Nobody waits for this process, so a slow collector can have its time.
  await flushTraces(10_000);
}

function report(message: Report): Promise<void> {
  return new Promise((sent) => process.stdout.write(`${JSON.stringify(message)}\n`, () => sent()));
}

class Worker {
  readonly #job: Job;
  readonly #queue: Queue;
  readonly #self = identifyProcess(process.pid);
  #standby: { child: DetachedProcess; identity: ProcessIdentity | undefined } | undefined;
  #ticket: string | undefined;
  #failedStarts = 0;
  #isQueued = false;
  #isOpen = false;
  #isLeaving = false;

  constructor(job: Job) {
    this.#job = job;
    this.#queue = new Queue(job.place.home);
  }

  async run(starterGone: AbortSignal): Promise<void> {
    const { work } = this.#job;
    const takeover = work.kind === 'recover' ? work.takeover : undefined;
    if (takeover) {
      [this.#ticket, this.#failedStarts] = [takeover.ticket, takeover.failedStarts + 1];
      if (this.#failedStarts > MAX_FAILED_STARTS) {
        throw new BelayError('refused', `${MAX_FAILED_STARTS} processes in a row died before they could resume it.`);
      }
      await this.#startStandby();
      await this.#waitForRelease(takeover.worker);
    }
    // The keys are in the environment already. This has those that it overrides redacted too.
    loadSavedKeys(() => {});
    // Whoever interrupts the command before it has printed the session's id doesn't expect a run.
    const cancelled = new AbortController();
    const cancel = (): void => void (this.#isOpen || cancelled.abort());
    if (starterGone.aborted) cancel();
    starterGone.addEventListener('abort', cancel);
    for await (const event of this.#begin(cancelled.signal)) if (!this.#isOpen) await report(event);
  }

  async leave(): Promise<void> {
    this.#isLeaving = true;
    const standby = this.#standby?.child;
    if (standby?.pid !== undefined && standby.exitCode === null && standby.signalCode === null) {
      await Promise.all([new Promise((exited) => standby.once('exit', exited)), tell(standby, null)]);
    }
    if (this.#ticket) this.#queue.leave(this.#ticket);
  }

  #begin(signal: AbortSignal): Run {
    const { place, launch, session, work } = this.#job;
    const detached = {
      onlyRecovers: work.kind === 'recover',
      waitForTurn: (stopped: AbortSignal) => this.#waitForTurn(stopped),
    };
    const agent = buildAgent(place, { ...launch, detached });
    if (work.kind === 'run') return agent.run(work.task, { session, signal, attachments: work.attachments });
    return agent.resume(session, { ...(work.kind === 'resume' && work.decisions), signal });
  }

  /** The run is in the journal by now, so from here on a standby can resume it. */
  async #waitForTurn(stopped: AbortSignal): Promise<void> {
    const { maxParallel = DEFAULT_MAX_PARALLEL } = this.#job.launch.settings;
    this.#failedStarts = 0;
    this.#ticket ??= this.#queue.join(this.#describe());
    const ticket = this.#ticket;
    this.#isQueued = !this.#queue.hasTurn(ticket, maxParallel);
    await (this.#standby ? this.#publish() : this.#startStandby());
    this.#isOpen = true;
    await report({ type: 'opened', isQueued: this.#isQueued });
    while (this.#isQueued && !stopped.aborted) {
      await sleep(POLL_MS);
      this.#isQueued = !this.#queue.hasTurn(ticket, maxParallel);
      if (!this.#isQueued) await this.#publish();
    }
  }

  async #startStandby(): Promise<void> {
    if (this.#isLeaving) return;
    const child = spawnDetached('standby');
    this.#standby = { child, identity: child.pid === undefined ? undefined : identifyProcess(child.pid) };
    // `close` also follows a failure to start. The run matters more than its standby, so that only leads to a retry.
    child.on('error', () => {}).stdout.resume();
    child.once('close', () => setTimeout(() => this.#startStandby().catch(() => {}), REPLACE_STANDBY_MS));
    await this.#publish();
  }

  /** Brings the standby and the ticket up to date. */
  async #publish(): Promise<void> {
    if (!this.#ticket || !this.#standby) return;
    const takeover = { worker: this.#self, ticket: this.#ticket, failedStarts: this.#failedStarts };
    const told = tell(this.#standby.child, { ...this.#job, work: { kind: 'recover', takeover } });
    this.#queue.update(this.#ticket, this.#describe());
    await told;
  }

  #describe(): Ticket {
    const { place, session } = this.#job;
    const processes = [this.#self, this.#standby?.identity].filter((each) => each !== undefined);
    return { session, store: storeKeyOf(place), processes, isQueued: this.#isQueued };
  }

  /** A dying process closes its pipes first, and holds its lease until it has gone. */
  async #waitForRelease(previous: ProcessIdentity | undefined): Promise<void> {
    const { place, session } = this.#job;
    while (previous && isAlive(previous)) await sleep(20);
    await withServices(place, async ({ store }) => {
      for (let waitedMs = 0; waitedMs < LEASE_TIMEOUT_MS; waitedMs += POLL_MS) {
        const owner = await store.owner(session);
        if (!owner || owner.pid !== previous?.pid) return;
        await sleep(POLL_MS);
      }
    });
  }
}
