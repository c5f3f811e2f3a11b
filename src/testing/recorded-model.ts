// A stored session as a model, and the replay that plays its user's part as well.

import { z } from 'zod';
import { agentInternals } from '../api/agent.ts';
import { homeOf } from '../api/home.ts';
import type { Agent, ResumeOptions } from '../api/options.ts';
import { withServices } from '../api/services.ts';
import { newSessionName } from '../api/session-name.ts';
import { BelayError, checkOptionsOf } from '../core/errors.ts';
import { decisionsOn, type PauseRequest } from '../core/outcome.ts';
import type { RunResult } from '../core/run-events.ts';
import { isStoreChoice, nameOfStore, STORE_CHOICES, type StoreChoice } from '../core/store-choice.ts';
import { answerOf } from '../runtime/builtin/basic-tools.ts';
import { openStore } from '../store/open.ts';
import { Player } from './player.ts';
import { callsOf, type RecordedAgent, readRecording } from './recording.ts';
import { modelAnswering, type ScriptedModel } from './scripted-model.ts';
import { temporaryHome } from './temporary-home.ts';

export interface RecordedOptions {
  /** Where the session is stored, as for `createAgent`. It is only read. */
  home?: string;
  store?: StoreChoice;
  /** Text in results that may differ, such as times and ids. */
  ignore?: RegExp[];
}

export interface RecordedModel extends ScriptedModel {
  /**
   * Gives `agent` each of the session's tasks, and the approvals, answers and messages that its user gave. Resolves
   * with the last task's result, and rejects at the first difference.
   */
  replay<Context, Output>(
    agent: Pick<Agent<Context, Output>, 'run' | 'resume' | 'send'>,
    options?: { context?: Context },
  ): Promise<RunResult<Output>>;
}

const optionsShape = z.strictObject({
  home: z.string().min(1).optional(),
  store: z.custom(isStoreChoice, `expected ${STORE_CHOICES}`).optional(),
  ignore: z.array(z.instanceof(RegExp)).optional(),
});

/**
 * A model that replies as the model of a stored session did, and fails the run at the first step whose results differ.
 *
 * ```ts
 * const model = await recordedModel('refund-17', { home: 'test/incidents' });
 * await model.replay(createAgent({ model, tools }));
 * ```
 */
export async function recordedModel(session: string, options: RecordedOptions = {}): Promise<RecordedModel> {
  checkOptionsOf('recordedModel', optionsShape, options);
  const { store: choice = 'sqlite', ignore = [] } = options;
  const home = homeOf(options);
  const store = await openStore(choice, home);
  const agents = await readRecording(store, session).finally(() => store.close());
  if (!agents) {
    const advice = 'Give the "home" and the "store" that it was run with.';
    throw new BelayError(
      'usage',
      `There is no session called ${session} in ${nameOfStore(choice)} (home: ${home}). ${advice}`,
    );
  }
  const tasks = tasksOf(agents);
  if (tasks.length === 0) throw new BelayError('usage', `Session ${session} has no reply of a model to replay.`);

  const everywhere = ignore.map(({ source, flags }) => new RegExp(source, `${flags.replace(/[gy]/g, '')}g`));
  const player = new Player(session, agents, everywhere);
  // Never `$BELAY_HOME`: that may be where the session was recorded, and its business keys are taken there.
  let ownHome: string | undefined;
  const model = modelAnswering(
    (request, _, call) => player.reply(request, call),
    () => {
      ownHome ??= temporaryHome();
      return ownHome;
    },
  );
  return {
    ...model,
    replay: (agent, given) => replay(player, tasks, agent as unknown as Agent, given?.context) as never,
  };
}

/** A task that failed before the model's first reply has nothing to replay. */
function tasksOf([root]: readonly RecordedAgent[]): string[] {
  const answered = new Set(root?.steps.map(({ run }) => run.task));
  return root?.state.runs.flatMap(({ number, input }) => (answered.has(number) ? input.text : [])) ?? [];
}

async function replay(player: Player, tasks: readonly string[], agent: Agent, context: unknown): Promise<RunResult> {
  if (player.driver || player.played > 0) {
    throw new BelayError('usage', 'This model has been replayed. Call recordedModel again for another replay.');
  }
  const { place } = agentInternals(agent);
  const session = newSessionName();
  const results: RunResult[] = [];
  for (const task of tasks) {
    const stopping = new AbortController();
    const options = { context, signal: stopping.signal };
    player.driver = { send: async (text) => void (await agent.send(session, text)), stop: () => stopping.abort() };
    const playedBefore = player.played;
    let result = await agent.run(task, { ...options, session }).result;
    if (player.played === playedBefore && result.outcome === 'completed') {
      throw new BelayError('usage', 'The agent never asked the recorded model. Give it to createAgent as "model".');
    }
    // The same decision at the same step would only lead to the same pause.
    const tried = new Set<string>();
    while (!stopping.signal.aborted) {
      const decisions = decisionsFor(player, result);
      const attempt = JSON.stringify([player.played, decisions]);
      if (!decisions || tried.has(attempt)) break;
      tried.add(attempt);
      result = await agent.resume(session, { ...options, ...decisions }).result;
    }
    player.checkLastSteps((await withServices(place, ({ store }) => readRecording(store, session))) ?? []);
    const unplayed = player.unplayed();
    if (unplayed) {
      const why = result.request?.message ?? result.message ?? '';
      throw player.differs(
        `before ${unplayed}, which was never asked for. Today's outcome is "${result.outcome}". ${why}`.trim(),
      );
    }
    results.push(result);
  }
  return results.at(-1) as RunResult;
}

/** How the recording's user went on from here. Undefined if they didn't. */
function decisionsFor(player: Player, { outcome, reason, request }: RunResult): ResumeOptions | undefined {
  if (request?.calls?.length) return decisionsOnCalls(player, request);
  if (reason === 'changed_checks') {
    const accepted = player.lastStepOf(undefined)?.acceptedChecks;
    return accepted === undefined ? undefined : decisionsOn(request, accepted ? { approve: true } : { deny: true });
  }
  if (!player.unplayed()) return undefined;
  if (outcome === 'failed') return reason === 'gave_up' ? { retry: true } : undefined;
  return outcome === 'paused' ? {} : undefined;
}

/** Only a call that went ahead then is approved. */
function decisionsOnCalls(player: Player, request: PauseRequest): ResumeOptions | undefined {
  // A call's id is its reply's place in the journal, which differs today, and then its place in the reply.
  const placeOf = (id: string): string => id.replace(/^.*?\d+\.(?=[\d.]+$)/, '');
  const decided = (request.calls ?? []).flatMap(({ id, agent }) => {
    const step = player.lastStepOf(agent);
    const call = step && callsOf(step).find((each) => placeOf(each.id) === placeOf(id));
    const hasRun = call?.result !== undefined && call.result.status !== 'skipped';
    return call && (hasRun || call.started || call.approval) ? { id, call } : [];
  });
  if (decided.length === 0) return undefined;
  if (request.kind === 'clarification') {
    const [text, prefix] = [decided[0]?.call.result?.text ?? '', answerOf('').text];
    return text.startsWith(prefix) ? { answer: text.slice(prefix.length) } : decisionsOn(request, { deny: true });
  }
  const denied = decided.filter(({ call }) => call.approval?.granted === false);
  const approved = decided.filter((each) => !denied.includes(each));
  const ids = (list: typeof decided): string[] | undefined => (list.length > 0 ? list.map(({ id }) => id) : undefined);
  return { approve: ids(approved), deny: ids(denied) };
}
