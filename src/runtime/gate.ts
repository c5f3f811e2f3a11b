// The stop gate: what a final answer must pass before the run completes or a parent hears of it.
import type { Event, Verdict } from '../core/events.ts';
import { count } from '../core/text.ts';
import type { Agent } from './agent.ts';
import { readAnswer } from './answer.ts';
import { endRun } from './ending.ts';
import { consult } from './hooks.ts';
import { changesAnsweredFor, recordStrays } from './liability.ts';
import { runVerifier } from './verifier.ts';

const DEFAULT_BLOCKS_IN_ROW = 8;
const BLOCKS_IN_RUN = 25;
const DEFAULT_VERIFY_SECONDS = 1800;
const ERRORS_LISTED = 20;

/** Undefined where the check doesn't apply. `hopeless` where no work of the model's could make it pass. */
type Check = (agent: Agent, answer: string) => Promise<(Verdict & { hopeless?: true }) | undefined>;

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
    ...(maySendBack ? [hooksAgree] : []),
  ]) {
    const checked = await check(agent, answer);
    if (!checked) continue;
    const { hopeless, ...verdict } = checked;
    const { by, passed, reason = '' } = verdict;
    verdicts.push(verdict);
    if (passed) continue;

    if (maySendBack && !hopeless) {
      const event: Event = { type: 'answer_checked', verdicts, sendBack: `You can't finish yet. ${reason}` };
      await agent.journal.commit(event);
      return agent.announce(event);
    }
    const sentBack = blocks.total > 0 ? `The model was sent back ${count(blocks.total, 'time')}. ` : '';
    return endRun(agent, { outcome: 'failed', reason: by, message: sentBack + reason }, [
      { type: 'answer_checked', verdicts },
    ]);
  }
  await endRun(agent, { outcome: 'completed' }, verdicts.length > 0 ? [{ type: 'answer_checked', verdicts }] : []);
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

const verifies: Check = async (agent, answer) => {
  const { verify: line, verifyTimeout = DEFAULT_VERIFY_SECONDS } = agent.tree.settings;
  if (line === undefined || agent.state.lineage) return undefined;
  const result = await runVerifier(agent, { line, stdin: answer, timeoutMs: verifyTimeout * 1000 });
  if (result?.exitCode === 0) return { by: 'verify', passed: true };
  if (!result || result.ended === 'unstartable') {
    return {
      by: 'verify',
      passed: false,
      hopeless: true,
      reason: `The check \`${line}\` can't be run: ${result?.output}`,
    };
  }
  const how =
    result.ended === 'timed_out' ? `timed out after ${verifyTimeout} s` : `failed with exit code ${result.exitCode}`;
  return { by: 'verify', passed: false, reason: `The check \`${line}\` ${how}.\n${result.output}`.trimEnd() };
};

const hooksAgree: Check = async (agent, answer) => {
  const verdict = await consult(agent, agent.blueprint.hooks.stop, { answer, blocks: agent.run.blocks.inRow });
  return verdict && { by: 'hook', ...verdict };
};
