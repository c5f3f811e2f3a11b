// Derives spans from one session's journal entries, named as in OpenTelemetry's conventions for generative AI.

import type { Entry, EntryOf, IncomingMessage } from '../core/events.ts';
import { callOf } from '../core/fold.ts';
import { allowedName, type ReplyPart } from '../core/messages.ts';
import { type RunState, runOf, type SessionState } from '../core/state.ts';
import type { Usage } from '../core/usage.ts';
import { tryParseJson } from '../util/json.ts';
import { truncateMiddle } from '../util/text.ts';

export type Attributes = Record<string, string | number | boolean | string[] | undefined>;

interface SpanEvent {
  name: string;
  at: number;
  attributes: Attributes;
}

/** A finished span. Times are in milliseconds since 1970. */
export interface SpanData {
  name: string;
  kind: 'internal' | 'client';
  start: number;
  end: number;
  attributes: Attributes;
  events: SpanEvent[];
  /** Set if it failed. */
  error?: { type: string; message?: string };
}

/** A span with its place in the journal, from which its ids follow. */
export interface JournalSpan extends SpanData {
  run: RunState;
  /** The `seq` of the entry that opened an `invoke_agent` span or ended a request. For a call, see `placeOfCall`. */
  place: number | string;
  /** The `seq` of its parent in the same journal. Undefined for a run's first `invoke_agent` span. */
  parentSeq?: number;
}

/** Collectors refuse a request of more than a few megabytes. */
const CONTENT_CHARS = 8000;

/** The conventions' names for the providers that Belay or the AI SDK calls something else. */
const PROVIDERS = new Map([
  ['google', 'gcp.gemini'],
  ['gemini', 'gcp.gemini'],
  ['vertex', 'gcp.vertex_ai'],
  ['amazon-bedrock', 'aws.bedrock'],
  ['bedrock', 'aws.bedrock'],
  ['azure', 'azure.ai.openai'],
  ['mistral', 'mistral_ai'],
  ['xai', 'x_ai'],
]);

/** These can be written while a request or a call is under way, so they don't tell when the next one began. */
const BACKGROUND = new Set<Entry['type']>(['warned', 'process_started', 'call_noted', 'strays_found']);

interface OpenAgentSpan {
  seq: number;
  start: number;
  runSeq: number;
  events: SpanEvent[];
  model?: string;
}

/** Must be given every entry of its session in order, each before it is applied to the state. */
export class SessionSpans {
  readonly #state: SessionState;
  /** Set only if content is to be exported. */
  readonly #redact: ((text: string) => string) | undefined;
  #agent: OpenAgentSpan | undefined;
  /** The journal has no entry for the start of a request or of a read, so these are the times of what came before. */
  #requestStart = 0;
  #readStart = 0;
  #rewinds = 0;
  /** The messages that the model has received since its last reply. */
  #inputs: IncomingMessage[] = [];

  constructor(state: SessionState, redact: ((text: string) => string) | undefined) {
    this.#state = state;
    this.#redact = redact;
  }

  /** Returns the span that `entry` ends, if any. */
  add(entry: Entry): JournalSpan | undefined {
    const span = this.#spanEndedBy(entry);
    if (entry.type === 'rewound') this.#rewinds++;
    if (entry.type === 'model_replied') this.#inputs = [];
    if (entry.type === 'message_received') this.#inputs.push(entry.message);
    if (BACKGROUND.has(entry.type)) return span;
    if (!this.#isInOutsideTurn || entry.type === 'model_replied') this.#requestStart = entry.at + waitAfter(entry);
    if (!this.#isAlongsideReads(entry)) this.#readStart = entry.at;
    return span;
  }

  /** Known before the call runs, so that the tool's own spans can name their parent. A rewind can repeat a call. */
  placeOfCall(call: string): string {
    return `${call}/${this.#rewinds}`;
  }

  /** Another agent's turn counts as one request. Its calls come before its reply. */
  get #isInOutsideTurn(): boolean {
    return this.#state.runs.at(-1)?.batch?.outside === 'prompted';
  }

  #spanEndedBy(entry: Entry): JournalSpan | undefined {
    if (entry.type === 'run_started') {
      this.#agent = { seq: entry.seq, start: entry.at, runSeq: entry.seq, events: [] };
      this.#inputs = [entry.input];
      return undefined;
    }
    const run = this.#state.runs.at(-1);
    if (!run || (run.end && entry.type !== 'run_resumed')) return undefined;
    // A retry or a rewind goes on with a run whose span has been sent, so it gets a span of its own.
    if (this.#agent?.runSeq !== run.start.seq) {
      this.#agent = { seq: entry.seq, start: entry.at, runSeq: run.start.seq, events: [] };
    }
    const agent = this.#agent;
    const event = this.#eventOf(entry, run);
    if (event) agent.events.push({ name: event[0], at: entry.at, attributes: event[1] });

    const inAgent = { run, place: entry.seq, parentSeq: agent.seq, end: entry.at, events: [] };
    switch (entry.type) {
      case 'model_replied':
        agent.model = entry.model;
        return { ...inAgent, ...this.#reply(entry) };
      case 'recovery_decided':
        return entry.failure.source === 'model' ? { ...inAgent, ...this.#failedRequest(entry) } : undefined;
      case 'call_finished':
        return { ...inAgent, ...this.#call(entry), place: this.placeOfCall(entry.call) };
      case 'run_ended':
        this.#agent = undefined;
        return this.#agentSpan(agent, run, entry);
      default:
        return undefined;
    }
  }

  #isAlongsideReads(entry: Entry): boolean {
    if (entry.type !== 'call_finished' && entry.type !== 'hook_answered') return entry.type === 'message_received';
    const isWait = entry.type === 'call_finished' && entry.result.waitedMs !== undefined;
    return !isWait && !callOf(this.#state, entry.call).started;
  }

  #agentSpan(agent: OpenAgentSpan, run: RunState, { outcome, reason, message, at }: EntryOf<'run_ended'>): JournalSpan {
    const { lineage } = this.#state;
    const name = lineage?.type ?? 'belay';
    const isFirst = agent.seq === agent.runSeq;
    const isError = outcome === 'failed' || outcome === 'lost';
    return {
      run,
      place: agent.seq,
      parentSeq: isFirst ? undefined : agent.runSeq,
      name: `invoke_agent ${name}`,
      kind: 'internal',
      start: agent.start,
      end: at,
      events: agent.events,
      error: isError ? { type: reason ?? outcome, message: this.#content(message) } : undefined,
      attributes: {
        ...this.#operation('invoke_agent'),
        ...(agent.model && modelAttributes(agent.model)),
        'gen_ai.agent.name': name,
        'gen_ai.agent.id': this.#state.id,
        'gen_ai.input.messages': this.#inputMessages([run.input]),
        'gen_ai.output.messages': this.#outputMessages(
          [{ type: 'text', text: run.lastText }],
          isError ? 'error' : 'stop',
        ),
        'belay.run': run.number,
        'belay.outcome': outcome,
        'belay.steps': run.steps,
        // Not under `gen_ai.usage`, which back ends add up over all the spans of a trace.
        'belay.run.cost_usd': run.usage.costUsd ?? undefined,
      },
    };
  }

  #reply({ model, usage, parts, truncated, at }: EntryOf<'model_replied'>): ChildSpan {
    const hasCalls = parts.some(({ type }) => type === 'call');
    const finish = truncated ? 'length' : hasCalls ? 'tool_call' : 'stop';
    return this.#chat(model, at, usage, {
      'gen_ai.response.finish_reasons': [finish],
      'gen_ai.output.messages': this.#outputMessages(parts, finish),
    });
  }

  #failedRequest({ failure, usage, at }: EntryOf<'recovery_decided'>): ChildSpan {
    return {
      ...this.#chat(failure.model ?? '', at, usage, { 'http.response.status_code': failure.status }),
      error: { type: failure.category, message: this.#content(failure.message) },
    };
  }

  #chat(model: string, end: number, usage: Usage | undefined, more: Attributes): ChildSpan {
    const named = modelAttributes(model);
    return {
      name: `chat ${named['gen_ai.request.model']}`,
      kind: 'client',
      start: Math.min(this.#requestStart, end),
      attributes: {
        ...this.#operation('chat'),
        ...named,
        ...usageAttributes(usage),
        ...more,
        'gen_ai.input.messages': this.#inputMessages(this.#inputs),
        'belay.step': runOf(this.#state).steps + 1,
      },
    };
  }

  #call({ call: id, result, at }: EntryOf<'call_finished'>): ChildSpan {
    const call = callOf(this.#state, id);
    const tool = allowedName(call.tool);
    const mayHaveRun = ['ok', 'error', 'interrupted'].includes(result.status);
    const readStart = result.waitedMs === undefined ? this.#readStart : at - result.waitedMs;
    return {
      name: `execute_tool ${tool}`,
      kind: 'internal',
      start: Math.min(call.started?.at ?? (mayHaveRun ? readStart : at), at),
      error: result.status === 'ok' ? undefined : { type: result.status },
      attributes: {
        ...this.#operation('execute_tool'),
        'gen_ai.tool.name': tool,
        'gen_ai.tool.type': 'function',
        'gen_ai.tool.call.id': id,
        'gen_ai.tool.call.arguments': this.#redact && this.#content(JSON.stringify(call.args)),
        'gen_ai.tool.call.result': this.#content(result.text),
        'belay.step': runOf(this.#state).steps + Number(this.#isInOutsideTurn),
      },
    };
  }

  #eventOf(entry: Entry, run: RunState): [name: string, attributes: Attributes] | undefined {
    const because = (text: string | undefined): Attributes => ({ 'belay.message': this.#content(text) });
    switch (entry.type) {
      case 'recovery_decided': {
        const { failure, strategy, decision } = entry;
        const decided = { 'belay.strategy': strategy, 'belay.action': decision.action };
        return ['belay.recovery', { 'error.type': failure.category, ...decided, ...because(failure.message) }];
      }
      case 'batch_checked': {
        const { rollback, hint } = entry.report;
        return rollback && ['belay.rollback', { 'belay.result': rollback, ...because(hint) }];
      }
      case 'answer_checked': {
        if (entry.sendBack === undefined) return undefined;
        const check = entry.verdicts.findLast(({ passed }) => !passed)?.by;
        return ['belay.stop_blocked', { 'belay.check': check, ...because(entry.sendBack) }];
      }
      case 'run_suspended':
        if (!entry.pause) return ['belay.stopped', {}];
        return ['belay.paused', { 'belay.reason': entry.pause.reason, ...because(entry.pause.request.message) }];
      case 'run_resumed':
        return ['belay.resumed', { 'belay.after': causeOfResume(entry, run) }];
      case 'approval_answered':
        return ['belay.approval', { 'gen_ai.tool.call.id': entry.call, 'belay.granted': entry.granted }];
      case 'context_compacted':
        return ['belay.compaction', { 'belay.stage': entry.stage, ...usageAttributes(entry.usage) }];
      default:
        return undefined;
    }
  }

  #operation(name: string): Attributes {
    const { id, lineage } = this.#state;
    return { 'gen_ai.operation.name': name, 'gen_ai.conversation.id': lineage?.root ?? id };
  }

  /** All text from a user, a model, a tool or a provider goes through here. */
  #content(text: string | undefined): string | undefined {
    return this.#redact && text !== undefined ? truncateMiddle(this.#redact(text), CONTENT_CHARS) : undefined;
  }

  #inputMessages(inputs: readonly IncomingMessage[]): string | undefined {
    if (!this.#redact || inputs.length === 0) return undefined;
    return JSON.stringify(
      inputs.map(({ text }) => ({ role: 'user', parts: [{ type: 'text', content: this.#content(text) }] })),
    );
  }

  #outputMessages(reply: readonly ReplyPart[], finish: string): string | undefined {
    if (!this.#redact) return undefined;
    const parts = reply.map((part) => {
      if (part.type !== 'call') return { type: part.type, content: this.#content(part.text) };
      const json = this.#content(part.json) ?? '';
      return { type: 'tool_call', name: allowedName(part.name), arguments: tryParseJson(json) ?? json };
    });
    return JSON.stringify([{ role: 'assistant', parts, finish_reason: finish }]);
  }
}

/** What differs between the children of an `invoke_agent` span. */
type ChildSpan = Omit<SpanData, 'end' | 'events'>;

function causeOfResume({ retry, handover }: EntryOf<'run_resumed'>, { suspension }: RunState): string {
  if (suspension) return suspension.pause ? 'pause' : 'stop';
  if (retry) return 'failure';
  return handover ? 'handover' : 'crash';
}

function waitAfter(entry: Entry): number {
  return entry.type === 'recovery_decided' && entry.decision.action === 'retry' ? entry.decision.waitMs : 0;
}

function modelAttributes(name: string): Attributes {
  const [provider = '', ...id] = name.split('/');
  return {
    'gen_ai.provider.name': PROVIDERS.get(provider) ?? provider,
    // An outside agent is named by its command line, whose arguments may be private.
    'gen_ai.request.model': provider === 'acp' ? 'agent' : id.join('/') || provider,
  };
}

function usageAttributes(usage: Usage | undefined): Attributes {
  // Zeros stand for a server or an outside agent that reports no tokens.
  const tokens = usage && usage.inputTokens + usage.outputTokens > 0 ? usage : undefined;
  return {
    'gen_ai.usage.input_tokens': tokens?.inputTokens,
    'gen_ai.usage.output_tokens': tokens?.outputTokens,
    'gen_ai.usage.cache_read.input_tokens': tokens?.cacheReadTokens,
    'gen_ai.usage.cache_creation.input_tokens': tokens?.cacheWriteTokens,
    'belay.cost_usd': usage?.costUsd ?? undefined,
  };
}
