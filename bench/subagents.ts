// What many subagents cost: 32 alive at once, and 600 in the parent's status block. npx tsx bench/subagents.ts
import assert from 'node:assert/strict';
import { join } from 'node:path';
import type { LanguageModelV3CallOptions } from '@ai-sdk/provider';
import { createAgent, workspace } from '../src/index.ts';
import type { ScriptedReply } from '../src/testing/index.ts';
import { folderOf, judge, median, modelOf, peakMB, read, scratch } from './library-rig.ts';

const LIVE = 32;
const READS_EACH = 100;
const CHILDREN = 600;
const AT_ONCE = 30;
const ROUNDS = 51;

const options = {
  target: workspace({ dir: folderOf(READS_EACH) }),
  subagents: true,
  maxSteps: 10_000,
  home: join(scratch, 'home'),
};

const isChild = ({ prompt }: LanguageModelV3CallOptions) => String(prompt[0]?.content).includes('You are the subagent');
const stepsIn = ({ prompt }: LanguageModelV3CallOptions) => prompt.filter(({ role }) => role === 'assistant').length;
const statusOf = ({ prompt }: LanguageModelV3CallOptions) =>
  JSON.stringify(
    prompt.findLast(({ role, content }) => role === 'user' && JSON.stringify(content).includes('<belay-status>')),
  );
const spawn = (from: number, children: number): ScriptedReply => ({
  calls: Array.from({ length: children }, (_, n) => ({ tool: 'agent', args: { name: `c${from + n}`, prompt: 'Go.' } })),
});

/** No child answers until all have read their files, so all are alive at their largest. */
async function liveChildren(): Promise<void> {
  const waiting: (() => void)[] = [];
  const model = modelOf(async (request) => {
    const steps = stepsIn(request);
    if (!isChild(request)) return steps === 0 ? spawn(0, LIVE) : 'Noted.';
    if (steps < READS_EACH) return read(steps);
    await new Promise<void>((release) => {
      if (waiting.push(release) === LIVE) for (const each of waiting) each();
    });
    return 'All are read.';
  });
  const { outcome } = await createAgent({ ...options, model }).run('Delegate.').result;
  assert.deepEqual([outcome, waiting.length], ['completed', LIVE]);
  judge(`Peak resident memory with ${LIVE} live children, of ${READS_EACH} steps each`, peakMB(), 300, 'MB');
}

/** A whole step of the parent is timed, from one request to the next. The status block is only a part of that. */
async function viewOfMany(): Promise<void> {
  const askedAt: number[] = [];
  let spawned = 0;
  const model = modelOf((request) => {
    if (isChild(request)) return 'Done.';
    if (spawned > 0 && !statusOf(request).includes(`0 running, ${spawned} idle`)) return 'Waiting.';
    if (spawned < CHILDREN) {
      spawned += AT_ONCE;
      return spawn(spawned - AT_ONCE, AT_ONCE);
    }
    return askedAt.push(performance.now()) <= ROUNDS ? read(askedAt.length) : 'All have reported.';
  });
  const { outcome } = await createAgent({ ...options, model }).run('Delegate.').result;
  assert.deepEqual([outcome, askedAt.length], ['completed', ROUNDS + 1]);
  const stepMs = median(askedAt.slice(1).map((at, n) => at - (askedAt[n] ?? Number.NaN)));
  judge(`A step with ${CHILDREN} children in view, median of ${ROUNDS}`, stepMs, 10, 'ms');
}

await liveChildren();
await viewOfMany();
