// Builds the agents of a front end that lives through many runs: the chat in the terminal, and the server.

import { existsSync, realpathSync, statSync } from 'node:fs';
import { resolve } from 'node:path';
import type { Agent } from '../api/options.ts';
import { withServices } from '../api/services.ts';
import { BelayError } from '../core/errors.ts';
import type { Capability } from '../core/ports/knowledge.ts';
import type { TargetSource } from '../core/ports/target.ts';
import { defaultModel, hasKey, type Provider, providerOf } from '../models/providers.ts';
import { projectFolder } from '../system/worktrees.ts';
import { expandTask, loadCommands, type SlashCommand } from '../tools/commands.ts';
import { loadSavedKeys } from './keys.ts';
import { ANY_MODEL, buildAgent, type Launch, storedLaunch, storedSettings, targetOf, withGuards } from './launch.ts';
import {
  checkModelName,
  HOSTED_PROVIDERS,
  modelsWithKeys,
  readChosenModel,
  saveChosenModel,
  withModel,
} from './model-choice.ts';
import { serverPrompts } from './server-prompts.ts';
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
  /** The MCP servers' prompts are among them once `capabilities` has resolved. */
  commands(): Promise<SlashCommand[]>;
  /** The prompt of the command that a message calls, or else the message. */
  expand(message: string): Promise<string>;
  /** Sets the model of new tasks. It is remembered for the next start too, unless the settings name one. */
  chooseModel(model: string): Promise<void>;
  /** Moves new tasks to a provider whose key has just been saved, unless the model is named or runs locally. */
  preferProvider(provider: string): Promise<void>;
  /** A run's launch with the launcher's settings. Refuses a session of another workspace, unless it is a fork of this one. */
  launchOf(continued: Continued | undefined, request?: string): Promise<Launch>;
  /** An agent with that launch. */
  forRun(continued: Continued | undefined, request?: string): Promise<Agent>;
  /** The launch that the session's run began with, and with another model if one is given. */
  launchOfResume(place: StoreLocation, session: string, request?: string, model?: string): Promise<Launch>;
  /** Gets the session's worktree ready, if it has one. */
  prepareResume(place: StoreLocation, session: string): Promise<void>;
  targetOf(place: StoreLocation, session: string): Promise<TargetSource>;
}

interface Continued {
  place: StoreLocation;
  session: string;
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
    settings: withModel(settings, model),
    asks: true,
    request,
    warnings,
  });
  // Built at once, so that settings that can't work are refused at the start.
  const sample = buildAgent(place, launchFor(settings.model ?? ANY_MODEL));
  const sources = { home, dir, knowledge: targetOf(settings).knowledge, warn };
  const prompts = serverPrompts(home, settings, warn);
  let capabilities: Promise<Capability[]> | undefined;

  /** The model that the user has picked since the start. It overrides the settings. */
  let chosen: string | undefined;

  function currentModel(): string | undefined {
    loadSavedKeys(warn);
    return usable(chosen) ?? settings.model ?? usable(readChosenModel(home)) ?? defaultModel(process.env);
  }

  /** A choice lapses when its provider's key is removed. */
  function usable(model: string | undefined): string | undefined {
    const provider = model && hostedProviderOf(model);
    return provider && lacksKey(provider) && !withModel(settings, model).baseUrl ? undefined : model;
  }

  async function chooseModel(model: string): Promise<void> {
    checkModelName(model, settings);
    loadSavedKeys(warn);
    if (!usable(model)) throw new BelayError('usage', `There is no key for ${providerOf(model)}. Add one first.`);
    await saveChosenModel(home, model);
    chosen = model;
  }

  const isOwn = (folder: string | undefined): boolean =>
    folder !== undefined && existsSync(folder) && realpathSync(folder) === realpathSync(dir);

  /** Unless the user names a model, a conversation with a local one or another agent isn't sent to a hosted default. */
  function keepsModel({ model, baseUrl }: Settings): boolean {
    const isNamed = chosen !== undefined || settings.model !== undefined || settings.baseUrl !== undefined;
    return !isNamed && model !== undefined && (baseUrl !== undefined || !hostedProviderOf(model));
  }

  async function launchOf(continued: Continued | undefined, request?: string): Promise<Launch> {
    const last = continued ? await storedSettings(continued.place, continued.session) : {};
    const [byDefault, isKept] = [currentModel(), keepsModel(last)];
    const model = isKept ? last.model : byDefault;
    if (!model) throw new BelayError('usage', "No model was named and no key is set. Add a provider's key.");
    const launch = await withGuards(launchFor(model, request), named, continued);
    if (isKept && last.baseUrl) launch.settings.baseUrl = last.baseUrl;
    if (!continued) return launch;
    const stored = last.dir;
    const own = stored && projectFolder(home, stored);
    if (isOwn(own)) return continueInWorktree(continued, launch, { warn });
    const forkedFrom = await firstForkedFrom(continued);
    if (stored && forkedFrom && isOwn(projectFolder(home, forkedFrom))) {
      return { ...launch, settings: { ...launch.settings, dir: stored } };
    }
    const origin = own ? `works in ${own}. Run belay serve there` : 'was started by a program. Go on with it there';
    throw new BelayError('refused', `This session ${origin}, or start a new one.`);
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
      capabilities ??= sample
        .capabilities()
        .finally(prompts.load)
        .catch((error: unknown) => {
          capabilities = undefined;
          throw error;
        });
      return capabilities;
    },
    async commands() {
      const files = await loadCommands(sources);
      return [...files, ...prompts.known().filter(({ name }) => !files.some((file) => file.name === name))];
    },
    expand: (message) => expandTask(message, sources, prompts.namedBy),
    chooseModel,
    async preferProvider(provider) {
      const now = currentModel();
      const model = modelsWithKeys().find((each) => providerOf(each) === provider);
      const isFixed = settings.model !== undefined || settings.baseUrl !== undefined || !hostedProviderOf(now ?? '');
      if (model && !isFixed && providerOf(now ?? '') !== provider) await chooseModel(model);
    },
    launchOf,
    forRun: async (continued, request) => buildAgent(continued?.place ?? place, await launchOf(continued, request)),
    prepareResume: (where, session) => prepareWorktree(where, session, { warn }, 'resume'),
    async launchOfResume(where, session, request, model) {
      loadSavedKeys(warn);
      const launch = await storedLaunch(where, session);
      if (launch && model !== undefined) {
        checkModelName(model, launch.settings);
        launch.settings = withModel(launch.settings, model);
      }
      if (launch) return { ...launch, request };
      throw new BelayError('refused', `A program started ${session}, and only it has the session's tools.`);
    },
    async targetOf(where, session) {
      const stored = await storedSettings(where, session);
      if (stored.dir) return targetOf(stored);
      throw new BelayError('refused', `A program started ${session}. Use belay diff or belay undo, with --dir.`);
    },
  };
}

/** The folder in which a fork's earliest ancestor worked. Undefined for a session that is no fork. */
export function firstForkedFrom({ place, session }: Continued): Promise<string | undefined> {
  return withServices(place, async ({ store }) => {
    const { entries } = await store.read(session);
    return entries.find((entry) => entry.type === 'forked')?.location;
  });
}

function hostedProviderOf(model: string): Provider | undefined {
  return HOSTED_PROVIDERS.find(([name]) => name === providerOf(model))?.[1];
}

/** A provider whose address the user has set may be a server that needs no key. */
function lacksKey(provider: Provider): boolean {
  return !hasKey(provider, process.env) && !process.env[provider.urlVariable]?.trim();
}
