// Turns the call parts of a model's reply into the calls that the journal tracks, unpacking any `tool_batch`.

import { fingerprint } from '../util/hash.ts';
import { canonicalJson, isRecord, type Json, type JsonObject, nestingOf, tryParseJson } from '../util/json.ts';
import type { CallResult, EntryOf, PlannedCall } from './events.ts';
import { LIMITS } from './limits.ts';
import type { IdentifiedCall } from './messages.ts';

export const TOOL_BATCH = 'tool_batch';

/** One tool call, with what the journal has recorded about it so far. */
export interface Call {
  /** The `seq` of the reply's journal entry, then the call's position: `12.0`, or `12.0.3` inside a `tool_batch`. */
  id: string;
  tool: string;
  /** The parsed arguments, or the raw text if they are `unreadable`. */
  args: Json;
  unreadable?: 'cut_off' | 'not_json' | 'too_deep' | 'too_many' | 'unknown_key';
  /** Set for an outside agent's call, which the agent describes itself. */
  summary?: string;
  approval?: EntryOf<'approval_answered'>;
  started?: EntryOf<'call_started'>;
  /** What the tool saved while it ran, for the attempt that follows a crash. */
  notes: Json[];
  result?: CallResult;
}

/** One call as the model made it. It gets one result, even where it is a `tool_batch` of many. */
export interface CallSlot {
  part: IdentifiedCall;
  calls: Call[];
}

/** Parses its arguments on first use. Loading a long session creates many calls, and few are ever looked at. */
class LazyCall implements Call {
  readonly id: string;
  readonly tool: string;
  readonly notes: Json[] = [];
  readonly #json: string;
  #parsed: Pick<Call, 'args' | 'unreadable'> | undefined;

  constructor({ id, name, json }: IdentifiedCall, cutOff: boolean) {
    this.id = id;
    this.tool = name;
    this.#json = json;
    if (cutOff) this.#parsed = { args: json, unreadable: 'cut_off' };
  }

  get args(): Json {
    this.#parsed ??= parseArguments(this.#json);
    return this.#parsed.args;
  }

  get unreadable(): Call['unreadable'] {
    this.#parsed ??= parseArguments(this.#json);
    return this.#parsed.unreadable;
  }
}

export function slotOf(part: IdentifiedCall, cutOff: boolean): CallSlot {
  const call = new LazyCall(part, cutOff);
  const members = part.name === TOOL_BATCH ? membersOf(call.args) : undefined;
  // Refused as one call: so many results would share too little room for any of them to give the reason.
  if (members && members.length > LIMITS.callsInReply) {
    return { part, calls: [{ id: part.id, tool: part.name, notes: [], args: part.json, unreadable: 'too_many' }] };
  }
  return { part, calls: members?.map((member, n) => ({ id: `${part.id}.${n}`, notes: [], ...member })) ?? [call] };
}

/** An outside agent's whole turn, as the target is told of it: one command, which may change anything. */
export function turnCall(agent: string): PlannedCall {
  return { call: 'turn', effect: 'once', summary: agent };
}

/** A hash of the tool and its arguments, which ignores the order of keys. */
export function callDigest(call: Call): string {
  return fingerprint(`${call.tool} ${canonicalJson(call.args)}`);
}

function parseArguments(json: string): Pick<Call, 'args' | 'unreadable'> {
  if (json.length > LIMITS.jsonNesting && nestingOf(json) > LIMITS.jsonNesting) {
    return { args: json, unreadable: 'too_deep' };
  }
  const args = json.trim() ? tryParseJson(json) : {};
  return isRecord(args) ? { args } : { args: json, unreadable: 'not_json' };
}

/** The calls inside a `tool_batch`. Undefined for a malformed one, which stays one call and is refused as a whole. */
function membersOf(args: Json): Pick<Call, 'tool' | 'args' | 'unreadable'>[] | undefined {
  if (!isRecord(args) || !Array.isArray(args.calls) || args.calls.length === 0) return undefined;
  const members: { tool: string; args: JsonObject }[] = [];
  for (const member of args.calls) {
    if (!isRecord(member) || typeof member.tool !== 'string') return undefined;
    const memberArgs = member.args ?? {};
    if (!isRecord(memberArgs)) return undefined;
    members.push({ tool: member.tool, args: memberArgs });
  }
  const hasUnknownKey =
    Object.keys(args).length > 1 ||
    args.calls.some((member) => Object.keys(member as JsonObject).some((key) => key !== 'tool' && key !== 'args'));
  // It is split all the same, since older journals hold results for the calls of such a batch.
  return hasUnknownKey ? members.map((member) => ({ ...member, unreadable: 'unknown_key' })) : members;
}

export function isInToolBatch({ id }: Call): boolean {
  return id.split('.').length > 2;
}
