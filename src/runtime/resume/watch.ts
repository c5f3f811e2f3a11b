import type { Inspection } from '../../core/run-events.ts';
import type { Setup } from '../setup.ts';
import { inspect } from './inspect.ts';
import type { ResumeWords } from './plan.ts';

const POLL_MS = 100;

/** An interrupted run has no outcome, so it is watched until someone resumes it, unless nobody can. */
export async function* watch(setup: Setup, session: string, words: ResumeWords): AsyncGenerator<Inspection> {
  const { world, signal = new AbortController().signal } = setup;
  let shown: string | undefined;
  while (!signal.aborted) {
    const began = world.now();
    const inspection = await inspect(setup, session, words);
    // A long journal is read less often, so that watching stays cheap.
    const restMs = Math.max(POLL_MS, (world.now() - began) * 10);
    const text = JSON.stringify(inspection);
    if (text !== shown) yield inspection;
    shown = text;
    const { state, next } = inspection;
    if (state !== 'running' && (state !== 'interrupted' || next.action === 'refuse')) return;
    await Promise.allSettled([world.sleep(Math.min(restMs, 1000), signal)]);
  }
}
