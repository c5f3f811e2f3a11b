// The tools of Belay's MCP server: the target's guarded tools, and three that start and follow whole runs.

import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { CallToolResult, Tool } from '@modelcontextprotocol/server';
import * as z from 'zod';
import type { Agent, Run } from '../api/options.ts';
import type { GuardedTools } from '../app/guarded-tools.ts';
import { TOOL_BATCH } from '../core/calls.ts';
import { BelayError } from '../core/errors.ts';
import type { ToolSpec } from '../core/ports/model.ts';
import type { RunResult } from '../core/run-events.ts';
import { inputOf } from '../core/schema.ts';
import type { JsonObject } from '../util/json.ts';

/** A tool as the server offers it. What `call` throws reaches the caller as a failed call. */
export interface ServedTool {
  definition: Tool;
  call(args: JsonObject, signal: AbortSignal): Promise<CallToolResult>;
}

/**
 * A client may run a read-only tool without asking and may retry an idempotent one, so any other tool gets the most
 * cautious hints.
 */
function definitionOf({ name, description, parameters }: ToolSpec, readOnly: boolean): Tool {
  return {
    name,
    description,
    inputSchema: { ...parameters, type: 'object' },
    annotations: {
      readOnlyHint: readOnly,
      destructiveHint: !readOnly,
      idempotentHint: readOnly,
      openWorldHint: !readOnly,
    },
  };
}

export interface RunToolsOptions {
  /** The agent for a new run, or for `session`. Throws if the caller isn't allowed to continue that session. */
  agent(session?: string): Promise<Agent>;
  /** Turns `/name arguments` into the command's prompt. */
  expand(task: string): Promise<string>;
  /** The command with which the user approves what a paused run waits for. */
  approveCommand(session: string): string;
}

const session = z.string().describe('As belay_run gave it.');
// Clients commonly give up on a call after a minute.
const waitSeconds = z.number().min(0).max(3600).default(45).describe('How long to wait for the outcome.');

const start = z.strictObject({
  task: z.string(),
  session: session.optional().describe('Adds the task to this conversation.'),
  wait_seconds: waitSeconds,
});
const inspect = z.strictObject({ session, wait_seconds: waitSeconds });
const resume = z.strictObject({
  session,
  answer: z.string().optional().describe("Answers the run's question, or tells its model something."),
  deny: z
    .union([z.array(z.string()), z.boolean()])
    .optional()
    .describe('The ids of the waiting calls to deny. true denies all, until an approval of the run has been answered.'),
  retry: z.boolean().optional().describe('Goes on with a run that failed.'),
  wait_seconds: waitSeconds,
});

/**
 * MCP calls time out, so a run continues in the background and the caller polls for its outcome. No argument of these
 * tools can approve or allow anything: only the user can.
 */
export function runTools(
  runs: RunToolsOptions,
  closing: AbortSignal,
): { tools: ServedTool[]; ended(): Promise<unknown> } {
  /** The runs whose outcome the caller hasn't received yet, by session. */
  const unreported = new Map<string, { result: Promise<RunResult>; stop: AbortController; isOver: boolean }>();

  function begin(id: string | undefined, make: (signal: AbortSignal) => Run): string {
    if (id && unreported.get(id)?.isOver === false)
      throw new BelayError('refused', `Session ${id} is running. Wait for it with belay_inspect.`);
    const stop = new AbortController();
    const run = make(AbortSignal.any([closing, stop.signal]));
    const tracked = { result: run.result, stop, isOver: false };
    void Promise.allSettled([run.result]).then(() => {
      tracked.isOver = true;
    });
    unreported.set(run.session, tracked);
    return run.session;
  }

  /** With `ownsRun`, cancelling the call stops the run. */
  async function report(id: string, seconds: number, signal: AbortSignal, ownsRun: boolean): Promise<CallToolResult> {
    const tracked = unreported.get(id);
    if (!tracked) return reply(await (await runs.agent(id)).inspect(id));
    const wasOver = tracked.isOver;
    const waited = new AbortController();
    await Promise.race([
      Promise.allSettled([tracked.result]),
      sleep(seconds * 1000, undefined, { signal: waited.signal }),
      signal.aborted || once(signal, 'abort', { signal: waited.signal }),
    ]).finally(() => waited.abort());
    if (signal.aborted && ownsRun) tracked.stop.abort();
    if (!tracked.isOver || signal.aborted)
      return reply({ session: id, state: 'running', hint: 'It goes on. Wait for it with belay_inspect.' });

    unreported.delete(id);
    const { type: _, request, ...result } = await tracked.result;
    // The user may have resumed the run since it ended, for example to approve a call.
    const now = wasOver && result.outcome !== 'completed' ? await (await runs.agent(id)).inspect(id) : undefined;
    if (now && now.state !== result.outcome) return reply(now);
    const hint = request?.kind === 'approval' ? `Only the user can approve: ${runs.approveCommand(id)}` : undefined;
    const { calls, choices, diff } = request ?? {};
    return {
      ...reply({ state: result.outcome, ...result, calls, choices, diff, hint }),
      isError: result.outcome === 'failed',
    };
  }

  const tools = [
    serveTool(
      'belay_run',
      "Hand a whole task to Belay's own agent, which works on it here with its own model, and survives crashes. " +
        'Gives the outcome (completed, failed, paused or stopped) and the answer, or "running" if the wait ends first.',
      start,
      async ({ task, session: id, wait_seconds }, signal) => {
        const [agent, text] = [await runs.agent(id), await runs.expand(task)];
        const started = begin(id, (stop) => agent.run(text, { session: id, signal: stop }));
        return report(started, wait_seconds, signal, true);
      },
    ),
    serveTool(
      'belay_inspect',
      'Wait for a run that is going on and give its outcome, or say where a run stands and what resuming it would do.',
      inspect,
      ({ session: id, wait_seconds }, signal) => report(id, wait_seconds, signal, false),
      { readOnly: true },
    ),
    serveTool(
      'belay_resume',
      "Go on with a run that was paused, stopped or cut off. It can't approve a call: only the user can.",
      resume,
      async ({ session: id, wait_seconds, ...options }, signal) => {
        const agent = await runs.agent(id);
        begin(id, (stop) => agent.resume(id, { ...options, signal: stop }));
        return report(id, wait_seconds, signal, true);
      },
    ),
  ];
  return { tools, ended: () => Promise.allSettled([...unreported.values()].map(({ result }) => result)) };
}

function serveTool<Input>(
  name: string,
  description: string,
  schema: z.ZodType<Input>,
  call: (input: Input, signal: AbortSignal) => Promise<CallToolResult>,
  { readOnly = false } = {},
): ServedTool {
  const { parameters, parse } = inputOf(schema);
  return {
    definition: definitionOf({ name, description, parameters }, readOnly),
    call: async (args, signal) => call(await parse(args), signal),
  };
}

function reply(value: object): CallToolResult {
  const text = JSON.stringify(value);
  return { content: [{ type: 'text', text }], structuredContent: JSON.parse(text) };
}

const WHOLE_BATCH =
  'The calls are checked together when the last has run, and rolled back together if they broke something. So use ' +
  'this for edits that are only valid as a whole.';

export function targetTools(guarded: GuardedTools): ServedTool[] {
  return guarded.tools.map((tool) => ({
    definition:
      tool.name === TOOL_BATCH
        ? definitionOf(
            { ...tool, description: `${tool.description} ${WHOLE_BATCH}` },
            guarded.tools.every(({ readOnly }) => readOnly),
          )
        : definitionOf(tool, tool.readOnly),
    async call(args, signal) {
      const { text, images, failed } = await guarded.call({ tool: tool.name, args, signal });
      const imageParts = images.map(({ mediaType: mimeType, bytes }) => ({
        type: 'image' as const,
        mimeType,
        data: Buffer.from(bytes).toString('base64'),
      }));
      return { content: [{ type: 'text', text }, ...imageParts], isError: failed };
    },
  }));
}
