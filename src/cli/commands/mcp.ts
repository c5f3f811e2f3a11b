// `belay mcp`: serves Belay's tools and runs to another agent, over stdin and stdout.

import { defaultHome } from '../../api/home.ts';
import { commandHooks } from '../../app/command-hooks.ts';
import { openGuardedTools } from '../../app/guarded-tools.ts';
import { buildAgent, checkRulesOf, permissionsOf, storedLaunch, targetOf } from '../../app/launch.ts';
import { serverPrompts } from '../../app/server-prompts.ts';
import { withoutTransient } from '../../app/settings/merge.ts';
import { type Flags, type Settings, settingsOfFlags } from '../../app/settings/validate.ts';
import { BelayError } from '../../core/errors.ts';
import { KEYS, SETTINGS } from '../../core/settings.ts';
import { serveMcp } from '../../mcp/serve.ts';
import type { RunToolsOptions } from '../../mcp/tools.ts';
import { secretsOfProviders } from '../../models/custom-providers.ts';
import { expandTask, loadCommands } from '../../tools/commands.ts';
import { canonicalJson, type JsonObject } from '../../util/json.ts';
import { catchSignals } from '../interrupt.ts';
import { findSession, storeLocationOf } from '../locations.ts';
import { belayCommand } from '../next-steps.ts';
import { loadRunSettings, pickModel } from '../run-setup.ts';
import { stripControls } from '../terminal/sanitize.ts';
import { note, printedWarnings, warn } from '../terminal/streams.ts';

/** The settings that decide what a run may do, and where. MCP servers aren't stored, so they are compared by name. */
const PERMISSION_SETTINGS = KEYS.filter((key) => {
  const { risk, addsUp } = SETTINGS[key];
  const counts = addsUp || key === 'target' || risk?.does === 'widens permissions' || risk?.does === 'runs code';
  return counts && key !== 'mcpServers';
});

export async function mcp(flags: Flags): Promise<number> {
  const home = defaultHome(process.env);
  const { settings } = await loadRunSettings(home, settingsOfFlags(flags), flags.trust === true);
  const warnings = printedWarnings();
  const place = storeLocationOf(settings.store ?? 'sqlite');
  await checkRulesOf(place, settings);
  // A stored launch with no model marks the session as one that can't be resumed.
  const { model: _model, ...stored } = withoutTransient(settings);
  const { allow, allowHost } = permissionsOf(home, settings);
  const target = targetOf({ ...settings, allowHost });
  const guarded = await openGuardedTools(
    { ...place, secrets: secretsOfProviders(settings.providers, process.env) },
    {
      target,
      allow,
      deny: settings.denyTool,
      hooks: settings.hooks && commandHooks(settings.hooks),
      hookTimeout: settings.hookTimeout,
    },
    { launch: { settings: stored } as JsonObject, warn },
  );
  const { location } = guarded.target;
  const sources = { home, dir: settings.dir, knowledge: target.knowledge, warn };

  const runs: RunToolsOptions = {
    async agent(session) {
      if (session !== undefined) return agentForResume(session, settings);
      return buildAgent(place, {
        settings: { ...settings, model: settings.model ?? pickModel(settings.baseUrl) },
        asks: true,
        warnings,
      });
    },
    expand: (task) => expandTask(task, sources, serverPrompts(home, settings, warn).namedBy),
    approveCommand: (session) => belayCommand('resume', session, '--approve'),
  };

  note(
    stripControls(
      `Serving ${location} over MCP on stdin and stdout. To see changes: ${belayCommand('diff', guarded.session)}`,
    ),
  );
  const interruption = catchSignals();
  await serveMcp({ guarded, runs, commands: () => loadCommands(sources), warn }, interruption.signal).finally(
    guarded.close,
  );
  return interruption.signal.aborted ? interruption.exitCode : 0;
}

/**
 * The agent for resuming a session. The MCP client can steer that run, so it must have the same permissions as this
 * server.
 */
async function agentForResume(session: string, own: Settings): ReturnType<RunToolsOptions['agent']> {
  const place = await findSession(session, undefined);
  const launch = await storedLaunch(place, session);
  if (!launch) throw new BelayError('refused', `${session} is no session of Belay's own agent.`);
  // A run from before the sandbox asks for each command, which only `always` rules out.
  const theirs: Settings = { sandbox: own.sandbox === 'always' ? 'off' : own.sandbox, ...launch.settings };
  const differing = PERMISSION_SETTINGS.filter((key) => canonicalJson(theirs[key]) !== canonicalJson(own[key]));
  if (launch.servers?.some((name) => !own.mcpServers?.[name])) differing.push('mcpServers');
  if (differing.length === 0) return buildAgent(place, launch);
  throw new BelayError(
    'refused',
    `${session} has other permissions than this server (${differing.join(', ')}), so only the user can go on with ` +
      `it: ${belayCommand('resume', session)}`,
  );
}
