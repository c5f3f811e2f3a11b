// One turn of the agent: follows its updates, and passes on its text, its calls and its requests for permission.

import type { RequestPermissionResponse } from '@agentclientprotocol/sdk';
import * as z from 'zod';
import type { TurnListener } from '../../core/ports/outside-agent.ts';
import { lenient, resultOf, type ToolCall, toOutsideCall, toolCallSchema, withUpdate } from './calls.ts';

const chunk = z.object({ text: z.string() });

/** The updates that Belay has a use for. Others, and those of later protocol versions, are passed over. */
const notificationSchema = z.object({
  update: z.discriminatedUnion('sessionUpdate', [
    z.object({ sessionUpdate: z.literal('agent_message_chunk'), content: chunk }),
    z.object({ sessionUpdate: z.literal('agent_thought_chunk'), content: chunk }),
    toolCallSchema.extend({ sessionUpdate: z.literal(['tool_call', 'tool_call_update']) }),
    z.object({
      sessionUpdate: z.literal('usage_update'),
      cost: lenient(z.object({ amount: z.number().nonnegative(), currency: z.literal('USD') })),
    }),
  ]),
});

const permissionSchema = z.object({
  toolCall: toolCallSchema,
  options: z.array(z.object({ optionId: z.string(), kind: z.string() })),
});

export const CANCELLED: RequestPermissionResponse = { outcome: { outcome: 'cancelled' } };

/** A pending call's arguments may still be streaming in. Some agents run it without ever saying that it has begun. */
const PENDING_MS = 400;

const ONLY_ALWAYS = 'The agent offered no way to allow this call just once, so its request was cancelled.';

interface OpenCall {
  call: ToolCall;
  isReported?: boolean;
  timer?: NodeJS.Timeout;
}

export class Turn {
  /** How many requests for permission wait for the user. */
  asking = 0;
  readonly #listener: TurnListener;
  readonly #dir: string;
  readonly #onIdle: () => void;
  readonly #open = new Map<string, OpenCall>();
  readonly #finished = new Set<string>();
  #isOver = false;

  /** `onIdle` is called whenever the last of the running calls finishes. */
  constructor(listener: TurnListener, dir: string, onIdle: () => void) {
    this.#listener = listener;
    this.#dir = dir;
    this.#onIdle = onIdle;
  }

  get isIdle(): boolean {
    return this.#open.size === 0;
  }

  update(params: unknown): void {
    const update = this.#isOver ? undefined : notificationSchema.safeParse(params).data?.update;
    switch (update?.sessionUpdate) {
      case 'agent_message_chunk':
        this.#listener.onText('text', update.content.text);
        break;
      case 'agent_thought_chunk':
        this.#listener.onText('reasoning', update.content.text);
        break;
      case 'usage_update':
        if (update.cost) this.#listener.onCost(update.cost.amount);
        break;
      case 'tool_call':
      case 'tool_call_update':
        // Some models give every call the same id.
        if (update.sessionUpdate === 'tool_call') this.#finished.delete(update.toolCallId);
        if (!this.#finished.has(update.toolCallId)) this.#advance(this.#track(update));
    }
  }

  async requestPermission(params: unknown): Promise<RequestPermissionResponse> {
    const request = permissionSchema.safeParse(params).data;
    if (!request || this.#isOver) return CANCELLED;
    const isAnnounced = this.#open.has(request.toolCall.toolCallId);
    const open = this.#track(request.toolCall);
    open.isReported = true;
    this.asking++;
    const isGranted = await this.#listener
      .approve(toOutsideCall(open.call, this.#dir, true))
      .finally(() => this.asking--);
    // Nothing more need be heard of a call that was refused, or that the agent has mentioned only to ask about it.
    if (!isGranted || !isAnnounced) this.#open.delete(open.call.toolCallId);
    if (!isGranted) this.#finished.add(open.call.toolCallId);
    // Never `allow_always`: the agent would save a rule of its own, which allows more than the user has seen.
    const kinds = isGranted ? ['allow_once'] : ['reject_once', 'reject_always'];
    const [option] = kinds.flatMap((wanted) => request.options.filter(({ kind }) => kind === wanted));
    if (isGranted && !option) this.#listener.onResult(open.call.toolCallId, { status: 'error', text: ONLY_ALWAYS });
    return option && !this.#isOver ? { outcome: { outcome: 'selected', optionId: option.optionId } } : CANCELLED;
  }

  /** Reports the calls that are still pending, as they may have begun, and ignores whatever else the agent sends. */
  end(): void {
    for (const open of this.#open.values()) {
      clearTimeout(open.timer);
      this.#report(open);
    }
    this.#isOver = true;
  }

  #track(update: ToolCall): OpenCall {
    const open = this.#open.get(update.toolCallId) ?? { call: update };
    clearTimeout(open.timer);
    open.call = withUpdate(open.call, update);
    this.#open.set(update.toolCallId, open);
    return open;
  }

  #advance(open: OpenCall): void {
    const { toolCallId, status, rawInput } = open.call;
    const isFinished = status === 'completed' || status === 'failed';
    if (isFinished || status === 'in_progress') this.#report(open);
    else if (rawInput && Object.keys(rawInput).length > 0)
      open.timer = setTimeout(() => this.#report(open), PENDING_MS);
    if (!isFinished) return;
    this.#open.delete(toolCallId);
    this.#finished.add(toolCallId);
    this.#listener.onResult(toolCallId, resultOf(open.call));
    if (this.isIdle) this.#onIdle();
  }

  #report(open: OpenCall): void {
    if (!open.isReported) this.#listener.onCall(toOutsideCall(open.call, this.#dir));
    open.isReported = true;
  }
}
