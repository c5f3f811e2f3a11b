// Writes one assistant message as chunks of the AI SDK's UI message stream. The journal says what the message holds.
// Live deltas only show a step early, so a reply reads the same from any process.

import type { CallResult } from '../../core/events.ts';
import { askUser } from '../../runtime/builtin/basic-tools.ts';
import { tryParseJson } from '../../util/json.ts';
import type { RespondOptions } from '../options.ts';
import { approvalIdIn, type ChatApprovals } from './request.ts';
import type { Item, ShownCall } from './transcript.ts';

interface Chunk {
  type: string;
  [field: string]: unknown;
}

const KINDS = ['reasoning', 'text'] as const;
type Kind = (typeof KINDS)[number];

/** Why a reply ends. */
export type Ending =
  | { type: 'done' }
  | { type: 'approvals'; pending: { id: string; call: ShownCall }[] }
  | { type: 'question'; text: string; choices: string[] }
  | { type: 'problem'; text: string };

export class Reply {
  readonly #id: string;
  readonly #onError: RespondOptions['onError'];
  #unsent: Chunk[] = [];
  /** The parts of the latest step. They stay open until it is known that they count. */
  readonly #open = new Map<Kind, { id: string; text: string }>();
  #parts = 0;
  #step: 'none' | 'streaming' | 'recorded' = 'none';
  readonly #shown: Set<string>;
  readonly #running = new Set<string>();
  /** The calls that the client has answered and that have no result yet, with whether it approved. */
  readonly #answered: Map<string, boolean>;

  /** With `continued`, the client has the message so far. */
  constructor(id: string, onError: RespondOptions['onError'], continued?: ChatApprovals) {
    this.#onError = onError;
    this.#id = id;
    this.#shown = new Set(continued?.shown);
    this.#answered = new Map(continued?.answers.map(({ call, approved }) => [call, approved]));
    this.#unsent.push({ type: 'start', messageId: id });
  }

  takeChunks(): Chunk[] {
    return this.#unsent.splice(0);
  }

  /** A request to the model begins. If the last one has no reply in the journal, it failed. */
  startAttempt(): void {
    if (this.#step === 'streaming') this.#discard();
    else this.#startStep();
    this.#step = 'streaming';
  }

  addDelta(kind: Kind, delta: string): void {
    if (this.#step === 'streaming') this.#append(kind, delta);
  }

  add(item: Item): void {
    if (item.type === 'step') this.#recordStep(item);
    else if (item.type === 'sent_back') this.#discard();
    else if (item.type === 'call') this.addCall(item.call, item.result);
  }

  addCall(call: ShownCall, result?: CallResult): void {
    // A question is shown as text, and the user's next message is its result.
    if (call.tool === askUser.name) return;
    this.#show(call);
    if (!result) return;
    const toolCallId = call.id;
    this.#running.delete(toolCallId);
    if (result.status === 'ok') {
      this.#unsent.push({ type: 'tool-output-available', toolCallId, output: outputOf(result) });
    } else if (result.status === 'denied' && this.#answered.get(toolCallId) === false) {
      this.#unsent.push({ type: 'tool-output-denied', toolCallId });
    } else this.#unsent.push({ type: 'tool-output-error', toolCallId, errorText: this.#errorText(call.tool, result) });
    this.#answered.delete(toolCallId);
  }

  end(ending: Ending, mayApprove: boolean): void {
    if (this.#step === 'streaming') this.#discard();
    this.#close();
    // The SDK would post an answer again and again while its call is in the last step and has no result.
    for (const toolCallId of ending.type === 'done' ? this.#answered.keys() : []) {
      this.#unsent.push({
        type: 'tool-output-error',
        toolCallId,
        errorText: 'This call no longer waits for approval.',
      });
    }
    if (ending.type === 'approvals') this.#askApproval(ending.pending, mayApprove);
    if (ending.type === 'question') {
      const { text, choices } = ending;
      if (this.#answered.size > 0) this.#startStep();
      this.#append('text', text);
      this.#close();
      this.#unsent.push({ type: 'data-question', data: { text, choices } });
    }
    if (this.#step !== 'none') this.#unsent.push({ type: 'finish-step' });
    if (ending.type === 'problem') this.#unsent.push({ type: 'error', errorText: ending.text });
    else this.#unsent.push({ type: 'finish', finishReason: ending.type === 'approvals' ? 'tool-calls' : 'stop' });
  }

  /** An error's own text is written for the model, and may name the server's hosts, tables and paths. */
  #errorText(tool: string, { status, text }: CallResult): string {
    return (
      this.#onError?.({ tool, text }) ??
      (['error', 'interrupted'].includes(status) ? 'The call failed.' : 'The call was not run.')
    );
  }

  #askApproval(pending: { id: string; call: ShownCall }[], mayApprove: boolean): void {
    // The SDK sends approvals only once every call of the last step is settled, which one that waits for a subagent isn't.
    if (this.#running.size > 0) this.#startStep();
    for (const { id, call } of pending) {
      this.#show(call);
      const approvalId = approvalIdIn(this.#id, id);
      if (mayApprove) this.#unsent.push({ type: 'tool-approval-request', toolCallId: call.id, approvalId });
    }
  }

  #show({ id, tool, args }: ShownCall): void {
    if (this.#shown.has(id)) return;
    // A subagent's call may come while the root's text is still arriving.
    if (this.#step === 'recorded' && !id.includes('/')) this.#close();
    this.#shown.add(id);
    this.#running.add(id);
    // `providerExecuted` keeps the client from running the call itself, or posting again when it has a result.
    this.#unsent.push({
      type: 'tool-input-available',
      toolCallId: id,
      toolName: tool,
      input: args,
      providerExecuted: true,
    });
  }

  #recordStep(step: Record<Kind, string>): void {
    const streamed = (kind: Kind): string => this.#open.get(kind)?.text.trim() ?? '';
    if (this.#step !== 'streaming') this.#startStep();
    for (const kind of KINDS) {
      if (!step[kind].trim().startsWith(streamed(kind))) this.#discard([kind]);
      const sent = this.#open.get(kind)?.text.trimStart();
      this.#append(kind, sent ? step[kind].trimStart().slice(sent.length) : step[kind]);
    }
    this.#step = 'recorded';
  }

  #startStep(): void {
    this.#close();
    if (this.#step !== 'none') this.#unsent.push({ type: 'finish-step' });
    this.#unsent.push({ type: 'start-step' });
    this.#step = 'recorded';
  }

  #append(kind: Kind, delta: string): void {
    if (!delta) return;
    let part = this.#open.get(kind);
    if (!part) {
      part = { id: `${kind}-${++this.#parts}`, text: '' };
      this.#open.set(kind, part);
      this.#unsent.push({ type: `${kind}-start`, id: part.id });
    }
    part.text += delta;
    this.#unsent.push({ type: `${kind}-delta`, id: part.id, delta });
  }

  #close(): void {
    for (const [kind, { id }] of this.#open) this.#unsent.push({ type: `${kind}-end`, id });
    this.#open.clear();
  }

  /** The protocol can't take back a part that has been sent, so such a part is marked instead. */
  #discard(kinds: readonly Kind[] = KINDS): void {
    for (const kind of kinds) {
      const id = this.#open.get(kind)?.id;
      if (!id) continue;
      this.#open.delete(kind);
      if (this.#unsent.some((chunk) => chunk.id === id && chunk.type === `${kind}-start`)) {
        this.#unsent = this.#unsent.filter((chunk) => chunk.id !== id);
      } else this.#unsent.push({ type: `${kind}-end`, id, providerMetadata: { belay: { discarded: true } } });
    }
  }
}

/** The journal has a tool's value as text. An object or a list goes to the client as the tool returned it. */
function outputOf({ text, spill }: CallResult): unknown {
  if (spill && text.includes(spill)) return text.replaceAll(spill, 'a file on the server');
  const value = tryParseJson(text);
  return typeof value === 'object' && value !== null ? value : text;
}
