// `inspect` must predict what `resume` then does, which is inferred from the first entry that each agent writes.

import { isDeepStrictEqual } from 'node:util';
import type { Entry } from '../../../src/core/events.ts';
import type { Inspection, NextAction, RunResult } from '../../../src/core/run-events.ts';
import type { Process } from '../process.ts';
import type { Universe } from '../universe.ts';

/** The next process must find the state and request that the last one reported, as the user's decision goes to that. */
export function checkReportedState(universe: Universe, last: RunResult, found: Inspection | undefined): void {
  const asked = ({ request }: Pick<RunResult, 'request'>, message = request?.message): string =>
    JSON.stringify([request?.calls?.map(({ agent, id }) => [agent, id]), message]);
  const hasExpired = universe.clock.now() > (last.request?.expiresAt ?? Infinity);
  const said = asked(last, hasExpired ? 'The approval has expired, so these calls can no longer run.' : undefined);
  const seen = asked(found ?? {});
  universe.check(last.outcome === found?.state, `A run ended as ${last.outcome}, and is found ${found?.state}.`);
  universe.check(said === seen, `A run asked ${said}, and is found asking ${seen}.`);
}

/** `result` is undefined if the process crashed first. `last` is the result of the previous process. */
export function checkPreview(
  { universe, appends, hasPrompted }: Process,
  { next: { action } }: Inspection,
  result: RunResult | undefined,
  last: RunResult | undefined,
): void {
  const check = (holds: unknown, instead: string): void =>
    universe.check(holds, `inspect predicted ${action}, and resume ${instead}.`);
  universe.count(`preview ${action}`);
  check(action !== 'refuse', 'had no cause to refuse');
  if (action === 'replay') {
    check(appends.length === 0, 'wrote to the journal');
    check(!result || !last || isDeepStrictEqual(result, last), 'gave another result than the run had');
    return;
  }

  const firstMoves = new Map<string, Move>();
  for (const { session, entries } of appends) {
    const [entry] = entries;
    // An answer to some of a pause's calls is written with no resume before it, and the pause goes on.
    if (entry?.type === 'approval_answered' && appends.find((each) => each.session === session)?.entries === entries)
      firstMoves.set(session, 'await_input');
    // Messages from the inbox are taken before any action.
    if (entry?.type === 'message_received' && entry.message.from.kind === 'user' && entry.message.delivers) continue;
    if (entry && entry.type !== 'run_resumed' && entry.type !== 'warned' && !firstMoves.has(session))
      firstMoves.set(session, moveOf(entry));
  }
  const moves = [...firstMoves.values()];
  // A stop or a crash may come before the first move, or in a tree before that of the agent that was meant.
  const diedEarly = !result && (moves.length === 0 || universe.scenario.hasSubagents);
  if (diedEarly || moves.includes('stop')) return;
  if (action !== 'await_input') check(moves.includes(action), `began with ${moves.join(', ') || 'nothing'}`);
  else if (!hasPrompted) {
    check(!moves.some((move) => move !== 'await_input'), `began with ${moves.join(', ')}`);
    check(!result || result.outcome === 'paused', `ended as ${result?.outcome}`);
  }
}

type Move = NextAction | 'stop';

function moveOf(entry: Entry): Move {
  switch (entry.type) {
    case 'session_started':
    case 'run_started':
    case 'message_received':
    case 'model_nudged':
    case 'status_sent':
    case 'model_replied':
    case 'context_compacted':
      return 'call_model';
    case 'recovery_decided':
      return entry.failure.source === 'tool' ? 'run_tools' : 'call_model';
    case 'strays_found':
    case 'check_started':
    case 'answer_checked':
      return 'verify';
    case 'run_ended':
      // A subagent at a limit ends at once, and its report goes to its parent's model.
      return entry.outcome === 'completed' ? 'verify' : entry.outcome === 'failed' ? 'call_model' : 'stop';
    case 'run_suspended':
      if (!entry.pause || entry.pause.reason === 'deadline') return 'stop';
      return entry.pause.request.calls || entry.pause.reason === 'target_unavailable' ? 'run_tools' : 'await_input';
    default:
      return 'run_tools';
  }
}
