import type { Inspection } from '../../core/run-events.ts';
import type { Invocation } from '../setup.ts';
import { inspectSession } from './inspect.ts';
import type { ResumeDecisions } from './plan.ts';

const POLL_MS = 100;

/** An interrupted run has no outcome, so it is watched until someone resumes it, unless nobody can. */
export async function* watchSession(
  invocation: Invocation,
  session: string,
  decisions: ResumeDecisions,
): AsyncGenerator<Inspection> {
  const { services, signal = new AbortController().signal } = invocation;
  let shown: string | undefined;
  while (!signal.aborted) {
    const began = services.now();
    const inspection = await inspectSession(invocation, session, decisions);
    // A long journal is read less often, so that watching stays cheap.
    const restMs = Math.max(POLL_MS, (services.now() - began) * 10);
    const text = JSON.stringify(inspection);
    if (text !== shown) yield inspection;
    shown = text;
    const { state, next } = inspection;
    if (state !== 'running' && (state !== 'interrupted' || next.action === 'refuse')) return;
    await Promise.allSettled([services.sleep(Math.min(restMs, 1000), signal)]);
  }
}
