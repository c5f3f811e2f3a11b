// Decides who made an observed change: a batch's edits, its commands, or another agent.

import type { Assessment } from '../../core/ports/tool.ts';
import { type FileChange, gapOf, isOfFolder, isSame, memoOf, type PathState, type Transition } from './file-state.ts';

/** What `write` and `edit` journal before they write: fingerprints of the content they found and will leave. */
export type Write = { before: string | null; after: string | null };

/** A change as it was observed. It came from the batch's `edits`, from `others` (a command, an agent, the user) or `both`. */
export type ObservedChange = Transition & { source: 'edits' | 'others' | 'both' };

export const editedPaths = (calls: readonly Assessment[]): string[] => [
  ...new Set(calls.flatMap((call) => call.edits?.paths ?? [])),
];

/** Finds the source of a change to an edited file, by replaying the writes that the edits announced. */
export function classifyChange(
  change: Transition,
  writes: readonly Write[],
  laterWritesAreUsers: boolean,
): ObservedChange {
  if (isOfFolder(change)) return { ...change, source: 'edits' };
  let content = memoOf(change.before);
  for (const { before, after } of writes) {
    if (before !== content) continue;
    content = after;
    if (content === memoOf(change.after)) return { ...change, source: 'edits' };
  }
  const last = writes.at(-1);
  if (!last) return { ...change, source: 'others' };
  if (!laterWritesAreUsers) return { ...change, source: 'both' };
  if (last.after === null) return { ...change, after: null, source: 'edits' };
  const gap = 'was overwritten before Belay could keep a copy';
  return { ...change, after: { kind: 'file', hash: last.after, mode: 0, gap }, source: 'edits' };
}

/** Keeps the changes that the calls which have `begun` could have made. Without a command or a hook, that is only their edits. */
export function attributeChanges(
  observed: readonly ObservedChange[],
  begun: readonly Assessment[],
  hasHooks = false,
): FileChange[] {
  const ranCommand = hasHooks || begun.some((call) => !call.edits);
  const mayBreak = new Set(editedPaths(begun.filter((call) => call.edits?.allowErrors)));
  return observed
    .filter(({ source }) => begun.length > 0 && (ranCommand || source !== 'others'))
    .map(({ source, ...change }) => ({
      ...change,
      by: source === 'edits' ? 'edit' : 'command',
      ...(mayBreak.has(change.path) && { allowErrors: true }),
    }));
}

// A scan shows what changed during a command, but not who changed it. So the agents of a process announce the changes
// that they account for, and a command claims the rest. Of two overlapping commands, the first to end claims what it sees.

let clock = 0;

/** A logical clock, which orders the reads and writes of all agents in the process. */
export const tick = (): number => ++clock;

/** One agent's claim to have changed a path, between two ticks. */
interface Claim {
  readonly owner: object;
  readonly path: string;
  readonly before: PathState;
  readonly opened: number;
  end?: { after: PathState; closed: number };
  withdrawn?: true;
}

/** The ticks between two reads of a path: after the first had ended, and before the second began. */
interface Span {
  since: number;
  until: number;
}

const openClaims = new Set<Claim>();
const watchers = new Set<OverlapWatcher>();

function broadcast(claim: Claim): void {
  for (const watcher of watchers) watcher.receive(claim);
}

/** Announces that `owner` is editing a path. Call the result when that is over; without `after`, it withdraws the claim. */
export function announceEdit(owner: object, path: string, before: PathState): (after?: () => PathState) => void {
  const claim: Claim = { owner, path, before, opened: tick() };
  openClaims.add(claim);
  broadcast(claim);
  return (after) => {
    if (!openClaims.delete(claim)) return;
    if (after && watchers.size > 0) claim.end = { after: after(), closed: tick() };
    else claim.withdrawn = true;
  };
}

/** Collects the claims of other agents while one agent's commands run. */
export class OverlapWatcher {
  readonly #owner: object;
  readonly #claims = new Map<string, Claim[]>();

  constructor(owner: object) {
    this.#owner = owner;
    watchers.add(this);
    for (const claim of openClaims) this.receive(claim);
  }

  receive(claim: Claim): void {
    if (claim.owner !== this.#owner) this.#claims.set(claim.path, [...(this.#claims.get(claim.path) ?? []), claim]);
  }

  /** The paths that other agents have claimed. */
  paths(): string[] {
    return [...this.#claims.keys()];
  }

  /** Claims and returns the parts of a scanned change that no other agent accounts for. */
  claimScanned(change: Transition, span: Span): Transition[] {
    return this.#claimRest(change, span, this.#claims.get(change.path) ?? []);
  }

  /** The same for a file that the owner read directly, holding its lock both times. */
  claimEdited(change: Transition, span: Span): Transition[] {
    const others = (this.#claims.get(change.path) ?? []).filter(({ end }) => end && end.closed > span.since);
    return this.#claimRest(change, span, others);
  }

  stop(): void {
    watchers.delete(this);
  }

  #claimRest({ path, before, after }: Transition, span: Span, others: Claim[]): Transition[] {
    const closedAt = (claim: Claim): number => claim.end?.closed ?? Number.MAX_SAFE_INTEGER;
    const parts: Transition[] = [];
    let known = { state: before, at: span.since };
    for (const claim of others.filter(({ withdrawn }) => !withdrawn).sort((a, b) => closedAt(a) - closedAt(b))) {
      // A read made while another agent was writing may have caught any state, and proves nothing.
      if (claim.opened > known.at && !gapOf(known.state) && !isSame(known.state, claim.before)) {
        parts.push({ path, before: known.state, after: claim.before, overtaken: true });
      }
      known = { state: claim.end?.after ?? null, at: Math.max(known.at, closedAt(claim)) };
    }
    if (known.at >= span.until || isSame(known.state, after)) return parts;
    broadcast({ owner: this.#owner, path, before: known.state, opened: known.at, end: { after, closed: tick() } });
    return [...parts, { path, before: known.state, after }];
  }
}
