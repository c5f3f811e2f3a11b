import { BelayError } from '../core/errors.ts';
import type { RunOwnership } from '../core/events.ts';
import { isRecord } from '../core/json.ts';
import type { RunSettings } from '../core/settings.ts';
import type { Invocation } from './setup.ts';

/**
 * Settings are stored as they are, since a resume runs their commands. So none may hold a secret, unless the session
 * has `stored` it already.
 */
export function refuseSecretsIn(settings: RunSettings, { config, services }: Invocation, stored?: RunOwnership): void {
  const { redact } = services.redactor;
  const before = allOf(stored?.settings, stored?.launch?.settings);
  for (const [name, value] of Object.entries(allOf(settings, config.launch?.settings))) {
    const text = JSON.stringify(value) ?? '';
    if (text === JSON.stringify(before[name]) || redact(text, 'distinctive') === redact(text, 'keys')) continue;
    throw new BelayError(
      'usage',
      `The setting "${name}" holds a secret from the environment or a .env file, and settings are stored. ` +
        'Name its variable instead, in single quotes so that your shell leaves it alone.',
    );
  }
}

function allOf(ofRun: RunSettings | undefined, ofLaunch: unknown): Record<string, unknown> {
  return { ...(isRecord(ofLaunch) && ofLaunch), ...ofRun };
}
