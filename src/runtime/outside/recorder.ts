// Journals what an outside agent reports during a turn, and puts its requests for permission to the user.

import { type Call, callDigest } from '../../core/calls.ts';
import { callOf } from '../../core/fold.ts';
import { LIMITS, MB } from '../../core/limits.ts';
import { type OutsideCall, OutsideFailure, type TurnListener } from '../../core/ports/outside-agent.ts';
import type { BatchState } from '../../core/state.ts';
import { SerialQueue } from '../../util/queue.ts';
import { oneLine } from '../../util/text.ts';
import { Suspension } from '../abort.ts';
import { approveBatch } from '../calls/approvals.ts';
import { isReady, prepareCall } from '../calls/plan.ts';
import { DENIED, finishCall, toCallResult } from '../calls/results.ts';
import type { BatchContext, ModelStepContext } from '../context.ts';
import { userMessage } from '../inbox.ts';

type Context = BatchContext & ModelStepContext;
type Streams = Record<'text' | 'reasoning', ReturnType<Context['services']['redactor']['stream']>>;

/** No step limit ends a turn, so this keeps an agent in a loop from filling the journal. Real work takes far fewer. */
const MOST_CALLS = 5000;

export class TurnRecorder implements TurnListener {
  readonly signal: AbortSignal;
  readonly yields: AbortSignal;
  /** What the agent has said since its last call. */
  text = '';
  /** The last thing that it said before a call, which serves as the answer if it ends without another word. */
  earlierText = '';
  sessionCostUsd: number | undefined;
  readonly #ctx: Context;
  readonly #batch: BatchState;
  /** Calls of earlier turns that the user answered during a pause. The agent has to ask for each again. */
  readonly #answered: Call[];
  /** Belay's id for each of the agent's calls. */
  readonly #ids = new Map<string, string>();
  readonly #queue = new SerialQueue();
  readonly #failed = new AbortController();
  #streams: Streams;
  #isCutOff = false;
  /** Of the whole turn's text and reasoning. */
  #chars = 0;

  constructor(ctx: Context, batch: BatchState, yields: AbortSignal) {
    this.#ctx = ctx;
    this.#batch = batch;
    this.#answered = [...(batch.decided ?? [])];
    this.#streams = this.#newStreams();
    this.signal = AbortSignal.any([ctx.signal, this.#failed.signal]);
    this.yields = yields;
  }

  onText(kind: 'text' | 'reasoning', piece: string): void {
    void this.#inOrder(() => {
      if (kind === 'text') this.text += piece;
      this.#chars += piece.length;
      if (this.#chars > LIMITS.replyBytes) {
        throw new OutsideFailure('agent_protocol', `It sent more than ${LIMITS.replyBytes / MB} MB of text.`);
      }
      this.#show(kind, this.#streams[kind].push(piece));
    });
  }

  onCall(reported: OutsideCall): void {
    void this.#inOrder(async () => {
      // A call that was approved before the agent announced it is in the journal already.
      if (!this.#openCall(reported.key)) await this.#start(await this.#record(reported));
    });
  }

  onResult(key: string, { diff, ...output }: Parameters<TurnListener['onResult']>[1]): void {
    void this.#inOrder(async () => {
      const ctx = this.#ctx;
      const call = this.#openCall(key);
      if (!call?.started) return;
      ctx.resources.target?.learnSecrets?.(call.summary ?? '', output.text);
      await finishCall(ctx, { call }, await toCallResult(ctx, call, output), diff);
    });
  }

  onCost(usd: number): void {
    this.sessionCostUsd = usd;
  }

  async approve(reported: OutsideCall): Promise<boolean> {
    const isGranted = await this.#inOrder(async () => {
      if (this.signal.aborted || this.#isCutOff) return false;
      const ctx = this.#ctx;
      const call = await this.#record(reported);
      await this.#applyEarlierAnswer(call);
      const wasDecided = call.approval !== undefined;
      const item = await prepareCall(ctx.resources, call, ctx.userContext);
      await approveBatch(ctx, [{ ...item, inCycle: false }]).catch((pause: unknown) => {
        if (pause instanceof Suspension) this.#warnIfReworded(call);
        throw pause;
      });
      if (isReady(item) && call.approval?.granted !== false) return this.#start(call).then(() => true);
      const text = isReady(item) ? (call.approval?.reason ?? DENIED) : `Error: ${item.problem}`;
      await finishCall(ctx, { call }, { status: isReady(item) ? 'denied' : 'invalid', text });
      // The protocol's refusal has no room for words, so the user's follow as a message.
      if (call.approval?.reason && !wasDecided && !ctx.config.neverAsks) {
        const message = userMessage(`${oneLine(reported.summary, 300)}\n${text}`, ctx.services.redactor);
        await ctx.services.store.inbox.post(ctx.state.id, message);
      }
      return false;
    });
    return isGranted === true;
  }

  /** Waits until all that the agent reported is in the journal. Throws the pause, or the failure, that cut it off. */
  async finish(): Promise<void> {
    this.#isCutOff = true;
    await this.#queue.drained();
    this.#flush();
    this.#failed.signal.throwIfAborted();
  }

  /** The agent doesn't wait for Belay, so its reports are queued. Whatever one throws ends the turn. */
  #inOrder<T>(work: () => T | Promise<T>): Promise<T | undefined> {
    return this.#queue.run(async () => {
      try {
        return await work();
      } catch (error) {
        this.#failed.abort(error);
        return undefined;
      }
    });
  }

  #openCall(key: string): Call | undefined {
    const id = this.#ids.get(key);
    const call = id === undefined ? undefined : callOf(this.#ctx.state, id);
    return call?.result ? undefined : call;
  }

  async #record({ key, tool, args, summary }: OutsideCall): Promise<Call> {
    const { journal, state } = this.#ctx;
    if (this.#batch.calls.length >= MOST_CALLS) {
      throw new OutsideFailure('agent_protocol', `It made more than ${MOST_CALLS} calls in one turn.`);
    }
    const id = this.#openCall(key)?.id ?? `${this.#batch.turn.seq}.${this.#batch.calls.length}`;
    const text = this.text.trim() ? this.text : undefined;
    this.#flush();
    await journal.record({ type: 'call_reported', call: id, tool, json: JSON.stringify(args), summary, text });
    this.#ids.set(key, id);
    [this.earlierText, this.text] = [text ?? this.earlierText, ''];
    return callOf(state, id);
  }

  async #start({ id, tool, args, summary = '' }: Call): Promise<void> {
    const ctx = this.#ctx;
    const effect = ctx.resources.tools.get(tool)?.readOnly ? 'read' : 'once';
    await ctx.journal.commit({ type: 'call_started', call: id, effect, idempotencyKey: id });
    ctx.emit({ type: 'tool_start', id, tool, args, summary });
  }

  /** An approval serves once, and only for the same arguments. */
  async #applyEarlierAnswer(call: Call): Promise<void> {
    const { journal, settings, services } = this.#ctx;
    const digest = callDigest(call);
    const at = this.#answered.findIndex(({ approval }) => approval?.digest === digest);
    const approval = this.#answered[at]?.approval;
    if (!approval) return;
    const { granted, reason } = approval;
    if (granted) this.#answered.splice(at, 1);
    if (granted && services.now() > approval.at + 1000 * (settings.approvalTimeout ?? Infinity)) return;
    await journal.commit({ type: 'approval_answered', call: call.id, digest, granted, reason });
  }

  /** An agent that never asks twice in the same words would otherwise pause the run for ever, with no way out named. */
  #warnIfReworded({ tool }: Call): void {
    if (!this.#answered.some((call) => call.tool === tool && call.approval?.granted)) return;
    this.#ctx.warn(
      'The agent asks for a call that differs from the one you approved. If that keeps happening, resume at a ' +
        `terminal, where it waits for your answer, or with --allow ${tool}.`,
    );
  }

  #show(kind: keyof Streams, text: string): void {
    if (text) this.#ctx.emitDelta(`${kind}_delta`, text);
  }

  #flush(): void {
    this.#show('reasoning', this.#streams.reasoning.flush());
    this.#show('text', this.#streams.text.flush());
    this.#streams = this.#newStreams();
  }

  #newStreams(): Streams {
    const { redactor } = this.#ctx.services;
    return { text: redactor.stream(), reasoning: redactor.stream() };
  }
}
