// The tools that start, message and stop other agents. Each is safe to run again after a crash, because it first looks
// in the journal for what it has already done.

import { z } from 'zod';
import { messageOf, ToolError } from '../../core/errors.ts';
import type { Ancestry } from '../../core/events.ts';
import { LIMITS } from '../../core/limits.ts';
import type { Assessment, Tool } from '../../core/ports/tool.ts';
import { inputOf } from '../../core/schema.ts';
import { agentNameOf } from '../../core/session-tree.ts';
import { openRunOf, type SessionState } from '../../core/state.ts';
import { agentStatusOf, describeRun } from '../../policy/agent-status.ts';
import { oneLine } from '../../util/text.ts';
import { StopSignal, withTimeout } from '../abort.ts';
import type { AgentCall } from '../calls/execute.ts';
import type { SubagentType } from '../config.ts';
import type { AgentContext, BuiltinToolContext } from '../context.ts';
import { namesTool } from '../resources.ts';
import { agentName, findNeighbour, SPAWN, viewingTools } from './agent-status.ts';

const STOP_TIMEOUT_MS = 3000;

const actsOnAgents = (summary: string): Assessment => ({ effect: 'idempotent', summary, sparesTarget: true });
const message = z.string().min(1).max(LIMITS.taskBytes);

export function agentTools(types: ReadonlyMap<string, SubagentType>): Tool[] {
  return [agentSpawn(types), agentSend, agentStop, ...viewingTools];
}

const spawnInput = z.object({
  name: z
    .string()
    .min(1)
    .max(64)
    .refine((name) => name === oneLine(name), 'use a short name on one line'),
  prompt: message,
  type: z.string().optional().describe('Default general'),
  dir: z.string().optional().describe('A folder inside yours for it to work in'),
});

function agentSpawn(types: ReadonlyMap<string, SubagentType>): Tool<z.infer<typeof spawnInput>> {
  const listed = [...types].map(([name, { description }]) => `${name}: ${oneLine(description, 300)}`);
  return {
    name: SPAWN,
    description:
      'Start a subagent in the background, for a sizeable piece of work that can go on beside yours. Returns at once; ' +
      'its report comes as a message and wakes you, so with nothing else to do, just give your answer. ' +
      'Example: {"name":"scout","type":"reader","prompt":"List every caller of parseDate in src/, with file and line."}. ' +
      `Usual mistake: a prompt that leans on your conversation, which it can't see. Types:\n${listed.join('\n')}`,
    readOnly: false,
    ...inputOf(spawnInput),
    assess({ name, type = 'general' }) {
      if (!types.has(type)) {
        throw new ToolError(`There is no type "${oneLine(type, 64)}". The types are: ${[...types.keys()].join(', ')}.`);
      }
      return actsOnAgents(`${name} (${type})`);
    },
    async run({ name, prompt, type = 'general', dir }, { ctx, idempotencyKey: id }: AgentCall) {
      const { state, sessions } = ctx;
      const root = state.lineage?.root ?? state.id;
      const session = `${root.slice(0, 80)}-${id.slice(0, 12)}`;
      let child = sessions.get(session);
      if (!child) {
        const lineage = { root, parent: state.id, name, type, dir, depth: (state.lineage?.depth ?? 0) + 1 };
        await checkCanStart(ctx, lineage);
        warnOfUnknownTools(ctx, type, types.get(type)?.tools);
        await ctx.journal.commit({ type: 'agent_spawned', id, session, lineage, prompt });
        child = ctx.addChild(session, lineage);
      }
      await ctx.scheduler.schedule(child);
      return { text: `Started ${name} (session ${session}): run 1. Its report will come as a message.` };
    },
  };
}

function warnOfUnknownTools(ctx: AgentContext, type: string, names: SubagentType['tools']): void {
  const tools = [...ctx.resources.tools.values()];
  const unknown = Array.isArray(names) ? names.filter((name) => !tools.some((tool) => namesTool(name, tool))) : [];
  if (unknown.length === 0) return;
  ctx.warn(`The agent type ${type} names tools that its parent lacks: ${oneLine(unknown.join(', '))}.`);
}

async function checkCanStart(ctx: BuiltinToolContext, lineage: Ancestry): Promise<void> {
  const { name } = lineage;
  if (name === 'parent' || [...ctx.state.children.values()].some((child) => child.name === name)) {
    throw new ToolError(
      `"${name}" already exists, and a second would be ambiguous. Choose another name, or use agent_send.`,
    );
  }
  try {
    await (await ctx.childResources(lineage)).models();
  } catch (error) {
    throw new ToolError(`${name} can't start: ${messageOf(error)}`);
  }
  checkSubagentLimit(ctx);
}

function checkSubagentLimit({ sessions }: AgentContext): void {
  const live = [...sessions.values()].filter((state) => state.lineage && !state.runs.at(-1)?.end);
  if (live.length < LIMITS.liveSubagents) return;
  throw new ToolError(
    `The limit of ${LIMITS.liveSubagents} live subagents is reached. Wait for a report, or stop one.`,
  );
}

const sendInput = z.object({ target: agentName, message });

const agentSend: Tool<z.infer<typeof sendInput>> = {
  name: 'agent_send',
  description:
    'Send a one-way message to your parent, a child or a sibling. It joins the run in progress, or wakes an idle agent. ' +
    'Example: {"target":"scout","message":"Look in test/ too."}. Usual mistake: expecting the reply in this result.',
  readOnly: false,
  ...inputOf(sendInput),
  assess: (input) => actsOnAgents(`${input.target}: ${oneLine(input.message, 80)}`),
  async run(input, { ctx, idempotencyKey: id }: AgentCall) {
    const { state: other } = findNeighbour(ctx, input.target);
    if (ctx.state.sent.some((queued) => queued.id === id)) return { text: `Sent to ${agentNameOf(other)}.` };
    if (other.lineage && agentStatusOf(other) === 'idle') checkSubagentLimit(ctx);
    await ctx.journal.commit({ type: 'message_sent', id, to: other.id, text: input.message });
    const text = `Sent to ${agentNameOf(other)}, ${describeRecipient(other, ctx.services.now())}.`;
    await ctx.scheduler.schedule(other);
    return { text };
  },
};

function describeRecipient(other: SessionState, nowMs: number): string {
  const last = other.runs.at(-1);
  if (!last) return 'which is starting run 1';
  if (last.end) return `which was idle, so run ${last.number + 1} starts. Before that, ${describeRun(last, nowMs)}`;
  const when =
    agentStatusOf(other) === 'paused'
      ? 'paused: it reads this once a person resumes it'
      : 'and reads this before its next step';
  return `which is in run ${last.number}, ${when}`;
}

const stopInput = z.object({ target: agentName });

const agentStop: Tool<z.infer<typeof stopInput>> = {
  name: 'agent_stop',
  description:
    'End the run of a child or sibling, and of every agent below it. Example: {"target":"scout"}. ' +
    'Usual mistake: stopping an idle agent, which costs nothing as it is.',
  readOnly: false,
  ...inputOf(stopInput),
  assess: (input) => actsOnAgents(input.target),
  async run(input, { ctx, notes, note, signal }: AgentCall) {
    const { state: other, relation } = findNeighbour(ctx, input.target);
    if (relation === 'parent') {
      throw new ToolError("You can't stop your parent. Send it a message, or give your answer.");
    }
    // Journal the run's number, so that a retry after a crash can't stop a later run.
    const number = Number(notes[0] ?? other.runs.length);
    const wasOpen = notes.length > 0 || openRunOf(other) !== undefined;
    if (notes.length === 0) await note(number);
    if (other.runs.length === number) {
      const stopping = ctx.scheduler.stop(
        other,
        new StopSignal('agent', `It was stopped by ${agentNameOf(ctx.state)}.`),
      );
      const late = (): Error => new Error('it is slow to stop');
      await Promise.allSettled([withTimeout({ parent: signal, ms: STOP_TIMEOUT_MS, late }, () => stopping)]);
    }
    return { text: `${agentNameOf(other)}: ${stopNotice(other, number, wasOpen)}` };
  },
};

function stopNotice({ runs }: SessionState, number: number, wasOpen: boolean): string {
  const end = runs[number - 1]?.end;
  if (!end) return `run ${number}, stop requested. Its report will say when it has ended.`;
  const at = new Date(end.at).toISOString();
  const what =
    wasOpen && end.outcome === 'stopped' ? `stopped at ${at}` : `had already ended (${end.outcome}) at ${at}`;
  return `run ${number} ${what}.${runs.length > number ? ` A later run, ${runs.length}, has begun since and was left alone.` : ''}`;
}
