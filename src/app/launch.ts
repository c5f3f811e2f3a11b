// Turns settings into an agent for the front ends, and reads back what a stored run was launched with.

import { createLaunchedAgent, type LaunchedAgent } from '../api/agent.ts';
import type { AgentOptions } from '../api/options.ts';
import { passwordsOf } from '../api/services.ts';
import { BelayError, messageOf } from '../core/errors.ts';
import type { TargetSource } from '../core/ports/target.ts';
import type { ToolsetSource } from '../core/ports/tool.ts';
import { createRedactor } from '../core/redaction.ts';
import { settingsFor } from '../core/settings.ts';
import { secretsOfProviders } from '../models/custom-providers.ts';
import { absoluteModelName } from '../models/local/source.ts';
import { providerKeys } from '../models/providers.ts';
import { capabilities } from '../tools/capabilities.ts';
import { mcpServers } from '../tools/mcp/servers.ts';
import { memory } from '../tools/memory/memory.ts';
import { skills } from '../tools/skills.ts';
import type { JsonObject } from '../util/json.ts';
import { workspace } from '../workspace/workspace.ts';
import { commandHooks } from './command-hooks.ts';
import { readRunOwnership, type StoreLocation } from './sessions.ts';
import { loadSettings } from './settings/load.ts';
import { type GuardSettings, type NamedGuards, storedGuards, withoutTransient } from './settings/merge.ts';
import { patternOf, type Settings, spellPath, validateSettings } from './settings/validate.ts';
import { PLUGINS } from './targets.ts';

/** Tools don't depend on the model, and listing them asks none. */
export const ANY_MODEL = 'none/none';

export interface Launch {
  settings: Settings & { model: string };
  /** Whether `ask_user` is offered. A run keeps its tools, wherever it is resumed. */
  asks: boolean;
  /** In a stored launch, which holds no `mcpServers`: their names. */
  servers?: string[];
  /** In a stored launch: the commands that start them now. They may hold a secret, so they are not stored. */
  serverCommands?: string[];
  /** In a stored launch: whether the run had `providers`. */
  hasProviders?: boolean;
  /** The id of the HTTP request that starts or resumes the run. */
  request?: string;
  /** What loading the settings warned of. They become warnings of the run. */
  warnings?: readonly string[];
  /** What the settings files said of the guards when the run began. */
  byFiles?: GuardSettings;
  /** The allow and deny rules that came from the session. One that can't work is a warning, and stops no run. */
  keptRules?: string[];
}

/** How to reach the user at the terminal. */
export type Prompter = Pick<AgentOptions, 'approve' | 'ask'>;

/** Undefined for a session that a program started, through the library or `belay mcp`. */
export async function storedLaunch(place: StoreLocation, session: string): Promise<Launch | undefined> {
  const { launch: stored } = await readRunOwnership(place, session);
  if (!stored) return undefined;
  const { model, ...settings } = settingsIn(stored, session);
  const servers = Array.isArray(stored.servers) ? stored.servers.map(String) : [];
  if (!model) return undefined;
  const keptRules = [...(settings.allow ?? []), ...(settings.denyTool ?? [])];
  const byFiles = stored.byFiles as GuardSettings | undefined;
  const hasProviders = stored.hasProviders === true;
  const { providers, mcpServers } = await settingsNow(place.home, settings.dir, hasProviders);
  const serverCommands = commandsOf(mcpServers);
  const asks = stored.asks === true;
  return {
    settings: { ...settings, model, providers },
    asks,
    servers,
    serverCommands,
    hasProviders,
    byFiles,
    keptRules,
  };
}

/** A provider's settings may hold a secret, so they are never stored, and a resume reads the files that are still trusted. */
async function settingsNow(home: string, dir: string | undefined, areNeeded: boolean): Promise<Settings> {
  try {
    return (await loadSettings(home, { dir }, { trust: 'ignore', warn() {} })).settings;
  } catch (error) {
    if (areNeeded) throw error;
    return {};
  }
}

/** The launch of a new run, with the guards that it keeps where it `continues` a session. */
export async function withGuards(
  launch: Launch,
  named: NamedGuards,
  continues: { place: StoreLocation; session: string } | undefined,
): Promise<Launch> {
  const { byFiles } = named;
  if (!continues) return { ...launch, byFiles };
  const { launch: stored, settings, deny, protect } = await readRunOwnership(continues.place, continues.session);
  const last = stored
    ? settingsIn(stored, continues.session)
    : { verify: settings.verify, denyTool: deny && [...deny], protect: protect && [...protect] };
  const kept = storedGuards(last, stored?.byFiles as GuardSettings | undefined, named);
  const keptRules = kept.denyTool?.filter((rule) => !byFiles.denyTool?.includes(rule));
  return { ...launch, settings: { ...launch.settings, ...kept }, byFiles, keptRules };
}

/** For the commands that start runs later. Rules for MCP servers wait for a run, which starts the servers. */
export async function checkRulesOf(place: StoreLocation, settings: Settings): Promise<void> {
  if (!settings.allow && !settings.denyTool) return;
  const { mcpServers, allow = [], denyTool = [] } = settings;
  const keptRules = mcpServers && [...allow, ...denyTool].filter((rule) => /^(mcp|\*)/i.test(rule));
  const launch = { settings: { ...settings, mcpServers: {}, model: ANY_MODEL }, asks: true, keptRules };
  await buildAgent(place, launch).checkRules();
}

/** Empty for a session that a program started through the library. */
export async function storedSettings(place: StoreLocation, session: string): Promise<Settings> {
  const { launch: stored } = await readRunOwnership(place, session);
  return stored ? settingsIn(stored, session) : {};
}

function settingsIn(stored: JsonObject, session: string): Settings {
  return validateSettings(stored.settings, (path) => `The stored setting "${spellPath(path)}" of ${session}`);
}

export function targetOf(settings: Settings, serverCommands: readonly string[] = []): TargetSource {
  const options = { ...settingsFor('workspace', settings), addDirs: settings.addDir };
  const plugin = PLUGINS[settings.target ?? ''];
  if (plugin) {
    const { dir, addDirs, protect, passEnv, rollback } = options;
    return plugin.source({ dir, addDirs, protect, passEnv, rollback });
  }
  const hookCommands = Object.values(settings.hooks ?? {}).flatMap((commands) => commands ?? []);
  return workspace({ ...options, hookCommands: [...hookCommands, ...serverCommands] });
}

export function buildAgent(place: StoreLocation, launch: Launch, prompter: Prompter = {}): LaunchedAgent {
  const { mcpServers, providers } = launch.settings;
  const settings = withoutTransient(launch.settings);
  const servers = mcpServers ? Object.keys(mcpServers) : launch.servers;
  refuseSecretsIn(settings, place, providers);
  // A resume may be typed in another folder.
  settings.model = absoluteModelName(settings.model);
  settings.summaryModel &&= absoluteModelName(settings.summaryModel);
  settings.fallbackModel &&= settings.fallbackModel.map(absoluteModelName);
  const rules = settings.recovery?.rules.map(({ code, message, ...rule }) => ({
    ...rule,
    ...(code && { code: patternOf(code) }),
    ...(message && { message: patternOf(message) }),
  }));
  const options: AgentOptions = {
    ...place,
    ...settingsFor('run', settings),
    model: settings.model,
    summaryModel: settings.summaryModel,
    baseUrl: settings.baseUrl,
    providers,
    fallbackModels: settings.fallbackModel,
    target: targetOf(settings, mcpServers ? commandsOf(mcpServers) : launch.serverCommands),
    tools: [memory(), skills(), capabilities(), serversOf(place.home, launch.settings, servers)],
    allow: [...(settings.yes ? ['*'] : []), ...(settings.allow ?? [])],
    deny: settings.denyTool,
    approve: prompter.approve,
    ask: launch.asks && (prompter.ask ?? true),
    subagents: settings.agents ?? true,
    hooks: settings.hooks && commandHooks(settings.hooks),
    recovery: { rules },
  };
  const { asks, request, byFiles, warnings, keptRules } = launch;
  const stored = { settings, asks, servers, hasProviders: providers && true, request, byFiles } as JsonObject;
  return createLaunchedAgent(options, stored, { warnings, keptRules });
}

/** Settings are stored with secrets hidden, so a resume or a worker would run something else than was typed. */
function refuseSecretsIn(settings: Settings, { store }: StoreLocation, providers: Settings['providers']): void {
  const keys = [...providerKeys(process.env), ...secretsOfProviders(providers, process.env).values];
  const kinds = [
    { secrets: keys, what: "a provider's key", cure: 'Name the variable instead, and give --pass-env.' },
    { secrets: passwordsOf(store), what: "the database's password", cure: 'Name a variable that holds it instead.' },
  ];
  for (const { secrets, what, cure } of kinds) {
    const { redact } = createRedactor(secrets);
    const holds = (text: string): boolean => redact(text) !== text;
    const [name] = Object.entries(settings).find(([, value]) => holds(JSON.stringify(value) ?? '')) ?? [];
    if (name) throw new BelayError('usage', `The setting "${name}" holds ${what}, and settings are stored. ${cure}`);
  }
}

// A server's settings can hold a secret anywhere: in a variable, a header, an argument or its URL. So the journal gets
// the names of a run's servers alone, and a resume looks them up again in the files that are still trusted.

/** The command lines that start the local servers, for telling which files they name. */
function commandsOf(servers: Settings['mcpServers'] = {}): string[] {
  return Object.values(servers).flatMap((server) => {
    if (!('command' in server) || !server.command) return [];
    // A default, as in `${DIR:-tools}/server.js`, is what the variable usually comes to.
    const words = [server.command, ...(server.args ?? [])].map((word) => word.replace(/\$\{\w+:-([^}]*)\}/g, '$1'));
    const line = words.map((word) => (/\s/.test(word) ? `"${word}"` : word)).join(' ');
    return server.cwd ? `cd "${server.cwd}" && ${line}` : line;
  });
}

function serversOf(home: string, settings: Settings, names: readonly string[] = []): ToolsetSource {
  const { dir, passEnv } = settings;
  if (settings.mcpServers || names.length === 0) return mcpServers(settings.mcpServers ?? {}, { passEnv });
  return {
    async open(host, location) {
      const warn = (message: string): void => host.warn(message);
      const loaded = await loadSettings(home, { dir }, { trust: 'ignore', warn }).catch((error) =>
        warn(messageOf(error)),
      );
      const now = loaded?.settings.mcpServers ?? {};
      for (const name of names.filter((each) => !Object.hasOwn(now, each)))
        host.warn(`The MCP server "${name}" is left out, as no trusted settings name it any more.`);
      const kept = Object.entries(now).filter(([name]) => names.includes(name));
      return mcpServers(Object.fromEntries(kept), { passEnv }).open(host, location);
    },
  };
}
