// Loads the settings for a command that starts runs, asking at the terminal where they need trust.

import { type LoadedSettings, loadSettings } from '../app/settings/load.ts';
import type { RiskySetting } from '../app/settings/trust.ts';
import type { Settings } from '../app/settings/validate.ts';
import { canPrompt, warn } from './terminal/streams.ts';

/** `isTrusted` says whether `--trust` was given. */
export function loadRunSettings(home: string, given: Settings, isTrusted: boolean): Promise<LoadedSettings> {
  return loadSettings(home, given, {
    warn,
    trust: isTrusted ? 'grant' : 'require',
    ask: canPrompt() ? askTrust : undefined,
  });
}

async function askTrust(dir: string, untrusted: RiskySetting[]): Promise<boolean> {
  return (await import('./terminal/prompts.ts')).askTrust(dir, untrusted);
}
