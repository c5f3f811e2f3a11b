import { BelayError } from '../core/errors.ts';
import type { JsonObject } from '../core/json.ts';
import type { Capability } from '../core/ports/knowledge.ts';
import { secretsOfProviders } from '../models/custom-providers.ts';
import { checkRules } from '../runtime/check-rules.ts';
import { rootKit } from '../runtime/kit.ts';
import { resumeRun, startRun } from '../runtime/lifecycle.ts';
import { inspect } from '../runtime/resume/inspect.ts';
import { watch } from '../runtime/resume/watch.ts';
import type { Blueprint, Setup } from '../runtime/setup.ts';
import { blueprintOf } from './blueprint.ts';
import { checkCallOptions, checkOptions } from './check-options.ts';
import { homeOf } from './home.ts';
import { withKeptGuards } from './kept-guards.ts';
import type { AgentOptions, ResumeOptions } from './options.ts';
import { startedRun } from './run.ts';
import { newSessionName } from './session-name.ts';
import { readTask } from './task.ts';
import type { Agent } from './types.ts';
import { type OpenSetup, openSetup, type Place, withSetup } from './world.ts';

interface Parts {
  blueprint: Blueprint;
  place: Place;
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
  { warnings, keptRules }: Pick<Blueprint, 'warnings' | 'keptRules'> = {},
): LaunchedAgent<Context, Output> {
  const blueprint = { ...blueprintOf(options as AgentOptions, launch), warnings, keptRules };
  const place: Place = {
    home: homeOf(options),
    store: options.store ?? 'sqlite',
    secrets: secretsOfProviders(options.providers, process.env),
  };
  const open = async (
    session: string | undefined,
    { context, signal }: ResumeOptions,
    emit: Setup['emit'] = () => {},
  ): Promise<OpenSetup> =>
    openSetup(place, { blueprint: await withKeptGuards(place, blueprint, session), context, signal, emit });

  const agent: LaunchedAgent<Context, Output> = {
    run(text, given = {}) {
      const session = given?.session ?? newSessionName();
      return startedRun(session, async (emit) => {
        checkCallOptions('run', given);
        const task = await readTask(text, given.attachments);
        return withSetup(open(given.session, given, emit), (setup) => startRun(setup, session, task));
      });
    },
    resume: (session, given = {}) =>
      startedRun(session, async (emit) => {
        checkCallOptions('resume', given);
        return withSetup(open(session, given, emit), (setup) => resumeRun(setup, session, given));
      }),
    async inspect(session, given = {}) {
      checkCallOptions('inspect', given);
      return withSetup(open(session, given), (setup) => inspect(setup, session, given));
    },
    capabilities: () =>
      withSetup(open(undefined, {}), async (setup) => {
        const { tools } = rootKit(blueprint, await setup.equipment(), blueprint.settings);
        const { capabilitiesOf } = await import('../tools/capabilities/index.ts');
        return capabilitiesOf([...tools.values()], blueprint.target?.knowledge);
      }),
    checkRules: () => withSetup(open(undefined, {}), (setup) => checkRules(setup, 'run')),
    async *watch(session, given = {}) {
      checkCallOptions('watch', given);
      const setup = await open(session, given);
      try {
        yield* watch(setup, session, given);
      } finally {
        await setup.close();
      }
    },
  };
  parts.set(agent.run, { blueprint, place });
  return agent;
}

/** What the fleet needs to run the same agent elsewhere. */
export function partsOf(agent: Pick<Agent<never>, 'run'>): Parts {
  const found = parts.get(agent?.run);
  if (!found) throw new BelayError('usage', 'Expected an agent from createAgent.');
  return found;
}
