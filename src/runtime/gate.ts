// The stop gate: what a final answer must pass before the run completes or a parent hears of it.
import type { Event, Verdict } from '../core/events.ts';
import type { Pause } from '../core/outcome.ts';
import { count } from '../core/text.ts';
import type { Agent } from './agent.ts';
import { readAnswer } from './answer.ts';
import { passesOldChecks } from './changed-checks.ts';
import { endRun } from './ending.ts';
import { consult } from './hooks.ts';
import { changesAnsweredFor, recordStrays } from './liability.ts';
import { failureOf, runVerifier, type Verifier } from './verifier.ts';

const DEFAULT_BLOCKS_IN_ROW = 8;
const BLOCKS_IN_RUN = 25;
const DEFAULT_VERIFY_SECONDS = 1800;
const ERRORS_LISTED = 20;

/**
 * Undefined where the check doesn't apply. `hopeless` where no work of the model's could make it pass. With a `pause`,
 * the model is sent back only once, and then a person decides.
 */
type Check = (agent: Agent, answer: string) => Promise<(Verdict & { hopeless?: true; pause?: Pause }) | undefined>;

export async function checkAnswer(agent: Agent, answer: string): Promise<void> {
  const { blocks } = agent.run;
  const { stopBlockCap = DEFAULT_BLOCKS_IN_ROW } = agent.tree.settings;
  const maySendBack = blocks.inRow < stopBlockCap && blocks.total < BLOCKS_IN_RUN;
  const verdicts: Verdict[] = [];
  for (const check of [
    fitsSchema,
    brokeNothing,
    verifies,
    brokeNothingMeanwhile,
    verifiesWithOldChecks,
    ...(maySendBack ? [hooksAgree] : []),
  ]) {
    const checked = await check(agent, answer);
    if (!checked) continue;
    const { hopeless, pause, ...verdict } = checked;
    const { by, passed, reason = '' } = verdict;
    verdicts.push(verdict);
    if (passed) continue;

    if (maySendBack && !hopeless && !(pause && agent.run.checks?.sentBack)) {
      const event: Event = { type: 'answer_checked', verdicts, sendBack: `You can't finish yet. ${reason}` };
      await agent.journal.commit(event);
      return agent.announce(event);
    }
    if (pause) {
      return agent.journal.commit([
        { type: 'answer_checked', verdicts },
        { type: 'run_suspended', pause },
      ]);
    }
    const sentBack = blocks.total > 0 ? `The model was sent back ${count(blocks.total, 'time')}. ` : '';
    return endRun(agent, { outcome: 'failed', reason: by, message: sentBack + reason }, [
      { type: 'answer_checked', verdicts },
    ]);
  }
  if (!maySendBack && agent.blueprint.hooks.stop?.length) {
    agent.warn('The stop hooks were not asked about this answer: the model had been sent back as often as allowed.');
  }
  await endRun(agent, { outcome: 'completed' }, verdicts.length > 0 ? [{ type: 'answer_checked', verdicts }] : []);
  if (!agent.state.lineage) await agent.kit.target?.endWatches?.();
}

const fitsSchema: Check = async ({ blueprint: { output }, state }, answer) => {
  if (!output || state.lineage) return undefined;
  const read = await readAnswer(output, answer);
  if ('value' in read) return { by: 'schema', passed: true };
  return {
    by: 'schema',
    passed: false,
    reason: `The answer must be JSON alone that fits the schema, and ${read.problems}.`,
  };
};

const brokeNothing: Check = async (agent) => {
  await recordStrays(agent);
  const changes = changesAnsweredFor(agent);
  if (!agent.kit.target || changes.length === 0) return undefined;
  const damage = await agent.kit.target.regressions(changes);
  if (damage.length === 0) return { by: 'regression', passed: true };
  const lines = damage
    .slice(0, ERRORS_LISTED)
    .map(({ path, line, message }) => `${path}${line ? `:${line}` : ''}: ${message}`);
  const reason = `The run leaves ${count(damage.length, 'new critical error')}:\n${lines.join('\n')}`;
  return { by: 'regression', passed: false, reason };
};

/** `verify` may change things, and a background process may bide its time until then. */
const brokeNothingMeanwhile: Check = async (agent, answer) => {
  if (agent.tree.settings.verify === undefined) return undefined;
  const checkChanged = agent.run.changes.at(-1)?.changes.some(({ duringCheck }) => duringCheck);
  if (!checkChanged && !(await recordStrays(agent))) return undefined;
  const verdict = await brokeNothing(agent, answer);
  return verdict?.passed ? undefined : verdict;
};

function verifierOf({ tree, state }: Agent, answer: string): Verifier | undefined {
  const { verify: line, verifyTimeout = DEFAULT_VERIFY_SECONDS } = tree.settings;
  return line === undefined || state.lineage ? undefined : { line, stdin: answer, timeoutMs: verifyTimeout * 1000 };
}

const verifies: Check = async (agent, answer) => {
  const verifier = verifierOf(agent, answer);
  if (!verifier) return undefined;
  const result = await runVerifier(agent, verifier);
  const failure = failureOf(verifier, result);
  if (!failure) return { by: 'verify', passed: true };
  const reason = `The check \`${verifier.line}\` ${failure}`;
  return { by: 'verify', passed: false, reason, ...(result.ended === 'unstartable' && { hopeless: true }) };
};

const verifiesWithOldChecks: Check = async (agent, answer) => {
  const verifier = verifierOf(agent, answer);
  if (!verifier || agent.tree.settings.allowCheckChanges) return undefined;
  const verdict = await passesOldChecks(agent, verifier);
  return (verdict?.passed && (await brokeNothingMeanwhile(agent, answer))) || verdict;
};

const hooksAgree: Check = async (agent, answer) => {
  const verdict = await consult(agent, agent.blueprint.hooks.stop, { answer, blocks: agent.run.blocks.inRow });
  return verdict && { by: 'hook', ...verdict };
};
