// Sessions that work in a worktree: starting one, going on with one, showing its work, and discarding it.

import { existsSync, realpathSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { resolve } from 'node:path';
import { openWithoutModel, type StoreLocation, withInvocation, withServices } from '../api/services.ts';
import { BelayError } from '../core/errors.ts';
import { type SessionTree, treeStateOf } from '../core/session-tree.ts';
import type { SessionState } from '../core/state.ts';
import { nameOfStore } from '../core/store-choice.ts';
import { distrustPrograms, withholdVariables } from '../exec/environment.ts';
import { endOrphans } from '../exec/processes.ts';
import { repositoryOf } from '../exec/sandbox/git.ts';
import { secretsOfProviders } from '../models/custom-providers.ts';
import { KEY_VARIABLES } from '../models/providers.ts';
import { takeLease } from '../session/journal.ts';
import { checkSessionId, readTreeSummary } from '../session/read-tree.ts';
import { isEnvFile, secretsInEnvFile } from '../system/env-files.ts';
import { isWithin } from '../system/paths.ts';
import { gitLine } from '../workspace/git/run.ts';
import { topOfRepository } from '../workspace/git/worktree.ts';
import { workspace } from '../workspace/workspace.ts';
import { type Launch, storedLaunch, storedSettings } from './launch.ts';
import { hasSession } from './sessions.ts';
import type { Settings } from './settings/validate.ts';
import { type Reporter, Worktree } from './worktree.ts';
import { readRecord, sessionsWithWorktrees, tryReadRecord, type WorktreeRecord, withLock } from './worktree-record.ts';

/** A session in a worktree, as of the moment that its lease was taken. */
export interface HeldSession {
  worktree: Worktree;
  settings: Settings;
  root: SessionState;
  sessions: SessionTree;
  /** What was pending when the lease was taken, and has been settled since. */
  settled?: NonNullable<WorktreeRecord['pending']>['kind'];
}

/** Neither git nor a program that it starts has any use for a provider's key. */
function keepKeysFromGit({ providers }: Settings = {}): void {
  withholdVariables([...KEY_VARIABLES, ...secretsOfProviders(providers, process.env).variables]);
}

/** Undefined for a session that wasn't started with a worktree. */
export function worktreeOf(place: StoreLocation, session: string, reporter: Reporter): Worktree | undefined {
  checkSessionId(session);
  const record = readRecord(place.home, session);
  return record?.store === nameOfStore(place.store) ? new Worktree(place, record, reporter) : undefined;
}

/**
 * Makes the worktree of a new session, and calls `start` with the settings for a run there. The worktree is removed
 * again if no run begins.
 */
export async function startInWorktree<Given extends Settings, T>(
  place: StoreLocation,
  session: string,
  settings: Given,
  reporter: Reporter,
  start: (settings: Given) => Promise<T>,
): Promise<T> {
  checkSessionId(session);
  keepKeysFromGit(settings);
  const worktree = new Worktree(place, await newRecord(place, session, settings), reporter);
  await withLock(place.home, `start ${session}`, reporter, async () => {
    const earlier = readRecord(place.home, session);
    // One that is still `opening`, and holds no work, was left by a start that was killed.
    const isLeftOver = earlier?.state === 'opening' && !earlier.work && !earlier.merge;
    if (isLeftOver) await new Worktree(place, earlier, reporter).erase();
    else if (earlier || existsSync(worktree.folder)) {
      throw new BelayError('usage', `There is already a worktree named ${session}. Choose another with --session.`);
    }
    await worktree.open(settings).catch(async (error: unknown) => {
      await worktree.erase();
      throw error;
    });
  });
  try {
    return await start(worktree.settingsFrom(settings));
  } finally {
    if (!(await hasSession(place, session).catch(() => true))) await worktree.erase();
  }
}

async function newRecord(place: StoreLocation, session: string, settings: Settings): Promise<WorktreeRecord> {
  if (settings.target && settings.target !== 'workspace') {
    throw new BelayError('usage', `--worktree can't copy the target ${settings.target}.`);
  }
  const given = resolve(settings.dir ?? '.');
  if (!statSync(given, { throwIfNoEntry: false })?.isDirectory()) {
    throw new BelayError('usage', `The workspace ${given} is not a folder.`);
  }
  const dir = realpathSync.native(given);
  distrustPrograms([repositoryOf(dir, homedir())?.top ?? dir]);
  const [major = 0, minor = 0] = (await gitLine(dir, ['version'])).match(/\d+/g)?.map(Number) ?? [];
  if (major * 1000 + minor < 2038) {
    throw new BelayError('usage', `--worktree needs git 2.38 or later for its merge, and this is ${major}.${minor}.`);
  }
  const top = await topOfRepository(dir);
  if (!top || !isWithin(top, dir)) {
    const advice = 'Run "git init" there and make a commit, or leave out --worktree.';
    throw new BelayError('usage', `--worktree needs a git repository, and ${dir} is in none. ${advice}`);
  }
  const store = nameOfStore(place.store);
  return { session, store, top, dir, state: 'opening', base: '', prepared: [], provided: [], copied: [] };
}

/** Runs `work` with the session's lease, once whatever a crash left pending is settled. */
export async function withSessionLease<T>(worktree: Worktree, work: (held: HeldSession) => Promise<T>): Promise<T> {
  const { place } = worktree;
  const { session } = worktree.record;
  const settings = (await storedLaunch(place, session))?.settings ?? (await storedSettings(place, session));
  keepKeysFromGit(settings);
  return withServices(place, async (services) => {
    const lease = await takeLease(services, session);
    try {
      const { root, sessions } = await readTreeSummary(services.store, session);
      worktree.reload();
      const settled = worktree.record.pending?.kind;
      await worktree.settle();
      return await work({ worktree, settings, root, sessions, settled });
    } finally {
      await lease.release();
    }
  });
}

/**
 * Gets a session's worktree ready for work in it, if the session has one. After a merge or a discard it is gone. Only a
 * further run, which brings its settings, or the resume of a run that was merged unfinished makes a new one.
 */
export async function prepareWorktree(
  place: StoreLocation,
  session: string,
  reporter: Reporter,
  purpose?: { run: Settings } | 'resume',
): Promise<void> {
  const worktree = worktreeOf(place, session, reporter);
  if (!worktree) return;
  const { state, pending, undone, refused } = worktree.record;
  const isFurtherRun = typeof purpose === 'object';
  if (state === 'open' && !pending && !undone && !(refused && isFurtherRun)) return;
  await withSessionLease(worktree, async ({ settings, root, sessions }) => {
    const { state } = worktree.record;
    if (state === 'merged' || state === 'discarded') {
      // The resume of a run that has completed only repeats its result.
      if (purpose === 'resume' && treeStateOf(sessions, root) === 'completed') return;
      if (!purpose || (purpose === 'resume' && state === 'discarded')) throw closedError(worktree);
      reporter.progress?.(`${session} was ${state}, so it goes on from your folder as it is now.`);
    }
    if (state !== 'open') await worktree.open(isFurtherRun ? purpose.run : settings);
    await worktree.save({ undone: undefined, ...(isFurtherRun && { refused: undefined }) });
  });
}

/** The launch of a further run, moved into the session's worktree if it has one. */
export async function continueInWorktree(
  { place, session }: { place: StoreLocation; session: string },
  launch: Launch,
  reporter: Reporter,
): Promise<Launch> {
  const worktree = worktreeOf(place, session, reporter);
  if (!worktree) return launch;
  keepKeysFromGit(launch.settings);
  const { dir } = worktree.record;
  if (worktree.counterpartOf(resolve(launch.settings.dir ?? '.')) !== worktree.counterpartOf(dir)) {
    throw new BelayError('usage', `${session} works in a worktree of ${dir}. Leave out --dir.`);
  }
  await prepareWorktree(place, session, reporter, { run: launch.settings });
  return { ...launch, settings: worktree.settingsFrom(launch.settings) };
}

export function closedError({ record: { session, state } }: Worktree): BelayError {
  const advice = state === 'merged' ? ` "belay undo ${session}" takes the merge back.` : '';
  return new BelayError('refused', `${session} was ${state}, and has no worktree any more.${advice}`);
}

/** The trees before and after all that a merge would bring, or has brought. It takes no lease, so it works during a run. */
async function endsOfWork(worktree: Worktree): Promise<[string, string]> {
  const { record, place } = worktree;
  if (record.state === 'discarded') throw closedError(worktree);
  if (record.merge && !record.work && record.state !== 'open') return [record.merge.before, record.merge.after];
  const known = record.pending?.kind === 'check' ? record.pending.work : record.work;
  if (known || record.state !== 'open') return [record.base, known ?? record.base];
  const { sessions } = await withServices(place, ({ store }) => readTreeSummary(store, record.session));
  return [record.base, (await worktree.readWork(sessions)).work];
}

/** The work as a patch, with secrets hidden as in any other diff. */
export async function diffWorktree(worktree: Worktree): Promise<Buffer> {
  const { record, trees, place, reporter } = worktree;
  const settings = (await storedLaunch(place, record.session))?.settings;
  keepKeysFromGit(settings);
  const ends = await endsOfWork(worktree);
  const patch = await trees.patch(...ends);
  const [dir, ...addDirs] = [record.dir, worktree.counterpartOf(record.dir)].filter((each) => existsSync(each));
  const secrets = secretsOfProviders(settings?.providers, process.env);
  const opening = openWithoutModel({ ...place, secrets }, { target: workspace({ dir, addDirs }) }, reporter.warn);
  return withInvocation(opening, async ({ services: { redactor }, sharedResources }) => {
    // Opening the folders shows the redactor their `.env` files. It hasn't seen the versions that only the trees hold.
    await sharedResources();
    for (const { before, after } of (await trees.changes(...ends)).filter(({ path }) => isEnvFile(path))) {
      for (const version of [before, after]) if (version) redactor.learn(secretsInEnvFile(await trees.read(version)));
    }
    const text = patch.toString();
    const redacted = redactor.redact(text);
    return redacted === text ? patch : Buffer.from(redacted);
  });
}

/** Removes the worktree, with the work in it. Says whether there was one. The conversation stays. */
export function discardWorktree(worktree: Worktree): Promise<boolean> {
  return withSessionLease(worktree, async ({ sessions }) => {
    const { state } = worktree.record;
    if (state === 'merged' || state === 'discarded') return false;
    await endProcessesOf(sessions);
    const forgotten = { work: undefined, undone: undefined, conflicts: undefined, refused: undefined };
    await worktree.save({ state: 'discarded', ...forgotten, pending: { kind: 'close' } });
    await worktree.settle();
    return true;
  });
}

/** Ends what the session's runs left running, which would go on writing in the worktree. */
export async function endProcessesOf(sessions: SessionTree): Promise<void> {
  for (const run of [...sessions.values()].flatMap(({ runs }) => runs)) {
    await endOrphans(run.ownership.marker, run.processes);
  }
}

const SILENT: Reporter = { warn() {} };

/** For prune. Where it can't be told, the answer is yes. */
export async function hasUnmergedWork(place: StoreLocation, session: string): Promise<boolean> {
  try {
    const worktree = worktreeOf(place, session, SILENT);
    if (!worktree) return false;
    const { state, pending, work } = worktree.record;
    if (work || (pending && pending.kind !== 'close')) return true;
    if (state !== 'open' || !existsSync(worktree.folder)) return false;
    const [before, after] = await endsOfWork(worktree);
    return before !== after || (await worktree.newIgnored()).length > 0;
  } catch {
    return true;
  }
}

/** A start makes its worktree before its session, and its `worktreeSetup` may take this long. */
const START_MS = 3_600_000;

/** For prune: removes the worktrees of the sessions that it has `removed`, and those that a killed start left. */
export async function pruneWorktrees(place: StoreLocation, removed: readonly string[], nowMs: number): Promise<void> {
  for (const session of sessionsWithWorktrees(place.home)) {
    const record = tryReadRecord(place.home, session);
    if (record?.store !== nameOfStore(place.store)) continue;
    const worktree = new Worktree(place, record, SILENT);
    const isOrphan = statSync(worktree.storage).mtimeMs < nowMs - START_MS && !(await hasSession(place, session));
    if (removed.includes(session) || (isOrphan && !(await hasUnmergedWork(place, session)))) await worktree.erase();
  }
}
