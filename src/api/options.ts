// The library's public types: an agent, its options and its runs.

import type { Tracer } from '@opentelemetry/api';
import type { Decisions, PendingCall } from '../core/outcome.ts';
import type { Hooks } from '../core/ports/hooks.ts';
import type { TargetSource } from '../core/ports/target.ts';
import type { ToolsetSource } from '../core/ports/tool.ts';
import type { Inspection, RunEvent, RunResult } from '../core/run-events.ts';
import type { Schema } from '../core/schema.ts';
import type { ScopedSettings } from '../core/settings.ts';
import type { StoreChoice } from '../core/store-choice.ts';
import type { SdkModel } from '../models/ai-sdk/adapter.ts';
import type { CustomProviders } from '../models/custom-providers.ts';
import type { FailureRule } from '../policy/recovery/rules.ts';
import type { Strategy } from '../policy/recovery/strategy.ts';
import type { Asker, Question } from '../runtime/config.ts';
import type { ChangeMethods } from './changes.ts';
import type { Tool } from './define-tool.ts';

/** `provider/id`, `local`, or any AI SDK model. */
export type ModelChoice = string | SdkModel;

export interface AgentType {
  /** Tells the parent when to choose it. */
  description: string;
  instructions?: string;
  /** Defaults to the parent's. */
  model?: ModelChoice;
  /** Which of the parent's tools it keeps: their names, or `read` for those that change nothing. Default all. */
  tools?: string[] | 'read';
}

export interface AgentOptions<Context = unknown, Output = unknown> extends ScopedSettings<'run'> {
  model: ModelChoice;
  /** Tried in order when `model` fails. */
  fallbackModels?: ModelChoice[];
  /** A cheaper model to write summaries when the context is compacted. */
  summaryModel?: ModelChoice;
  /** The server of `model`, and of other models of its provider. */
  baseUrl?: string;
  /** Further endpoints: `{ north: { baseUrl, keyVariable } }` makes `north/ID` a model's name. */
  providers?: CustomProviders;
  instructions?: string;
  /** From `defineTool`, or whole sets of them, such as those of an MCP server. */
  tools?: (Tool<Context> | ToolsetSource)[];
  target?: TargetSource;
  /** A schema that the final answer must fit, as JSON. */
  output?: Schema<Output>;
  /** Calls that need no approval: `refund`, `shell:npm test*`, or `*` for all. */
  allow?: string[];
  /** Names of tools that are never offered. Default: those of the session's last run. */
  deny?: string[];
  /** Asks a person about a call. Without it, or where it gives undefined, the run pauses. */
  approve?: (
    call: PendingCall & { inDoubt: boolean },
    signal: AbortSignal,
    run: Asker<Context>,
  ) => Promise<boolean | undefined>;
  /** Offers the model `ask_user`. With `true`, or where the function gives undefined, a question pauses the run. */
  ask?: boolean | ((question: Question, signal: AbortSignal, run: Asker<Context>) => Promise<string | undefined>);
  /** Offers the model `give_up`, which fails the run. Default: only where there is a `target`. */
  giveUp?: boolean;
  /** Offers the model the `agent` tools, with these types beside `general` and `reader`. */
  subagents?: boolean | Record<string, AgentType>;
  hooks?: Hooks<Context>;
  /** Both come before the built-in ones. */
  recovery?: { rules?: FailureRule[]; strategies?: Strategy[] };
  /** Gets each task as one OpenTelemetry trace, whichever processes work on it. */
  tracer?: Tracer;
  /** Puts messages, arguments and results in the spans too, with secrets redacted. */
  traceContent?: boolean;
  /** `sqlite` (the default), `file`, or a URL such as `postgres://user@host/database`. */
  store?: StoreChoice;
  /** Where all state lives. Default `$BELAY_HOME`, or `~/.belay`. */
  home?: string;
}

interface ContinueOptions<Context> {
  /** Reaches tools and hooks. It isn't stored, so give it again to `resume`. */
  context?: Context;
  /** Stops the run, which can be resumed. */
  signal?: AbortSignal;
}

export interface RunOptions<Context = unknown> extends ContinueOptions<Context> {
  /** Names a new session, or adds a run to one. */
  session?: string;
  /** Paths of images and text files. */
  attachments?: string[];
}

export interface ResumeOptions<Context = unknown> extends ContinueOptions<Context>, Decisions {
  /** Goes on with a run that failed. */
  retry?: boolean;
  /** Answers the question. In any other pause, it is a message to the model. */
  answer?: string;
}

export interface EventsOptions {
  /** The `seq` of the last event that you have. */
  after?: number;
  /** Ends the reading. The run goes on. */
  signal?: AbortSignal;
}

export interface RespondOptions<Context = unknown> extends Pick<ContinueOptions<Context>, 'context'> {
  /** Names a chat's session. The client chooses `chatId`, so put the user in the name. Default `chat-CHAT_ID`. */
  session?: (chatId: string) => string;
  /** False leaves approvals to your own code. Default true. */
  mayApprove?: boolean;
  /** What the client is told of a call that failed or didn't run. `text` is what the model was told. */
  onError?: (call: { tool: string; text: string }) => string | undefined;
}

export interface ListedSession {
  session: string;
  /** `interrupted`: its process died, and `resume` continues it. */
  state: Inspection['state'] | 'unreadable';
  /** Why it paused or failed, as in its result. */
  reason: string | null;
  /** The same for a person, in one line, or why it is unreadable. */
  message: string | null;
  /** The start of its first task. */
  title: string;
  /** In milliseconds since 1970. */
  updatedAt: number;
}

export interface SessionFilter {
  state?: ListedSession['state'] | readonly ListedSession['state'][];
}

/** A run under way. It goes on whether or not anyone reads its events. */
export interface Run<Output = unknown> extends AsyncIterable<RunEvent<Output>> {
  readonly session: string;
  /** Every outcome resolves it. It rejects, as the iterator does, with a BelayError. */
  readonly result: Promise<RunResult<Output>>;
}

/** Options that must have a `context`, unless the agent's tools and hooks can do without. */
type WithContext<Options, Context> = undefined extends Context
  ? [options?: Options]
  : [options: Options & { context: Context }];

export interface Agent<Context = unknown, Output = unknown> extends ChangeMethods {
  /** Closes the session's open run, if it has one, as `lost`. To give that run a message, use `send`. */
  run: (task: string, ...options: WithContext<RunOptions<Context>, Context>) => Run<Output>;
  resume: (session: string, ...options: WithContext<ResumeOptions<Context>, Context>) => Run<Output>;
  /** What `resume` would do with the same options. Changes nothing. */
  inspect(session: string, options?: ResumeOptions<Context>): Promise<Inspection>;
  /** The inspection at once, then each change, until the run has an outcome or `signal` aborts. */
  watch(session: string, options?: ResumeOptions<Context>): AsyncIterable<Inspection>;
  /** The sessions in the agent's store, newest first, without subagents. */
  sessions(filter?: SessionFilter): Promise<ListedSession[]>;
  /** All that the session has done, then what it does until it pauses or ends, from any process. Changes nothing. */
  events(session: string, options?: EventsOptions): Run<Output>;
  /** Gives an open run a message for its next request, from any process. Rejects if the run has ended. */
  send(session: string, text: string): Promise<void>;
  /** Stops the run and its subagents, from any process. They can be resumed. Resolves once they have stopped. */
  stop(session: string): Promise<void>;
  /** Answers a request of the AI SDK's `useChat`, with a stream that any process can resume. */
  respond: (request: Request, ...options: WithContext<RespondOptions<Context>, Context>) => Promise<Response>;
}
