// Records how commands move a repository's HEAD, refs and index, and moves them back for an undo.

import { dirname, join } from 'node:path';
import { messageOf } from '../../core/errors.ts';
import type { UndoReport } from '../../core/ports/target.ts';
import type { Assessment } from '../../core/ports/tool.ts';
import { isWithin, repositoryRootOf } from '../../system/paths.ts';
import type { WorkspaceScope } from '../scope.ts';
import { changeTimeOf, statOf } from './file-state.ts';
import {
  ELSEWHERE,
  type GitState,
  INDEX_KEY,
  INTENT_TO_ADD,
  isRepository,
  KEPT_REFS,
  trackedPaths,
  UPSTREAM_KEY,
  WatchedRepository,
} from './git-state.ts';
import type { Span } from './other-sessions.ts';

/** One repository's change. `path` is its `.git`, and the two states hold only the keys that differ. */
export type GitChange = {
  path: string;
  internal: 'git';
  by: 'edit' | 'command';
  /** Null if the repository wasn't there. */
  before: GitState | null;
  after: GitState;
  /** What was sent to a remote. */
  pushed?: string[];
  /** What else can't be taken back, as a sentence. */
  stays?: string;
  /** What was checked out afterwards. */
  head?: string;
  span?: Span;
};

/** Each repository before a command, by its top folder: the blob that holds its state. */
export type GitBaseline = Record<string, string>;

const blobIds = new WeakMap<GitState, string>();
const REMOTE_REFS = 'refs/remotes/';
const PUSH_COMMAND = /^push\b|\bgit(?: +-[Cc] +\S+| +--\S+)* +push\b/;

const repositoriesAround = ({ root, extraRoots }: WorkspaceScope): string[] =>
  [root, ...extraRoots].flatMap((folder) => repositoryRootOf(folder) ?? []);

/** The repositories before a command, and what the command did to them. */
export class GitObserver {
  readonly baseline: GitBaseline = {};
  readonly #scope: WorkspaceScope;
  readonly #before = new Map<string, GitState>();
  /** Unknown after a crash. */
  #beganMs = Number.POSITIVE_INFINITY;

  private constructor(scope: WorkspaceScope) {
    this.#scope = scope;
  }

  /** Lets git read the repositories for the first time while the files are being scanned. */
  static readAhead(scope: WorkspaceScope): void {
    for (const top of repositoriesAround(scope)) WatchedRepository.at(scope, top).readAhead();
  }

  /** Covers the repositories around the workspace's folders, and the `nested` ones. */
  static async begin(scope: WorkspaceScope, nested: readonly string[]): Promise<GitObserver> {
    const observer = new GitObserver(scope);
    for (const top of new Set([...repositoriesAround(scope), ...nested])) {
      const state = await WatchedRepository.at(scope, top).state();
      // An empty id marks a repository that git can't read, which must not pass for a new one afterwards.
      observer.baseline[top] = '';
      if (!state) continue;
      const id = blobIds.get(state) ?? (await scope.host.blobs.put(Buffer.from(JSON.stringify(state))));
      blobIds.set(state, id);
      observer.baseline[top] = id;
      observer.#before.set(top, state);
    }
    observer.#beganMs = Date.now();
    return observer;
  }

  static async recover(scope: WorkspaceScope, baseline: GitBaseline): Promise<GitObserver> {
    const observer = new GitObserver(scope);
    Object.assign(observer.baseline, baseline);
    for (const [top, id] of Object.entries(baseline)) {
      const bytes = id && (await scope.host.blobs.get(id));
      if (bytes) observer.#before.set(top, JSON.parse(Buffer.from(bytes).toString()));
    }
    return observer;
  }

  /** `newFolders` are those that the calls created, since one may be a new repository. */
  async changes(calls: readonly Assessment[], newFolders: readonly string[]): Promise<GitChange[]> {
    const changes: GitChange[] = [];
    const changeOf = (top: string) => ({ path: join(top, '.git'), internal: 'git', by: 'command' }) as const;
    for (const [top, old] of this.#before) {
      // The scan reports a repository that is gone.
      if (!isRepository(top)) continue;
      const repository = WatchedRepository.at(this.#scope, top);
      const now = await repository.state();
      if (now === old) continue;
      const keys = now ? differingKeys(old, now) : ['HEAD'];
      const local = keys.filter((key) => !key.startsWith(REMOTE_REFS));
      const pushed = keys
        .filter((key) => key.startsWith(REMOTE_REFS) && repository.wasPushed(key))
        .map((key) => key.slice(REMOTE_REFS.length));
      const stays = this.#changedOutside(top, { ...old, ...now });
      if (local.length + pushed.length === 0 && !stays) continue;
      const [before, after] = [pick(old, local), pick(now ?? {}, local)];
      changes.push({
        ...changeOf(top),
        before,
        after,
        head: headOf(now ?? {}),
        ...(pushed.length > 0 && { pushed }),
        ...(stays && { stays }),
      });
    }
    // A push of a tag, or to an address, leaves no trace in the repository.
    const [top] = this.#before.keys();
    const hasTriedPush = calls.some(({ edits, summary }) => !edits && PUSH_COMMAND.test(summary));
    if (top && hasTriedPush && !changes.some(({ pushed }) => pushed))
      changes.push({ ...changeOf(top), before: {}, after: {}, pushed: [] });

    for (const folder of new Set([this.#scope.root, ...this.#scope.extraRoots, ...newFolders])) {
      if (!(folder in this.baseline) && isRepository(folder))
        changes.push({ ...changeOf(folder), before: null, after: {} });
    }
    return changes;
  }

  /** From a workspace below its top, `git reset --hard` and its like rewrite the whole repository, of which no scan has a copy. */
  #changedOutside(top: string, state: GitState): string | undefined {
    const { root, extraRoots } = this.#scope;
    const isCovered = (path: string): boolean => [root, ...extraRoots].some((folder) => isWithin(folder, path));
    if (isCovered(top)) return undefined;
    const paths = trackedPaths(state).filter(
      (path) => !isCovered(join(top, path)) && changeTimeOf(join(top, path)) > this.#beganMs,
    );
    if (paths.length === 0) return undefined;
    return `These changed outside the workspace while git ran, and Belay has no copy of them: ${describe(paths)}.`;
  }
}

const headOf = (state: GitState): string => `${state.HEAD} ${state[state.HEAD ?? ''] ?? ''}`;

function differingKeys(a: GitState, b: GitState): string[] {
  // A branch of another worktree counts only if it has come or gone.
  return Object.keys({ ...a, ...b }).filter(
    (key) => a[key] !== b[key] && !(a[key] && b[key] && [a[key], b[key]].includes(ELSEWHERE)),
  );
}

function pick(state: GitState, keys: readonly string[]): GitState {
  return Object.fromEntries(keys.flatMap((key) => (state[key] === undefined ? [] : [[key, state[key]]])));
}

/** How to revert one key of a repository's state: from the value that the run left, to the one that it found. */
type Move = { key: string; from: string | undefined; to: string | undefined };

/** What undoing one repository's changes would do. */
export interface GitPlan {
  /** The repository's `.git`. */
  path: string;
  moves: Move[];
  /** A command made some of the changes, so they may be the user's. */
  needsConfirmation: boolean;
  /** The repository is in the middle of an operation that can't go back, so its files mustn't either. */
  keepsFiles?: true;
  /** What stays as it is, as sentences. */
  problems: string[];
}

/** Takes the changes of one repository, oldest first. */
export async function planGitUndo(scope: WorkspaceScope, path: string, changes: GitChange[]): Promise<GitPlan> {
  const plan: GitPlan = {
    path,
    moves: [],
    needsConfirmation: changes.some(({ by }) => by === 'command'),
    problems: [],
  };
  const { problems } = plan;
  if (changes.some(({ pushed }) => pushed)) {
    const branches = [...new Set(changes.flatMap(({ pushed = [] }) => pushed))].join(', ');
    problems.push(branches ? `What was pushed to ${branches} stays there.` : 'Whatever `git push` sent stays pushed.');
  }
  problems.push(...new Set(changes.flatMap(({ stays }) => stays ?? [])));
  const exists = isRepository(dirname(path));
  if (changes[0]?.before === null) {
    // A submodule's or a worktree's `.git` is a file like any other, and its commits are in the outer repository.
    if (statOf(path)?.isDirectory())
      problems.push('The run created this repository. It stays, since Belay has no copy of its commits.');
    return plan;
  }
  const { moves: all, interleaved } = netMoves(changes);
  // Git's list of the commits that are left can't go back, so with HEAD moved back it would skip some.
  if (all.some(({ key, from, to }) => key === 'progress' && from && to)) {
    problems.push('The run went on with a rebase or the like that was under way. That stays, with HEAD and the index.');
    return { ...plan, keepsFiles: true };
  }
  // The settings of a branch that is deleted again do no harm.
  const moves = all.filter(({ key, to }) => key !== 'progress' && !(key.startsWith(UPSTREAM_KEY) && !to));
  if (moves.length + interleaved.length === 0) return plan;
  const now = exists ? await WatchedRepository.at(scope, dirname(path)).state() : undefined;
  if (!now) return { ...plan, problems: [...problems, "Git can't read this repository any more."] };

  const pending = moves.filter(({ key, to }) => now[key] !== to);
  const overtaken = pending.filter(({ key, from }) => now[key] !== from).map(({ key }) => key);
  if (overtaken.length > 0) problems.push(`Someone has changed ${describe(overtaken)} since the run.`);
  if (interleaved.length > 0) problems.push(`Someone changed ${describe(interleaved)} between two steps of the run.`);

  // The index only makes sense with the commit that it was staged on, so the two go back together or not at all.
  const head = moves.find(({ key }) => key === 'HEAD');
  const leftAt = changes.findLast((change) => change.head)?.head;
  // HEAD may also be back already, after an undo that was cut off.
  const isHalfUndone = moves.some(({ key, to }) => (key === 'HEAD' || key === now.HEAD) && now[key] === to);
  const isHeadOvertaken = (leftAt !== headOf(now) && !isHalfUndone) || now[head?.to ?? ''] === ELSEWHERE;
  if (isHeadOvertaken && pending.length > 0)
    problems.push('HEAD has moved since the run, so it stays, and so do the branches and the index.');

  for (const move of pending.filter(({ key }) => !overtaken.includes(key))) {
    const problem = whyItStays(move);
    if (problem) problems.push(problem);
    else if (!isHeadOvertaken) plan.moves.push(move);
  }
  return plan;
}

/** Follows each key back through the changes, up to the last time that someone else changed it. */
function netMoves(changes: readonly GitChange[]): { moves: Move[]; interleaved: string[] } {
  const moves = new Map<string, Move>();
  const interleaved = new Set<string>();
  for (const { before, after } of changes.toReversed()) {
    for (const key of Object.keys({ ...before, ...after })) {
      const [move, to] = [moves.get(key), before?.[key]];
      if (!move) moves.set(key, { key, from: after[key], to });
      else if (move.to === after[key] && !interleaved.has(key)) move.to = to;
      // Two agents whose commands overlap both report the same move.
      else if (move.to !== to) interleaved.add(key);
    }
  }
  return { moves: [...moves.values()].filter(({ from, to }) => from !== to), interleaved: [...interleaved] };
}

function whyItStays({ key, from, to }: Move): string | undefined {
  if (from === ELSEWHERE) return `The branch ${describe([key])} was made with a worktree of its own, and stays.`;
  if (to === ELSEWHERE) return `The branch ${describe([key])} was deleted with its worktree, and stays so.`;
  if (key.startsWith(UPSTREAM_KEY))
    return `The run changed the upstream of ${key.slice(UPSTREAM_KEY.length)}, which stays so.`;
  if (key === 'config') return "The run changed the repository's settings or hooks, and they stay so.";
  if (key === 'refs/stash') return `The run changed the stash, which stays so.${to ? ` Its entries were ${to}.` : ''}`;
  if (key === 'operation' && to) return `The ${to} that was under way can't be reopened.`;
  return key === 'operation' && from === 'bisect'
    ? 'A bisect is under way. End it with `git bisect reset`.'
    : undefined;
}

function describe(keys: readonly string[]): string {
  const names = keys.map((key) =>
    key.startsWith(INDEX_KEY) ? `what is staged for ${key.slice(INDEX_KEY.length)}` : key.replace('refs/heads/', ''),
  );
  return names.length > 5 ? `${names.slice(0, 5).join(', ')} and more` : names.join(', ');
}

/** Makes the plan's moves and reads the repository again, so that the report says what really happened. */
export async function applyGitPlan(scope: WorkspaceScope, { path, moves, problems }: GitPlan): Promise<UndoReport> {
  const report: UndoReport = { changes: [], conflicts: [] };
  const reasons = [...problems];
  if (moves.length > 0) {
    const repository = WatchedRepository.at(scope, dirname(path));
    const old = (await repository.state()) ?? {};
    const failure = await move(repository, moves).catch(messageOf);
    const now = (await repository.state()) ?? {};
    const made = moves.filter(({ key, to }) => now[key] === to).map(({ key }) => key);
    if (made.length < moves.length)
      reasons.push(`It could not be restored: ${failure ?? 'it reads back differently.'}`);
    const change: GitChange = {
      path,
      internal: 'git',
      by: 'edit',
      before: pick(old, made),
      after: pick(now, made),
      head: headOf(now),
    };
    if (made.length > 0) report.changes.push(change);
  }
  if (reasons.length > 0) report.conflicts.push({ path, reason: reasons.join(' ') });
  return report;
}

const isBranchName = (head: string): boolean => head.startsWith('refs/');

async function move(repository: WatchedRepository, moves: readonly Move[]): Promise<undefined> {
  const refs = moves.filter(({ key }) => key.startsWith('refs/'));
  const head = moves.find(({ key }) => key === 'HEAD');
  const operation = moves.find(({ key }) => key === 'operation')?.from;

  const dropped = [...refs, ...(head ? [head] : [])].flatMap(({ from }) => (from && !isBranchName(from) ? from : []));
  const keep = [...new Set(dropped)].map((id) => `update ${KEPT_REFS}undone/${id.slice(0, 12)} ${id}\n`);
  if (keep.length > 0) await repository.git(['update-ref', '--stdin'], keep.join(''));

  // The index goes first. It is what a running git has locked most often, and then nothing has moved yet.
  await restoreIndex(
    repository,
    moves.filter(({ key }) => key.startsWith(INDEX_KEY)),
  );
  if (operation) await repository.git([operation, '--quit']);
  // Each names the value that it expects, so git refuses them all if a ref has moved meanwhile.
  const updates = refs.map(({ key, from, to }) =>
    to && from ? `update ${key} ${to} ${from}\n` : to ? `create ${key} ${to}\n` : `delete ${key} ${from}\n`,
  );
  const reason = ['-m', 'belay undo'];
  if (updates.length > 0) await repository.git(['update-ref', ...reason, '--stdin'], updates.join(''));
  if (head?.to) {
    const command = isBranchName(head.to) ? ['symbolic-ref'] : ['update-ref', '--no-deref'];
    await repository.git([...command, ...reason, 'HEAD', head.to]);
  }
  // This goes last, as git refuses it if the file is gone.
  const intended = moves.filter(({ key, to }) => key.startsWith(INDEX_KEY) && to?.startsWith(INTENT_TO_ADD));
  const paths = intended.map(({ key }) => `${key.slice(INDEX_KEY.length)}\n`).join('');
  const add = ['--literal-pathspecs', 'add', '--intent-to-add', '--force', '--pathspec-from-file=-'];
  if (paths) await repository.changeIndex(add, paths);
  return undefined;
}

const SUBMODULE_MODE = '160000';

async function restoreIndex(repository: WatchedRepository, moves: readonly Move[]): Promise<void> {
  if (moves.length === 0) return;
  const entriesOf = (side: 'from' | 'to') =>
    moves.flatMap((each) =>
      (each[side]?.split(',') ?? []).map((entry) => {
        const [tag, mode, id = '', stage] = entry.split(' ');
        return { path: each.key.slice(INDEX_KEY.length), tag, mode, id, stage };
      }),
    );
  const wanted = entriesOf('to').filter(({ tag }) => tag !== INTENT_TO_ADD);
  // Git would stage a version that it has since thrown away, and the next commit would fail.
  const ids = wanted.flatMap(({ mode, id }) => (mode === SUBMODULE_MODE ? [] : `${id}\n`));
  if (/ missing$/m.test(await repository.git(['cat-file', '--batch-check'], ids.join(''))))
    throw new Error('git no longer has the versions that were staged.');

  const lines = [
    ...entriesOf('from').map(({ path, id }) => `0 ${'0'.repeat(id.length)}\t${path}\n`),
    ...wanted.map(({ path, mode, id, stage }) => `${mode} ${id} ${stage}\t${path}\n`),
  ];
  await repository.changeIndex(['update-index', '--index-info'], lines.join(''));
  const sparse = wanted.flatMap(({ tag, path }) => (tag === 'S' ? `${path}\n` : []));
  if (sparse.length > 0) await repository.changeIndex(['update-index', '--skip-worktree', '--stdin'], sparse.join(''));
}
