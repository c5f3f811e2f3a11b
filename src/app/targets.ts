// The targets beside the workspace, by the name that `--target` takes. The setting `target` lists the same names.

import type { TargetPlugin } from '../core/ports/target.ts';
import { plugin as touchdesigner } from '../touchdesigner/plugin.ts';

export const PLUGINS: Record<string, TargetPlugin> = { touchdesigner };
