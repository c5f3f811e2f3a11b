// Gets a person's word on every call that needs one before any of the batch runs, so a pause leaves nothing half done.
import { type Call, digestOf } from '../../core/calls.ts';
import type { CallResult } from '../../core/events.ts';
import type { Pause, PendingCall } from '../../core/outcome.ts';
import { sanitize } from '../../core/redaction.ts';
import { forApproval, forDoubt, forQuestion } from '../../policy/pauses.ts';
import { approvalIdOf } from '../../policy/pending.ts';
import { isAllowed } from '../../policy/permissions.ts';
import { Suspension, untilAborted } from '../abort.ts';
import type { Agent } from '../agent.ts';
import { answerOf, isQuestion, type QuestionInput } from '../builtin/ask-user.ts';
import { fingerprintOf } from '../capture.ts';
import { haltsChanges, isReady, type Prepared, type Ready } from './prepare.ts';
import { finish } from './results.ts';

export async function clearBatch(agent: Agent, items: readonly Prepared[]): Promise<void> {
  const unanswered: Ready[] = [];
  let halted = false;
  for (const item of items) {
    const { call } = item;
    const mayRun = !call.result && !call.started && !item.inCycle;
    // An approved call may run although an earlier one was denied, so its approval must still hold.
    const isSkipped = halted && !call.approval?.granted;
    if (mayRun && isReady(item) && !(isSkipped && item.assessment.effect !== 'read')) {
      if (isQuestion(item)) await askQuestion(agent, item, items);
      else if (isInDoubt(agent, item)) await settleDoubt(agent, item, items);
      else if (needsApproval(agent, item) && !(await askApproval(agent, item))) unanswered.push(item);
    }
    halted ||= haltsChanges(agent.kit, call, foreseenStatus(item));
  }
  if (unanswered.length === 0) return;
  const { approvalTimeout } = agent.tree.settings;
  const expiresAt = approvalTimeout && agent.world.now() + approvalTimeout * 1000;
  const calls = unanswered.map((item) => pendingCall(agent, item));
  throw await checkpoint(agent, forApproval(calls, expiresAt), items);
}

/** How the call ends, where that is known before it runs. One in a cycle is refused, which halts nothing. */
function foreseenStatus(item: Prepared): CallResult['status'] | undefined {
  const { result, approval } = item.call;
  if (result || item.inCycle) return result?.status;
  if (!isReady(item)) return 'invalid';
  return approval?.granted === false ? 'denied' : undefined;
}

/** A business key has a ledger of its own, which knows of every session's doubts. */
function isInDoubt({ state }: Agent, { call, tool, assessment }: Ready): boolean {
  return (
    state.doubts.size > 0 && !tool.modelSettlesDoubt && assessment.key === undefined && state.doubts.has(digestOf(call))
  );
}

/** Returns once a person has said whether a call may run although it may have taken effect before. */
export async function settleDoubt(
  agent: Agent,
  item: Ready,
  batch: readonly (Ready | Prepared)[],
  holder?: string,
): Promise<void> {
  const { approval } = item.call;
  if ((approval?.inDoubt && approval.holder === holder) || (await askApproval(agent, item, { holder }))) return;
  throw await checkpoint(agent, { ...forDoubt([pendingCall(agent, item)]), holder }, batch);
}

function needsApproval(agent: Agent, { call, assessment }: Ready): boolean {
  return !isAllowed(agent.blueprint.allow, call.tool, assessment) && !hasWord(agent, call);
}

/** A yes holds for exactly the arguments that were shown, and not for ever. */
function hasWord({ tree, world }: Agent, call: Call): boolean {
  const { approvalTimeout = Number.POSITIVE_INFINITY } = tree.settings;
  if (call.approval?.digest !== digestOf(call)) return false;
  return !call.approval.granted || world.now() <= call.approval.at + approvalTimeout * 1000;
}

/** False where nobody answered. `doubt` is set for a call that may have taken effect before. */
async function askApproval(agent: Agent, item: Ready, doubt?: { holder: string | undefined }): Promise<boolean> {
  const { blueprint, signal } = agent;
  const { approve } = blueprint;
  if (!approve) return false;
  const id = approvalIdOf(agent.path, item.call, doubt);
  const request = sanitize({ ...pendingCall(agent, item), id, inDoubt: doubt !== undefined }, agent.world.redactor);
  const granted = await putToPerson(agent, () => approve(request, signal));
  signal.throwIfAborted();
  if (typeof granted !== 'boolean') return false;
  const { call } = item;
  await agent.journal.commit({
    type: 'approval_answered',
    call: call.id,
    digest: digestOf(call),
    granted,
    inDoubt: doubt && true,
    holder: doubt?.holder,
  });
  return true;
}

async function askQuestion(
  agent: Agent,
  item: Ready & { input: QuestionInput },
  batch: readonly Prepared[],
): Promise<void> {
  const { blueprint, signal, path } = agent;
  const { ask } = blueprint;
  const { question: text, choices } = item.input;
  const question = { text, choices, agent: path };
  const answer = typeof ask === 'function' ? await putToPerson(agent, () => ask(question, signal)) : undefined;
  signal.throwIfAborted();
  if (answer === undefined) throw await checkpoint(agent, forQuestion(pendingCall(agent, item), text, choices), batch);
  await finish(agent, item, answerOf(answer));
}

function putToPerson<T>({ crew, signal }: Agent, ask: () => Promise<T>): Promise<T> {
  return untilAborted(crew.inTurn(ask, signal), signal);
}

function pendingCall({ path }: Agent, { call, assessment: { summary, preview } }: Ready): PendingCall {
  return { id: call.id, tool: call.tool, args: call.args, summary, preview, agent: path };
}

/** Notes what the rest of the batch takes for granted, to be checked before the pause is consumed. */
async function checkpoint({ kit }: Agent, pause: Pause, batch: readonly (Ready | Prepared)[]): Promise<Suspension> {
  const waiting = batch.filter(isReady).filter(({ call }) => !call.result);
  const paths = waiting.flatMap(({ assessment }) => assessment.edits?.paths ?? []);
  return new Suspension({
    ...pause,
    files: paths.length > 0 ? await kit.target?.fingerprints(paths) : undefined,
    tools: Object.fromEntries(waiting.map(({ tool }) => [tool.name, fingerprintOf(tool)])),
  });
}
