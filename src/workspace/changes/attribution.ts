// Tells whose change is whose when edits and commands overlap.

import { gapOf, isSame, type PathState, type Transition } from './file-state.ts';

// A scan shows what changed during a command, not who changed it. So the agents of a process tell one another what
// they account for, and a command claims the rest. Of two commands that overlap, the first to end claims what it sees.

/** One agent's dealings with a path, between two ticks. */
interface Work {
  readonly owner: object;
  readonly path: string;
  readonly before: PathState;
  readonly opened: number;
  end?: { after: PathState; closed: number };
  withdrawn?: true;
}

/** The ticks after the first look at a path had ended, and before the second began. */
interface Span {
  since: number;
  until: number;
}

const unfinished = new Set<Work>();
const watchers = new Set<OverlapWatcher>();
let clock = 0;

export const tick = (): number => ++clock;

function spread(work: Work): void {
  for (const watcher of watchers) watcher.hear(work);
}

/** Says that `owner` is at work on a path. The result ends that; without `after`, as if it had never been said. */
export function announceEdit(owner: object, path: string, before: PathState): (after?: () => PathState) => void {
  const work: Work = { owner, path, before, opened: tick() };
  unfinished.add(work);
  spread(work);
  return (after) => {
    if (!unfinished.delete(work)) return;
    if (after && watchers.size > 0) work.end = { after: after(), closed: tick() };
    else work.withdrawn = true;
  };
}

/** Hears what the others do while one agent's commands run. */
export class OverlapWatcher {
  readonly #owner: object;
  readonly #works = new Map<string, Work[]>();

  constructor(owner: object) {
    this.#owner = owner;
    watchers.add(this);
    for (const work of unfinished) this.hear(work);
  }

  hear(work: Work): void {
    if (work.owner !== this.#owner) this.#works.set(work.path, [...(this.#works.get(work.path) ?? []), work]);
  }

  /** The paths that others have touched. */
  paths(): string[] {
    return [...this.#works.keys()];
  }

  /** The parts of what a scan saw that nobody else accounts for. From now on they are accounted for. */
  claimScanned(seen: Transition, span: Span): Transition[] {
    return this.#claim(seen, span, this.#works.get(seen.path) ?? []);
  }

  /** The same for a file that the batch names itself, and has locked for both looks. */
  claimEdited(seen: Transition, span: Span): Transition[] {
    const works = (this.#works.get(seen.path) ?? []).filter((work) => work.end && work.end.closed > span.since);
    return this.#claim(seen, span, works);
  }

  stop(): void {
    watchers.delete(this);
  }

  #claim({ path, before, after }: Transition, span: Span, works: Work[]): Transition[] {
    const closedAt = (work: Work): number => work.end?.closed ?? Number.MAX_SAFE_INTEGER;
    const parts: Transition[] = [];
    let known = { state: before, at: span.since };
    for (const work of works.filter(({ withdrawn }) => !withdrawn).sort((a, b) => closedAt(a) - closedAt(b))) {
      // A look taken while another agent was at work may have caught any state, and proves nothing.
      if (work.opened > known.at && !gapOf(known.state) && !isSame(known.state, work.before)) {
        parts.push({ path, before: known.state, after: work.before, overtaken: true });
      }
      known = { state: work.end?.after ?? null, at: Math.max(known.at, closedAt(work)) };
    }
    const last = known.at < span.until && !isSame(known.state, after) ? [{ path, before: known.state, after }] : [];
    for (const part of last) {
      const end = { after: part.after, closed: tick() };
      spread({ owner: this.#owner, path, before: part.before, opened: known.at, end });
    }
    return [...parts, ...last];
  }
}

/** For each name, when its holder and all who wait for it will be through. Shared by all agents of the process. */
const queues = new Map<string, Promise<unknown>>();

/**
 * Waits until all of `names` are free, and gives the function that frees them again. A caller joins all of their
 * queues at once, so it only ever waits for those who asked before it, and no deadlock can form.
 */
export async function lock(names: readonly string[], signal: AbortSignal): Promise<() => void> {
  signal.throwIfAborted();
  let release = (): void => {};
  const released = new Promise<void>((resolve) => {
    release = resolve;
  });
  const turn = Promise.all(names.map((name) => queues.get(name)));
  const through = turn.then(() => released);
  for (const name of names) queues.set(name, through);
  void through.then(() => {
    for (const name of names) if (queues.get(name) === through) queues.delete(name);
  });

  await new Promise<void>((resolve, reject) => {
    const giveUp = (): void => {
      release();
      reject(signal.reason);
    };
    signal.addEventListener('abort', giveUp, { once: true });
    void turn.then(() => {
      signal.removeEventListener('abort', giveUp);
      resolve();
    });
  });
  return release;
}
