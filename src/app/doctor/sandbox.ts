// Doctor's check of the sandbox: starts one for the workspace, as a run would, and reports its self-test.

import { permissionsOf } from '../launch.ts';
import type { Settings } from '../settings/validate.ts';
import type { Diagnostic } from './setup.ts';

export async function diagnoseSandbox(home: string, dir: string, settings: Settings): Promise<Diagnostic[]> {
  const { sandbox: mode, target = 'workspace' } = settings;
  const area = 'sandbox';
  if (mode === 'always' && target !== 'workspace') {
    return [{ area, state: 'broken', message: `The target ${target} has none.`, cure: 'Set "sandbox" to "auto".' }];
  }
  if (mode === 'off' || target !== 'workspace') {
    return [{ area, state: 'ok', message: 'It is off, so each command needs approval.' }];
  }
  const { createSandbox } = await import('../../exec/sandbox/sandbox.ts');
  const sandbox = createSandbox({
    writable: [dir],
    belayHome: home,
    passEnv: [],
    guarded: () => ({ control: [], protected: [] }),
    warn() {},
  });
  const failure = await sandbox.check().finally(() => sandbox.close());
  if (failure) {
    const [state, effect] =
      mode === 'always'
        ? (['broken', 'no run starts'] as const)
        : (['warning', 'each command needs approval'] as const);
    return [{ area, state, message: `None works here, so ${effect}: ${failure.problem}.`, cure: failure.remedy }];
  }
  const held = mode === 'always' ? 'All commands' : 'Commands that nobody approved';
  const hosts = permissionsOf(home, settings).allowHost.join(', ') || 'no host';
  return [{ area, state: 'ok', message: `It passes its self-test. ${held} run in it, and can reach ${hosts}.` }];
}
