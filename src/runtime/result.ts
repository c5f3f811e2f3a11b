// Builds the result of a session's latest task. It reads only the journals, so a replay returns the same as the run.

import { isAbsolute, relative, sep } from 'node:path';
import { LIMITS } from '../core/limits.ts';
import type { Pause } from '../core/outcome.ts';
import type { RunResult } from '../core/run-events.ts';
import { type Schema, validateSchema } from '../core/schema.ts';
import { agentPathOf, deniedInTask, runsOfTask, totalsOf, treeStateOf, warningsOfTask } from '../core/session-tree.ts';
import { runOf } from '../core/state.ts';
import { pendingPause } from '../policy/pauses.ts';
import { changedPaths, changesToShow } from '../session/history.ts';
import { nestingOf, tryParseJson } from '../util/json.ts';
import type { OpenTree } from './tree.ts';

type TreeView = Pick<OpenTree, 'root' | 'sessions' | 'invocation'>;
type RunOutcome = Pick<RunResult, 'outcome' | 'reason' | 'message' | 'request' | 'output'>;

/** `override` gives an outcome that isn't in the journal: a resume that left the run paused, or a store that failed. */
export async function toRunResult(tree: TreeView, override?: RunOutcome): Promise<RunResult> {
  const { root, sessions } = tree;
  const run = runOf(root);
  const runs = runsOfTask(sessions, run.task);
  const ending = override ?? (await outcomeOf(tree));
  const changes = changesToShow(sessions, root, { run: run.task });
  const location = run.ownership.target?.location ?? '';
  return {
    type: 'result',
    session: root.id,
    ...ending,
    text: ending.outcome === 'completed' || ending.outcome === 'failed' ? (run.answer?.text ?? '') : '',
    ...totalsOf(runs),
    changed: changedPaths(changes)
      .map((path) => shownPath(location, path))
      .sort(),
    verified: ending.outcome === 'completed' && run.verified,
    warnings: warningsOfTask(sessions, run.task),
    denied: deniedInTask(sessions, run.task),
    dir: run.ownership.target?.location ?? null,
    at: Math.max(...[...sessions.values()].map(({ updatedAt }) => updatedAt)),
  };
}

export function pausedBy({ reason, request }: Pause, agent?: string): RunOutcome {
  const advice = reason === 'model_not_found' ? ' If its type names that model, resume with a fallback model.' : '';
  const message = agent && !request.calls ? `Subagent ${agent}: ${request.message}${advice}` : request.message;
  return { outcome: 'paused', reason, message, request };
}

async function outcomeOf({ root, sessions, invocation }: TreeView): Promise<RunOutcome> {
  const pending = pendingPause(sessions);
  if (pending) return pausedBy(pending.pause, pending.agents[0] && agentPathOf(sessions, pending.agents[0]));
  const { end, answer } = runOf(root);
  const state = treeStateOf(sessions, root);
  if (state === 'failed') return { outcome: 'failed', reason: end?.reason ?? 'lost', message: end?.message };
  if (state !== 'completed') {
    return { outcome: 'stopped', reason: 'interrupt', message: 'The run was stopped, and nothing is lost.' };
  }
  const read = invocation.config.output && (await readAnswer(invocation.config.output, answer?.text ?? ''));
  return { outcome: 'completed', reason: null, ...(read && 'value' in read && { output: read.value }) };
}

export function shownPath(location: string, path: string): string {
  return isAbsolute(path) ? relative(location, path).replaceAll(sep, '/') : path;
}

/** Parses a final answer and validates it. Models often wrap JSON in a code fence, so that is accepted too. */
export async function readAnswer(schema: Schema, text: string): Promise<{ value: unknown } | { problems: string }> {
  if (nestingOf(text) > LIMITS.jsonNesting) return { problems: `it nests deeper than ${LIMITS.jsonNesting} levels` };
  const fenced = text.slice(text.indexOf('```') + 3, text.lastIndexOf('```')).replace(/^json/i, '');
  const json = [text, ...(text.includes('```') ? [fenced] : [])].map(tryParseJson).find((value) => value !== undefined);
  return json === undefined ? { problems: "it isn't JSON" } : validateSchema(schema, json);
}
