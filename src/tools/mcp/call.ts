// One call to an MCP server, from sending it to its output. The server may ask the user questions on the way.

import type { ElicitRequestParams, ElicitResult } from '@modelcontextprotocol/client';
import { messageOf, ToolError, Unavailable } from '../../core/errors.ts';
import type { CallContext, Effect, ToolOutput } from '../../core/ports/tool.ts';
import { sanitize } from '../../core/redaction.ts';
import { canonicalJson, isRecord, type Json } from '../../util/json.ts';
import { SerialQueue } from '../../util/queue.ts';
import { oneLine } from '../../util/text.ts';
import { elicit } from './elicitation.ts';
import type { Answerer, ManagedServer, McpCallResult, McpRequest } from './managed-server.ts';
import { mcpOutput } from './output.ts';

export const NOT_SENT = 'This call was not sent.';
/** Journaled just before a call with side effects is sent. After a crash, a call without this note was never sent. */
const SENT = 'sent';
const RESEND_WARNING =
  'The call was cancelled at this question. An answer sends it again, from its start, so the server may repeat what ' +
  'it did before it asked.';
const RETRY_ALONE_ADVICE = ' If nobody was asked, make this call again, with no other beside it.';
const REWORDED_ADVICE =
  " It isn't the question that the user answered during the pause. Don't make this call again: say that it needs " +
  'someone at a prompt.';

/** Whether the last attempt at a call was sent, and was not cancelled for a pause. */
export function mayHaveRun(notes: readonly Json[]): boolean {
  return notes.findLast((note) => note === SENT || isCancellation(note)) === SENT;
}

const isCancellation = (note: Json): note is { cancelledAt: Json; wasRefused?: true } =>
  isRecord(note) && 'cancelledAt' in note;

/** `check` throws if the server no longer offers what was planned. */
export async function sendCall(
  server: ManagedServer,
  call: CallContext,
  effect: Effect,
  request: McpRequest,
  check?: () => void,
): Promise<ToolOutput> {
  const questions = new CallQuestions(server, call);
  if (!(await questions.finishEarlier(effect))) {
    const text = `${questions.remarks.join('\n')} The call was cancelled there, and may have done part of its work.`;
    // As after a crash, the user is then asked before the model makes the same call again.
    return { status: effect === 'once' ? 'interrupted' : 'error', text };
  }

  async function send(): Promise<McpCallResult> {
    await server.admit().catch((error: unknown) => {
      throw error instanceof Unavailable ? new Unavailable(messageOf(error), { unsent: true }) : error;
    });
    check?.();
    await server.record(call.processes);
    call.signal.throwIfAborted();
    if (effect !== 'read') await call.note(SENT);
    const signal = AbortSignal.any([call.signal, questions.paused]);
    return server.call(request, signal, questions.answer).catch((error: unknown) => {
      questions.paused.throwIfAborted();
      throw error;
    });
  }

  let answer = await send();
  // An HTTP server that was restarted has forgotten our session, which only a request can show.
  if ('reach' in answer && answer.reach === 'unsent' && !answer.needsLogin) answer = await send();
  if ('reach' in answer && answer.pages && (await questions.visit(answer.pages))) answer = await send();
  if ('result' in answer) {
    const output = mcpOutput(answer.result, server.redactor);
    return { ...output, text: [output.text, ...questions.remarks].join('\n') };
  }

  const { reach, needsLogin } = answer;
  const diagnosis = [answer.diagnosis, ...questions.remarks].join('\n');
  if (needsLogin) throw new Unavailable(diagnosis, { unsent: true });
  if (reach === 'answered') throw new ToolError(diagnosis);
  if (reach === 'unsent') throw new ToolError(`${NOT_SENT} ${diagnosis}`);
  server.warn(diagnosis);
  return { status: effect === 'read' ? 'error' : 'interrupted', text: diagnosis };
}

/**
 * A server ends with the process that started it, so no call can stay open through a pause. If nobody is at a prompt,
 * the call is cancelled, and sent again once the user has answered.
 */
class CallQuestions {
  /** Notes for the model: on the questions that got no answer, and on a call that was sent again. */
  readonly remarks: string[] = [];
  readonly #server: ManagedServer;
  readonly #call: CallContext;
  readonly #pausing = new AbortController();
  readonly #queue = new SerialQueue();
  /** Answers that were given during a pause, by the request that they answer. */
  readonly #ready = new Map<string, ElicitResult>();

  constructor(server: ManagedServer, call: CallContext) {
    this.#server = server;
    this.#call = call;
  }

  /** Aborts when the run has to pause for an answer. The tool must then throw its reason. */
  get paused(): AbortSignal {
    return this.#pausing.signal;
  }

  /**
   * Finishes the form at which the run paused, so that the call isn't sent again for each of its fields. False if the
   * user declines it.
   */
  async finishEarlier(effect: Effect): Promise<boolean> {
    const { cancelledAt: request, wasRefused } = this.#call.notes.findLast(isCancellation) ?? {};
    if (!request) return true;
    if (wasRefused) {
      // The server hadn't taken the call, so there is nothing that it could repeat.
      if (await this.visit([request as ElicitRequestParams])) return true;
      throw new ToolError(`${this.remarks.join('\n')} The call was cancelled there.`);
    }
    const repeats = `The MCP server "${this.#server.name}" may repeat what it did before it asked`;
    // Said before the question, since whoever answers at a prompt may not have seen the pause.
    if (effect === 'once') this.#server.warn(`${repeats}: an answer to its question sends the call again.`);
    const result = await this.#elicit(request as ElicitRequestParams, true);
    if (result.action !== 'accept') return false;
    this.#ready.set(canonicalJson(request), result);
    if (effect === 'once') this.remarks.push(`[This call was cancelled at a question, and sent again. ${repeats}.]`);
    return true;
  }

  readonly answer: Answerer = (request, isOwn, withdrawn) =>
    this.#queue.run(async () => {
      const shown = sanitize(request, this.#server.redactor);
      const ready = this.#ready.get(canonicalJson(shown));
      if (ready && this.#ready.delete(canonicalJson(shown))) return ready;
      try {
        this.paused.throwIfAborted();
        // A server that words its question anew each time would get the call again after every pause, without end.
        if (this.#ready.size > 0) return await this.#elicit(shown, false, withdrawn, REWORDED_ADVICE);
        return await this.#elicit(shown, isOwn, withdrawn, isOwn ? '' : RETRY_ALONE_ADVICE);
      } catch (error) {
        const isEnding = this.paused.aborted || this.#call.signal.aborted;
        if (!isEnding && withdrawn.aborted) return { action: 'cancel' };
        if (!isEnding) await this.#call.note({ cancelledAt: shown as Json });
        this.#pausing.abort(error);
        // Any reply, even an error, could make the server carry on without the answer.
        return new Promise<never>(() => {});
      }
    });

  /** Whether the user has been to all the pages that a server wants visited before it takes the call. */
  async visit(pages: ElicitRequestParams[]): Promise<boolean> {
    for (const page of pages.map((each) => sanitize(each, this.#server.redactor))) {
      const result = await this.#elicit(page, true).catch(async (error: unknown) => {
        await this.#call.note({ cancelledAt: page as Json, wasRefused: true });
        throw error;
      });
      if (result.action !== 'accept') return false;
    }
    return true;
  }

  async #elicit(
    request: ElicitRequestParams,
    mayPause: boolean,
    withdrawn = this.#call.signal,
    advice = '',
  ): Promise<ElicitResult> {
    const ask = async (text: string, choices?: string[]): Promise<string | undefined> =>
      this.#call.ask?.({ text, choices, onPause: mayPause ? RESEND_WARNING : undefined }, withdrawn);
    const result = await elicit(this.#server.name, request, ask);
    if (result.action !== 'accept') {
      this.remarks.push(
        `[The server's question to the user was declined: "${oneLine(request.message, 300)}"${advice}]`,
      );
    }
    return result;
  }
}
