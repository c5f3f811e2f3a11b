// Shows a session's changes, and takes them back: in the target alone (undo), or with the conversation (rewind).
import { BelayError } from '../core/errors.ts';
import type { Event } from '../core/events.ts';
import type { Target, UndoReport } from '../core/ports/target.ts';
import type { SessionTree } from '../core/session-tree.ts';
import { openRunOf, runOf, type SessionState } from '../core/state.ts';
import { findCut, type OutsideEffect, type StepChoice } from '../session/cut.ts';
import { changesToShow, changesToUndo, nextRedo, type Range, startOf } from '../session/history.ts';
import { checkIsKnownRoot } from '../session/read-tree.ts';
import { truncateMiddle } from '../util/text.ts';
import { abandonBatch } from './calls/transaction.ts';
import type { Invocation } from './config.ts';
import { endOrphans, withLease } from './lifecycle.ts';
import { shownPath } from './result.ts';
import { targetDrift } from './resume/drift.ts';
import { type Confirm, rewindTo } from './rewind.ts';
import { Supervisor } from './scheduler.ts';
import { OpenTree } from './tree.ts';
import { recordCheck } from './verify.ts';

export interface UndoOptions extends Range {
  /** Takes back the latest undo that is still in force, instead. */
  redo?: boolean;
  confirm: Confirm;
}

export type RewindOptions = (StepChoice | { redo: true }) & { confirm: Confirm };

export interface RewindReport extends UndoReport {
  /** The run that the session now stands in. Undefined after a redo that found no rewind to return from. */
  run?: number;
  /** Whether that run is open, so that `resume` goes on with it. */
  isOpen: boolean;
  effects: OutsideEffect[];
}

export async function diffSession(invocation: Invocation, session: string, range: Range): Promise<string> {
  const tree = await OpenTree.read(invocation, session);
  const target = await checkedTarget(tree);
  const { warnings } = invocation;
  if (tree.root.rewinding) warnings.add('A rewind was cut off. The next resume, run, undo or rewind finishes it.');
  else if (runOf(tree.root).swap) {
    warnings.add("The folder holds the old checks for now. A resume brings back the agent's, which are shown here.");
  } else if (inMidStep(tree.sessions).length > 0) {
    warnings.add('The latest step has not ended, so its changes are not shown. An undo would revert them too.');
  }
  return (await target?.diff(changesToShow(tree.sessions, tree.root, range))) ?? '';
}

export function undoSession(invocation: Invocation, session: string, options: UndoOptions): Promise<UndoReport> {
  const { redo, confirm } = options;
  return withTarget(invocation, session, async (tree, target) => {
    const { root, sessions } = tree;
    // A run that doesn't exist is refused before anything is written.
    startOf(sessions, root, options);
    await recordOpenSteps(tree);
    if (!target) return { changes: [], conflicts: [] };

    const start = startOf(sessions, root, options);
    const chosen = redo ? (nextRedo(root)?.changes ?? []) : changesToUndo(sessions, root, start);
    const report = await target.undo(chosen, confirm);
    const shown = withShownPaths(report, target);
    if (shown.changes.length === 0) return shown;

    const paths = truncateMiddle([...new Set(shown.changes.map(({ path }) => path))].join(', '), 4000);
    const text = `The user ${redo ? 'brought back' : 'undid'} your changes to: ${paths}. Read them again before you rely on them.`;
    const notice: Event = { type: 'message_received', message: { from: { kind: 'system' }, text } };
    const covered = redo ? { task: runOf(root).task, redo } : { ...start, afterStep: start.afterStep || undefined };
    await tree.journalOf(root).commit([{ type: 'changes_undone', report, ...covered }, notice]);
    for (const state of sessions.values())
      if (state !== root && openRunOf(state)) await tree.journalOf(state).commit(notice);
    return shown;
  });
}

export function rewindSession(invocation: Invocation, session: string, options: RewindOptions): Promise<RewindReport> {
  return withTarget(invocation, session, async (tree, target) => {
    const { root } = tree;
    const { store } = invocation.services;
    const latest = root.rewinds.at(-1);
    const go = async (goal: Parameters<typeof rewindTo>[2], effects: OutsideEffect[]): Promise<RewindReport> => {
      const report = withShownPaths(await rewindTo(tree, target, goal, options.confirm), target);
      return { ...report, run: goal.run ?? runOf(root).task, isOpen: openRunOf(root) !== undefined, effects };
    };
    if ('redo' in options) {
      if (!latest) return { changes: [], conflicts: [], isOpen: openRunOf(root) !== undefined, effects: [] };
      await recordOpenSteps(tree);
      return go({ cut: latest.from, redo: true }, []);
    }
    // A step that doesn't exist is refused before anything is written.
    let found = await findCut(store, tree, options);
    if (await recordOpenSteps(tree)) found = await findCut(store, tree, options);
    return go({ cut: found.cut, run: found.run, step: options.toStep }, found.effects);
  });
}

/** Runs `work` with the session's lease. A session that is unknown, or was on another target, is refused without it. */
export async function withTarget<T>(
  invocation: Invocation,
  session: string,
  work: (tree: OpenTree, target: Target | undefined) => Promise<T>,
): Promise<T> {
  await checkedTarget(await OpenTree.readSummary(invocation, session));
  return withLease(invocation, session, 'resume', async (tree) => work(tree, await checkedTarget(tree)));
}

async function checkedTarget(tree: OpenTree): Promise<Target | undefined> {
  checkIsKnownRoot(tree.root);
  const resources = await tree.resourcesOf(tree.root);
  const [drift] = targetDrift(runOf(tree.root), resources);
  if (drift) throw new BelayError('refused', `${drift} Nothing was changed.`);
  return resources.target;
}

/** The agents that were cut off in a batch or in `verify`, whose changes aren't recorded yet. */
export function inMidStep(sessions: SessionTree): SessionState[] {
  return [...sessions.values()].filter((state) => {
    const run = openRunOf(state);
    return run?.batch?.transaction ?? run?.check ?? run?.swap;
  });
}

/** Closes the steps that a crash or a stop cut off, so that their changes are known. Says whether there were any. */
async function recordOpenSteps(tree: OpenTree): Promise<boolean> {
  const states = inMidStep(tree.sessions);
  for (const state of states) {
    await endOrphans(tree, state);
    const ctx = await new Supervisor(tree).agentFor(state);
    await abandonBatch(ctx);
    await recordCheck(ctx);
  }
  return states.length > 0;
}

function withShownPaths({ changes, conflicts }: UndoReport, target: Target | undefined): UndoReport {
  const shown = <Item extends { path: string }>(item: Item): Item => ({
    ...item,
    path: shownPath(target?.location ?? '', item.path),
  });
  return { changes: changes.map(shown), conflicts: conflicts.map(shown) };
}
