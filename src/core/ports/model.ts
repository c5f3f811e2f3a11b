// The model port: what the runtime sends to a language model, and what it expects back.

import type { JsonObject } from '../../util/json.ts';
import type { Message, ReplyPart } from '../messages.ts';
import type { Effort } from '../settings.ts';
import type { PriceList, ReportedUsage } from '../usage.ts';

export interface ToolSpec {
  name: string;
  description: string;
  /** JSON Schema. */
  parameters: JsonObject;
}

/** The tool through which a model calls a deferred tool, in protocols that can't add tools in mid-conversation. */
export const TOOL_RUN: ToolSpec = {
  name: 'tool_run',
  description:
    'Call a tool that tool_search has found. Its parameters are in the belay-tools block of that result. ' +
    'Example: {"name":"create_issue","arguments":{"title":"Crash at start"}}.',
  parameters: {
    type: 'object',
    properties: { name: { type: 'string' }, arguments: { type: 'object', additionalProperties: true } },
    required: ['name', 'arguments'],
  },
};

/**
 * Each request extends the previous one, which keeps the provider's prompt cache valid, until a compaction, a recovery
 * or the user changes the history.
 */
export interface ModelRequest {
  system: string;
  tools: readonly ToolSpec[];
  /** Hidden from the model until a results message names them as `disclosed`. */
  deferredTools?: readonly ToolSpec[];
  /**
   * Valid as it stands: every call has its result, strings are well formed, and nothing is foreign to this endpoint.
   * A message that hasn't changed is the same object from step to step, so its encoding can be cached.
   */
  messages: readonly Message[];
  /** The same for all requests of one conversation, so that they meet the same cache. */
  cacheKey?: string;
  /** Steps have been further apart than the provider's short cache lasts. */
  longCache?: boolean;
  /**
   * The endpoint accepts only alternating user and assistant messages. User text joins the message before it, and there
   * are no system messages or deferred tools in mid-conversation.
   */
  tailInResult?: boolean;
  /** Tokens, or a level of effort. Undefined leaves it to the model's default; 0 switches thinking off. */
  thinkingBudget?: number | Effort;
  temperature?: number;
  maxOutputTokens?: number;
  /** By provider. A model takes only its own. */
  providerOptions?: Record<string, JsonObject>;
  /** The endpoint wants a reasoning field on every earlier reply, even an empty one. */
  padReasoning?: boolean;
  /** The endpoint has no native tools, so tools, calls and results travel as text. */
  textTools?: boolean;
}

export interface RequestOptions {
  signal: AbortSignal;
  /** Which key of the pool to use. */
  key: number;
  loadImage(blob: string): Promise<Uint8Array>;
  /** Content arrived. Keep-alives are not content. */
  onContent(kind: 'text' | 'reasoning' | 'call', piece: string): void;
  onWarning(message: string): void;
}

export interface Download {
  name: string;
  /** 0 in the first report, which comes before anything is fetched. Equals `totalBytes` only in the last. */
  bytes: number;
  totalBytes: number;
}

export interface PrepareOptions {
  signal: AbortSignal;
  onDownload(download: Download): void;
}

export interface ModelReply extends ReportedUsage {
  parts: ReplyPart[];
  /** `length`: cut off by the token limit. `refusal`: the model declined. */
  finish: 'stop' | 'length' | 'refusal';
  /** Why the model declined, where the provider says so apart from the text. */
  refusal?: string;
  /** How many blocks of earlier thinking the provider says that it left out of the prompt. */
  droppedThinking?: number;
}

export interface Model {
  /** `provider/id`. */
  readonly name: string;
  readonly provider: string;
  /** Differs between any two models that can't read each other's reasoning. Holds no secret. */
  readonly origin: string;
  readonly keyCount: number;
  readonly contextWindow: number;
  /** False only if the model is known not to accept images. */
  readonly seesImages: boolean;
  /** Served from this machine, where a long prompt may take minutes to read. */
  readonly isLocal: boolean;
  /** It does best with a short prompt and few tools. */
  readonly isSmall?: boolean;
  /** Its server cuts a prompt that doesn't fit, and says nothing. */
  readonly truncatesSilently: boolean;
  /** Its protocol supports `deferredTools` natively. */
  readonly defersTools?: boolean;
  readonly price: PriceList | undefined;
  /** Its provider may say what each reply cost, so a cost limit can begin without a price. */
  readonly mayReportCost?: boolean;
  /** Whether a request with this budget asks for thinking, so that switching it off would change the request. */
  thinks(thinkingBudget: ModelRequest['thinkingBudget']): boolean;
  /** The context window that its server really allows, once a request has shown it. It overrides a larger one. */
  servedWindow?(): number | undefined;
  /** Fetches and loads what `complete` needs, which may take an hour. Quick once that is done. */
  prepare?(preparation: PrepareOptions): Promise<void>;
  /** One streamed attempt, never retried. Resolves only with a reply that ended properly. */
  complete(request: ModelRequest, attempt: RequestOptions): Promise<ModelReply>;
}

export interface ProviderFault {
  /**
   * - `response`: the server reported an error, by its status or inside the stream.
   * - `network`: the connection failed, or the stream ended early.
   * - `garbled`: the reply arrived but can't be trusted, such as an unreadable frame or a call leaked as text.
   */
  kind: 'response' | 'network' | 'garbled' | 'stall' | 'empty' | 'too_large' | 'repetition';
  status?: number;
  /** Names in lower case. */
  headers?: Record<string, string | undefined>;
  /** As it came, JSON or not. */
  body?: string;
}

/** A failure of the provider or the network. Anything else that a model throws is a bug in Belay. */
export class ProviderError extends Error {
  override readonly name = 'ProviderError';
  readonly fault: ProviderFault;

  constructor(message: string, fault: ProviderFault, options?: ErrorOptions) {
    super(message, options);
    this.fault = fault;
  }
}
