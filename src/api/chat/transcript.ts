// A session's journals as a chat sees them: a list of items, divided into one reply for each of the user's messages.

import type { CallResult, Entry } from '../../core/events.ts';
import { callOf } from '../../core/fold.ts';
import type { Store } from '../../core/ports/store.ts';
import { agentPathOf, revisionOf } from '../../core/session-tree.ts';
import type { SessionState } from '../../core/state.ts';
import { callIdOf } from '../../policy/pauses.ts';
import { TreeReader } from '../../session/read-tree.ts';
import { clientIdOf } from './request.ts';

export interface ShownCall {
  id: string;
  tool: string;
  args: unknown;
}

export type Item =
  /** `waited`: it came through the inbox. A task that no chat sent has an `id` made from its place. */
  | { type: 'message'; id: string; waited?: true }
  | { type: 'step'; reasoning: string; text: string }
  | { type: 'call'; call: ShownCall; result?: CallResult }
  | { type: 'approval'; call: ShownCall }
  | { type: 'sent_back' | 'suspended' };

interface Recorded {
  session: string;
  seq: number;
  order: number;
  item: Item | { type: 'rewound'; to: number };
}

export class Transcript {
  readonly tree: TreeReader;
  /** In order, without those that a rewind abandoned. */
  items: Item[] = [];
  readonly #recorded: Recorded[] = [];

  constructor(store: Store, session: string) {
    this.tree = new TreeReader(store, session);
  }

  get revision(): number {
    return revisionOf(this.tree.sessions);
  }

  get messageIds(): string[] {
    return this.items.flatMap((item) => (item.type === 'message' ? item.id : []));
  }

  async catchUp(): Promise<void> {
    const found: Recorded[] = [];
    await this.tree.catchUp({
      afterEntry: async (state, entry) => {
        const { seq, order = seq } = entry;
        const item = entry.type === 'rewound' ? entry : this.#itemOf(state, entry);
        if (item) found.push({ session: state.id, seq, order, item });
      },
    });
    if (found.length === 0) return;
    for (const each of found.sort((a, b) => a.order - b.order)) this.#recorded.push(each);
    this.items = currentItems(this.#recorded);
  }

  /** Where the reply to a message begins. Undefined while the message waits in the inbox. */
  startOf(id: string): number | undefined {
    const index = this.items.findIndex((item) => item.type === 'message' && item.id === id);
    return index < 0 ? undefined : this.#startAt(index);
  }

  /** Where the reply that begins at `start` gives way to that of a later message, if it has. */
  endOf(start: number): number | undefined {
    for (let index = start + 1; index < this.items.length; index++) {
      if (this.items[index]?.type === 'message' && this.#startAt(index) > start) return this.#startAt(index);
    }
    return undefined;
  }

  /** A message sent during a pause got that pause's approval requests as its reply, so the reply starts at the pause. */
  #startAt(index: number): number {
    const message = this.items[index];
    if (message?.type !== 'message' || !message.waited) return index;
    const before = this.items
      .slice(0, index)
      .findLastIndex((item) => (item.type === 'message' ? !item.waited : ['step', 'suspended'].includes(item.type)));
    return this.items[before]?.type === 'suspended' ? before : index;
  }

  #itemOf(state: SessionState, entry: Entry): Item | undefined {
    const isRoot = !state.lineage;
    const shown = (id: string): ShownCall => {
      const { tool, args } = callOf(state, id);
      return { id: callIdOf(agentPathOf(this.tree.sessions, state), id), tool, args };
    };
    switch (entry.type) {
      case 'run_started':
        if (!isRoot || entry.input.from.kind !== 'user') return undefined;
        return { type: 'message', id: entry.messageId ?? `task-${entry.seq}` };
      case 'run_resumed':
        return entry.messageId ? { type: 'message', id: entry.messageId } : undefined;
      case 'message_received': {
        const { delivers: id } = entry.message;
        return id && clientIdOf(id) ? { type: 'message', id, waited: true } : undefined;
      }
      case 'model_replied': {
        const all = (kind: 'text' | 'reasoning'): string =>
          entry.parts.map((part) => (part.type === kind ? part.text : '')).join('');
        return isRoot ? { type: 'step', reasoning: all('reasoning'), text: all('text') } : undefined;
      }
      case 'call_started':
        return { type: 'call', call: shown(entry.call) };
      case 'call_finished':
        return { type: 'call', call: shown(entry.call), result: entry.result };
      case 'approval_answered':
        return { type: 'approval', call: shown(entry.call) };
      case 'answer_checked':
        return isRoot && entry.sendBack !== undefined ? { type: 'sent_back' } : undefined;
      case 'run_suspended':
        return { type: 'suspended' };
      default:
        return undefined;
    }
  }
}

function currentItems(recorded: readonly Recorded[]): Item[] {
  const rewoundTo = new Map<string, number>();
  const items: Item[] = [];
  for (const { session, seq, item } of recorded.toReversed()) {
    if (seq > (rewoundTo.get(session) ?? Infinity)) continue;
    if (item.type === 'rewound') rewoundTo.set(session, item.to);
    else items.push(item);
  }
  // Each agent that an answer resumes records the message's id, and only the first counts.
  const seen = new Set<string>();
  return items.reverse().filter((item) => item.type !== 'message' || (!seen.has(item.id) && seen.add(item.id)));
}
