// Which model and key a request goes to.
import type { Failure } from '../../core/failure.ts';
import type { Model } from '../../core/ports/model.ts';
import { runOf, type SessionState } from '../../core/state.ts';

export type Models = readonly [Model, ...Model[]];

/** The first model that isn't cooling down. A failover stands until a reply has come, so two can't take turns failing. */
export function activeModel(state: SessionState, models: Models, nowMs: number): Model {
  // No failover has left it, as when a resume has just named it.
  if (!state.route.coolingUntil.has(models[0].name)) return models[0];
  const latest = runOf(state).streak.findLast(({ failure }) => failure.source === 'model');
  const held = latest?.decision.action === 'failover' ? latest.decision.model : latest?.failure.model;
  const named = (name: string | undefined): Model | undefined => models.find((model) => model.name === name);
  return named(held) ?? readyModels(state, models, nowMs)[0] ?? named(state.route.fallback) ?? models[0];
}

export function readyModels({ route }: SessionState, models: Models, nowMs: number): Model[] {
  return models.filter((model) => (route.coolingUntil.get(model.name) ?? 0) <= nowMs);
}

export function activeKey({ route }: SessionState, model: Model): number {
  return (route.keys.get(model.provider)?.current ?? 0) % Math.max(1, model.keyCount);
}

/** A rejected key stays rejected. Keys that are merely rate-limited are walked once, and then we wait. */
export function spareKey(state: SessionState, model: Model, failure: Failure): number | undefined {
  const current = activeKey(state, model);
  const rejected = state.route.keys.get(model.provider)?.rejected;
  const rotations = runOf(state).streak.filter(
    (entry) => entry.decision.action === 'rotate' && entry.failure.provider === model.provider,
  );
  if (failure.recoverability === 'transient' && rotations.length >= model.keyCount - 1) return undefined;
  for (let ahead = 1; ahead < model.keyCount; ahead++) {
    const key = (current + ahead) % model.keyCount;
    if (!rejected?.has(key)) return key;
  }
  return undefined;
}
