// A circuit breaker: a tool server or a remote target that has gone quiet costs one time-out, not one for each call.
import { ToolError, Unavailable } from './errors.ts';

const FIRST_BACKOFF_MS = 1000;
/** Past either of these the other end counts as staying away. */
const MOST_FAILED_PROBES = 3;
const MOST_REFUSALS = 5;

interface BreakerOptions {
  now(): number;
  /** Resolves where the other end is back. It is cheap, does none of a call's work, and has a short deadline. */
  probe(): Promise<unknown>;
}

/**
 * `await breaker.admit()` before sending anything, and `breaker.trip(diagnosis)` where no answer came. What became of
 * the unanswered call is for its sender to say: only it knows whether the call had left.
 */
interface Breaker {
  /**
   * Resolves where a call may be sent. Otherwise it throws a ToolError with the diagnosis, or `Unavailable` once the
   * other end has stayed away. Either way, nothing was sent.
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
  /** Calls that come while a probe is out share its answer. */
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
      // A run is never paused on old news, so the last chance comes with a probe whatever the back-off says.
      const isLastChance = open.refusals >= MOST_REFUSALS || open.failedProbes >= MOST_FAILED_PROBES;
      if (isLastChance || now() >= open.nextProbeAt) {
        open.probing ??= tryToClose(open).finally(() => {
          open.probing = undefined;
        });
        await open.probing;
        if (outage !== open) return;
        if (isLastChance || open.failedProbes >= MOST_FAILED_PROBES) throw new Unavailable(open.diagnosis);
      }
      open.refusals++;
      throw new ToolError(`This call was not sent. ${open.diagnosis}`);
    },
  };
}
