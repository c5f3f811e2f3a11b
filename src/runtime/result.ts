// Builds a run's result from its session's state.

import { isAbsolute, relative, sep } from 'node:path';
import { LIMITS } from '../core/limits.ts';
import type { Pause } from '../core/outcome.ts';
import type { RunResult } from '../core/run-events.ts';
import { type Schema, validateSchema } from '../core/schema.ts';
import { agentPathOf, deniedInTask, runsOfTask, totalsOf, treeStateOf, warningsOfTask } from '../core/session-tree.ts';
import { runOf } from '../core/state.ts';
import { pendingPause } from '../policy/pauses.ts';
import { changesToShow } from '../session/history.ts';
import { nestingOf, tryParseJson } from '../util/json.ts';
import type { OpenTree } from './tree.ts';

// How a tree's latest task ended. It is read from the journals alone, so a replay gives the same as the run did.

type Told = Pick<OpenTree, 'root' | 'sessions' | 'invocation'>;
type Verdict = Pick<RunResult, 'outcome' | 'reason' | 'message' | 'request' | 'output'>;

/** `override` stands in where the journal doesn't say it: a resume that was held back, or a store that failed. */
export async function toRunResult(tree: Told, override?: Verdict): Promise<RunResult> {
  const { root, sessions } = tree;
  const run = runOf(root);
  const runs = runsOfTask(sessions, run.task);
  const verdict = override ?? (await verdictOf(tree));
  const changed = new Set(changesToShow(sessions, root).map(({ path }) => path));
  const location = run.ownership.target?.location ?? '';
  return {
    type: 'result',
    session: root.id,
    ...verdict,
    text: verdict.outcome === 'completed' || verdict.outcome === 'failed' ? (run.answer?.text ?? '') : '',
    ...totalsOf(runs),
    changed: [...changed].map((path) => shownPath(location, path)).sort(),
    verified: verdict.outcome === 'completed' && run.verified,
    warnings: warningsOfTask(sessions, run.task),
    denied: deniedInTask(sessions, run.task),
    dir: run.ownership.target?.location ?? null,
  };
}

export function pausedBy({ reason, request }: Pause, agent?: string): Verdict {
  const advice = reason === 'model_not_found' ? ' If its type names that model, resume with a fallback model.' : '';
  const message = agent && !request.calls ? `Subagent ${agent}: ${request.message}${advice}` : request.message;
  return { outcome: 'paused', reason, message, request };
}

async function verdictOf({ root, sessions, invocation }: Told): Promise<Verdict> {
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

/** Reads a final answer by its schema. Models like to put JSON in a code fence, so one is looked for. */
export async function readAnswer(schema: Schema, text: string): Promise<{ value: unknown } | { problems: string }> {
  if (nestingOf(text) > LIMITS.jsonNesting) return { problems: `it nests deeper than ${LIMITS.jsonNesting} levels` };
  const fenced = text.slice(text.indexOf('```') + 3, text.lastIndexOf('```')).replace(/^json/i, '');
  const json = [text, ...(text.includes('```') ? [fenced] : [])].map(tryParseJson).find((value) => value !== undefined);
  return json === undefined ? { problems: "it isn't JSON" } : validateSchema(schema, json);
}
