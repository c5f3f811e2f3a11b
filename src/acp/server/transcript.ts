// Turns run events into session updates. ACP has no update for a retry, a rollback or a check that every editor shows,
// so each of those appears as a tool call of its own.

import { randomUUID } from 'node:crypto';
import type { SessionUpdate, ToolCall, ToolCallUpdate } from '@agentclientprotocol/sdk';
import { type AgentEvent, warningText } from '../../core/run-events.ts';
import { formatSize } from '../../util/text.ts';
import { codeContent } from './markdown.ts';
import { describeCall, describeDiff, titleOf, toolCallId } from './tool-calls.ts';

type EventOf<Type extends AgentEvent['type']> = Extract<AgentEvent, { type: Type }>;

const ROLLBACKS = {
  reverted: 'Rolled back: the edits broke something',
  failed: 'The edits broke something, and the rollback failed',
  impossible: 'Something is broken, and was not rolled back',
};
const CHECKS = {
  schema: 'its schema',
  regression: 'the regression check',
  verify: 'your check',
  checks: 'the old checks',
  hook: 'a stop hook',
};

/** One session's conversation, as the editor shows it. */
export class Transcript {
  readonly #send: (update: SessionUpdate) => void;
  /** Where the paths of calls start from. */
  dir: string;
  /** The calls that the editor has been told of and that haven't ended, and whether each has started. */
  readonly #open = new Map<string, 'pending' | 'in_progress'>();
  /** The warnings that have been shown. A resume reports its run's again, and once is enough. */
  #warned = new Set<string>();
  /** The id of the check that is running. */
  #check: string | undefined;
  /** Whether the reply that is being streamed has shown any text. */
  #hasPartialReply = false;
  /** Editors join text that follows text, so two replies in a row need a break between them. */
  #last: 'reply' | 'text' | 'other' = 'other';

  constructor(send: (update: SessionUpdate) => void, dir: string) {
    this.#send = send;
    this.dir = dir;
  }

  /** The editor has put the user's message below whatever came last. */
  beginTurn(): void {
    this.#last = 'other';
  }

  /** Says something in Belay's own voice, as Markdown. */
  say(...paragraphs: string[]): void {
    this.#endReply();
    this.#text(paragraphs.join('\n\n'));
    this.#endReply();
  }

  /** Any update that isn't the agent's text. */
  update(update: SessionUpdate): void {
    this.#last = 'other';
    this.#send(update);
  }

  warn(message: string, agent?: string): void {
    const text = warningText({ message, agent });
    if (this.#warned.has(text)) return;
    this.#warned.add(text);
    const isShort = message.length < 100 && !message.includes('\n');
    this.note(titleOf(`Warning: ${message}`, agent), isShort ? '' : message);
  }

  /** Lets a new run warn of the same things again, except of its settings, which every run would repeat. */
  forgetWarnings(ofSettings: readonly string[]): void {
    this.#warned = new Set(ofSettings.filter((message) => this.#warned.has(message)));
  }

  /** Shows something that Belay did. */
  note(title: string, details = '', status: 'completed' | 'failed' = 'completed'): void {
    this.call({ toolCallId: randomUUID(), title, kind: 'other', status, content: codeContent(details) });
  }

  /** Announces a call, or updates one that the editor knows. */
  call(call: ToolCall): void {
    const { toolCallId: id, status = 'pending' } = call;
    this.update(
      this.#open.has(id) ? { sessionUpdate: 'tool_call_update', ...call } : { sessionUpdate: 'tool_call', ...call },
    );
    if (status === 'pending' || status === 'in_progress') this.#open.set(id, status);
    else this.#open.delete(id);
  }

  show(event: AgentEvent): void {
    const { agent } = event;
    switch (event.type) {
      case 'text_delta':
        this.#hasPartialReply = true;
        this.#text(event.text);
        break;
      case 'reasoning_delta':
        this.update({ sessionUpdate: 'agent_thought_chunk', content: { type: 'text', text: event.text } });
        break;
      case 'step_start':
        if (!agent) this.#discardReply();
        break;
      case 'step_end':
        if (!agent) this.#endReply();
        break;
      case 'tool_start':
        this.call({ toolCallId: toolCallId(event), ...describeCall(event, this.dir), status: 'in_progress' });
        break;
      case 'tool_output':
        this.#amend({ toolCallId: toolCallId(event), content: codeContent(event.text) });
        break;
      case 'tool_end':
        this.#endCall(event);
        break;
      case 'recovery':
        if (!agent) this.#discardReply();
        this.#recovery(event);
        break;
      case 'damage':
        this.#damage(event);
        break;
      case 'check_start':
        this.#startCheck(event);
        break;
      case 'stop_blocked':
        if (!agent) this.#endCheck(event.by !== 'verify' && event.by !== 'checks');
        this.note(titleOf(`Answer sent back by ${CHECKS[event.by]}`, agent), event.reason, 'failed');
        break;
      case 'compaction': {
        const [before, after] = [event.tokensBefore, event.tokensAfter].map((tokens) => tokens.toLocaleString('en'));
        this.note(titleOf(`Context compacted from ${before} to ${after} tokens`, agent));
        break;
      }
      case 'download':
        if (event.bytes === 0) this.note(titleOf(`Downloading ${event.name} (${formatSize(event.totalBytes)})`));
        break;
      case 'run_start':
        if (agent) this.note(titleOf(event.resumed ? 'Subagent resumed' : 'Subagent started', agent));
        break;
      case 'run_end': {
        const title = titleOf(`Subagent ${event.outcome}${event.reason ? ` (${event.reason})` : ''}`, agent);
        this.note(title, '', event.outcome === 'completed' ? 'completed' : 'failed');
        break;
      }
      case 'warning':
        this.warn(event.message, agent);
        break;
      case 'partial_output':
        break;
      default:
        event satisfies never;
    }
  }

  /** Once nothing runs any more: ends whatever the editor would otherwise go on showing as busy. */
  settle(isVerified = false): void {
    this.#endReply();
    this.#endCheck(isVerified);
    for (const [id, status] of this.#open) {
      if (status !== 'in_progress') continue;
      // It stays known, since a resume reports its result under the same id.
      this.#open.set(id, 'pending');
      this.#amend({ toolCallId: id, status: 'failed' });
    }
  }

  #text(text: string): void {
    const gap = this.#last === 'text' ? '\n\n' : '';
    this.#last = 'reply';
    this.#send({ sessionUpdate: 'agent_message_chunk', content: { type: 'text', text: gap + text } });
  }

  #endReply(): void {
    this.#hasPartialReply = false;
    if (this.#last === 'reply') this.#last = 'text';
  }

  /** ACP can't take text back, so the user is told to ignore it. */
  #discardReply(): void {
    if (this.#hasPartialReply) this.note('The reply above broke off, and is discarded', '', 'failed');
    this.#endReply();
  }

  #amend(update: ToolCallUpdate): void {
    this.#send({ sessionUpdate: 'tool_call_update', ...update });
  }

  #endCall(event: EventOf<'tool_end'>): void {
    const { status, text, diff } = event;
    this.call({
      toolCallId: toolCallId(event),
      ...describeCall(event, this.dir),
      status: status === 'ok' ? 'completed' : 'failed',
      ...(diff ? describeDiff(event, diff, this.dir) : { content: codeContent(text) }),
    });
  }

  #recovery({ category, action, reason, message, agent }: EventOf<'recovery'>): void {
    const title = titleOf(`Recovery from ${category.replaceAll('_', ' ')}: ${reason}`, agent);
    this.note(title, message, action === 'pause' || action === 'halt' ? 'failed' : 'completed');
  }

  #damage({ rollback, errors, hint, reverted = [], agent }: EventOf<'damage'>): void {
    // These edits were reported as done, with their diffs, before their batch was checked.
    for (const id of reverted) {
      const content = codeContent('This change was rolled back.');
      this.#amend({ toolCallId: toolCallId({ id, agent }), status: 'failed', content });
    }
    const details = errors.map(({ path, line, message }) => `${path}${line ? `:${line}` : ''}: ${message}`).join('\n');
    this.note(titleOf(ROLLBACKS[rollback], agent), details || hint, rollback === 'reverted' ? 'completed' : 'failed');
  }

  #startCheck({ command, withOldChecks }: EventOf<'check_start'>): void {
    // The old checks are tried only once the check itself has passed.
    this.#endCheck(withOldChecks === true);
    this.#check = randomUUID();
    const title = titleOf(`${withOldChecks ? 'Check with the old checks' : 'Check'}: ${command}`);
    this.call({ toolCallId: this.#check, title, kind: 'execute', status: 'in_progress' });
  }

  #endCheck(hasPassed: boolean): void {
    if (!this.#check) return;
    this.#open.delete(this.#check);
    this.#amend({ toolCallId: this.#check, status: hasPassed ? 'completed' : 'failed' });
    this.#check = undefined;
  }
}
