// The responses of the routes for reviews and models, as docs/web.md describes them. The page imports them too.

import type { Evidence } from '../app/review-types.ts';
import type { OutsideEffect } from '../session/cut.ts';
import type { UndoResponse } from './protocol.ts';

export interface Reverted extends UndoResponse {
  /** After `commands: "ask"`: what changed during a command. Nothing has been reverted yet. */
  choose?: string[];
  /** The conflicts that are files which the request chose to keep. */
  kept?: string[];
  /** Of a rewind: the later calls that may have had effects outside the workspace. */
  effects?: OutsideEffect[];
}

export interface ReviewFacts extends Evidence {
  /** To send back with a merge or a discard. */
  revision: number;
}

export interface Models {
  model: string | null;
  /** The default model of each provider that has a key. */
  offered: string[];
  keys: { provider: string; isSaved: boolean; variable?: string }[];
  /** With `?session=ID`: the model of that session's last run. */
  ofSession?: string;
}

export interface SavedKey {
  /** The environment variable that comes first. */
  overridden?: string;
}
