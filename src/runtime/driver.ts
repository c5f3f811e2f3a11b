// The loop. It does what the journal says comes next, so a fresh run and a resumed one are the same thing.
import { setImmediate } from 'node:timers/promises';
import { BelayError, Unavailable } from '../core/errors.ts';
import { CASCADE } from '../core/family.ts';
import type { Pause } from '../core/outcome.ts';
import { decide } from '../policy/decide.ts';
import { deadlinePassed, OWN_LIMITS } from '../policy/limits.ts';
import { forFailure } from '../policy/pauses.ts';
import { Stop, Suspension } from './abort.ts';
import type { Agent } from './agent.ts';
import { runBatch } from './batch/batch.ts';
import { endProcesses, endRun, suspend, warnOfLeftovers } from './ending.ts';
import { revertRejectedChecks } from './changed-checks.ts';
import { checkAnswer } from './gate.ts';
import { callModel } from './model/step.ts';
import { failureOf, giveUp, recover } from './recover.ts';
import { recordCheck } from './verifier.ts';

/** Returns when the run has ended, is suspended, or waits for its subagents. Throws only if it can't say so. */
export async function drive(agent: Agent): Promise<void> {
  try {
    while (await move(agent)) {
      // Let timers and signals in, even where the model and the tools never wait.
      await setImmediate();
    }
  } catch (error) {
    if (error instanceof BelayError) throw error;
    if (error instanceof Suspension) await suspend(agent, error.pause);
    else if (agent.signal.reason instanceof Stop) await obey(agent, agent.signal.reason);
    else if (error instanceof Unavailable) await suspend(agent, forFailure('target_unavailable', error.message));
    else await giveUp(agent, await recover(agent, failureOf(agent, error, { source: 'system' })));
  }
  await warnOfLeftovers(agent);
}

/** Makes one move, and says whether there may be another. */
async function move(agent: Agent): Promise<boolean> {
  if (agent.crew.mayMove && !(await agent.crew.mayMove(agent))) return false;
  if (!agent.run.end) agent.signal.throwIfAborted();
  await recordCheck(agent, agent.signal);
  await revertRejectedChecks(agent);
  const next = decide(agent.tree.family, agent.state);
  switch (next.kind) {
    case 'call_model':
      await agent.journal.bookmark();
      await callModel(agent);
      return true;
    case 'run_tools':
      await runBatch(agent, next.batch);
      return true;
    case 'verify':
      await checkAnswer(agent, next.answer);
      return true;
    case 'give_up':
      await endRun(agent, { outcome: 'failed', reason: 'gave_up', message: `The model gave up: ${next.reason}` });
      return true;
    case 'receive':
      await agent.journal.record(next.messages.map((message) => ({ type: 'message_received', message })));
      return true;
    case 'hit_limit':
      await stopAtLimit(agent, next.pause);
      return false;
    case 'await_children':
    case 'await_input':
    case 'replay':
      return false;
  }
}

function stopAtLimit(agent: Agent, pause: Pause): Promise<void> {
  if (!agent.state.lineage || !OWN_LIMITS.includes(pause.reason)) return suspend(agent, pause);
  return endRun(agent, { outcome: 'failed', reason: pause.reason, message: pause.request.message });
}

async function obey(agent: Agent, { by, message }: Stop): Promise<void> {
  await endProcesses(agent);
  if (by === 'handover') return;
  if (by === 'user') await suspend(agent, undefined);
  else if (by === 'deadline') await suspend(agent, deadlinePassed(agent.tree.settings.deadline ?? 0));
  else await endRun(agent, { outcome: 'stopped', reason: by === 'cascade' ? CASCADE : 'agent_stop', message });
}
