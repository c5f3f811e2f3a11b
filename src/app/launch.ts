// Turns settings into an agent for the front ends, and reads back what a stored run was launched with.

import { createLaunchedAgent, type LaunchedAgent } from '../api/agent.ts';
import type { AgentOptions } from '../api/options.ts';
import { passwordsOf } from '../api/services.ts';
import { BelayError, messageOf } from '../core/errors.ts';
import type { Decisions, PendingCall, ProjectRules } from '../core/outcome.ts';
import { outsideCommandOf } from '../core/ports/outside-agent.ts';
import type { TargetSource } from '../core/ports/target.ts';
import type { ToolsetSource } from '../core/ports/tool.ts';
import { createRedactor } from '../core/redaction.ts';
import { settingsFor } from '../core/settings.ts';
import { secretsOfProviders } from '../models/custom-providers.ts';
import { absoluteModelName } from '../models/local/source.ts';
import { providerKeys } from '../models/providers.ts';
import { asksUser } from '../policy/pauses.ts';
import { startTimer } from '../runtime/abort.ts';
import type { AgentConfig } from '../runtime/config.ts';
import { EXPIRED } from '../runtime/resume/decisions.ts';
import { projectFolder } from '../system/worktrees.ts';
import { capabilities } from '../tools/capabilities.ts';
import { mcpServers } from '../tools/mcp/servers.ts';
import { memory } from '../tools/memory/memory.ts';
import { skills } from '../tools/skills.ts';
import type { JsonObject } from '../util/json.ts';
import { launchedWorkspace } from '../workspace/workspace.ts';
import { commandHooks } from './command-hooks.ts';
import { nextCommand } from './next-command.ts';
import { notifiersOf, notifyCommands, notifyWarnings } from './notify/notifiers.ts';
import { readNotifyValues, saveNotifyValues } from './notify/saved.ts';
import { outsideAgent } from './outside-agent.ts';
import { readPendingRequests, readRunOwnership, type StoreLocation } from './sessions.ts';
import { loadSettings } from './settings/load.ts';
import { type GuardSettings, type NamedGuards, storedGuards, withoutTransient } from './settings/merge.ts';
import { projectRules, saveProjectRules } from './settings/projects.ts';
import { patternOf, type Settings, settingsOfEnvironment, spellPath, validateSettings } from './settings/validate.ts';
import { warningOfOtherRuns } from './shared-folder.ts';
import { PLUGINS } from './targets.ts';
import { tracingOfEnvironment } from './tracing.ts';
import { worktreeSummary } from './worktree-record.ts';

/** A placeholder for agents that are built only to list or check their tools, and make no request. */
export const ANY_MODEL = 'none/none';

const LOST_NOTIFY = "This run's --notify was not found in this BELAY_HOME, so nobody is notified. Give it again.";

/** All that a front end needs to build an agent. Part of it is stored with the run, for a resume. */
export interface Launch {
  settings: Settings & { model: string };
  /** Whether `ask_user` is offered. It is stored, so that a run has the same tools wherever it is resumed. */
  asks: boolean;
  /** On a resume: the names of the run's MCP servers, whose settings are never stored. */
  servers?: string[];
  /** On a resume: the commands that start the MCP servers, read from the settings files again. */
  serverCommands?: string[];
  /** On a resume: whether the run had `providers`, which are never stored either. */
  hasProviders?: boolean;
  /** On a resume: the run had `notify`, but the file that held its value is gone. */
  hasLostNotify?: boolean;
  /** The id of the HTTP request that starts or resumes the run. */
  request?: string;
  /** What loading the settings warned of. They become warnings of the run. */
  warnings?: readonly string[];
  /** The guards that the settings files named when the run began, to tell later whether the files have changed. */
  byFiles?: GuardSettings;
  /** The allow and deny rules inherited from the session. If one no longer matches a tool, the run only warns. */
  keptRules?: string[];
  /** Set in the worker of a detached run. */
  detached?: AgentConfig['detached'];
  /** On a resume: the run was last driven by such a worker. */
  wasDetached?: boolean;
}

/** How to reach the user at the terminal. */
export interface Prompter extends Pick<AgentOptions, 'ask'> {
  /** `always` also saves the call's rules for the project. `deny` is the user's reason, for the model. */
  approve?(
    call: PendingCall & { inDoubt: boolean },
    signal: AbortSignal,
  ): Promise<boolean | 'always' | { deny: string } | undefined>;
  /** Told how many approvals and questions wait, counting the one that is being asked. */
  onWaiting?(count: number): void;
}

/** Rebuilds the launch of a session's last run. Undefined if the library or `belay mcp` started the session. */
export async function storedLaunch(place: StoreLocation, session: string): Promise<Launch | undefined> {
  const { launch: stored } = await readRunOwnership(place, session);
  if (!stored) return undefined;
  const { model, ...settings } = settingsIn(stored, session);
  const servers = Array.isArray(stored.servers) ? stored.servers.map(String) : [];
  if (!model) return undefined;
  const keptRules = [...(settings.allow ?? []), ...(settings.denyTool ?? [])];
  const byFiles = stored.byFiles as GuardSettings | undefined;
  const hasProviders = stored.hasProviders === true;
  const { providers, mcpServers } = await reloadSettings(place.home, settings.dir, hasProviders);
  const serverCommands = commandsOf(mcpServers);
  const asks = stored.asks === true;
  const notify = typeof stored.notify === 'string' ? readNotifyValues(place.home, stored.notify) : undefined;
  // A run keeps the sandbox mode that it was stored with, even none. BELAY_SANDBOX can only tighten that.
  if (settingsOfEnvironment().sandbox === 'always') settings.sandbox = 'always';
  return {
    settings: { ...settings, model, providers, notify },
    asks,
    hasLostNotify: stored.notify !== undefined && !notify,
    servers,
    serverCommands,
    hasProviders,
    byFiles,
    keptRules,
    wasDetached: stored.detached === true,
  };
}

/**
 * Reads the trusted settings files again, for what is never stored because it may hold a secret. A broken file is an
 * error only if the run can't go on without it.
 */
async function reloadSettings(home: string, dir: string | undefined, isRequired: boolean): Promise<Settings> {
  try {
    return (await loadSettings(home, { dir: dir && projectFolder(home, dir) }, { trust: 'ignore', warn() {} }))
      .settings;
  } catch (error) {
    if (isRequired) throw error;
    return {};
  }
}

/** Completes the launch of a new run. One that `continues` a session inherits that session's guards. */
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

/**
 * Checks the allow and deny rules at start-up, for front ends that start runs later. Rules for MCP tools are checked by
 * the first run, which starts the servers.
 */
export async function checkRulesOf(place: StoreLocation, settings: Settings): Promise<void> {
  if (!settings.allow && !settings.denyTool && settings.sandbox !== 'always') return;
  const { mcpServers, allow = [], denyTool = [] } = settings;
  const keptRules = mcpServers && [...allow, ...denyTool].filter((rule) => /^(mcp|\*)/i.test(rule));
  const model = (outsideCommandOf(settings.model) && settings.model) || ANY_MODEL;
  const launch = { settings: { ...settings, mcpServers: {}, model }, asks: true, keptRules };
  await buildAgent(place, launch).checkRules();
}

/** The settings of a session's last run. Empty if a program started it through the library. */
export async function storedSettings(place: StoreLocation, session: string): Promise<Settings> {
  const { launch: stored } = await readRunOwnership(place, session);
  return stored ? settingsIn(stored, session) : {};
}

function settingsIn(stored: JsonObject, session: string): Settings {
  return validateSettings(stored.settings, (path) => `The stored setting "${spellPath(path)}" of ${session}`);
}

/** Stored settings have no `mcpServers`, so a resume gives the commands that start them as `serverCommands`. */
export function targetOf(settings: Settings, serverCommands = commandsOf(settings.mcpServers)): TargetSource {
  const options = { ...settingsFor('workspace', settings), addDirs: settings.addDir, agentDirs: settings.agentDir };
  const plugin = PLUGINS[settings.target ?? ''];
  if (plugin) {
    if (options.sandbox === 'always') {
      throw new BelayError('usage', `--sandbox always can't hold the target ${settings.target}, which has no sandbox.`);
    }
    const { dir, addDirs, protect, passEnv, rollback } = options;
    return plugin.source({ dir, addDirs, protect, passEnv, rollback });
  }
  const hookCommands = Object.values(settings.hooks ?? {}).flatMap((commands) => commands ?? []);
  return launchedWorkspace({
    ...options,
    hookCommands: [...hookCommands, ...notifyCommands(settings.notify), ...serverCommands],
  });
}

export function buildAgent(place: StoreLocation, launch: Launch, prompter: Prompter = {}): LaunchedAgent {
  const { mcpServers, providers, notify } = launch.settings;
  const settings = withoutTransient(launch.settings);
  const servers = mcpServers ? Object.keys(mcpServers) : launch.servers;
  refuseSecretsIn(settings, place, providers);
  // A model file's path is stored as absolute, because the run may be resumed from another folder.
  settings.model = absoluteModelName(settings.model);
  settings.summaryModel &&= absoluteModelName(settings.summaryModel);
  settings.fallbackModel &&= settings.fallbackModel.map(absoluteModelName);
  const rules = settings.recovery?.rules.map(({ code, message, ...rule }) => ({
    ...rule,
    ...(code && { code: patternOf(code) }),
    ...(message && { message: patternOf(message) }),
  }));
  const { allow, allowHost, saved } = permissionsOf(place.home, settings);
  // The run reads both lists at each call, so a rule that is added to them holds at once.
  const reloadRules = (): void => {
    const now = projectRules(place.home, settings.dir);
    allow.push(...now.allow.filter((rule) => !allow.includes(rule)));
    allowHost.push(...now.allowHost.filter((host) => !allowHost.includes(host)));
  };
  const approve: AgentConfig['approve'] = async (call, signal) => {
    const expiry = new AbortController();
    const timer = settings.approvalTimeout && startTimer(settings.approvalTimeout * 1000, () => expiry.abort());
    const answer = await prompter
      .approve?.(call, AbortSignal.any([signal, expiry.signal]))
      .finally(() => clearTimeout(timer));
    if (expiry.signal.aborted) return { tell: EXPIRED };
    if (typeof answer === 'object') return { tell: `The user denied this call, and says: ${answer.deny}` };
    if (answer !== 'always') return answer;
    await saveProjectRules(place.home, settings.dir, call.always ?? {});
    reloadRules();
    return true;
  };
  const target = targetOf(
    { ...settings, allowHost, notify },
    mcpServers ? commandsOf(mcpServers) : launch.serverCommands,
  );
  const options: AgentOptions = {
    ...place,
    ...settingsFor('run', settings),
    model: settings.model,
    summaryModel: settings.summaryModel,
    baseUrl: settings.baseUrl,
    providers,
    fallbackModels: settings.fallbackModel,
    target: warningOfOtherRuns(target, launch.detached !== undefined),
    tools: [memory(), skills(), capabilities(), serversOf(place.home, launch.settings, servers)],
    allow,
    deny: settings.denyTool,
    ask: launch.asks && (prompter.ask ?? true),
    subagents: settings.agents ?? true,
    hooks: settings.hooks && commandHooks(settings.hooks),
    recovery: { rules },
  };
  const { asks, request, byFiles, keptRules = [], detached } = launch;
  const warnings = [...(launch.warnings ?? []), ...(launch.hasLostNotify && !notify ? [LOST_NOTIFY] : [])];
  warnings.push(...notifyWarnings(notify));
  const stored = { settings, asks, servers, hasProviders: providers && true, request, byFiles } as JsonObject;
  if (detached) stored.detached = true;
  if (notify?.length) stored.notify = saveNotifyValues(place.home, notify);
  const neverAsks = settings.ask === false;
  const extras = {
    warnings,
    keptRules: [...keptRules, ...saved],
    approve: prompter.approve && approve,
    onPromptsWaiting: prompter.onWaiting,
    reloadRules,
    neverAsks,
    detached,
    notify: notifyOf(place, launch.settings),
    tracing: tracingOfEnvironment(),
  };
  const command = outsideCommandOf(settings.model);
  if (!command) return createLaunchedAgent(options, stored, extras);
  const outside = outsideAgent(command, { ...launch.settings, allow });
  warnings.push(...(outside.extras.warnings ?? []));
  return createLaunchedAgent({ ...options, ...outside.options }, stored, { ...extras, ...outside.extras, warnings });
}

function notifyOf(place: StoreLocation, { notify = [], passEnv }: Settings): AgentConfig['notify'] {
  if (notify.length === 0) return undefined;
  return {
    notifiers: notifiersOf(notify, passEnv),
    nextCommand: ({ session, outcome, request, changed }) =>
      nextCommand(place.store, {
        session,
        state: outcome,
        asks: asksUser(request),
        hasChanges: changed.length > 0,
        worktree: worktreeSummary(place, session),
      }),
  };
}

/** The allow rules and hosts of the settings, with those that the user has `saved` for the project. */
export function permissionsOf(
  home: string,
  { dir, yes, allow = [], allowHost = [] }: Settings,
): { allow: string[]; allowHost: string[]; saved: string[] } {
  const project = projectRules(home, dir);
  return {
    allow: [...(yes ? ['*'] : []), ...allow, ...project.allow],
    allowHost: [...allowHost, ...project.allowHost],
    saved: project.allow,
  };
}

/**
 * Saves the rules of these waiting calls, for the answer "always". It takes ids, so that an answer that arrives twice
 * saves nothing for a later pause.
 */
export async function allowAlways(
  place: StoreLocation,
  session: string,
  approve: Decisions['approve'],
): Promise<ProjectRules> {
  const waiting = (await readPendingRequests(place, session)).flatMap(({ calls }) => calls ?? []);
  const calls = waiting.filter(({ id }) => Array.isArray(approve) && approve.includes(id));
  if (calls.length === 0 || calls.some(({ always }) => !always)) {
    const why = calls.length === 0 ? 'no waiting call was named' : 'no rule would cover just what it asks';
    throw new BelayError('refused', `No rule was saved for ${session}, and nothing was approved: ${why}.`);
  }
  const rules = {
    allow: calls.flatMap(({ always }) => always?.allow ?? []),
    allowHost: calls.flatMap(({ always }) => always?.allowHost ?? []),
  };
  await saveProjectRules(place.home, (await storedSettings(place, session)).dir, rules);
  return rules;
}

/** Secrets are redacted in stored settings, so a resume or a worker would run something other than was typed. */
function refuseSecretsIn(settings: Settings, { store }: StoreLocation, providers: Settings['providers']): void {
  const keys = [...providerKeys(process.env), ...secretsOfProviders(providers, process.env).values];
  const kinds = [
    { secrets: keys, what: "a provider's key", advice: 'Name the variable instead, and give --pass-env.' },
    { secrets: passwordsOf(store), what: "the database's password", advice: 'Name a variable that holds it instead.' },
  ];
  for (const { secrets, what, advice } of kinds) {
    const { redact } = createRedactor(secrets);
    const holds = (text: string): boolean => redact(text) !== text;
    const [name] = Object.entries(settings).find(([, value]) => holds(JSON.stringify(value) ?? '')) ?? [];
    if (name) throw new BelayError('usage', `The setting "${name}" holds ${what}, and settings are stored. ${advice}`);
  }
}

// A server's settings can hold a secret anywhere: in a variable, a header, an argument or its URL. So the journal gets
// the names of a run's servers alone, and a resume looks them up again in the files that are still trusted.

/** The command lines that start the local servers. Writing a file that one of them names needs approval. */
function commandsOf(servers: Settings['mcpServers'] = {}): string[] {
  return Object.values(servers).flatMap((server) => {
    if (!('command' in server) || !server.command) return [];
    // For `${DIR:-tools}/server.js`, assume that the variable has its default.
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
      const loaded = await loadSettings(
        home,
        { dir: dir && projectFolder(home, dir) },
        { trust: 'ignore', warn },
      ).catch((error) => warn(messageOf(error)));
      const now = loaded?.settings.mcpServers ?? {};
      for (const name of names.filter((each) => !Object.hasOwn(now, each)))
        host.warn(`The MCP server "${name}" is left out, as no trusted settings name it any more.`);
      const kept = Object.entries(now).filter(([name]) => names.includes(name));
      return mcpServers(Object.fromEntries(kept), { passEnv }).open(host, location);
    },
  };
}
