import { join } from 'node:path';
import { readAgentTypes, readMcpFile } from '../app/settings/files.ts';
import { mergeSettings, withAbsolutePaths } from '../app/settings/overlay.ts';
import { guardsIn, type NamedGuards } from '../app/settings/stored-guards.ts';
import type { Settings } from '../app/settings/table.ts';
import { loadTrust, type RiskySetting, riskySettings, without } from '../app/settings/trust.ts';
import { BelayError } from '../core/errors.ts';
import { readSettingsText } from '../system/text-file.ts';
import { canPrompt, warn as printWarning } from './terminal/streams.ts';

/** Whether `--trust` was given. With `as before` no run is to start: nobody is asked, and nothing is refused. */
type Trusts = boolean | 'as before';
type Warn = (message: string) => void;

/** The settings of a new run: the flags over the workspace's files over the user's own. */
export async function loadSettings(...sources: Parameters<typeof loadSources>): Promise<Settings> {
  return (await loadSources(...sources)).settings;
}

/** The same, with what a further run needs in order to tell which guards were named anew. */
export async function loadSources(
  home: string,
  flags: Settings,
  trusts: Trusts,
  warn: Warn = printWarning,
): Promise<{ settings: Settings; named: NamedGuards }> {
  const cwd = process.cwd();
  const given = withAbsolutePaths(flags, cwd);
  const own = withAbsolutePaths(await readSource(join(home, 'config.json'), join(home, 'agents'), warn), cwd);
  const dir = given.dir ?? own.dir ?? cwd;
  // In the home folder, .belay/agents is the user's own.
  const agentsFolder = join(dir, '.belay') === home ? undefined : join(dir, '.belay', 'agents');
  const mcpServers = await readMcpFile(join(dir, '.mcp.json'), warn);
  const shared = Object.keys(mcpServers).length > 0 ? { mcpServers } : {};
  const local = mergeSettings(shared, await readSource(join(dir, 'belay.json'), agentsFolder, warn));
  const untrusted = await seekTrust({ home, dir, given }, riskySettings(local, own), trusts, warn);
  const files = [own, withAbsolutePaths(without(local, untrusted), dir)].reduce(mergeSettings, { dir });
  return { settings: mergeSettings(files, given), named: { byFlags: guardsIn(given), byFiles: guardsIn(files) } };
}

async function readSource(file: string, agentsFolder: string | undefined, warn: Warn): Promise<Settings> {
  const text = readSettingsText(file);
  const settings =
    text === undefined ? {} : (await import('../app/settings/json-file.ts')).parseSettings(text, file, warn);
  return agentsFolder ? mergeSettings({ agents: await readAgentTypes(agentsFolder, warn) }, settings) : settings;
}

/** Gives the settings that stay untrusted. Throws where a run would lack a guard without them. */
async function seekTrust(
  { home, dir, given }: { home: string; dir: string; given: Settings },
  risky: RiskySetting[],
  trusts: Trusts,
  warn: Warn,
): Promise<RiskySetting[]> {
  if (risky.length === 0) return [];
  const { untrusted, isOutdated, save } = loadTrust(home, dir, risky);
  const asks = untrusted.length > 0 && trusts === false && canPrompt();
  const isGranted =
    trusts === true || (asks && (await (await import('./terminal/prompts.ts')).askTrust(dir, untrusted)));
  if (isGranted) await save(risky);
  else if (isOutdated && trusts === false) await save(risky.filter((setting) => !untrusted.includes(setting)));
  if (isGranted || untrusted.length === 0) return [];

  const names = (settings: RiskySetting[]): string => settings.map(({ name }) => name).join(', ');
  const cure = 'Read them in belay.json, .mcp.json or .belay/agents, then run once with --trust.';
  // A flag wins over the file anyway.
  const guards = untrusted.filter(({ key, restricts }) => restricts && given[key] === undefined);
  if (guards.length === 0) {
    warn(`These settings of ${dir} are not trusted, and are ignored: ${names(untrusted)}.\n${cure}`);
    return untrusted;
  }
  const otherwise = guards.every(({ key }) => key === 'verify')
    ? 'give --verify COMMAND or --no-verify'
    : `take ${names(guards)} out of belay.json`;
  const message =
    `These settings of ${dir} are not trusted: ${names(untrusted)}. No run starts without the guard of ` +
    `${names(guards)}.\n${cure} Or ${otherwise}.`;
  if (trusts !== 'as before') throw new BelayError('usage', message);
  warn(message);
  return untrusted;
}
