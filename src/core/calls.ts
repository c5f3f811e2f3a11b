// From the parts of a reply to the calls that the ledger tracks.

import { fingerprint } from '../util/hash.ts';
import { canonicalJson, isRecord, type Json, type JsonObject, nestingOf, tryParseJson } from '../util/json.ts';
import type { CallResult, EntryOf } from './events.ts';
import { LIMITS } from './limits.ts';
import type { IdentifiedCall } from './messages.ts';

export const TOOL_BATCH = 'tool_batch';

export interface Call {
  /** The `seq` of its reply, then its position: `12.0`, or `12.0.3` inside a `tool_batch`. */
  id: string;
  tool: string;
  /** An object, or the text as written where that is `unreadable`. */
  args: Json;
  unreadable?: 'cut_off' | 'not_json' | 'too_deep' | 'too_many';
  approval?: EntryOf<'approval_answered'>;
  started?: EntryOf<'call_started'>;
  notes: Json[];
  result?: CallResult;
}

/** One call as the model made it. It gets one result, even where it is a `tool_batch` of many. */
export interface CallSlot {
  part: IdentifiedCall;
  calls: Call[];
}

/** Reads its arguments when they are first asked for: of a long session's calls, few ever are again. */
class WrittenCall implements Call {
  readonly id: string;
  readonly tool: string;
  readonly notes: Json[] = [];
  readonly #json: string;
  #read: Pick<Call, 'args' | 'unreadable'> | undefined;

  constructor({ id, name, json }: IdentifiedCall, cutOff: boolean) {
    this.id = id;
    this.tool = name;
    this.#json = json;
    if (cutOff) this.#read = { args: json, unreadable: 'cut_off' };
  }

  get args(): Json {
    this.#read ??= readArguments(this.#json);
    return this.#read.args;
  }

  get unreadable(): Call['unreadable'] {
    this.#read ??= readArguments(this.#json);
    return this.#read.unreadable;
  }
}

export function slotOf(part: IdentifiedCall, cutOff: boolean): CallSlot {
  const call = new WrittenCall(part, cutOff);
  const members = part.name === TOOL_BATCH ? membersOf(call.args) : undefined;
  // One result for each would leave none the room to say why.
  if (members && members.length > LIMITS.callsInReply) {
    return { part, calls: [{ id: part.id, tool: part.name, notes: [], args: part.json, unreadable: 'too_many' }] };
  }
  return { part, calls: members?.map((member, n) => ({ id: `${part.id}.${n}`, notes: [], ...member })) ?? [call] };
}

/** Equal for two calls with the same tool and arguments, whatever the order of keys. */
export function callDigest(call: Call): string {
  return fingerprint(`${call.tool} ${canonicalJson(call.args)}`);
}

function readArguments(json: string): Pick<Call, 'args' | 'unreadable'> {
  if (json.length > LIMITS.jsonNesting && nestingOf(json) > LIMITS.jsonNesting) {
    return { args: json, unreadable: 'too_deep' };
  }
  const args = json.trim() ? tryParseJson(json) : {};
  return isRecord(args) ? { args } : { args: json, unreadable: 'not_json' };
}

/** Undefined for a malformed batch, which stays one call and is refused as a whole. */
function membersOf(args: Json): { tool: string; args: JsonObject }[] | undefined {
  if (!isRecord(args) || !Array.isArray(args.calls) || args.calls.length === 0) return undefined;
  const members: { tool: string; args: JsonObject }[] = [];
  for (const member of args.calls) {
    if (!isRecord(member) || typeof member.tool !== 'string') return undefined;
    const memberArgs = member.args ?? {};
    if (!isRecord(memberArgs)) return undefined;
    members.push({ tool: member.tool, args: memberArgs });
  }
  return members;
}

export function isInToolBatch({ id }: Call): boolean {
  return id.split('.').length > 2;
}
