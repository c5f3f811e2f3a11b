// Parses and assesses each call of a batch, without running any.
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
interface InvalidCall {
  call: Call;
  problem: string;
  /** The call is well formed, but not allowed. */
  isDenied?: true;
  assessment?: Assessment;
}

export type PreparedCall = (ReadyCall | InvalidCall) & { inCycle: boolean };

const QUOTED_CHARS = 500;

const UNREADABLE = {
  cut_off: 'The reply was cut off by the token limit in the middle of this call. Send it again in smaller pieces.',
  not_json: 'The arguments are not a valid JSON object. Send the call again with valid JSON.',
  too_deep: `The arguments nest deeper than the limit of ${LIMITS.jsonNesting} levels.`,
  unknown_key: `A ${TOOL_BATCH} takes only "calls", and each call only "tool" and "args". None of it was run.`,
  too_many: `A reply may hold ${LIMITS.callsInReply} calls at most, and this batch has more. None of it was run.`,
};

export const isReady = <Item extends ReadyCall | InvalidCall>(item: Item): item is Item & ReadyCall => 'tool' in item;

export async function prepareBatch(
  resources: AgentResources,
  { calls, turn }: BatchState,
  findsCycles: boolean,
  context: unknown,
): Promise<PreparedCall[]> {
  const items: (ReadyCall | InvalidCall)[] = [];
  const rounded = turn.slots.flatMap(({ part }) => roundedIntegersIn(part.json));
  for (const call of calls) {
    const written = rounded.find((each) => JSON.stringify(call.args).includes(String(Number(each))));
    const problem = `${written} has too many digits for a number, and would become ${Number(written)}. Send it as a string.`;
    items.push(written ? { call, problem } : await prepareCall(resources, call, context));
  }
  // Each wait gets a unique id in place of its digest, so that polling never counts as a cycle.
  const cycles = findsCycles
    ? cyclesIn(items.map((item) => (isWait(item) ? item.call.id : callDigest(item.call))))
    : [];
  return items.map((item, n) => ({ ...item, inCycle: cycles[n] === true }));
}

/** The integers that parsing changes, such as a 64-bit id, which would then be another's. */
function roundedIntegersIn(json: string): string[] {
  if (!/\d{16}/.test(json)) return [];
  const outsideStrings = json.replace(/\\./g, '').replace(/"[^"]*"/g, '');
  const integers = outsideStrings.match(/(?<![\d.])\d{16,21}(?![\d.eE])/g) ?? [];
  return integers.filter((digits) => String(Number(digits)) !== digits);
}

export function isWait(item: ReadyCall | InvalidCall): boolean {
  return isReady(item) && item.assessment.waitsMs !== undefined;
}

export async function prepareCall(
  { tools }: AgentResources,
  call: Call,
  context: unknown,
): Promise<ReadyCall | InvalidCall> {
  const tool = tools.get(call.tool);
  const unreadable = call.unreadable && UNREADABLE[call.unreadable] + quoteArguments(call);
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

/** Whether a call with this status makes the batch skip its later changes. */
export function haltsChanges({ tools }: AgentResources, call: Call, status: CallResult['status'] | undefined): boolean {
  if (status === 'error') return call.started !== undefined;
  // A `tool_batch` that couldn't be split into its calls may have held changes.
  const mayChange = call.tool === TOOL_BATCH || tools.get(call.tool)?.readOnly === false;
  return (status === 'invalid' || status === 'denied') && mayChange;
}

/**
 * Quotes arguments that aren't JSON. The history shows them as empty, so the model couldn't see its mistake otherwise.
 */
function quoteArguments({ unreadable, args }: Call): string {
  return unreadable === 'not_json' ? ` You wrote: ${truncateMiddle(String(args), QUOTED_CHARS)}` : '';
}
