// Gives the server the same agents that the other commands build.
import { existsSync, realpathSync, statSync } from 'node:fs';
import { resolve } from 'node:path';
import { loadSavedKeys } from '../app/keys.ts';
import {
  ANY_MODEL,
  buildAgent,
  type Launch,
  storedLaunch,
  storedSettings,
  targetOf,
  withGuards,
} from '../app/launch.ts';
import type { StoreLocation } from '../app/sessions.ts';
import type { NamedGuards } from '../app/settings/merge.ts';
import type { Settings } from '../app/settings/validate.ts';
import { BelayError } from '../core/errors.ts';
import type { Capability } from '../core/ports/knowledge.ts';
import { defaultModel, hasKey, PROVIDERS, type Provider } from '../models/providers.ts';
import type { Launcher } from '../server/launcher.ts';
import { expandTask, loadCommands } from '../tools/commands.ts';
import { printedWarnings, warn } from './terminal/streams.ts';

const KEYED = Object.entries<Provider>(PROVIDERS).filter(([, { defaultId }]) => defaultId);

export function createLauncher(home: string, settings: Settings, named: NamedGuards): Launcher {
  const place: StoreLocation = { home, store: settings.store ?? 'sqlite' };
  const dir = resolve(settings.dir ?? '.');
  if (!statSync(dir, { throwIfNoEntry: false })?.isDirectory()) {
    throw new BelayError('usage', `The workspace ${dir} is not a folder.`);
  }
  const warnings = printedWarnings();
  const launchFor = (model: string, request?: string): Launch => ({
    settings: { ...settings, model },
    asks: true,
    request,
    warnings,
  });
  // Built at once, so that settings that can't work are refused at the start.
  const sample = buildAgent(place, launchFor(settings.model ?? ANY_MODEL));
  const sources = { home, dir, knowledge: targetOf(settings).knowledge, warn };
  let capabilities: Promise<Capability[]> | undefined;

  function currentModel(): string | undefined {
    loadSavedKeys(warn);
    return settings.model ?? defaultModel(process.env);
  }

  return {
    place,
    overview() {
      const model = currentModel() ?? null;
      const lacking = KEYED.filter(
        ([name, provider]) => !model || (model.startsWith(`${name}/`) && lacksKey(provider)),
      );
      const needsKey = model && settings.baseUrl ? [] : lacking.map(([name]) => name);
      return { dir, model, needsKey, providers: KEYED.map(([name]) => name) };
    },
    capabilities() {
      // Finding out starts the tool servers, so it is done once.
      capabilities ??= sample.capabilities().catch((error: unknown) => {
        capabilities = undefined;
        throw error;
      });
      return capabilities;
    },
    commands: () => loadCommands(sources),
    expand: (message) => expandTask(message, sources),
    async forRun(continued, request) {
      const model = currentModel();
      if (!model) throw new BelayError('usage', "No model was named and no key is set. Add a provider's key.");
      const own = continued ? (await storedSettings(continued.place, continued.session)).dir : dir;
      if (!own || !existsSync(own) || realpathSync(own) !== realpathSync(dir)) {
        const origin = own ? `works in ${own}. Run belay serve there` : 'was started by a program. Go on with it there';
        throw new BelayError('refused', `This session ${origin}, or start a new one.`);
      }
      return buildAgent(continued?.place ?? place, await withGuards(launchFor(model, request), named, continued));
    },
    async forResume(where, session, request) {
      loadSavedKeys(warn);
      const launch = await storedLaunch(where, session);
      if (launch) return buildAgent(where, { ...launch, request });
      throw new BelayError('refused', `A program started ${session}, and only it has the session's tools.`);
    },
    async targetOf(where, session) {
      const stored = await storedSettings(where, session);
      if (stored.dir) return targetOf(stored);
      throw new BelayError('refused', `A program started ${session}. Use belay diff or belay undo, with --dir.`);
    },
  };
}

/** A server of the user's own may need none. */
function lacksKey(provider: Provider): boolean {
  return !hasKey(provider, process.env) && !process.env[provider.urlVariable]?.trim();
}
