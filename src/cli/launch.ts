// What the command line starts an agent with. It is journaled, so that `resume` needn't read files that the agent
// could have edited since.
import { createLaunchedAgent, type LaunchedAgent } from '../api/agent.ts';
import type { AgentOptions } from '../api/options.ts';
import { type Place, readLaunch } from '../api/sessions.ts';
import { passwordsOf } from '../api/world.ts';
import { BelayError } from '../core/errors.ts';
import type { JsonObject } from '../core/json.ts';
import type { TargetSource } from '../core/ports/target.ts';
import { createRedactor } from '../core/redaction.ts';
import { anchored } from '../models/local/source.ts';
import { keysIn } from '../models/providers.ts';
import { workspace } from '../targets/workspace/workspace.ts';
import { capabilities } from '../tools/capabilities/index.ts';
import { memory } from '../tools/memory/memory.ts';
import { skills } from '../tools/skills/skills.ts';
import { commandHooks } from './hooks.ts';
import { serversOf } from './servers.ts';
import { patternOf } from './settings/shapes.ts';
import type { Settings } from './settings/table.ts';
import { spellPath, validateSettings } from './settings/validate.ts';
import { PLUGINS } from './targets.ts';

export interface Launch {
  settings: Settings & { model: string };
  /** Whether `ask_user` is offered. A run keeps its tools, wherever it is resumed. */
  asks: boolean;
  /** In a stored launch, which holds no `mcpServers`: their names. */
  servers?: string[];
  /** The id of the HTTP request that starts or resumes the run. */
  request?: string;
  /** What loading the settings warned of. They become warnings of the run. */
  warnings?: readonly string[];
}

/** How to reach the person at the terminal. */
export type Person = Pick<AgentOptions, 'approve' | 'ask'>;

/** Undefined for a session that a program started, through the library or `belay mcp`. */
export async function storedLaunch(place: Place, session: string): Promise<Launch | undefined> {
  const stored = await readLaunch(place, session);
  if (!stored) return undefined;
  const { model, ...settings } = settingsIn(stored, session);
  const servers = Array.isArray(stored.servers) ? stored.servers.map(String) : [];
  return model ? { settings: { ...settings, model }, asks: stored.asks === true, servers } : undefined;
}

/** Empty for a session that a program started through the library. */
export async function storedSettings(place: Place, session: string): Promise<Settings> {
  const stored = await readLaunch(place, session);
  return stored ? settingsIn(stored, session) : {};
}

function settingsIn(stored: JsonObject, session: string): Settings {
  return validateSettings(stored.settings, (path) => `The stored setting "${spellPath(path)}" of ${session}`);
}

export function targetOf(settings: Settings): TargetSource {
  const { dir, addDir: addDirs, protect, shellTimeout, passEnv, rollback, checkers } = settings;
  const plugin = PLUGINS[settings.target ?? ''];
  if (plugin) return plugin.source({ dir, addDirs, protect, passEnv, rollback });
  return workspace({ dir, addDirs, protect, shellTimeout, passEnv, rollback, checkers });
}

export function buildAgent(place: Place, launch: Launch, person: Person = {}): LaunchedAgent {
  // These belong to one command, not to the run.
  const { attach: _attach, json: _json, store: _store, mcpServers, ...settings } = launch.settings;
  const servers = mcpServers ? Object.keys(mcpServers) : launch.servers;
  refuseSecretsIn(settings, place);
  // A resume may be typed in another folder.
  settings.model = anchored(settings.model);
  settings.summaryModel &&= anchored(settings.summaryModel);
  settings.fallbackModel &&= settings.fallbackModel.map(anchored);
  const { model, summaryModel, baseUrl, contextWindow, thinkingBudget, prices, verify, loopGuard } = settings;
  const { maxSteps, maxCost, deadline, stopBlockCap, stallTimeout, verifyTimeout, hookTimeout } = settings;
  const rules = settings.recovery?.rules.map(({ code, message, ...rule }) => ({
    ...rule,
    ...(code && { code: patternOf(code) }),
    ...(message && { message: patternOf(message) }),
  }));
  const options: AgentOptions = {
    ...place,
    ...{ model, summaryModel, baseUrl, contextWindow, thinkingBudget, prices, verify, loopGuard },
    ...{ maxSteps, maxCost, deadline, stopBlockCap, stallTimeout, verifyTimeout, hookTimeout },
    approvalTimeout: settings.approvalTimeout,
    fallbackModels: settings.fallbackModel,
    target: targetOf(settings),
    tools: [memory(), skills(), capabilities(), serversOf(place.home, launch.settings, servers)],
    allow: settings.yes ? ['*'] : settings.allow,
    deny: settings.denyTool,
    approve: person.approve,
    ask: launch.asks && (person.ask ?? true),
    subagents: settings.agents ?? true,
    hooks: settings.hooks && commandHooks(settings.hooks),
    recovery: { rules },
  };
  const stored = { settings, asks: launch.asks, servers, request: launch.request } as JsonObject;
  return createLaunchedAgent(options, stored, launch.warnings);
}

/** Settings are stored with secrets hidden, so a resume or a worker would run something else than was typed. */
function refuseSecretsIn(settings: Settings, { store }: Place): void {
  const kinds = [
    { secrets: keysIn(process.env), what: "a provider's key", cure: 'Name the variable instead, and give --pass-env.' },
    { secrets: passwordsOf(store), what: "the database's password", cure: 'Name a variable that holds it instead.' },
  ];
  for (const { secrets, what, cure } of kinds) {
    const { redact } = createRedactor(secrets);
    const holds = (text: string): boolean => redact(text) !== text;
    const [name] = Object.entries(settings).find(([, value]) => holds(JSON.stringify(value) ?? '')) ?? [];
    if (name) throw new BelayError('usage', `The setting "${name}" holds ${what}, and settings are stored. ${cure}`);
  }
}
