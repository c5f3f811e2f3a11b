// Collects every approval and answer that a batch needs before any of it runs, so a pause leaves nothing half done.
import { type Call, callDigest } from '../../core/calls.ts';
import { messageOf } from '../../core/errors.ts';
import type { CallResult } from '../../core/events.ts';
import type { Pause, PendingCall } from '../../core/outcome.ts';
import { sanitize } from '../../core/redaction.ts';
import { approvalIdOf, approvalPause, inDoubtPause, questionPause } from '../../policy/pauses.ts';
import { isAllowed, rulesFor } from '../../policy/permissions.ts';
import { Suspension, untilAborted } from '../abort.ts';
import { answerOf, isQuestion, type QuestionInput } from '../builtin/basic-tools.ts';
import { fingerprintOf } from '../capture.ts';
import type { Asker } from '../config.ts';
import type { AgentContext, ApprovalContext } from '../context.ts';
import { haltsChanges, isReady, type PreparedCall, type ReadyCall } from './plan.ts';
import { finishCall } from './results.ts';

const NOBODY_TO_APPROVE =
  'This call needs approval, and the user has chosen not to be asked, so it was not run. Do the task without it if ' +
  'you can, and say in your answer what was left undone.';
const NOBODY_TO_ANSWER = 'The user has chosen not to be asked. Use your own judgement, and say what you assumed.';

export async function approveBatch(ctx: ApprovalContext, items: readonly PreparedCall[]): Promise<void> {
  const unanswered: ReadyCall[] = [];
  let halted = false;
  for (const [at, item] of items.entries()) {
    const { call } = item;
    const mayRun = !call.result && !call.started && !item.inCycle;
    // An approved call runs even if an earlier one was denied, so its approval still has to be checked.
    const isSkipped = halted && !call.approval?.granted;
    if (mayRun && isReady(item) && !(isSkipped && item.assessment.effect !== 'read')) {
      if (isQuestion(item)) await askQuestion(ctx, item, items);
      else if (isInDoubt(ctx, item)) await resolveInDoubt(ctx, item, items);
      else if (needsApproval(ctx, item)) {
        const following = items.slice(at + 1).filter((later) => isReady(later) && needsApproval(ctx, later)).length;
        if (!(await askApproval(ctx, item, undefined, following))) unanswered.push(item);
      }
    }
    halted ||= haltsChanges(ctx.resources, call, predictedStatus(item));
  }
  if (unanswered.length === 0) return;
  const { approvalTimeout } = ctx.settings;
  const expiresAt = approvalTimeout && ctx.services.now() + approvalTimeout * 1000;
  const calls = unanswered.map((item) => pendingCall(ctx, item));
  throw await checkpoint(ctx, approvalPause(calls, expiresAt), items);
}

/** The call's status, if that is known before it runs. A repeated call is refused, but doesn't halt the batch. */
function predictedStatus(item: PreparedCall): CallResult['status'] | undefined {
  const { result, approval } = item.call;
  if (result || item.inCycle) return result?.status;
  if (!isReady(item)) return 'invalid';
  return approval?.granted === false ? 'denied' : undefined;
}

/**
 * Whether the same call was interrupted earlier, with an unknown effect. Calls with a business key are left out,
 * because the key's claim tracks that across sessions.
 */
function isInDoubt({ state }: AgentContext, { call, tool, assessment }: ReadyCall): boolean {
  return (
    state.doubts.size > 0 &&
    assessment.effect === 'once' &&
    !tool.modelSettlesDoubt &&
    assessment.key === undefined &&
    state.doubts.has(callDigest(call))
  );
}

/** The same, for a tool such as `shell`, whose repeat needs no decision of its own. The user is only told. */
export function repeatsInterrupted({ state }: AgentContext, { call, tool }: ReadyCall): boolean {
  return (
    state.doubts.size > 0 && tool.modelSettlesDoubt === true && !call.started && state.doubts.has(callDigest(call))
  );
}

/** Asks the user whether to run a call that may already have taken effect. Pauses the run if nobody answers. */
export async function resolveInDoubt(
  ctx: ApprovalContext,
  item: ReadyCall,
  batch: readonly (ReadyCall | PreparedCall)[],
  holder?: string,
): Promise<void> {
  const { approval } = item.call;
  if ((approval?.inDoubt && approval.holder === holder) || (await askApproval(ctx, item, { holder }))) return;
  throw await checkpoint(ctx, { ...inDoubtPause([pendingCall(ctx, item)]), holder }, batch);
}

function needsApproval(ctx: ApprovalContext, { call, assessment }: ReadyCall): boolean {
  return !isAllowed(ctx.config.allow, call.tool, assessment) && !hasDecision(ctx, call);
}

/**
 * Whether the call runs in the sandbox. One that has started stays where it began, whatever rules a resume brings.
 * Agreeing to repeat an interrupted call is no approval to leave.
 */
export function runsInside(ctx: AgentContext, { call, assessment: { inside } }: ReadyCall): boolean {
  if (inside === 'always') return true;
  if (call.started) return call.started.inside === true;
  return inside !== undefined && !(call.approval?.granted && !call.approval.inDoubt && hasDecision(ctx, call));
}

/** Whether the user has decided on this call. An approval covers only the arguments that were shown, and can expire. */
function hasDecision({ settings, services }: AgentContext, call: Call): boolean {
  const { approvalTimeout = Number.POSITIVE_INFINITY } = settings;
  if (call.approval?.digest !== callDigest(call)) return false;
  return !call.approval.granted || services.now() <= call.approval.at + approvalTimeout * 1000;
}

/** Returns whether anyone answered. `doubt` is set for a call that may already have taken effect. */
async function askApproval(
  ctx: ApprovalContext,
  item: ReadyCall,
  doubt?: { holder: string | undefined },
  following = 0,
): Promise<boolean> {
  const { config, signal } = ctx;
  const { approve, neverAsks } = config;
  const id = approvalIdOf(ctx.path, item.call, doubt);
  const request = sanitize({ ...pendingCall(ctx, item), id, inDoubt: doubt !== undefined }, ctx.services.redactor);
  const answer = neverAsks
    ? { tell: NOBODY_TO_APPROVE }
    : approve &&
      (await promptUser(ctx, () => approve(request, signal, askerOf(ctx)), following).catch((error: unknown) => {
        signal.throwIfAborted();
        ctx.warn(`The approve callback failed, so the call waits for an answer: ${messageOf(error)}`);
      }));
  signal.throwIfAborted();
  const reason = typeof answer === 'object' ? answer?.tell : undefined;
  const granted = reason === undefined ? answer : false;
  if (typeof granted !== 'boolean') return false;
  const { call } = item;
  await ctx.journal.commit({
    type: 'approval_answered',
    call: call.id,
    digest: callDigest(call),
    granted,
    inDoubt: doubt && true,
    holder: doubt?.holder,
    reason,
  });
  return true;
}

async function askQuestion(
  ctx: ApprovalContext,
  item: ReadyCall & { input: QuestionInput },
  batch: readonly PreparedCall[],
): Promise<void> {
  const { config, signal, path } = ctx;
  const { ask, neverAsks } = config;
  if (neverAsks) return finishCall(ctx, item, { status: 'ok', text: NOBODY_TO_ANSWER });
  const { question: text, choices } = item.input;
  const question = { text, choices, agent: path };
  const answer =
    typeof ask === 'function' ? await promptUser(ctx, () => ask(question, signal, askerOf(ctx))) : undefined;
  signal.throwIfAborted();
  if (answer === undefined) throw await checkpoint(ctx, questionPause(pendingCall(ctx, item), text, choices), batch);
  await finishCall(ctx, item, answerOf(answer));
}

export function askerOf({ state, userContext }: ApprovalContext): Asker {
  return { session: state.lineage?.root ?? state.id, context: userContext };
}

function promptUser<T>({ scheduler, signal }: ApprovalContext, ask: () => Promise<T>, following = 0): Promise<T> {
  return untilAborted(scheduler.promptSerially(ask, signal, following), signal);
}

function pendingCall(ctx: ApprovalContext, item: ReadyCall): PendingCall {
  const { path, config, services } = ctx;
  const { call, tool, assessment } = item;
  const { summary, preview, leavesSandbox, hosts } = assessment;
  // Only the front ends have a settings file to save a rule in. A secret must not end up there.
  const mayBeSaved = config.launch && assessment.needsApproval && !isInDoubt(ctx, item);
  const always = mayBeSaved ? rulesFor(tool, sanitize(assessment, services.redactor)) : undefined;
  const marks = { leavesSandbox, hosts, always, ...(repeatsInterrupted(ctx, item) && { repeatsInterrupted: true }) };
  return { id: call.id, tool: call.tool, args: call.args, summary, preview, agent: path, ...marks };
}

/** Adds fingerprints of the files and tools that the waiting calls use, so that a resume can tell if they changed. */
async function checkpoint(
  { resources }: AgentContext,
  pause: Pause,
  batch: readonly (ReadyCall | PreparedCall)[],
): Promise<Suspension> {
  const waiting = batch.filter(isReady).filter(({ call }) => !call.result);
  const paths = waiting.flatMap(({ assessment }) => assessment.edits?.paths ?? []);
  return new Suspension({
    ...pause,
    files: paths.length > 0 ? await resources.target?.fingerprints(paths) : undefined,
    tools: Object.fromEntries(waiting.map(({ tool }) => [tool.name, fingerprintOf(tool)])),
  });
}
