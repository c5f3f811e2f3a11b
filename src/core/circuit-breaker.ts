// A circuit breaker: a tool server or a remote target that has gone quiet costs one time-out, not one for each call.
import { ToolError, Unavailable } from './errors.ts';

const FIRST_BACKOFF_MS = 1000;
/** Once either limit is reached the other end counts as unavailable, and the run pauses. */
const MAX_FAILED_PROBES = 3;
const MAX_REFUSALS = 5;

interface BreakerOptions {
  now(): number;
  /** Resolves if the other end is back. It must be cheap, have no side effects, and time out quickly. */
  probe(): Promise<unknown>;
}

/**
 * Await `admit()` before sending anything, and call `trip()` when no answer comes. The sender still has to report the
 * unanswered call, since only it knows whether the call was sent.
 */
interface Breaker {
  /**
   * Resolves if a call may be sent. Otherwise it throws a `ToolError` with the diagnosis, or `Unavailable` once the
   * outage has lasted. Either way, nothing was sent.
   */
  admit(): Promise<void>;
  /** Opens the circuit. `diagnosis` says, in whole sentences, what happened and what a person should check. */
  trip(diagnosis: string): void;
}

interface Outage {
  diagnosis: string;
  refusals: number;
  failedProbes: number;
  nextProbeAt: number;
  /** The probe in flight. Calls that arrive meanwhile share its result. */
  probing?: Promise<void>;
}

export function createBreaker({ now, probe }: BreakerOptions): Breaker {
  let outage: Outage | undefined;

  async function tryToClose(open: Outage): Promise<void> {
    try {
      await probe();
      outage = undefined;
    } catch {
      open.nextProbeAt = now() + FIRST_BACKOFF_MS * 2 ** open.failedProbes++;
    }
  }

  return {
    trip(diagnosis) {
      if (outage) outage.diagnosis = diagnosis;
      else outage = { diagnosis, refusals: 0, failedProbes: 0, nextProbeAt: now() };
    },

    async admit() {
      const open = outage;
      if (!open) return;
      // Always probe before pausing the run, even during the back-off: the other end may be back by now.
      const isLastChance = open.refusals >= MAX_REFUSALS || open.failedProbes >= MAX_FAILED_PROBES;
      if (isLastChance || now() >= open.nextProbeAt) {
        open.probing ??= tryToClose(open).finally(() => {
          open.probing = undefined;
        });
        await open.probing;
        if (outage !== open) return;
        if (isLastChance || open.failedProbes >= MAX_FAILED_PROBES) throw new Unavailable(open.diagnosis);
      }
      open.refusals++;
      throw new ToolError(`This call was not sent. ${open.diagnosis}`);
    },
  };
}
