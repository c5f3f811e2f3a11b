// Creates an agent: turns the library's options into what the runtime works from.

import { BelayError } from '../core/errors.ts';
import type { Capability } from '../core/ports/knowledge.ts';
import type { Model } from '../core/ports/model.ts';
import type { RunResult } from '../core/run-events.ts';
import { type RunSettings, settingsFor } from '../core/settings.ts';
import { secretsOfProviders } from '../models/custom-providers.ts';
import { providerOf } from '../models/providers.ts';
import { resolveModel } from '../models/resolve.ts';
import { checkRules } from '../runtime/check-permissions.ts';
import type { AgentConfig, Invocation, SubagentType } from '../runtime/config.ts';
import { resumeRun, startRun } from '../runtime/lifecycle.ts';
import { rootResources } from '../runtime/root-resources.ts';
import type { JsonObject } from '../util/json.ts';
import { changeMethods } from './changes.ts';
import type { SessionDriver } from './chat/apply.ts';
import { checkCallOptions, checkEventsOptions, checkOptions, checkSessionFilter, readTask } from './check-options.ts';
import { homeOf } from './home.ts';
import type { Agent, AgentOptions, AgentType, ModelChoice, ResumeOptions, Run } from './options.ts';
import { followedRun, PendingStarts } from './run.ts';
import { type OpenInvocation, openInvocation, type StoreLocation, withInvocation, withServices } from './services.ts';
import { newSessionName } from './session-name.ts';
import { withStoredGuards } from './stored-guards.ts';

interface AgentInternals {
  config: AgentConfig;
  place: StoreLocation;
}

/** Keyed by an agent's `run` function, so that the public object exposes none of this. */
const internals = new WeakMap<object, AgentInternals>();

/** An agent has only the tools and the target that it is given, and reads no settings file. */
export function createAgent<Context = unknown, Output = unknown>(
  options: AgentOptions<Context, Output>,
): Agent<Context, Output> {
  // The runtime only passes the context on, so from here its type no longer matters.
  const untyped = options as AgentOptions<unknown, Output>;
  checkOptions(untyped);
  const { capabilities: _, checkRules: __, ...agent } = createLaunchedAgent(untyped, undefined);
  return agent as Agent<Context, Output>;
}

export interface LaunchedAgent<Output = unknown> extends Agent<unknown, Output> {
  /** Lists what the agent can do with the tools that it has. Makes no model request. */
  capabilities(): Promise<Capability[]>;
  /** Throws the usage error that a run would, for an allow or deny rule that can't work. */
  checkRules(): Promise<unknown>;
}

/**
 * `createAgent` for the front ends, which have checked the options already. `launch` is stored with each run, so that a
 * resume can build the same agent again. `warnings` came from loading the settings, and each run reports them.
 */
export function createLaunchedAgent<Output>(
  options: AgentOptions<unknown, Output>,
  launch: JsonObject | undefined,
  extras: Pick<
    Partial<AgentConfig>,
    | 'models'
    | 'warnings'
    | 'keptRules'
    | 'approve'
    | 'onPromptsWaiting'
    | 'reloadRules'
    | 'neverAsks'
    | 'detached'
    | 'notify'
    | 'tracing'
  > = {},
): LaunchedAgent<Output> {
  const config = { ...buildAgentConfig(options, launch), ...extras };
  const place: StoreLocation = {
    home: homeOf(options),
    store: options.store ?? 'sqlite',
    secrets: secretsOfProviders(options.providers, process.env),
  };
  const open = async (
    session: string | undefined,
    { context, signal }: ResumeOptions,
    emit: Invocation['emit'] = () => {},
  ): Promise<OpenInvocation> =>
    openInvocation(place, { config: await withStoredGuards(place, config, session), context, signal, emit });

  const pendingStarts = new PendingStarts();
  const agent: LaunchedAgent<Output> = {
    ...changeMethods(place, config.target),
    run(text, given = {}) {
      const session = given?.session ?? newSessionName();
      return pendingStarts.start(session, async (emit) => {
        if (!launch) checkCallOptions('run', given);
        const task = await readTask(text, given.attachments);
        return withInvocation(open(given.session, given, emit), (invocation) => startRun(invocation, session, task));
      });
    },
    resume: (session, given = {}) =>
      pendingStarts.start(session, async (emit) => {
        checkCallOptions('resume', given);
        return withInvocation(open(session, given, emit), (invocation) => resumeRun(invocation, session, given));
      }),
    async inspect(session, given = {}) {
      checkCallOptions('inspect', given);
      const { inspectSession } = await import('../runtime/resume/inspect.ts');
      return withInvocation(open(session, given), (invocation) => inspectSession(invocation, session, given));
    },
    async sessions(filter = {}) {
      checkSessionFilter(filter);
      const { findSessions } = await import('./sessions.ts');
      return withServices(place, ({ store }) => findSessions(store, filter));
    },
    events: (session, given = {}) =>
      followedRun(session, async function* () {
        checkEventsOptions(given);
        const { readEvents } = await import('./events.ts');
        await pendingStarts.settled(session);
        const invocation = await open(undefined, given);
        try {
          yield* readEvents(invocation, session, given.after);
        } finally {
          await invocation.close();
        }
      }),
    async send(session, text) {
      await pendingStarts.settled(session);
      await (await import('./steer.ts')).sendMessage(place, session, text);
    },
    async stop(session) {
      await pendingStarts.settled(session);
      await (await import('./steer.ts')).stopRun(place, session);
    },
    async respond(request, given = {}) {
      const { respond } = await import('./chat/respond.ts');
      const driverOf = (session: string): SessionDriver => {
        const drive = (cause: Invocation['cause'], work: (invocation: Invocation) => Promise<RunResult>): Run =>
          pendingStarts.start(session, (emit) =>
            withInvocation(open(session, given, emit), (invocation) => work({ ...invocation, cause })),
          );
        return {
          start: (task, cause) => drive(cause, (invocation) => startRun(invocation, session, task)),
          resume: (decisions, cause) => drive(cause, (invocation) => resumeRun(invocation, session, decisions)),
          follow: (after, signal) => agent.events(session, { after, signal }),
        };
      };
      return respond(place, driverOf, request, given);
    },
    capabilities: () =>
      withInvocation(open(undefined, {}), async (invocation) => {
        const { tools } = rootResources(config, await invocation.sharedResources(), config.settings);
        const { capabilitiesOf } = await import('../tools/capabilities.ts');
        return capabilitiesOf([...tools.values()], config.target?.knowledge);
      }),
    checkRules: () => withInvocation(open(undefined, {}), (invocation) => checkRules(invocation, 'run')),
    async *watch(session, given = {}) {
      checkCallOptions('watch', given);
      const { watchSession } = await import('../runtime/resume/inspect.ts');
      const invocation = await open(session, given);
      try {
        yield* watchSession(invocation, session, given);
      } finally {
        await invocation.close();
      }
    },
  };
  internals.set(agent.run, { config, place });
  return agent;
}

/** What the fleet needs to run the same agent elsewhere. */
export function agentInternals(agent: { run: object }): AgentInternals {
  const found = internals.get(agent?.run);
  if (!found) throw new BelayError('usage', 'Expected an agent from createAgent.');
  return found;
}

// Turning the options that a user writes into the runtime's configuration.

const BUILT_IN_TYPES: Record<string, AgentType> = {
  general: { description: 'Has the same tools as you.' },
  reader: {
    description: 'Searches and reads, and can change nothing.',
    instructions: 'You can only read. Report what you find, with paths and line numbers.',
    tools: 'read',
  },
};

export function buildAgentConfig(options: AgentOptions, launch: JsonObject | undefined): AgentConfig {
  const { model, tools = [], fallbackModels = [], summaryModel, baseUrl, subagents, recovery, tracer } = options;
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
  const { verify, ...settings } = settingsFor('run', options);

  return {
    // `verify: false` leaves the key there but undefined, so that it overrides the session's own check.
    settings: verify === undefined ? settings : { ...settings, verify: verify || undefined },
    launch,
    async models(used) {
      const [first, ...fallbacks] = await Promise.all([
        resolve(model, used),
        ...fallbackModels.map((fallback) => resolve(fallback, used)),
      ]);
      return [first, ...fallbacks.map((fallback, n) => withUniqueName(fallback, [first, ...fallbacks.slice(0, n)]))];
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
    tracing:
      tracer &&
      (async (host) => (await import('../tracing/tracer.ts')).traceTo(tracer, options.traceContent === true, host)),
    rules: recovery?.rules ?? [],
    strategies: recovery?.strategies ?? [],
  };
}

/** Recovery tells models apart by name, so a fallback with the same name, as in another region, gets a number. */
function withUniqueName(model: Model, earlier: readonly Model[]): Model {
  const duplicates = earlier.filter(({ name }) => name === model.name).length;
  return duplicates === 0 ? model : { ...model, name: `${model.name} (${duplicates + 1})` };
}
