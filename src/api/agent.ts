import { BelayError } from '../core/errors.ts';
import type { JsonObject } from '../core/json.ts';
import type { Capability } from '../core/ports/knowledge.ts';
import { secretsOfProviders } from '../models/custom-providers.ts';
import { checkRules } from '../runtime/check-rules.ts';
import { rootResources } from '../runtime/kit.ts';
import { resumeRun, startRun } from '../runtime/lifecycle.ts';
import { inspectSession } from '../runtime/resume/inspect.ts';
import { watchSession } from '../runtime/resume/watch.ts';
import type { AgentConfig, Invocation } from '../runtime/setup.ts';
import { buildAgentConfig } from './blueprint.ts';
import { checkCallOptions, checkOptions } from './check-options.ts';
import { homeOf } from './home.ts';
import { withStoredGuards } from './kept-guards.ts';
import type { AgentOptions, ResumeOptions } from './options.ts';
import { startedRun } from './run.ts';
import { newSessionName } from './session-name.ts';
import { readTask } from './task.ts';
import type { Agent } from './types.ts';
import { type OpenInvocation, openInvocation, type StoreLocation, withInvocation } from './world.ts';

interface Parts {
  config: AgentConfig;
  place: StoreLocation;
}

/** By an agent's `run`, so that the public object shows none of this. */
const parts = new WeakMap<object, Parts>();

/** An agent has only the tools and the target that it is given, and reads no settings file. */
export function createAgent<Context = unknown, Output = unknown>(
  options: AgentOptions<Context, Output>,
): Agent<Context, Output> {
  checkOptions(options as AgentOptions);
  const { run, resume, inspect, watch } = createLaunchedAgent(options, undefined);
  return { run, resume, inspect, watch };
}

export interface LaunchedAgent<Context = unknown, Output = unknown> extends Agent<Context, Output> {
  /** What it can do with the tools that it really has. Asks no model. */
  capabilities(): Promise<Capability[]>;
  /** Throws the usage error that a run would, for an allow or deny rule that can't work. */
  checkRules(): Promise<unknown>;
}

/**
 * For Belay's own faces, which have checked the options. `launch` is journaled with each run, so that they can build
 * the same agent again. `warnings` are those that its settings gave, which count for each of its runs.
 */
export function createLaunchedAgent<Context, Output>(
  options: AgentOptions<Context, Output>,
  launch: JsonObject | undefined,
  { warnings, keptRules }: Pick<AgentConfig, 'warnings' | 'keptRules'> = {},
): LaunchedAgent<Context, Output> {
  const config = { ...buildAgentConfig(options as AgentOptions, launch), warnings, keptRules };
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

  const agent: LaunchedAgent<Context, Output> = {
    run(text, given = {}) {
      const session = given?.session ?? newSessionName();
      return startedRun(session, async (emit) => {
        checkCallOptions('run', given);
        const task = await readTask(text, given.attachments);
        return withInvocation(open(given.session, given, emit), (invocation) => startRun(invocation, session, task));
      });
    },
    resume: (session, given = {}) =>
      startedRun(session, async (emit) => {
        checkCallOptions('resume', given);
        return withInvocation(open(session, given, emit), (invocation) => resumeRun(invocation, session, given));
      }),
    async inspect(session, given = {}) {
      checkCallOptions('inspect', given);
      return withInvocation(open(session, given), (invocation) => inspectSession(invocation, session, given));
    },
    capabilities: () =>
      withInvocation(open(undefined, {}), async (invocation) => {
        const { tools } = rootResources(config, await invocation.sharedResources(), config.settings);
        const { capabilitiesOf } = await import('../tools/capabilities/index.ts');
        return capabilitiesOf([...tools.values()], config.target?.knowledge);
      }),
    checkRules: () => withInvocation(open(undefined, {}), (invocation) => checkRules(invocation, 'run')),
    async *watch(session, given = {}) {
      checkCallOptions('watch', given);
      const invocation = await open(session, given);
      try {
        yield* watchSession(invocation, session, given);
      } finally {
        await invocation.close();
      }
    },
  };
  parts.set(agent.run, { config, place });
  return agent;
}

/** What the fleet needs to run the same agent elsewhere. */
export function agentInternals(agent: Pick<Agent<never>, 'run'>): Parts {
  const found = parts.get(agent?.run);
  if (!found) throw new BelayError('usage', 'Expected an agent from createAgent.');
  return found;
}
