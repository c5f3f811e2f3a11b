// Gets a run its settings and its model, asking at the terminal where that is needed and possible.

import { type LoadedSettings, loadSettings } from '../app/settings/load.ts';
import type { RiskySetting } from '../app/settings/trust.ts';
import type { Settings } from '../app/settings/validate.ts';
import { BelayError } from '../core/errors.ts';
import { defaultModel, PROVIDERS } from '../models/providers.ts';
import { canPrompt, note, warn } from './terminal/streams.ts';
import { styleFor } from './terminal/style.ts';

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

const SERVER_VARIABLES = [...Object.values(PROVIDERS).map(({ urlVariable }) => urlVariable), 'OLLAMA_HOST'];

/** The first setting that names a server. */
const serverSetting = (baseUrl: string | undefined): string | undefined =>
  baseUrl === undefined ? SERVER_VARIABLES.find((variable) => process.env[variable]?.trim()) : '--base-url';

export function pickModel(baseUrl?: string): string {
  const model = defaultModel(process.env);
  const server = serverSetting(baseUrl);
  if (!model && server) {
    const provider = server === '--base-url' ? 'openai' : server.split('_')[0]?.toLowerCase();
    throw new BelayError('usage', `No model was named for the server in ${server}. Add --model ${provider}/NAME.`);
  }
  if (!model) {
    throw new BelayError(
      'usage',
      'No model was named and no key is set. Set ANTHROPIC_API_KEY, OPENAI_API_KEY, DEEPSEEK_API_KEY, ' +
        "OPENROUTER_API_KEY or GEMINI_API_KEY, or name a server's model, as in --model ollama/qwen3. With neither, --model local " +
        'downloads a small model, once, and runs it on this machine.',
    );
  }
  note(styleFor(process.stderr).dim(`Using ${model}, as its key is set. --model chooses another.`));
  return model;
}

/** Like `pickModel`, but with no key and no server, a user at a terminal is offered the embedded model. */
export async function pickOrOfferModel(home: string, baseUrl: string | undefined): Promise<string> {
  if (defaultModel(process.env) || serverSetting(baseUrl) || !canPrompt()) return pickModel(baseUrl);
  const missing = (await import('../models/local/install.ts')).missingDownloads('local', home);
  return (await (await import('./terminal/prompts.ts')).askForEmbedded(missing, home)) ? 'local' : pickModel();
}
