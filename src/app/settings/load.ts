// Loads a run's settings: the flags over the workspace's files over the user's own.

import { join } from 'node:path';
import { BelayError, messageOf } from '../../core/errors.ts';
import { text } from '../../core/setting-types.ts';
import { sweepAfterCrashes } from '../../exec/sandbox/crashes.ts';
import { entriesIn, MARKDOWN, type MarkdownFile, readMarkdown } from '../../system/markdown-file.ts';
import { readSettingsText } from '../../system/text-file.ts';
import { serverShape } from '../../tools/mcp/config.ts';
import { isRecord } from '../../util/json.ts';
import { parseJsonFile, parseSettings } from './json-file.ts';
import { guardsIn, mergeSettings, type NamedGuards, withAbsolutePaths } from './merge.ts';
import { loadTrust, type RiskySetting, riskySettings, withoutUntrusted } from './trust.ts';
import { agentType, type KeyPath, type Settings, settingsOfEnvironment, spellPath, validate } from './validate.ts';

type Warn = (message: string) => void;

interface LoadOptions {
  warn: Warn;
  /**
   * What to do about a workspace's settings that need trust and don't have it.
   * - `grant`: trust them, as `--trust` does.
   * - `require`: a run is about to start. Call `ask`, if given, and throw if a guard stays untrusted.
   * - `ignore`: leave them out with a warning, and record nothing.
   */
  trust: 'grant' | 'require' | 'ignore';
  ask?(dir: string, untrusted: RiskySetting[]): Promise<boolean>;
}

export interface LoadedSettings {
  settings: Settings;
  named: NamedGuards;
}

export async function loadSettings(home: string, flags: Settings, options: LoadOptions): Promise<LoadedSettings> {
  const { warn } = options;
  await sweepAfterCrashes(home);
  const cwd = process.cwd();
  const given = withAbsolutePaths({ ...settingsOfEnvironment(), ...flags }, cwd);
  const own = withAbsolutePaths(await readSource(join(home, 'config.json'), join(home, 'agents'), warn), cwd);
  const dir = given.dir ?? own.dir ?? cwd;
  // In the home folder, .belay/agents is the user's own.
  const agentsFolder = join(dir, '.belay') === home ? undefined : join(dir, '.belay', 'agents');
  const mcpServers = await readMcpFile(join(dir, '.mcp.json'), warn);
  const shared = Object.keys(mcpServers).length > 0 ? { mcpServers } : {};
  const local = mergeSettings(shared, await readSource(join(dir, 'belay.json'), agentsFolder, warn));
  if (local.projects) warn(`"projects" in ${join(dir, 'belay.json')} is ignored. It belongs in your own config.json.`);
  const untrusted = await resolveTrust({ home, dir, given }, riskySettings(local, own), options);
  const files = [own, withAbsolutePaths(withoutUntrusted(local, untrusted), dir)].reduce(mergeSettings, { dir });
  const settings = { sandbox: 'auto' as const, ...mergeSettings(files, given) };
  return { settings, named: { byFlags: guardsIn(given), byFiles: guardsIn(files) } };
}

async function readSource(file: string, agentsFolder: string | undefined, warn: Warn): Promise<Settings> {
  const text = readSettingsText(file);
  const settings = text === undefined ? {} : parseSettings(text, file, warn);
  return agentsFolder ? mergeSettings({ agents: await readAgentTypes(agentsFolder, warn) }, settings) : settings;
}

/** Gives the settings that stay untrusted. Throws where a run would lack a guard without them. */
async function resolveTrust(
  { home, dir, given }: { home: string; dir: string; given: Settings },
  risky: RiskySetting[],
  { trust, ask, warn }: LoadOptions,
): Promise<RiskySetting[]> {
  if (risky.length === 0) return [];
  const { untrusted, isOutdated, save } = loadTrust(home, dir, risky);
  const isGranted = trust === 'grant' || (trust === 'require' && untrusted.length > 0 && (await ask?.(dir, untrusted)));
  if (isGranted) await save(risky);
  else if (isOutdated && trust === 'require') await save(risky.filter((setting) => !untrusted.includes(setting)));
  if (isGranted || untrusted.length === 0) return [];

  const names = (settings: RiskySetting[]): string => settings.map(({ name }) => name).join(', ');
  const advice = 'Read them in belay.json, .mcp.json or .belay/agents, then run once with --trust.';
  // A guard that a flag sets doesn't need the file's value.
  const guards = untrusted.filter(({ key, restricts }) => restricts && given[key] === undefined);
  if (guards.length === 0) {
    warn(`These settings of ${dir} are not trusted, and are ignored: ${names(untrusted)}.\n${advice}`);
    return untrusted;
  }
  const otherwise = guards.every(({ key }) => key === 'verify')
    ? 'give --verify COMMAND or --no-verify'
    : `take ${names(guards)} out of belay.json`;
  const message =
    `These settings of ${dir} are not trusted: ${names(untrusted)}. No run starts without the guard of ` +
    `${names(guards)}.\n${advice} Or ${otherwise}.`;
  if (trust !== 'ignore') throw new BelayError('usage', message);
  warn(message);
  return untrusted;
}

type AgentTypes = NonNullable<Settings['agents']>;

/**
 * Reads the types of subagent, one Markdown file each: front matter, then the instructions. A broken file is skipped
 * with a warning, since it shouldn't stop a run that may never use it.
 */
async function readAgentTypes(folder: string, warn: (message: string) => void): Promise<AgentTypes> {
  const types: AgentTypes = {};
  for (const name of entriesIn(folder, warn).filter((entry) => MARKDOWN.test(entry))) {
    try {
      Object.assign(types, agentTypeOf(await readMarkdown(join(folder, name)), name.replace(MARKDOWN, '')));
    } catch (error) {
      warn(`${messageOf(error)} This agent type is skipped.`);
    }
  }
  return types;
}

function agentTypeOf({ fields, body, placeOf }: MarkdownFile, fileName: string): AgentTypes {
  const locate = (path: KeyPath): string =>
    `${placeOf(String(path[0]))} ${path.length ? `"${spellPath(path)}"` : 'the front matter'}`;
  const { name = fileName, ...type }: Record<string, unknown> = { ...(body && { instructions: body }), ...fields };
  return { [validate(text(), name, () => locate(['name']))]: validate(agentType(), type, locate) };
}

type Servers = NonNullable<Settings['mcpServers']>;

/** `servers` is VS Code's spelling. */
const LIST_KEY = /^(mcp[-_]?)?servers$/i;

/** Reads `.mcp.json`. Other agents share that file, so whatever is wrong in it is skipped with a warning. */
async function readMcpFile(file: string, warn: (message: string) => void): Promise<Servers> {
  const servers: Servers = {};
  try {
    const text = readSettingsText(file);
    const parsed = text === undefined ? undefined : parseJsonFile(text, file);
    if (!parsed) return servers;
    const { value, name } = parsed;
    const key = Object.keys(value ?? {}).find((each) => LIST_KEY.test(each));
    // Without that key the file is the list itself, as in a plugin.
    const listed = key && isRecord(value) ? (value[key] ?? {}) : value;
    const above = key ? [key] : [];
    if (!isRecord(listed)) throw new Error(`${name(above)} must be an object of servers, by their names.`);
    for (const [server, settings] of Object.entries(listed).filter(([each]) => each !== '$schema')) {
      try {
        servers[server] = validate(serverShape, settings, (path) => name([...above, server, ...path]));
      } catch (error) {
        warn(`${messageOf(error)} This server is skipped.`);
      }
    }
  } catch (error) {
    warn(`${messageOf(error)} Its servers are skipped.`);
  }
  return servers;
}
