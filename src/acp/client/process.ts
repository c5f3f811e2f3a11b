// The agent's process as a stream of JSON-RPC messages, and the ways in which that stream can fail.

import type { AnyMessage } from '@agentclientprotocol/sdk';
import { BelayError, messageOf } from '../../core/errors.ts';
import { LIMITS, MB } from '../../core/limits.ts';
import { type OpenRequest, OutsideFailure } from '../../core/ports/outside-agent.ts';
import type { RunningProcess } from '../../core/ports/process.ts';
import type { Redactor } from '../../core/redaction.ts';
import { NOT_FOUND } from '../../exec/interactive.ts';
import { startTimeout } from '../../system/suspension.ts';
import { isRecord, nestingOf, tryParseJson } from '../../util/json.ts';
import { oneLine, tail } from '../../util/text.ts';
import { type AgentCommand, installAdvice } from './known-agents.ts';

/** Agents print banners and stray logs among their messages. This many lines in a row is no agent. */
const MAX_JUNK_LINES = 200;
const KEPT_CHARS = 8000;
const QUOTED_CHARS = 300;
/** After the exit, for the output that is still in the pipes. */
const DRAIN_MS = 300;
/** After its input is closed, for the agent to save its session and exit. */
const EXIT_MS = 1000;
const KILL_GRACE_MS = 300;

interface Listener {
  onMessage(message: AnyMessage): void;
  /** No more messages will come. */
  onFailure(failure: OutsideFailure): void;
}

export class AgentProcess {
  readonly #command: AgentCommand;
  readonly #redactor: Redactor;
  readonly #listener: Listener;
  #child: RunningProcess | undefined;
  #partialLine = '';
  #junkLines = 0;
  /** The end of what it has printed beside its messages. */
  #printed = '';
  #isOver = false;

  constructor(command: AgentCommand, redactor: Redactor, listener: Listener) {
    this.#command = command;
    this.#redactor = redactor;
    this.#listener = listener;
  }

  async start({ target, processes }: OpenRequest): Promise<void> {
    if (!target.startAgent) throw new BelayError('usage', `An agent can't work on the target ${target.name}.`);
    const child = await target
      .startAgent({
        line: this.#command.line,
        processes,
        onStdout: (text) => this.#read(text),
        onStderr: (text) => this.#keep(text),
      })
      .catch((error: unknown) => {
        if (error instanceof BelayError) throw error;
        throw new OutsideFailure('agent_exited', `It could not be started: ${messageOf(error)}.`);
      });
    this.#child = child;
    void child.exited.then(async (code) => {
      await within(DRAIN_MS, child.closed);
      const advice = code === NOT_FOUND ? ` ${installAdvice(this.#command)}` : '';
      this.fail('agent_exited', `It exited with code ${code}.`, advice);
    });
  }

  send(message: AnyMessage): void {
    this.#child?.write(`${JSON.stringify(message)}\n`);
  }

  /** Reports the first failure, with the last that the agent printed, which usually names the cause. */
  fail(category: OutsideFailure['category'], what: string, advice = ''): void {
    if (this.#isOver) return;
    this.#isOver = true;
    const printed = this.#redactor.redact(this.#printed + tail(this.#partialLine, KEPT_CHARS));
    const quoted = tail(oneLine(printed, 2 * KEPT_CHARS), QUOTED_CHARS);
    const message = `${what}${advice}${quoted && ` It last printed: ${quoted}`}`;
    this.#listener.onFailure(new OutsideFailure(category, message));
  }

  /** Ends the agent and all that it started. One that `maySave` its session first gets a moment to exit by itself. */
  async end(maySave: boolean): Promise<void> {
    const [child, wasOver] = [this.#child, this.#isOver];
    [this.#child, this.#isOver] = [undefined, true];
    if (!child) return;
    if (maySave && !wasOver) {
      child.write(null);
      await within(EXIT_MS, child.exited);
    }
    await child.kill(KILL_GRACE_MS);
    child.release();
  }

  #read(text: string): void {
    if (this.#isOver) return;
    const [first = '', ...rest] = text.split('\n');
    const lines = [this.#partialLine + first, ...rest];
    this.#partialLine = lines.pop() ?? '';
    for (const line of lines) this.#readLine(line.trim());
    if (this.#partialLine.length <= LIMITS.replyBytes) return;
    this.#partialLine = '';
    this.fail('agent_protocol', `It sent a line of more than ${LIMITS.replyBytes / MB} MB.`);
  }

  #readLine(line: string): void {
    if (!line || this.#isOver) return;
    const message = nestingOf(line) > LIMITS.jsonNesting ? undefined : tryParseJson(line);
    if (isRecord(message) && message.jsonrpc === '2.0' && ('method' in message || 'id' in message)) {
      this.#junkLines = 0;
      this.#listener.onMessage(message as AnyMessage);
      return;
    }
    this.#keep(`${line}\n`);
    if (++this.#junkLines >= MAX_JUNK_LINES) this.fail('agent_protocol', 'Its output is not ACP.');
  }

  #keep(text: string): void {
    this.#printed = tail(this.#printed + text, KEPT_CHARS);
  }
}

/** Waits for `work` to settle, but no longer than `ms`. */
export function within(ms: number, work: Promise<unknown>): Promise<void> {
  return new Promise((resolve) => {
    const timeout = startTimeout(ms, resolve);
    const settle = (): void => {
      timeout.cancel();
      resolve();
    };
    work.then(settle, settle);
  });
}
