import type { Model } from '../core/ports/model.ts';

/** The part of a model that talks to its provider. */
export type ModelBackend = Pick<Model, 'complete' | 'thinks' | 'servedWindow' | 'defersTools'>;
