// The tools that show an agent its neighbours: its parent, children and siblings.
import { z } from 'zod';
import { ToolError } from '../../core/errors.ts';
import type { Tool } from '../../core/ports/tool.ts';
import { inputOf } from '../../core/schema.ts';
import { agentNameOf, neighboursOf, type Relation } from '../../core/session-tree.ts';
import type { SessionState } from '../../core/state.ts';
import { agentStatusOf, describeLastStep, describeRun, describeSender } from '../../policy/agent-status.ts';
import { oneLine } from '../../util/text.ts';
import type { AgentCall } from '../calls/execute.ts';
import type { AgentContext } from '../context.ts';

export const SPAWN = 'agent';

export const AGENT_STATUS = 'agent_status';
export const AGENT_LIST = 'agent_list';

interface Neighbour {
  state: SessionState;
  relation: Relation | 'self';
}

export const agentName = z.string().describe('A name, a session id, or "parent"');

/** Finds a neighbour by name, by session id or as "parent". Throws unless exactly one matches. */
export function findNeighbour({ sessions, state }: AgentContext, name: string): Neighbour {
  const neighbours = neighboursOf(sessions, state);
  const byId = neighbours.filter(
    (other) => other.state.id === name || (name === 'parent' && other.relation === 'parent'),
  );
  const matches = byId.length > 0 ? byId : neighbours.filter((other) => agentNameOf(other.state) === name);
  const [only] = matches;
  if (only && matches.length === 1) return only;
  if (only) {
    const ids = matches.map((match) => `${match.state.id} (your ${match.relation})`);
    throw new ToolError(`"${name}" is ambiguous. Use a session id: ${ids.join(', ')}.`);
  }
  const names = oneLine(neighbours.map((other) => agentNameOf(other.state)).join(', '), 500) || 'none';
  throw new ToolError(`No parent, child or sibling of yours is called "${oneLine(name, 100)}". There are: ${names}.`);
}

const statusInput = z.object({ target: agentName });

const agentStatus: Tool<z.infer<typeof statusInput>> = {
  name: AGENT_STATUS,
  description:
    'See where one agent stands. Example: {"target":"scout"}. Usual mistake: polling for a report, which comes by itself.',
  readOnly: true,
  ...inputOf(statusInput),
  assess: (input) => ({ effect: 'read', summary: input.target, waitsMs: 0 }),
  async run(input, { ctx }: AgentCall) {
    const { state, relation } = findNeighbour(ctx, input.target);
    const now = ctx.services.now();
    const run = state.runs.at(-1);
    const before = state.runs.at(-2);
    const facts = {
      name: agentNameOf(state),
      session: state.id,
      type: typeOf(state),
      relation,
      status: agentStatusOf(state),
      'waiting for': run?.suspension?.pause?.reason,
      run:
        run && (run.end ? describeRun(run, now) : `run ${run.number}, since ${new Date(run.startedAt).toISOString()}`),
      'woken by': run && describeSender(run.input.from),
      'run before': before ? describeRun(before, now) : 'none',
      progress: run && describeLastStep(run, now),
      folder: run?.ownership.target?.location,
    };
    return {
      text: Object.entries(facts)
        .flatMap(([label, value]) => (value ? `${label}: ${value}` : []))
        .join('\n'),
    };
  },
};

const listInput = z.object({
  status: z.enum(['running', 'idle', 'paused']).optional(),
  relation: z.enum(['self', 'parent', 'child', 'sibling']).optional(),
  query: z.string().optional().describe('Part of a name or type'),
  limit: z.int().min(1).optional().describe('Default 50'),
});

const agentList: Tool<z.infer<typeof listInput>> = {
  name: AGENT_LIST,
  description:
    'List yourself, your parent, children and siblings. Example: {"status":"running"}. ' +
    'Usual mistake: listing to see what the status block already shows.',
  readOnly: true,
  ...inputOf(listInput),
  assess: ({ status, relation, query }) => ({
    effect: 'read',
    summary: [status, relation, query].filter(Boolean).join(' '),
    waitsMs: 0,
  }),
  async run({ status, relation, query = '', limit = 50 }, { ctx }: AgentCall) {
    const everyone: Neighbour[] = [{ state: ctx.state, relation: 'self' }, ...neighboursOf(ctx.sessions, ctx.state)];
    const rank = (row: Neighbour): number =>
      row.relation === 'self' ? 0 : agentStatusOf(row.state) === 'running' ? 1 : 2;
    const matches = everyone
      .filter((row) => (!status || agentStatusOf(row.state) === status) && (!relation || row.relation === relation))
      .filter(({ state }) => `${agentNameOf(state)} ${typeOf(state)}`.toLowerCase().includes(query.toLowerCase()))
      .sort((a, b) => rank(a) - rank(b) || b.state.updatedAt - a.state.updatedAt);
    const rows = matches.slice(0, limit).map((row) => rowOf(row, ctx.services.now()));
    const counted = (which: string): number => matches.filter(({ state }) => agentStatusOf(state) === which).length;
    const paused = counted('paused') > 0 ? `, ${counted('paused')} paused` : '';
    const total = `showing ${rows.length} of ${matches.length} (${counted('running')} running, ${counted('idle')} idle${paused})`;
    return { text: [...rows, total].join('\n') };
  },
};

function rowOf({ state, relation }: Neighbour, nowMs: number): string {
  const run = state.runs.at(-1);
  return `${agentNameOf(state)} (${relation}, ${typeOf(state)}): ${agentStatusOf(state)}${run ? `, ${describeRun(run, nowMs)}` : ''}`;
}

function typeOf(state: SessionState): string {
  return state.lineage?.type ?? 'root';
}

export const viewingTools: Tool[] = [agentStatus, agentList];
