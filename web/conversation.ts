// Journal entries, folded into the rows that a person reads.
import { changeUnit } from '../src/app/change-unit.ts';
import { type Call, slotOf } from '../src/core/calls.ts';
import type { Entry, EntryOf, IncomingMessage } from '../src/core/events.ts';
import { isBookkeeping } from '../src/core/run-events.ts';
import { type Intervention, InterventionLog } from '../src/server/interventions.ts';
import { canonicalJson } from '../src/util/json.ts';
import { pluralize } from '../src/util/text.ts';

export interface ShownCall extends Call {
  summary?: string;
  isRolledBack?: boolean;
  /** Its run ended without it. */
  isAbandoned?: boolean;
  /** It has started, and then paused for the user. */
  isWaiting?: boolean;
  /** The same call was cut off earlier, and may have taken effect. */
  repeatsInterrupted?: boolean;
}

export type ConversationRow = { seq: number } & (
  | { kind: 'message'; message: IncomingMessage /** Set if it starts a run. */; run?: number }
  | { kind: 'reply'; run?: number; step?: number; text: string; reasoning: string; calls: ShownCall[] }
  | { kind: 'changes'; summary: string }
  | { kind: 'intervention'; intervention: Intervention }
  | { kind: 'note'; text: string; tone: 'good' | 'bad' | 'plain' }
);

export class Conversation {
  /** As the session stands: without what a rewind has left behind. */
  rows: ConversationRow[] = [];
  /** The seq of the last entry that was added. */
  seq = 0;
  /** The first task. */
  title = '';
  /** The ids of the messages that have left the inbox. */
  readonly delivered = new Set<string>();
  isChecking = false;
  /** This agent is paused or stopped, though others in its tree may be running. */
  isSuspended = false;
  /** A redo brings back rows that a rewind left behind, so all are kept. */
  readonly #allRows: ConversationRow[] = [];
  /** Newest first. */
  readonly #rewinds: EntryOf<'rewound'>[] = [];
  readonly #interventions = new InterventionLog();
  readonly #callsInDoubt = new Set<string>();
  #calls: ShownCall[] = [];
  #editCalls: string[] = [];
  #target: string | undefined;
  #undoneSeq = -1;
  #isVerified = false;

  get hasOpenCalls(): boolean {
    return this.#calls.some(({ result }) => !result);
  }

  get interventions(): Intervention[] {
    return this.#interventions.all.filter(({ seq }) => this.#isCurrent(seq));
  }

  /** An entry that was already added is ignored. */
  add(entry: Entry): void {
    if (entry.seq <= this.seq) return;
    this.seq = entry.seq;
    this.#fold(entry);
    // What a tool asks in mid-call is answered in the call's notes.
    if (entry.type === 'call_noted') this.#calls.find(({ id }) => id === entry.call)?.notes.push(entry.note);
    if (entry.type.startsWith('run_')) this.isSuspended = entry.type === 'run_suspended';
    const intervention = this.#interventions.add(entry);
    if (intervention && intervention.kind !== 'person')
      this.#push({ seq: entry.seq, kind: 'intervention', intervention });
    if (entry.type !== 'process_started' && entry.type !== 'checks_swapped')
      this.isChecking = entry.type === 'check_started';
  }

  #push(row: ConversationRow): void {
    this.#allRows.push(row);
    this.rows.push(row);
  }

  /** Walks back from the end of the journal, and jumps at each rewind on the way to the entry that it returned to. */
  #isCurrent(seq: number): boolean {
    let end = Number.POSITIVE_INFINITY;
    for (const rewind of this.#rewinds) if (rewind.seq <= end && rewind.seq > seq) end = rewind.to;
    return seq <= end;
  }

  #rewind(entry: EntryOf<'rewound'>): void {
    this.#rewinds.unshift(entry);
    this.rows = this.#allRows.filter(({ seq }) => this.#isCurrent(seq));
    this.#calls = this.rows.findLast((row) => row.kind === 'reply')?.calls.filter((call) => !call.isAbandoned) ?? [];
  }

  #fold(entry: Entry): void {
    if (isBookkeeping(entry)) return;
    const { seq } = entry;
    const note = (tone: 'good' | 'bad' | 'plain', text: string) => this.#push({ seq, kind: 'note', tone, text });
    switch (entry.type) {
      case 'run_started':
        this.#target = entry.target?.name;
        this.title ||= entry.input.text;
        this.#push({ seq, kind: 'message', message: entry.input, run: entry.run });
        break;
      case 'message_received':
        if (entry.message.delivers) this.delivered.add(entry.message.delivers);
        // The message right after an undo only tells the model about it, and the undo has its own row.
        if (seq !== this.#undoneSeq + 1) this.#push({ seq, kind: 'message', message: entry.message });
        break;
      case 'changes_undone': {
        this.#undoneSeq = seq;
        const summary = pluralize(new Set(entry.report.changes.map(({ path }) => path)).size, changeUnit(this.#target));
        const text = `You ${entry.redo ? 'brought back' : 'undid'} the changes to ${summary}.`;
        this.#push({ seq, kind: 'message', message: { from: { kind: 'system' }, text } });
        break;
      }
      case 'rewound':
        this.#rewind(entry);
        note('plain', describeRewind(entry));
        break;
      case 'forked':
        note('plain', `Forked from ${entry.session}, after step ${entry.step} of run ${entry.run}.`);
        break;
      case 'model_replied':
        this.#isVerified = false;
        this.#reply(entry);
        break;
      case 'call_reported':
        this.#reportedCall(entry);
        break;
      case 'batch_started':
        this.#editCalls = entry.calls.flatMap(({ call, edits }) => (edits ? call : []));
        for (const { call, summary } of entry.calls) this.#update(call, { summary });
        break;
      case 'call_finished':
        this.#finish(entry);
        break;
      case 'batch_checked': {
        const { changes, rollback } = entry.report;
        if (rollback === 'reverted') for (const call of this.#editCalls) this.#update(call, { isRolledBack: true });
        this.#listChanges(seq, changes);
        break;
      }
      case 'strays_found':
      case 'check_ended':
      case 'checks_reverted':
        this.#listChanges(seq, entry.changes);
        break;
      case 'answer_checked':
        this.#isVerified = entry.verdicts.some(({ by, passed }) => by === 'verify' && passed);
        break;
      case 'run_ended':
        for (const call of this.#calls.splice(0)) call.isAbandoned = !call.result;
        // After a stop, a rewind or a fork, a new task in the place of the old one is what the user asked for.
        if (entry.outcome === 'lost') note('plain', entry.message ?? 'The run was left unfinished.');
        else if (entry.outcome !== 'completed') note('bad', entry.message ?? `The run ended as ${entry.outcome}.`);
        else if (this.#isVerified) note('good', 'Your check passed.');
        else note('plain', 'Not verified: no check was run.');
        break;
      case 'call_started':
        this.#update(entry.call, { started: entry });
        break;
      case 'run_suspended':
        for (const { id } of entry.pause?.request.calls ?? []) this.#update(id, { isWaiting: true });
        break;
      case 'run_resumed':
        for (const call of this.#calls) call.isWaiting = false;
        break;
      case 'recovery_decided':
      case 'context_compacted':
      case 'hook_answered':
      case 'check_started':
      case 'warned':
        // These add no row of their own: they show as interventions, or in the session's status.
        break;
      default:
        entry satisfies never;
    }
  }

  #listChanges(seq: number, changes: readonly { path: string; internal?: string }[]): void {
    const paths = new Set(changes.flatMap(({ path, internal }) => (internal ? [] : path))).size;
    if (paths > 0) this.#push({ seq, kind: 'changes', summary: pluralize(paths, changeUnit(this.#target)) });
  }

  #reply({ seq, parts, truncated }: EntryOf<'model_replied'>): void {
    const joined = (type: 'text' | 'reasoning') => parts.map((part) => (part.type === type ? part.text : '')).join('');
    // An outside agent's calls may get their results after its answer.
    const open = this.#calls.filter(({ result }) => !result);
    this.#calls = parts
      .filter((part) => part.type === 'call')
      .flatMap((part, n) => slotOf({ ...part, id: `${seq}.${n}` }, truncated === true && part === parts.at(-1)).calls);
    if (this.#callsInDoubt.size > 0) {
      for (const call of this.#calls) call.repeatsInterrupted = this.#callsInDoubt.has(signatureOf(call));
    }
    const before = this.rows.findLast((row) => 'run' in row);
    this.#push({
      seq,
      kind: 'reply',
      run: (before && 'run' in before && before.run) || 1,
      step: ((before?.kind === 'reply' && before.step) || 0) + 1,
      text: joined('text'),
      reasoning: joined('reasoning'),
      calls: [...this.#calls],
    });
    this.#calls.push(...open);
  }

  /** An outside agent's calls come one by one, and one comes again when the agent asks for permission. */
  #reportedCall({ seq, call: id, tool: name, json, summary, text = '' }: EntryOf<'call_reported'>): void {
    const { args } = slotOf({ type: 'call', id, name, json }, false).calls[0] as Call;
    const isNew = !this.#calls.some((call) => call.id === id);
    const calls = isNew ? [{ id, tool: name, args, summary, notes: [] }] : [];
    this.#calls.push(...calls);
    this.#update(id, { tool: name, args, summary });
    if (isNew || text) this.#push({ seq, kind: 'reply', text, reasoning: '', calls });
  }

  #update(id: string, change: Partial<ShownCall>): void {
    Object.assign(this.#calls.find((call) => call.id === id) ?? {}, change);
  }

  #finish({ call: id, result }: EntryOf<'call_finished'>): void {
    const call = this.#calls.find((each) => each.id === id);
    if (!call) return;
    call.result = result;
    if (call.started?.effect !== 'once') return;
    if (result.status === 'interrupted') this.#callsInDoubt.add(signatureOf(call));
    else if (result.status === 'ok') this.#callsInDoubt.delete(signatureOf(call));
  }
}

const signatureOf = ({ tool, args }: Call): string => `${tool} ${canonicalJson(args)}`;

function describeRewind({ redo, tree }: Extract<Entry, { type: 'rewound' }>): string {
  if (redo) return 'You returned from the rewind.';
  const step = tree ? `step ${tree.step} of run ${tree.run}` : 'an earlier step';
  return `You rewound to ${step}. What came after it is hidden, from the model too.`;
}
