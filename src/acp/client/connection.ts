// A conversation with one agent process over ACP: the handshake, one session, and its prompts.

import { setTimeout as sleep } from 'node:timers/promises';
import {
  type AnyMessage,
  type ClientConnection,
  type ContentBlock,
  client,
  PROTOCOL_VERSION,
  RequestError,
} from '@agentclientprotocol/sdk';
import * as z from 'zod';
import manifest from '../../../package.json' with { type: 'json' };
import { ProviderError } from '../../core/ports/model.ts';
import {
  type OpenRequest,
  OutsideFailure,
  type OutsideSession,
  type PromptPart,
  type TurnEnd,
  type TurnListener,
} from '../../core/ports/outside-agent.ts';
import type { TargetHost } from '../../core/ports/target.ts';
import { startTimeout, type Timeout } from '../../system/suspension.ts';
import { formatDuration, oneLine } from '../../util/text.ts';
import { lenient } from './calls.ts';
import { type AgentCommand, loginAdvice } from './known-agents.ts';
import { AgentProcess, within } from './process.ts';
import { CANCELLED, Turn } from './turn.ts';

/** How long the agent may be silent, unless the user has set `--stall-timeout`. Few report a command's progress. */
const SILENCE_MS = { starting: 120_000, thinking: 600_000, calling: 3_600_000 };
/** For the agent to confirm that a turn is cancelled, and so to save what it had done. */
const CANCEL_MS = 700;
/** Some agents send a greeting, or the history of a loaded session, just after they have answered. */
const SETTLE_MS = 60;
const MAX_SETTLES = 50;
const AUTH_REQUIRED = -32_000;
/** JSON-RPC's codes for a request that wasn't understood. */
const NOT_UNDERSTOOD = [-32_700, -32_600, -32_601, -32_602];

const initialized = z.object({
  protocolVersion: z.number(),
  agentCapabilities: lenient(
    z.object({
      loadSession: lenient(z.boolean()),
      promptCapabilities: lenient(z.object({ image: lenient(z.boolean()) })),
      sessionCapabilities: lenient(z.object({ resume: z.unknown().optional() })),
    }),
  ),
});
const created = z.object({ sessionId: z.string().min(1).max(1000) });
const prompted = z.object({ stopReason: z.string() });

class Refused extends OutsideFailure {
  constructor(method: string, words: string) {
    super('agent_protocol', `It refused ${method}: ${words}`);
  }
}

export class Connection {
  readonly #command: AgentCommand;
  readonly #host: TargetHost;
  readonly #process: AgentProcess;
  readonly #acp: ClientConnection;
  #incoming!: ReadableStreamDefaultController<AnyMessage>;
  #failure: OutsideFailure | undefined;
  #stallTimeoutMs: number | undefined;
  #silence: Timeout | undefined;
  #messages = 0;
  #pendingRequests = 0;
  #keepsSessions = false;
  #turn: Turn | undefined;

  constructor(command: AgentCommand, host: TargetHost) {
    this.#command = command;
    this.#host = host;
    this.#process = new AgentProcess(command, host.redactor, {
      onMessage: (message) => this.#receive(message),
      onFailure: (failure) => {
        this.#failure = failure;
        // What it sent before it failed is still read.
        this.#incoming.close();
      },
    });
    this.#acp = client({ name: 'belay' })
      .onRequest('session/request_permission', async ({ params }) => {
        const answering = this.#turn?.requestPermission(params) ?? CANCELLED;
        this.#expectMessage();
        const answer = await answering;
        this.#expectMessage();
        return answer;
      })
      .connect({
        readable: new ReadableStream({
          start: (controller) => {
            this.#incoming = controller;
          },
        }),
        writable: new WritableStream({ write: (message) => this.#process.send(message) }),
      });
  }

  get isAlive(): boolean {
    return !this.#failure;
  }

  async open(request: OpenRequest): Promise<OutsideSession> {
    const { target, resume, signal } = request;
    this.#stallTimeoutMs = request.stallTimeoutMs;
    await this.#process.start(request);
    const ask = <Result>(method: string, params: object, schema: z.ZodType<Result>): Promise<Result> =>
      unlessAborted(this.#request(method, params, schema), signal);

    // Files and terminals aren't offered: most agents wouldn't use them, so the workspace has to be watched anyway.
    const clientInfo = { name: 'belay', version: manifest.version };
    const hello = { protocolVersion: PROTOCOL_VERSION, clientCapabilities: {}, clientInfo };
    const { protocolVersion, agentCapabilities: can } = await ask('initialize', hello, initialized);
    if (protocolVersion !== PROTOCOL_VERSION) {
      const versions = `It speaks version ${protocolVersion} of ACP, and Belay speaks version ${PROTOCOL_VERSION}.`;
      throw new OutsideFailure('agent_protocol', versions);
    }

    const place = { cwd: target.location, mcpServers: [] };
    const reopen = can?.loadSession ? 'session/load' : can?.sessionCapabilities?.resume ? 'session/resume' : undefined;
    this.#keepsSessions = reopen !== undefined;
    const load = async (sessionId: string): Promise<string | undefined> => {
      try {
        if (!reopen) throw new Refused('session/load', 'it keeps no sessions');
        await ask(reopen, { ...place, sessionId }, z.unknown());
        return sessionId;
      } catch (error) {
        if (!(error instanceof Refused)) throw error;
        const why = oneLine(this.#host.redactor.redact(error.message), 200);
        this.#host.warn(`The agent can't load its session, so it gets a new one, with a recap. ${why}`);
        return undefined;
      }
    };
    const id = (resume && (await load(resume))) || (await ask('session/new', place, created)).sessionId;
    await this.#settle();
    return {
      id,
      seesImages: can?.promptCapabilities?.image === true,
      isLasting: this.#keepsSessions,
      prompt: (parts, listener) => this.#prompt(id, target.location, parts, listener),
    };
  }

  async close(): Promise<void> {
    this.#silence?.cancel();
    // An agent that keeps no sessions is killed at once: it has nothing to save, and a late write would go unchecked.
    await this.#process.end(this.#keepsSessions && this.#pendingRequests === 0);
    this.#acp.close();
  }

  async #prompt(
    sessionId: string,
    dir: string,
    parts: readonly PromptPart[],
    listener: TurnListener,
  ): Promise<TurnEnd> {
    const { signal, yields } = listener;
    signal.throwIfAborted();
    let isCancelled = false;
    const cancel = (): void => {
      if (!isCancelled) this.#acp.agent.notify('session/cancel', { sessionId }).catch(() => {});
      isCancelled = true;
    };
    const yieldIfIdle = (): void => void (yields.aborted && turn.isIdle && cancel());
    const turn = new Turn(listener, dir, yieldIfIdle);
    this.#turn = turn;
    const answer = this.#request('session/prompt', { sessionId, prompt: parts.map(toBlock) }, prompted);
    yields.addEventListener('abort', yieldIfIdle);
    try {
      const { stopReason } = await unlessAborted(answer, signal);
      if (stopReason === 'refusal') return 'refusal';
      if (stopReason === 'max_tokens' || stopReason === 'max_turn_requests') return 'length';
      // Some agents report a cancelled turn as one that has ended.
      if (isCancelled) return 'yielded';
      if (stopReason === 'end_turn') return 'stop';
      throw new OutsideFailure('agent_protocol', `It ended its turn unasked, as "${oneLine(stopReason, 40)}".`);
    } catch (error) {
      if (isCancelled && error instanceof ProviderError) return 'yielded';
      throw error;
    } finally {
      yields.removeEventListener('abort', yieldIfIdle);
      turn.end();
      this.#turn = undefined;
      if (signal.aborted) {
        cancel();
        await within(CANCEL_MS, answer);
      }
    }
  }

  /** Updates are handled here and not by the SDK, so that each is seen before the response that follows it. */
  #receive(message: AnyMessage): void {
    this.#messages++;
    if ('method' in message && message.method === 'session/update') this.#turn?.update(message.params);
    else this.#incoming.enqueue(message);
    this.#expectMessage();
  }

  async #request<Result>(method: string, params: object, schema: z.ZodType<Result>): Promise<Result> {
    this.#pendingRequests++;
    this.#expectMessage();
    try {
      const result = schema.safeParse(await this.#acp.agent.request(method, params));
      if (result.success) return result.data;
      throw new OutsideFailure('agent_protocol', `Its answer to ${method} is not what ACP prescribes.`);
    } catch (error) {
      throw this.#failure ?? this.#explain(error, method);
    } finally {
      this.#pendingRequests--;
      this.#expectMessage();
    }
  }

  #explain(error: unknown, method: string): Error {
    if (error instanceof OutsideFailure) return error;
    if (!(error instanceof RequestError)) return new OutsideFailure('agent_protocol', `${method} failed: ${error}`);
    const { code, message, data } = error;
    const words = data == null ? message : `${message}: ${typeof data === 'string' ? data : JSON.stringify(data)}`;
    if (code === AUTH_REQUIRED) {
      return new OutsideFailure('auth', `It isn't logged in. ${loginAdvice(this.#command)} It said: ${words}`);
    }
    if (method !== 'session/prompt' || NOT_UNDERSTOOD.includes(code)) return new Refused(method, words);
    // Most often its model's provider has refused, in words that Belay's own rules can classify.
    return new ProviderError(words, { kind: 'response', body: JSON.stringify({ error: { message: words } }) });
  }

  /** Starts the wait for the next message afresh. There is none while the agent is waiting for Belay. */
  #expectMessage(): void {
    this.#silence?.cancel();
    const turn = this.#turn;
    if (this.#pendingRequests === 0 || turn?.asking) return;
    const ms = this.#stallTimeoutMs ?? SILENCE_MS[turn ? (turn.isIdle ? 'thinking' : 'calling') : 'starting'];
    const advice = turn
      ? ' If it needs longer, raise --stall-timeout.'
      : ' Is this the command that makes it speak ACP?';
    this.#silence = startTimeout(ms, () =>
      this.#process.fail('stall', `It sent nothing for ${formatDuration(ms)}.`, advice),
    );
  }

  async #settle(): Promise<void> {
    for (let n = 0, seen = -1; n < MAX_SETTLES && seen !== this.#messages; n++) {
      seen = this.#messages;
      await sleep(SETTLE_MS);
    }
  }
}

function toBlock(part: PromptPart): ContentBlock {
  if ('text' in part) return { type: 'text', text: part.text };
  return { type: 'image', mimeType: part.mediaType, data: Buffer.from(part.bytes).toString('base64') };
}

function unlessAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    signal.addEventListener('abort', abort);
    if (signal.aborted) abort();
    work.then(resolve, reject).finally(() => signal.removeEventListener('abort', abort));
  });
}
