import type { TargetSource } from '../../core/ports/target.ts';
import { shippedFolder } from '../../system/shipped.ts';
import { CAPABILITIES } from './capabilities.ts';

export interface TouchDesignerOptions {
  /** Where checks and hooks run. Default: the current folder. */
  dir?: string;
  /** The bridge's port on 127.0.0.1. Default: `BELAY_TD_PORT`, or else the one that it was installed with. */
  port?: number;
  /** Seconds to wait for an answer. Default: `BELAY_TD_TIMEOUT`, or else 30. */
  timeout?: number;
  /** Patterns of operator paths that must not change. */
  protect?: string[];
  /** Whether a batch that breaks something is reverted. Default true. */
  rollback?: boolean;
  /** Variables that checks and hooks get although they hold a provider key. */
  passEnv?: string[];
}

/** The project that is open in TouchDesigner as the agent's target. `belay td install` sets up its bridge. */
export function touchdesigner(options: TouchDesignerOptions = {}): TargetSource {
  return {
    knowledge: { folder: shippedFolder('touchdesigner'), capabilities: CAPABILITIES },
    protect: options.protect,
    protecting: (protect) => touchdesigner({ ...options, protect }),
    open: async (host) => (await import('./target.ts')).openTarget(host, options),
  };
}
