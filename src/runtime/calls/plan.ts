// Finds out what each call of a batch is and would do, without doing any of it.
import { type Call, callDigest, TOOL_BATCH } from '../../core/calls.ts';
import { messageOf } from '../../core/errors.ts';
import type { CallResult } from '../../core/events.ts';
import { LIMITS } from '../../core/limits.ts';
import type { Assessment, Tool } from '../../core/ports/tool.ts';
import type { BatchState } from '../../core/state.ts';
import { cyclesIn } from '../../policy/repeated-calls.ts';
import { oneLine, truncateMiddle } from '../../util/text.ts';
import type { AgentResources } from '../resources.ts';

export interface ReadyCall {
  call: Call;
  tool: Tool;
  input: unknown;
  assessment: Assessment;
}

/** A call that can't run, and why. */
interface Unfit {
  call: Call;
  problem: string;
}

export type PreparedCall = (ReadyCall | Unfit) & { inCycle: boolean };

const QUOTED_CHARS = 500;

const UNREADABLE = {
  cut_off: 'The reply was cut off by the token limit in the middle of this call. Send it again in smaller pieces.',
  not_json: 'The arguments are not a valid JSON object. Send the call again with valid JSON.',
  too_deep: `The arguments nest deeper than the limit of ${LIMITS.jsonNesting} levels.`,
  too_many: `A reply may hold ${LIMITS.callsInReply} calls at most, and this batch has more. None of it was run.`,
};

export const isReady = <Item extends ReadyCall | Unfit>(item: Item): item is Item & ReadyCall => 'tool' in item;

export async function prepareBatch(
  resources: AgentResources,
  { calls }: BatchState,
  findsCycles: boolean,
  context: unknown,
): Promise<PreparedCall[]> {
  const items: (ReadyCall | Unfit)[] = [];
  for (const call of calls) items.push(await prepareCall(resources, call, context));
  // A wait is like no other call, so polling never forms a cycle.
  const cycles = findsCycles
    ? cyclesIn(items.map((item) => (isWait(item) ? item.call.id : callDigest(item.call))))
    : [];
  return items.map((item, n) => ({ ...item, inCycle: cycles[n] === true }));
}

export function isWait(item: ReadyCall | Unfit): boolean {
  return isReady(item) && item.assessment.waitsMs !== undefined;
}

export async function prepareCall({ tools }: AgentResources, call: Call, context: unknown): Promise<ReadyCall | Unfit> {
  const tool = tools.get(call.tool);
  const unreadable = call.unreadable && UNREADABLE[call.unreadable] + asWritten(call);
  if (!tool) {
    const names = [...tools.values()].filter(({ deferred }) => !deferred).map(({ name }) => name);
    const unknown = `Unknown tool "${oneLine(call.tool, 64)}". The tools are: ${names.join(', ') || 'none'}.`;
    return { call, problem: unreadable ? `${unreadable} ${unknown}` : unknown };
  }
  if (unreadable) return { call, problem: unreadable };
  try {
    const input = await tool.parse(structuredClone(call.args));
    return { call, tool, input, assessment: await tool.assess(input, { context }) };
  } catch (error) {
    return { call, problem: messageOf(error) };
  }
}

/** Whether a call that ended like this skips the batch's later changing calls. */
export function haltsChanges({ tools }: AgentResources, call: Call, status: CallResult['status'] | undefined): boolean {
  if (status === 'error') return call.started !== undefined;
  // A batch that couldn't be taken apart may have held changes.
  const mayChange = call.tool === TOOL_BATCH || tools.get(call.tool)?.readOnly === false;
  return (status === 'invalid' || status === 'denied') && mayChange;
}

/** A request must show such a call with empty arguments, which a model would copy and couldn't correct. */
function asWritten({ unreadable, args }: Call): string {
  return unreadable === 'not_json' ? ` You wrote: ${truncateMiddle(String(args), QUOTED_CHARS)}` : '';
}
