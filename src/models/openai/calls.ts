// Joins the pieces of streamed tool calls. Servers omit, repeat and reuse both `index` and `id`, so neither is trusted.
import { type Json, tryParseJson } from '../../core/json.ts';
import type { CallPart } from '../../core/messages.ts';
import { asFields, asText, type Fields } from '../loose.ts';
import type { ReplyProgress } from '../reply.ts';

interface Piece {
  index: number | undefined;
  id: string;
  name: string;
  json: string;
}

export class CallJoiner {
  /** In the order of their arrival. */
  readonly calls: CallPart[] = [];
  readonly #byIndex = new Map<number, CallPart>();
  readonly #byId = new Map<string, CallPart>();
  readonly #progress: ReplyProgress;

  constructor(progress: ReplyProgress) {
    this.#progress = progress;
  }

  /** `isWhole`: it comes from a finished message, where each entry is a call of its own. */
  add(delta: Fields, isWhole: boolean): void {
    const { name, arguments: args } = asFields(delta.function);
    const piece: Piece = {
      index: typeof delta.index === 'number' ? delta.index : undefined,
      id: asText(delta.id),
      name: asText(name),
      json: typeof args === 'string' ? args : args == null ? '' : JSON.stringify(args),
    };
    const open = isWhole ? undefined : this.#continuedBy(piece);
    const call = open && !beginsAnother(piece, open) ? open : this.#begin(piece.name ? '' : (open?.name ?? ''));

    if (piece.index !== undefined) this.#byIndex.set(piece.index, call);
    if (piece.id) {
      call.providerId ??= piece.id;
      this.#byId.set(piece.id, call);
    }
    if (piece.name && !call.name.endsWith(piece.name)) {
      this.#progress.show('call', piece.name);
      call.name = piece.name.startsWith(call.name) ? piece.name : call.name + piece.name;
    }
    // What is left to follow whole arguments is their repetition, or the real ones after a `{}`.
    if (followsWholeArguments(piece, call)) call.json = '';
    call.json += this.#progress.show('call', piece.json);
    if (delta.extra_content) call.native = { extra_content: delta.extra_content as Json };
  }

  #continuedBy({ index, id, name }: Piece): CallPart | undefined {
    const atIndex = index === undefined ? undefined : this.#byIndex.get(index);
    if (index !== undefined && !atIndex && name) return undefined;
    if (!id) return atIndex ?? (index === undefined || this.#byIndex.size === 0 ? this.calls.at(-1) : undefined);
    if (atIndex && (atIndex.providerId ?? id) === id) return atIndex;
    // A new id begins a new call, unless no name comes with it and the call at its place is still being written.
    return this.#byId.get(id) ?? (!name && atIndex && !isWholeJson(atIndex.json) ? atIndex : undefined);
  }

  #begin(name: string): CallPart {
    const call: CallPart = { type: 'call', name, json: '' };
    this.calls.push(call);
    return call;
  }
}

/** Where nothing but its content tells a piece from the call before it. */
function beginsAnother(piece: Piece, call: CallPart): boolean {
  if (piece.name && call.name && piece.name !== call.name) {
    const mayBeRestOfName = call.json === '' && (piece.index !== undefined || piece.id !== '');
    if (!mayBeRestOfName) return true;
  }
  if (!followsWholeArguments(piece, call)) return false;
  const isRepetition = piece.json === call.json && (piece.id !== '' || !piece.name);
  const replacesPlaceholder = call.json === '{}' && (piece.id !== '' || !piece.name);
  return !isRepetition && !replacesPlaceholder;
}

function followsWholeArguments(piece: Piece, call: CallPart): boolean {
  return piece.json.startsWith('{') && isWholeJson(call.json);
}

function isWholeJson(json: string): boolean {
  return json.trimEnd().endsWith('}') && tryParseJson(json) !== undefined;
}
