// A scripted model, for testing an agent without a provider.

import {
  APICallError,
  type LanguageModelV3,
  type LanguageModelV3CallOptions,
  type LanguageModelV3GenerateResult,
  type LanguageModelV3Message,
  type LanguageModelV3StreamPart,
} from '@ai-sdk/provider';
import type { ModelWithHome } from '../api/home.ts';
import { TOOL_RUN } from '../core/ports/model.ts';
import { pluralize } from '../util/text.ts';
import { temporaryHome } from './temporary-home.ts';

/** What the model was sent. */
export interface ScriptedRequest {
  system: string;
  /** The names of the tools on offer. */
  tools: string[];
  /** Each result is a `tool` message of its own. Belay's status blocks are `user` messages. */
  messages: { role: 'user' | 'assistant' | 'tool'; text: string }[];
  /** The text of the latest tool result, or '' before the first. */
  lastResult: string;
}

/** A final answer, a reply with tool calls, or a failure as a provider would send it. */
export type ScriptedReply =
  | string
  | { text?: string; reasoning?: string; calls?: { tool: string; args?: unknown }[] }
  | { error: { status: number; body?: unknown; headers?: Record<string, string> } };

/** A recorded reply may also have been cut off by the token limit. */
export type Reply = ScriptedReply | (Exclude<ScriptedReply, string | { error: unknown }> & { isTruncated: boolean });

export type ScriptedStep = ScriptedReply | ((request: ScriptedRequest) => ScriptedReply | Promise<ScriptedReply>);

export interface ScriptedModel extends LanguageModelV3 {
  readonly requests: readonly ScriptedRequest[];
}

/**
 * A model for tests, named `scripted/model`, that answers each request with the next of `steps`.
 *
 * ```ts
 * const model = scriptedModel([{ calls: [{ tool: 'refund', args: { order: '17' } }] }, 'Refunded.']);
 * ```
 */
export function scriptedModel(steps: readonly ScriptedStep[]): ScriptedModel {
  return modelAnswering((request, number) => {
    const step = steps[number - 1];
    if (step === undefined) {
      throw new Error(
        `The scripted model has ${pluralize(steps.length, 'step')}, but got request ${number}. Add a step.`,
      );
    }
    return typeof step === 'function' ? step(request) : step;
  }, homeOfScripts);
}

let sharedHome: string | undefined;

/** One for the whole process, so that an agent can resume what another began, as after a restart. */
function homeOfScripts(): string | undefined {
  if (process.env.BELAY_HOME) return undefined;
  sharedHome ??= temporaryHome();
  return sharedHome;
}

/** `defaultHome` is where an agent with this model keeps its state, unless it is given a `home`. */
export function modelAnswering(
  answer: (request: ScriptedRequest, number: number, call: LanguageModelV3CallOptions) => Reply | Promise<Reply>,
  defaultHome: () => string | undefined,
): ScriptedModel & ModelWithHome {
  const requests: ScriptedRequest[] = [];

  async function doGenerate(options: LanguageModelV3CallOptions): Promise<LanguageModelV3GenerateResult> {
    const request = toScriptedRequest(options);
    const number = requests.push(request);
    return resultOf(await answer(request, number, options), request, number);
  }

  return {
    specificationVersion: 'v3',
    provider: 'scripted',
    modelId: 'model',
    supportedUrls: {},
    requests,
    defaultHome,
    doGenerate,
    doStream: async (options) => ({ stream: streamOf(await doGenerate(options)) }),
  };
}

function toScriptedRequest({ prompt, tools = [] }: LanguageModelV3CallOptions): ScriptedRequest {
  const messages = prompt.flatMap(toScriptedMessages);
  // A script calls a deferred tool by its own name, so it has no use for `tool_run`.
  const listed = tools.filter((tool) => tool.type !== 'function' || tool.description !== TOOL_RUN.description);
  return {
    system: prompt.flatMap((message) => (message.role === 'system' ? message.content : [])).join('\n'),
    tools: [...listed.map((tool) => tool.name), ...messages.flatMap(disclosedIn)],
    messages,
    lastResult: messages.findLast((message) => message.role === 'tool')?.text ?? '',
  };
}

/** The names of the tools that a `tool_search` result describes, one on each line. */
function disclosedIn({ role, text }: ScriptedRequest['messages'][number]): string[] {
  const list = (role === 'tool' && /<belay-tools>(.*)<\/belay-tools>/s.exec(text)?.[1]) || '';
  return list.match(/(?<=^\{"name":")[^"]+/gm) ?? [];
}

function toScriptedMessages({ role, content }: LanguageModelV3Message): ScriptedRequest['messages'] {
  if (role === 'system') return [];
  if (role === 'tool') {
    return content.flatMap((part) =>
      part.type === 'tool-result' && 'value' in part.output ? { role, text: asText(part.output.value) } : [],
    );
  }
  return [{ role, text: content.flatMap((part) => (part.type === 'text' ? part.text : [])).join('\n') }];
}

function resultOf(reply: Reply, request: ScriptedRequest, number: number): LanguageModelV3GenerateResult {
  if (typeof reply === 'string') return resultOf({ text: reply }, request, number);
  if ('error' in reply) {
    const { status, body = '', headers } = reply.error;
    throw new APICallError({
      message: `The scripted model failed with status ${status}.`,
      url: 'scripted:',
      requestBodyValues: undefined,
      statusCode: status,
      responseHeaders: headers,
      responseBody: asText(body),
    });
  }
  const { text, reasoning, calls = [] } = reply;
  // Four characters to a token, which is enough to drive compaction and cost limits.
  const input = Math.ceil(request.messages.reduce((sum, { text }) => sum + text.length, request.system.length) / 4);
  const output = Math.ceil(asText(reply).length / 4);
  return {
    content: [
      ...(reasoning ? [{ type: 'reasoning' as const, text: reasoning }] : []),
      ...(text ? [{ type: 'text' as const, text }] : []),
      ...calls.map(({ tool, args = {} }, index) => ({
        type: 'tool-call' as const,
        toolCallId: `call_${number}_${index}`,
        toolName: tool,
        input: asText(args),
      })),
    ],
    finishReason: {
      unified: 'isTruncated' in reply && reply.isTruncated ? 'length' : calls.length ? 'tool-calls' : 'stop',
      raw: undefined,
    },
    usage: {
      inputTokens: { total: input, noCache: input, cacheRead: 0, cacheWrite: 0 },
      outputTokens: { total: output, text: output, reasoning: 0 },
    },
    warnings: [],
  };
}

function streamOf(result: LanguageModelV3GenerateResult): ReadableStream<LanguageModelV3StreamPart> {
  return new ReadableStream({
    start(stream) {
      for (const part of result.content) {
        if (part.type === 'text' || part.type === 'reasoning') {
          stream.enqueue({ type: `${part.type}-start`, id: part.type });
          stream.enqueue({ type: `${part.type}-delta`, id: part.type, delta: part.text });
          stream.enqueue({ type: `${part.type}-end`, id: part.type });
        } else stream.enqueue(part);
      }
      stream.enqueue({ type: 'finish', finishReason: result.finishReason, usage: result.usage });
      stream.close();
    },
  });
}

function asText(value: unknown): string {
  return typeof value === 'string' ? value : JSON.stringify(value);
}
