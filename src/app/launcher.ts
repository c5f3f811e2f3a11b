// Builds the agents of a front end that lives through many runs: the chat in the terminal, and the server.

import { existsSync, realpathSync, statSync } from 'node:fs';
import { resolve } from 'node:path';
import type { Agent } from '../api/options.ts';
import { BelayError } from '../core/errors.ts';
import type { Capability } from '../core/ports/knowledge.ts';
import type { TargetSource } from '../core/ports/target.ts';
import { defaultModel, hasKey, PROVIDERS, type Provider } from '../models/providers.ts';
import { projectFolder } from '../system/worktrees.ts';
import { expandTask, loadCommands, type SlashCommand } from '../tools/commands.ts';
import { loadSavedKeys } from './keys.ts';
import { ANY_MODEL, buildAgent, type Launch, storedLaunch, storedSettings, targetOf, withGuards } from './launch.ts';
import type { StoreLocation } from './sessions.ts';
import type { NamedGuards } from './settings/merge.ts';
import type { Settings } from './settings/validate.ts';
import { continueInWorktree, prepareWorktree } from './worktree-sessions.ts';

/** `request` is the id of the HTTP request that starts or resumes a run, and is stored with that run. */
export interface Launcher {
  /** Where new sessions go. */
  readonly place: StoreLocation;
  overview(): ModelSetup;
  capabilities(): Promise<Capability[]>;
  commands(): Promise<SlashCommand[]>;
  /** The prompt of the command that a message calls, or else the message. */
  expand(message: string): Promise<string>;
  /** An agent with the launcher's settings. Refuses a session of another workspace. */
  forRun(continued: { place: StoreLocation; session: string } | undefined, request?: string): Promise<Agent>;
  /** An agent with the settings that the session's run began with. */
  forResume(place: StoreLocation, session: string, request?: string): Promise<Agent>;
  /** Gets the session's worktree ready, if it has one. */
  prepareResume(place: StoreLocation, session: string): Promise<void>;
  targetOf(place: StoreLocation, session: string): Promise<TargetSource>;
}

interface ModelSetup {
  dir: string;
  /** Null until there is a key. */
  model: string | null;
  /** The providers for which a key would let a run start. Empty where none is missing. */
  needsKey: string[];
  providers: string[];
}

interface WarningOptions {
  warn(message: string): void;
  /** What loading the settings warned of. Each run reports these. */
  warnings: readonly string[];
}

const HOSTED_PROVIDERS = Object.entries<Provider>(PROVIDERS).filter(([, { defaultId }]) => defaultId);

export function createLauncher(
  home: string,
  settings: Settings,
  named: NamedGuards,
  { warn, warnings }: WarningOptions,
): Launcher {
  const place: StoreLocation = { home, store: settings.store ?? 'sqlite' };
  const dir = resolve(settings.dir ?? '.');
  if (!statSync(dir, { throwIfNoEntry: false })?.isDirectory()) {
    throw new BelayError('usage', `The workspace ${dir} is not a folder.`);
  }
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
      const lacking = HOSTED_PROVIDERS.filter(
        ([name, provider]) => !model || (model.startsWith(`${name}/`) && lacksKey(provider)),
      );
      const needsKey = model && settings.baseUrl ? [] : lacking.map(([name]) => name);
      return { dir, model, needsKey, providers: HOSTED_PROVIDERS.map(([name]) => name) };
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
      const stored = continued ? (await storedSettings(continued.place, continued.session)).dir : dir;
      const own = stored && projectFolder(home, stored);
      if (!own || !existsSync(own) || realpathSync(own) !== realpathSync(dir)) {
        const origin = own ? `works in ${own}. Run belay serve there` : 'was started by a program. Go on with it there';
        throw new BelayError('refused', `This session ${origin}, or start a new one.`);
      }
      const launch = await withGuards(launchFor(model, request), named, continued);
      if (!continued) return buildAgent(place, launch);
      return buildAgent(continued.place, await continueInWorktree(continued, launch, { warn }));
    },
    prepareResume: (where, session) => prepareWorktree(where, session, { warn }, 'resume'),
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

/** A provider whose address the user has set may be a server that needs no key. */
function lacksKey(provider: Provider): boolean {
  return !hasKey(provider, process.env) && !process.env[provider.urlVariable]?.trim();
}
