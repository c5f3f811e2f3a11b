// Answers each request of a replay with the recorded reply, once the results of the step before have been checked.

import { EventEmitter, once } from 'node:events';
import type { LanguageModelV3CallOptions, LanguageModelV3Prompt } from '@ai-sdk/provider';
import { BelayError } from '../core/errors.ts';
import { textOf } from '../core/messages.ts';
import { byJournalOrder } from '../core/session-tree.ts';
import { wrapInTag } from '../util/prompt-tags.ts';
import { escapeControls, oneLine, truncateMiddle } from '../util/text.ts';
import { differenceIn, type Result, wasCutOff } from './difference.ts';
import { describeStep, type RecordedAgent, type RecordedStep, resultsOf } from './recording.ts';
import type { Reply, ScriptedRequest } from './scripted-model.ts';

/** How long a reply waits for another agent that makes no progress, before it goes out of order. */
const ORDER_TIMEOUT_MS = 10_000;

/** A recorded agent, and how far the replay has come with it. */
interface ReplayedAgent extends RecordedAgent {
  played: number;
  /** Its request for the next step has arrived. */
  isAsking: boolean;
}

/** What `replay` does on behalf of the recording's user. */
export interface Driver {
  send(text: string): Promise<void>;
  /** Stops the run, where the recording has no more. */
  stop(): void;
}

export class Player {
  driver: Driver | undefined;
  readonly #session: string;
  readonly #agents: ReplayedAgent[];
  readonly #ignore: readonly RegExp[];
  readonly #progress = new EventEmitter().setMaxListeners(0);
  /** The number of the task that is being replayed. */
  #task = 0;

  constructor(session: string, agents: readonly RecordedAgent[], ignore: readonly RegExp[]) {
    this.#session = session;
    this.#agents = agents.map((agent) => ({ ...agent, played: 0, isAsking: false }));
    this.#ignore = ignore;
  }

  get played(): number {
    return this.#agents.reduce((sum, { played }) => sum + played, 0);
  }

  /** The step that the agent with this path was last given. */
  lastStepOf(path: string | undefined): RecordedStep | undefined {
    const agent = this.#agents.find((each) => each.path === path);
    return agent?.steps[agent.played - 1];
  }

  /** Names a step of the current task that has not been played, if there is one. */
  unplayed(): string | undefined {
    const agent = this.#agents.find((each) => this.#nextOf(each));
    return agent && describeStep(agent, this.#nextOf(agent) as RecordedStep);
  }

  /** No request shows the results of an agent's last step, as at the step limit. `today` is the replay's own session. */
  checkLastSteps(today: readonly RecordedAgent[]): void {
    for (const agent of this.#agents) {
      const [then, now] = [this.lastStepOf(agent.path), today.find(({ path }) => path === agent.path)?.steps.at(-1)];
      if (!then || !now) continue;
      // A call is skipped if its run ends first, which for a subagent depends on timing.
      const hasRun = (slot: number): boolean =>
        [then, now].every(({ turn }) =>
          turn.slots[slot]?.calls.every((call) => !wasCutOff(call) && call.result?.status !== 'skipped'),
        );
      this.#check(
        agent,
        then,
        resultsOf(now).map((result, slot) => (hasRun(slot) ? result : undefined)),
        [],
      );
    }
  }

  differs(how: string): BelayError {
    return new BelayError('refused', `The replay of ${this.#session} differs ${how}`);
  }

  async reply(request: ScriptedRequest, { prompt, abortSignal }: LanguageModelV3CallOptions): Promise<Reply> {
    // Compaction asks for a summary. The recorded replies don't depend on what it says.
    if (request.tools.length === 0 && request.messages[0]?.text.startsWith('<belay-task>')) return 'Earlier steps.';
    const signal = abortSignal ?? new AbortController().signal;
    const agent = this.#agentFor(request);
    const last = agent.steps[agent.played - 1];
    const newMessages = newMessagesIn(request);
    if (last) this.#check(agent, last, resultsIn(prompt), newMessages);
    if (!agent.path && !this.#nextOf(agent) && newMessages.some(isFromUser))
      this.#task = agent.steps[agent.played]?.run.task ?? this.#task;

    const step = this.#nextOf(agent);
    if (!step) return this.#pastTheEnd(agent, last, newMessages, signal);
    agent.isAsking = true;
    this.#progress.emit('progress');
    await this.#waitUntil(() => this.#isDue(agent, step), signal);
    const isFollowed = agent.steps[agent.played + 1]?.run.task === step.run.task;
    for (const text of isFollowed ? step.messages : []) await this.driver?.send(text);
    signal.throwIfAborted();
    agent.played++;
    agent.isAsking = false;
    this.#progress.emit('progress');
    return replyOf(step);
  }

  #nextOf({ steps, played }: ReplayedAgent): RecordedStep | undefined {
    const step = steps[played];
    return step && step.run.task <= this.#task ? step : undefined;
  }

  /** A subagent's instructions give its name. Names are unique only among siblings, so its prompt settles the rest. */
  #agentFor({ system, messages }: ScriptedRequest): ReplayedAgent {
    const name = /^You are the subagent "(.*)"\. Your final answer/m.exec(system)?.[1];
    const named = this.#agents.filter(({ state }) => state.lineage?.name === name);
    const hasPrompt = ({ state: { runs } }: ReplayedAgent): boolean => {
      const { from, text = '' } = runs[0]?.input ?? {};
      const message =
        from?.kind === 'agent' && wrapInTag('message', { from: from.name, relation: from.relation }, text);
      return messages.some((each) => each.text === message);
    };
    const [agent, ...others] = named.length > 1 ? named.filter(hasPrompt) : named;
    if (agent && others.length === 0) return agent;
    if (named.length === 0) throw this.differs(`in its subagents: the recording has none called ${name}.`);
    throw new BelayError(
      'usage',
      `Session ${this.#session} has several subagents called ${name} that a replay can't tell apart.`,
    );
  }

  #check(
    agent: ReplayedAgent,
    last: RecordedStep,
    results: readonly (Result | undefined)[],
    newMessages: readonly string[],
  ): void {
    const where = `at ${describeStep(agent, last)}.`;
    const difference = differenceIn(last, results, this.#ignore);
    if (difference) throw this.differs(`${where}\n\n${difference}`);
    const isSentBack = newMessages.length > 0 && newMessages.every((text) => text.startsWith('<belay-notice>'));
    if (isSentBack && isAnswer(last) && last.wasSentBack !== true && last.run.end?.outcome === 'completed') {
      const reason = escapeControls(truncateMiddle(newMessages.join('\n').replace(/<\/?belay-notice>/g, ''), 2000));
      throw this.differs(`${where}\n\nThe answer was accepted then, and is sent back today:\n${reason}`);
    }
  }

  /** Agents take their steps in the recorded order, since what one does next depends on the reports that it has had. */
  #isDue(agent: ReplayedAgent, { repliedAt }: RecordedStep): boolean {
    return this.#agents.every((other) => {
      const next = other === agent ? undefined : this.#nextOf(other);
      return !next || byJournalOrder(other.isAsking ? next.repliedAt : next.askedAt, repliedAt) >= 0;
    });
  }

  async #pastTheEnd(
    agent: ReplayedAgent,
    last: RecordedStep | undefined,
    newMessages: string[],
    signal: AbortSignal,
  ): Promise<Reply> {
    const { end } = agent.state.runs.findLast(({ task }) => task <= this.#task) ?? {};
    // A report that came in time for the answer then may come just after it today, and wake the agent once more.
    if (last && isAnswer(last) && end?.outcome === 'completed' && !newMessages.some(isFromUser)) return replyOf(last);
    if (end?.outcome === 'failed') throw new Error(`The recorded run failed here: ${oneLine(end.message ?? '', 500)}`);
    // A subagent that was stopped then is about to be stopped again.
    await this.#waitUntil(() => end?.outcome !== 'stopped' && !this.unplayed(), signal);
    this.driver?.stop();
    if (this.driver) await this.#waitUntil(() => false, signal);
    const where = last ? `ends after ${describeStep(agent, last)}` : 'has no reply for this request';
    throw new BelayError('refused', `The recording of ${this.#session} ${where}, and every result until then matched.`);
  }

  async #waitUntil(holds: () => boolean, signal: AbortSignal): Promise<void> {
    while (!holds()) {
      const timer = setTimeout(() => this.#progress.emit('progress', 'late'), ORDER_TIMEOUT_MS);
      const [how] = await once(this.#progress, 'progress', { signal }).finally(() => clearTimeout(timer));
      if (how === 'late') return;
    }
  }
}

function isAnswer({ turn, isTruncated }: RecordedStep): boolean {
  return turn.slots.length === 0 && !isTruncated;
}

function replyOf({ turn, isTruncated }: RecordedStep): Reply {
  const calls = turn.slots.map(({ part }) => ({ tool: part.name, args: part.json }));
  return { text: textOf(turn.parts), calls, isTruncated };
}

/** The messages since the model's last reply, without status blocks. */
function newMessagesIn({ messages }: ScriptedRequest): string[] {
  const since = messages.slice(messages.findLastIndex(({ role }) => role === 'assistant') + 1);
  return since.flatMap(({ role, text }) => (role === 'user' && !text.startsWith('<belay-status>') ? text : []));
}

function isFromUser(text: string): boolean {
  return !/^<(belay-notice|belay-summary|agent|message)[ >]/.test(text);
}

function resultsIn(prompt: LanguageModelV3Prompt): Result[] {
  const message = prompt[prompt.findLastIndex(({ role }) => role === 'assistant') + 1];
  return (message?.role === 'tool' ? message.content : []).flatMap((part) =>
    part.type === 'tool-result' && 'value' in part.output
      ? { text: String(part.output.value), isError: part.output.type === 'error-text' }
      : [],
  );
}
