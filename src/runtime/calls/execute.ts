// Calls a tool, and turns what it throws into a result or a retry.
import { messageOf, Unavailable } from '../../core/errors.ts';
import type { CallContext, ToolOutput } from '../../core/ports/tool.ts';
import { isAllowed } from '../../policy/permissions.ts';
import { GRACE_MS, Suspension, untilAborted } from '../abort.ts';
import type { AgentContext, BatchContext, BuiltinToolContext, FailureContext } from '../context.ts';
import { recover, toFailure } from '../recover.ts';
import type { ReadyCall } from './plan.ts';
import { askDuringCall } from './questions.ts';
import { finishCall } from './results.ts';

/** The context of Belay's built-in tools, which also need access to the agent. */
export interface AgentCall extends CallContext {
  readonly ctx: BuiltinToolContext;
}

export function createCallContext(ctx: BatchContext, item: ReadyCall, idempotencyKey: string): AgentCall {
  const { call } = item;
  const { state, services, signal, processes, journal } = ctx;
  return {
    ctx,
    session: state.id,
    idempotencyKey,
    signal,
    context: ctx.userContext,
    memos: state.memos,
    processes,
    outputPath: services.store.outputPath(state.id, call.id),
    tools: ctx.resources.tools,
    notes: [...call.notes],
    showOutput: (text) => ctx.emit({ type: 'tool_output', id: call.id, text }),
    isAllowed: (assessment) => !ctx.hooks.beforeTool?.length && isAllowed(ctx.config.allow, call.tool, assessment),
    ask: askDuringCall(ctx, item),
    note: (note) => journal.commit({ type: 'call_noted', call: call.id, note }),
  };
}

/** Throws only if the run is stopping or pausing. A call left without a result is resumed as after a crash. */
export async function invokeTool(ctx: FailureContext, item: ReadyCall, context: AgentCall): Promise<ToolOutput> {
  const { tool, input } = item;
  const { effect } = item.assessment;
  for (;;) {
    try {
      return await untilAborted(
        traced(ctx, item, () => tool.run(input, context)),
        ctx.signal,
        GRACE_MS,
      );
    } catch (error) {
      ctx.signal.throwIfAborted();
      if (error instanceof Suspension) throw error;
      if (error instanceof Unavailable) {
        if (error.unsent) {
          await finishCall(ctx, item, { status: 'error', text: `This call was not sent. ${error.message}` });
        }
        throw error;
      }
      const text = `Error: ${messageOf(error)}`;
      const failure = toFailure(ctx, error, { source: 'tool', tool: tool.name, effect });
      // A `once` tool may have had effects before its connection was refused, so it is never retried.
      if (effect === 'once' && failure.sideEffect === 'none') return { status: 'error', text };
      if (failure.category !== 'tool_unreachable') return { status: effect === 'once' ? 'interrupted' : 'error', text };
      const { decision } = await recover(ctx, failure);
      if (effect === 'once') return { status: 'interrupted', text };
      if (decision.action !== 'retry') {
        return { status: 'error', text, ...(failure.sideEffect === 'unknown' && { isCutOff: true }) };
      }
      await ctx.services.sleep(decision.waitMs, ctx.signal);
    }
  }
}

function traced<T>(
  { services, sessions, state }: Pick<AgentContext, 'services' | 'sessions' | 'state'>,
  { call }: ReadyCall,
  work: () => T,
): T {
  return services.tracing ? services.tracing.duringCall(sessions, state, call.id, work) : work();
}

/** Asks the tool whether an interrupted call took effect: its output if so, false if not, undefined if unknown. */
export async function readBack(
  ctx: AgentContext,
  item: ReadyCall,
  context: AgentCall,
): Promise<ToolOutput | false | undefined> {
  const { tool, input } = item;
  if (!tool.readBack) return undefined;
  try {
    const found = await untilAborted(
      traced(ctx, item, async () => tool.readBack?.(input, context)),
      ctx.signal,
    );
    return found?.happened && found.output;
  } catch (error) {
    ctx.signal.throwIfAborted();
    ctx.warn(`The read-back of ${tool.name} failed: ${messageOf(error)}`);
    return undefined;
  }
}
