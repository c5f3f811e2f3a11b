// Starts and resumes runs: checks the input, takes the session's lease, opens the run and drives it to its result.

import { BelayError, messageOf } from '../core/errors.ts';
import type { IncomingMessage } from '../core/events.ts';
import type { Model } from '../core/ports/model.ts';
import type { RunResult } from '../core/run-events.ts';
import { revisionOf, unownedAgentState } from '../core/session-tree.ts';
import { openRunOf, type SessionState } from '../core/state.ts';
import { pendingPause } from '../policy/pauses.ts';
import { alreadyRunning, takeLease } from '../session/journal.ts';
import { checkIsRoot, checkSessionId } from '../session/read-tree.ts';
import { indexTree } from '../session/summary-index.ts';
import { pluralize } from '../util/text.ts';
import { checkRules } from './check-permissions.ts';
import type { Invocation } from './config.ts';
import { endRun } from './end-run.ts';
import { deliverEarlierMessages, discardStaleNotices } from './inbox.ts';
import { hideNotifierSecrets, notifyUnrecorded, queueNotification, sendNotifications } from './notifications.ts';
import { pausedBy, toRunResult } from './result.ts';
import { planResume, type ResumeDecisions, type ResumePlan } from './resume/plan.ts';
import { rootResources } from './root-resources.ts';
import { Supervisor } from './scheduler.ts';
import { openRun } from './start-run.ts';
import { OpenTree } from './tree.ts';

export interface Task {
  text: string;
  images: { mediaType: string; bytes: Uint8Array }[];
}

export async function startRun(invocation: Invocation, session: string, task: Task): Promise<RunResult> {
  const { config, services } = invocation;
  // Validate all input before anything is stored.
  checkSessionId(session);
  for (const message of config.warnings ?? []) invocation.warnings.add(message);
  const resources = rootResources(config, await invocation.sharedResources(), config.settings);
  for (const message of await checkRules(invocation, 'run')) invocation.emit({ type: 'warning', message });
  const [[model]] = await Promise.all([resources.models(), resources.summaryModel()]);
  if (!invocation.handOff) await prepareModel(model, invocation);

  return withLease(invocation, session, 'run', async (tree) => {
    checkIsRoot(tree.root);
    const supervisor = new Supervisor(tree);
    const [was, now] = [tree.root.runs.at(-1)?.ownership.target?.location, resources.target?.location];
    if (now && now !== was && now === tree.root.forkedFrom?.location) {
      throw new BelayError('usage', `Session ${session} is a fork that works in ${was}, not in its original's ${now}.`);
    }
    if (was && now && was !== now) {
      invocation.warnings.add(`Session ${session} last worked on ${was}. This run works on ${now}.`);
    }
    const earlier = await discardStaleNotices(invocation, tree.root);
    if (!config.launch) warnIfApprovalIsLost(tree);
    await closeOpenRuns(tree, supervisor);
    const input: IncomingMessage = { from: { kind: 'user' }, text: task.text };
    for (const { mediaType, bytes } of task.images) {
      input.images = [
        ...(input.images ?? []),
        { type: 'image', mediaType, blob: await services.store.blobs.put(bytes) },
      ];
    }
    const background = (
      await Promise.all(resources.toolsets.map((toolset) => toolset.background?.(task.text) ?? []))
    ).flat();
    await openRun(tree, tree.root, background.length > 0 ? { ...input, background } : input);
    await deliverEarlierMessages(services.store.inbox, tree.journalOf(tree.root), earlier);
    return supervise(tree, supervisor);
  });
}

/** A new task closes a paused run. A program that starts one for each user message would lose approvals unnoticed. */
function warnIfApprovalIsLost({ root, sessions, invocation }: OpenTree): void {
  const request = pendingPause(sessions)?.pause.request;
  if (!request?.calls || request.kind === 'clarification') return;
  const tools = [...new Set(request.calls.map(({ tool }) => tool))].join(', ');
  invocation.warnings.add(
    `Session ${root.id} was waiting for approval of ${tools}. This run closed that one as lost. ` +
      'To pass on a message and keep the approval, use send.',
  );
}

export async function resumeRun(
  invocation: Invocation,
  session: string,
  decisions: ResumeDecisions,
): Promise<RunResult> {
  for (const message of invocation.config.warnings ?? []) invocation.warnings.add(message);
  // The resume is planned twice: first without the lease, since a refusal or a replay must write nothing, and then
  // again while holding it.
  const owner = await invocation.services.store.owner(session);
  const seen = await OpenTree.read(invocation, session);
  if (owner) throw alreadyRunning(session, owner);
  if (seen.root.rewinding) {
    // Taking the lease finishes the rewind, and the resume is planned from where that leads.
    await withLease(invocation, session, 'resume', async () => {});
    return resumeRun(invocation, session, decisions);
  }
  // Planning starts the tool servers, and those of a crashed run may still hold a port or a lock. Check the owner once
  // more before ending them, in case another process has just resumed the session.
  const hadServers = [...seen.sessions.values()].filter((state) =>
    openRunOf(state)?.processes.some(({ shared }) => shared),
  );
  if (hadServers.length > 0 && !(await invocation.services.store.owner(session)))
    for (const state of hadServers) await endOrphans(seen, state);
  const preview = await planResume(seen, decisions);
  if (preview.kind !== 'go') {
    for (const message of seen.warnings) invocation.warnings.add(message);
    return resultWithoutRunning(seen, preview);
  }

  return withLease(invocation, session, 'resume', async (tree) => {
    const plan = await planResume(tree, decisions);
    if (plan.kind !== 'go') return resultWithoutRunning(tree, plan);
    for (const state of tree.sessions.values()) await endOrphans(tree, state);
    for (const message of plan.warnings) invocation.warnings.add(message);
    await discardStaleNotices(invocation, tree.root);
    for (const [state, events] of plan.events) await tree.journalOf(state).commit(events);
    return supervise(tree, new Supervisor(tree));
  });
}

async function resultWithoutRunning(tree: OpenTree, plan: Exclude<ResumePlan, { kind: 'go' }>): Promise<RunResult> {
  if (plan.kind === 'refuse') throw plan.error;
  for (const message of plan.warnings) tree.invocation.warnings.add(message);
  const result = await toRunResult(tree, plan.kind === 'hold' ? pausedBy(plan.pause) : undefined);
  await queueNotification(tree);
  await sendNotifications(tree.invocation, tree.root.id);
  const isNewPause = plan.kind === 'hold' && plan.pause.reason !== pendingPause(tree.sessions)?.pause.reason;
  if (isNewPause) await notifyUnrecorded(tree, result);
  return result;
}

export async function withLease<T>(
  invocation: Invocation,
  session: string,
  purpose: 'run' | 'resume',
  work: (tree: OpenTree) => Promise<T>,
  earlier?: OpenTree,
): Promise<T> {
  hideNotifierSecrets(invocation);
  const lease = await takeLease(invocation.services, session);
  const tree = await OpenTree.own(invocation, session, lease, purpose, { earlier }).catch(async (error: unknown) => {
    await lease.release();
    throw error;
  });
  try {
    if (invocation.cause && invocation.cause.revision !== revisionOf(tree.sessions)) {
      throw new BelayError('refused', `Session ${session} has changed meanwhile. Try again.`);
    }
    for (const message of tree.warnings) invocation.warnings.add(message);
    await queueNotification(tree);
    if (tree.root.rewinding) await (await import('./rewind.ts')).finishRewind(tree, tree.root.rewinding);
    return await work(tree);
  } finally {
    await tree.close();
    await indexTree(invocation.services.store, tree).catch(() => {});
    await sendNotifications(invocation, session);
  }
}

async function supervise(tree: OpenTree, supervisor: Supervisor): Promise<RunResult> {
  try {
    const { handOff, warnings } = tree.invocation;
    await warnings.recordIn(tree.journalOf(tree.root));
    // What an earlier process left unsent goes out while the run goes on.
    void sendNotifications(tree.invocation, tree.root.id);
    await (handOff?.(tree) ?? supervisor.run());
  } catch (error) {
    if (!(error instanceof BelayError) || error.code !== 'store') throw error;
    const message = `${error.message}\nThe run stopped before doing anything that it couldn't record, and can be resumed.`;
    const result = await toRunResult(tree, { outcome: 'failed', reason: 'storage', message });
    await notifyUnrecorded(tree, result);
    return result;
  }
  await queueNotification(tree);
  return toRunResult(tree);
}

/** Ends runs that were left open. Subagents go first, so that the new run can read their reports. */
export async function closeOpenRuns(tree: OpenTree, supervisor: Supervisor): Promise<void> {
  for (const state of [...tree.sessions.values()].reverse()) {
    if (!openRunOf(state)) continue;
    await endOrphans(tree, state);
    const message = 'A new run began before it could finish.';
    await endRun(await supervisor.agentFor(state), { outcome: 'lost', message });
  }
}

export async function endOrphans({ invocation }: OpenTree, state: SessionState): Promise<void> {
  const run = openRunOf(state);
  if (!run || unownedAgentState(run) !== 'interrupted') return;
  const ended = await invocation.services.endOrphans(run.ownership.marker, run.processes);
  if (ended > 0)
    invocation.warnings.add(`Ended ${pluralize(ended, 'process', 'processes')} that the interrupted run had left.`);
}

/**
 * Downloads and loads a local model before the run stores anything, so that a failure is a usage error, like a missing
 * key. The stall timer doesn't run meanwhile.
 */
async function prepareModel(model: Model, { emit, signal = new AbortController().signal }: Invocation): Promise<void> {
  try {
    await model.prepare?.({ signal, onDownload: (download) => emit({ type: 'download', ...download }) });
  } catch (cause) {
    const stopped = `Stopped before ${model.name} was ready. Whatever was downloaded is kept for the next time.`;
    throw new BelayError('usage', signal.aborted ? stopped : messageOf(cause), { cause });
  }
}
