// A session keeps its check, its protected files and its withheld tools, until an agent names them anew.
import { BelayError } from '../core/errors.ts';
import { glanceAtFamily } from '../runtime/family.ts';
import type { Blueprint } from '../runtime/setup.ts';
import { inWorld, type Place } from './world.ts';

/** The agent as it is to work in this session. The command line's come complete, as their settings have more sources. */
export async function withKeptGuards(
  place: Place,
  blueprint: Blueprint,
  session: string | undefined,
): Promise<Blueprint> {
  if (session === undefined || blueprint.launch) return blueprint;
  const last = await inWorld(place, async ({ store }) => (await glanceAtFamily(store, session)).root.runs.at(-1));
  if (!last) return blueprint;

  const { settings, deny = [], protect } = last.takeover;
  const { target } = blueprint;
  const kept = { ...blueprint };
  if (settings.verify && !('verify' in blueprint.settings)) {
    if (!target) {
      const cure = 'Give the agent a target to run it in, or verify: false.';
      throw new BelayError('usage', `Session ${session} keeps its check, \`${settings.verify}\`. ${cure}`);
    }
    kept.settings = { ...blueprint.settings, verify: settings.verify };
  }
  if (protect && target?.protecting && !target.protect) kept.target = target.protecting([...protect]);
  return blueprint.keepsDeny ? { ...kept, deny, keptRules: deny } : kept;
}
