// What recovery decisions leave behind.
import type { EntryOf } from '../events.ts';
import type { Adaptations } from '../failure.ts';
import { type ModelRoute, runOf, type SessionState } from '../state.ts';
import { nudge } from './runs.ts';
import { discloseTools, recordUsage } from './steps.ts';

export function recoveryDecided(state: SessionState, entry: EntryOf<'recovery_decided'>): void {
  const { route } = state;
  const { decision, failure, seq, at } = entry;
  const { model = '', provider = '' } = failure;
  const run = runOf(state);
  run.streak.push(entry);
  run.compacted = false;
  run.mayHaveAsked ||= failure.source === 'model';
  recordUsage(run, entry.usage);

  if ('adapt' in decision && decision.adapt) applyAdaptations(route, model, decision.adapt, seq);
  if (decision.action === 'transform') {
    discloseTools(state, decision.disclose ?? []);
    if (decision.nudge) nudge(state, seq, decision.nudge);
  } else if (decision.action === 'failover') {
    route.coolingUntil.set(model, at + decision.cooldownMs);
    route.fallback = decision.model;
  } else if (decision.action === 'rotate') {
    const { current, rejected } = route.keys.get(provider) ?? { current: 0, rejected: new Set<number>() };
    if (failure.recoverability === 'needs_person') rejected.add(current);
    route.keys.set(provider, { current: decision.key, rejected });
  }
}

/** Only the images that were sent are dropped: a later one may well be accepted. */
export function applyAdaptations(route: ModelRoute, model: string, adaptations: Adaptations, seq: number): void {
  const images = adaptations.dropImages ? { imagesFrom: seq } : {};
  route.adaptations.set(model, { ...route.adaptations.get(model), ...adaptations, ...images });
}
