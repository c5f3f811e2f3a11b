// What Belay asks the user through the editor: approvals, the model's questions, and decisions of its own.

import { randomUUID } from 'node:crypto';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type {
  AgentContext,
  PermissionOption,
  SendRequestOptions,
  ToolCall,
  ToolCallContent,
} from '@agentclientprotocol/sdk';
import type { Prompter } from '../../app/launch.ts';
import type { RiskySetting } from '../../app/settings/trust.ts';
import type { PauseRequest, PendingCall } from '../../core/outcome.ts';
import { asFields, asText } from '../../util/json.ts';
import { escapeControls, pluralize } from '../../util/text.ts';
import { codeContent, codeSpan, plainText, textContent } from './markdown.ts';
import { describeCall } from './tool-calls.ts';
import type { Transcript } from './transcript.ts';

type Approval = PendingCall & { inDoubt: boolean };
type Question = Parameters<Exclude<Prompter['ask'], boolean | undefined>>[0];
type Choice = 'allow' | 'always' | 'deny';

const KINDS = { allow: 'allow_once', always: 'allow_always', deny: 'reject_once' } as const;

/** The editor at the other end. */
export interface Editor {
  client: AgentContext;
  /** Whether it can show a form. Otherwise a question ends the turn, and the next message answers it. */
  hasForms: boolean;
}

export class Questions {
  readonly #editor: Editor;
  readonly #sessionId: string;
  readonly #transcript: Transcript;

  constructor(editor: Editor, sessionId: string, transcript: Transcript) {
    this.#editor = editor;
    this.#sessionId = sessionId;
    this.#transcript = transcript;
  }

  get prompter(): Prompter {
    return {
      approve: (call, signal) => this.#approve(call, signal),
      ask: this.#editor.hasForms ? (question, signal) => this.#ask(question, signal) : undefined,
    };
  }

  trust(dir: string, risky: readonly RiskySetting[], signal: AbortSignal): Promise<boolean | undefined> {
    const content = risky.flatMap(({ name, value, does }) => [
      textContent(`${codeSpan(name)} ${does}:`),
      ...codeContent(escapeControls(JSON.stringify(value, null, 2)), 'json'),
    ]);
    const labels = { allow: 'Trust them, until they change', deny: "Don't trust them" };
    return this.#decide(`Trust the settings of ${escapeControls(dir)}?`, content, labels, signal);
  }

  acceptChangedChecks(
    { message, diff = '', actions }: PauseRequest,
    signal: AbortSignal,
  ): Promise<boolean | undefined> {
    const [allow = 'Accept', deny = 'Reject'] = actions.map(({ label }) => label);
    const content = [textContent(plainText(message)), ...codeContent(diff, 'diff')];
    return this.#decide('Accept the changes to the checks?', content, { allow, deny }, signal);
  }

  revertToo(names: readonly string[], signal: AbortSignal): Promise<boolean | undefined> {
    const title = `Also revert ${pluralize(names.length, 'file')} that changed during a command?`;
    const content = [textContent('Some of the changes may be your own.'), ...codeContent(names.join('\n'))];
    return this.#decide(title, content, { allow: 'Revert them', deny: 'Keep them' }, signal);
  }

  async #approve(call: Approval, signal: AbortSignal): Promise<boolean | 'always' | undefined> {
    // A second request for the same call adds a hash to its id, and the editor should still see one call.
    const toolCallId = call.id.replace(/-[\da-f]{8}$/, '');
    const toolCall = {
      toolCallId,
      ...describeCall(call, this.#transcript.dir),
      content: detailsOf(call),
      rawInput: call.args,
    };
    const labels = call.inDoubt
      ? { allow: 'Run it again', deny: "Don't run it again" }
      : { allow: 'Allow', ...(call.always && { always: 'Always allow in this project' }), deny: 'Deny' };
    const choice = await this.#choose(toolCall, labels, signal);
    return choice === 'always' ? choice : choice && choice === 'allow';
  }

  /** Asks about something that is no call of the model's. A permission request is the one question that all editors show. */
  async #decide(
    title: string,
    content: ToolCallContent[],
    labels: Record<'allow' | 'deny', string>,
    signal: AbortSignal,
  ): Promise<boolean | undefined> {
    const toolCall: ToolCall = { toolCallId: randomUUID(), title, kind: 'other', content };
    const choice = await this.#choose(toolCall, labels, signal);
    this.#transcript.call({ ...toolCall, status: choice === 'allow' ? 'completed' : 'failed' });
    return choice && choice === 'allow';
  }

  /** Undefined unless the user chose one of the options. */
  async #choose(
    toolCall: ToolCall,
    labels: Partial<Record<Choice, string>>,
    signal: AbortSignal,
  ): Promise<Choice | undefined> {
    const offered = Object.entries(labels) as [Choice, string][];
    const options = offered.map(([optionId, name]): PermissionOption => ({ optionId, name, kind: KINDS[optionId] }));
    const response = await this.#request(signal, (cancellation) => {
      this.#transcript.call({ ...toolCall, status: 'pending' });
      return this.#editor.client.request(
        'session/request_permission',
        {
          sessionId: this.#sessionId,
          toolCall,
          options,
        },
        cancellation,
      );
    });
    const { outcome, optionId } = asFields(response?.outcome);
    return outcome === 'selected' ? offered.find(([choice]) => choice === optionId)?.[0] : undefined;
  }

  async #ask({ text, choices = [], agent }: Question, signal: AbortSignal): Promise<string | undefined> {
    const description = choices.length > 0 ? `For example: ${choices.join(', ')}` : undefined;
    const response = await this.#request(signal, (cancellation) =>
      this.#editor.client.request(
        'elicitation/create',
        {
          sessionId: this.#sessionId,
          mode: 'form',
          message: agent ? `The subagent ${agent} asks: ${text}` : text,
          requestedSchema: {
            type: 'object',
            properties: { answer: { type: 'string', title: 'Your answer', description } },
            required: ['answer'],
          },
        },
        cancellation,
      ),
    );
    const { action, content } = asFields(response);
    return (action === 'accept' && asText(asFields(content).answer)) || undefined;
  }

  /** Undefined if the turn is cancelled, or the editor answers with an error. The run then waits, and nothing is lost. */
  async #request<Response>(
    signal: AbortSignal,
    send: (cancellation: SendRequestOptions) => Promise<Response>,
  ): Promise<Response | undefined> {
    // The events that led to the question may still be in the run's queue, and belong above it.
    await nextTurn();
    if (signal.aborted) return undefined;
    return send({ cancellationSignal: signal, stopWaitingOnCancel: true }).catch(() => undefined);
  }
}

/** The call in full, since a title is cut short and the end of a command matters as much as its start. */
function detailsOf({
  tool,
  args,
  summary,
  preview,
  leavesSandbox,
  hosts,
  always,
  inDoubt,
  repeatsInterrupted,
}: Approval): ToolCallContent[] {
  const shown = preview ?? (tool === 'shell' ? summary : JSON.stringify(args, null, 2));
  const rules = [...(always?.allow ?? []), ...(always?.allowHost ?? [])].map(codeSpan).join(', ');
  const remarks = [
    (inDoubt || repeatsInterrupted) && 'The same call was interrupted before, and may have had its effect already.',
    leavesSandbox && 'It would run outside the sandbox, with all your rights.',
    hosts && `It would reach ${hosts.map(codeSpan).join(', ')}.`,
    rules && !inDoubt && `"Always" saves ${rules} for this project.`,
  ];
  return [
    ...codeContent(escapeControls(shown), preview && /^@@ /m.test(preview) ? 'diff' : ''),
    ...remarks.flatMap((remark) => (remark ? textContent(remark) : [])),
  ];
}
