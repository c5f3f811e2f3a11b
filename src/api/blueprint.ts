// From the options that a user writes to what the runtime works from.
import type { JsonObject } from '../core/json.ts';
import type { Model } from '../core/ports/model.ts';
import { type RunSettings, runSettingsIn } from '../core/settings.ts';
import { providerOf } from '../models/providers.ts';
import { resolveModel } from '../models/resolve.ts';
import type { AgentConfig, SubagentType } from '../runtime/setup.ts';
import { homeOf } from './home.ts';
import type { AgentOptions, AgentType, ModelChoice } from './options.ts';

const BUILT_IN_TYPES: Record<string, AgentType> = {
  general: { description: 'Has the same tools as you.' },
  reader: {
    description: 'Searches and reads, and can change nothing.',
    instructions: 'You can only read. Report what you find, with paths and line numbers.',
    tools: 'read',
  },
};

export function buildAgentConfig(options: AgentOptions, launch: JsonObject | undefined): AgentConfig {
  const { model, tools = [], fallbackModels = [], summaryModel, baseUrl, subagents, recovery } = options;
  const providerNamedBy = (choice: ModelChoice): string | undefined =>
    typeof choice === 'string' ? providerOf(choice) : undefined;
  const resolve = (choice: ModelChoice, { prices, contextWindow }: RunSettings): Promise<Model> =>
    resolveModel(choice, {
      env: process.env,
      prices,
      providers: options.providers,
      embedded: { home: homeOf(options), contextWindow },
      baseUrl: providerNamedBy(choice) === providerNamedBy(model) ? baseUrl : undefined,
    });
  const typeOf = ({ model: own, ...rest }: AgentType): SubagentType => ({
    ...rest,
    model: own ? (used) => resolve(own, used) : undefined,
  });
  const types = Object.entries({ ...BUILT_IN_TYPES, ...(typeof subagents === 'object' && subagents) });
  const settings = runSettingsIn({ ...options, verify: options.verify || undefined });

  return {
    // A key that is there, though undefined, wins over the session's own check.
    settings: options.verify === false ? { ...settings, verify: undefined } : settings,
    launch,
    async models(used) {
      const [first, ...spares] = await Promise.all([
        resolve(model, used),
        ...fallbackModels.map((spare) => resolve(spare, used)),
      ]);
      return [first, ...spares.map((spare, n) => distinct(spare, [first, ...spares.slice(0, n)]))];
    },
    summaryModel: summaryModel ? (used) => resolve(summaryModel, used) : undefined,
    instructions: options.instructions,
    tools: tools.filter((tool) => 'assess' in tool),
    toolsets: tools.filter((tool) => 'open' in tool),
    target: options.target,
    output: options.output,
    allow: options.allow ?? [],
    deny: options.deny ?? [],
    keepsDeny: options.deny === undefined,
    approve: options.approve,
    ask: options.ask,
    mayGiveUp: options.giveUp ?? options.target !== undefined,
    subagentTypes: subagents ? new Map(types.map(([name, type]) => [name, typeOf(type)])) : undefined,
    hooks: options.hooks ?? {},
    rules: recovery?.rules ?? [],
    strategies: recovery?.strategies ?? [],
  };
}

/** Routes go by name, and the same model in two regions has only one. */
function distinct(model: Model, earlier: readonly Model[]): Model {
  const namesakes = earlier.filter(({ name }) => name === model.name).length;
  return namesakes === 0 ? model : { ...model, name: `${model.name} (${namesakes + 1})` };
}
