// The TouchDesigner target's public entry point.

import type { CapabilityGroup } from '../core/ports/knowledge.ts';
import type { TargetSource } from '../core/ports/target.ts';
import { shippedFolder } from '../system/shipped.ts';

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

const CAPABILITIES: readonly CapabilityGroup[] = [
  {
    title: 'Build in TouchDesigner',
    summary: 'Create, wire and tune operators in the open project. A batch that breaks code is taken back.',
    examples: [
      'Build a feedback loop',
      'Make noise that reacts to the microphone',
      'Make a shader that follows the mouse',
    ],
    needs: ['td_create_node', 'td_set_params', 'td_macro'],
  },
  {
    title: 'Check a TouchDesigner project',
    summary: 'Find errors and slow operators, and look at what a TOP shows.',
    examples: ['What is broken in this project?', 'Which operators use the most GPU memory?'],
    needs: ['td_get_errors', 'td_cooking_info', 'td_screenshot'],
  },
  {
    title: 'Lights and controllers',
    summary: 'See DMX outputs and MIDI devices, without sending anything.',
    examples: ['Which DMX outputs are active?', 'Which MIDI devices does TouchDesigner see?'],
    needs: ['td_dmx_status', 'td_midi_devices'],
  },
];
