// Registers TouchDesigner with the command line: `--target touchdesigner` and `belay td`.
import { BelayError } from '../core/errors.ts';
import type { TargetPlugin } from '../core/ports/target.ts';
import { touchdesigner } from './index.ts';

export const plugin: TargetPlugin = {
  source({ addDirs = [], ...settings }) {
    if (addDirs.length === 0) return touchdesigner(settings);
    throw new BelayError('usage', '--add-dir is for file tools, and the target touchdesigner has none.');
  },
  command: {
    name: 'td',
    description: 'set up and check TouchDesigner as a target',
    actions: [
      {
        name: 'install',
        description: 'print the Textport line that installs or upgrades the bridge',
        options: { '--port <n>': 'where the bridge listens (default: as last time, or 9986)' },
        run: async (home, flags) => (await import('./install.ts')).install(home, flags.port),
      },
      {
        name: 'doctor',
        description: "try Belay's assumptions in the open project, and print a report",
        run: async (home) => (await import('./doctor.ts')).doctor(home),
      },
    ],
  },
};
