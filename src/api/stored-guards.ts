// A session keeps its verify command, protected files and denied tools, unless a later agent sets its own.
import { BelayError } from '../core/errors.ts';
import type { AgentConfig } from '../runtime/config.ts';
import { readTreeSummary } from '../session/read-tree.ts';
import { type StoreLocation, withServices } from './services.ts';

/**
 * Adds the guards of the session's last run to `config`. An agent with a `launch` is left as it is, because its front
 * end has already merged them with flags and files.
 */
export async function withStoredGuards(
  place: StoreLocation,
  config: AgentConfig,
  session: string | undefined,
): Promise<AgentConfig> {
  if (session === undefined || config.launch) return config;
  const last = await withServices(place, async ({ store }) => (await readTreeSummary(store, session)).root.runs.at(-1));
  if (!last) return config;

  const { settings, deny = [], protect } = last.ownership;
  const { target } = config;
  const kept = { ...config };
  if (settings.verify && !('verify' in config.settings)) {
    if (!target) {
      const advice = 'Give the agent a target to run it in, or verify: false.';
      throw new BelayError('usage', `Session ${session} keeps its check, \`${settings.verify}\`. ${advice}`);
    }
    kept.settings = { ...config.settings, verify: settings.verify };
  }
  if (protect && target?.protecting && !target.protect) kept.target = target.protecting([...protect]);
  return config.keepsDeny ? { ...kept, deny, keptRules: deny } : kept;
}
