// What an outside agent is sent. It keeps its own history, so a prompt holds only what has come since its last answer.

import type { Call } from '../../core/calls.ts';
import { textOf } from '../../core/messages.ts';
import type { OutsideSession, PromptPart } from '../../core/ports/outside-agent.ts';
import type { BatchState, InputTurn, Turn } from '../../core/state.ts';
import { neutralizeBelayTags, wrapInTag } from '../../util/prompt-tags.ts';
import { oneLine, truncateMiddle } from '../../util/text.ts';
import type { ModelStepContext } from '../context.ts';
import { describeRules } from '../model/rules.ts';

const RECAP_CHARS = 40_000;
const CALLS_LISTED = 20;
const APPROVED_CHARS = 20_000;

export async function buildPrompt(ctx: ModelStepContext, session: OutsideSession): Promise<PromptPart[]> {
  const { state, run, resources, services } = ctx;
  const promptedAt = state.outside?.session === session.id ? state.outside.promptedAt : undefined;
  const answeredAt = state.turns.findLast(({ kind }) => kind === 'step')?.seq ?? 0;
  // This task's messages are repeated until they are answered, since an agent that was cut off may not have saved them.
  const isDue = (turn: Turn): turn is InputTurn =>
    turn.kind === 'input' &&
    !turn.status &&
    turn.seq > answeredAt &&
    (turn.seq > (promptedAt ?? 0) || (turn.task === run.task && !turn.message.text.startsWith(CUT_OFF)));

  const parts: PromptPart[] = [];
  const recap = promptedAt === undefined && recapOf(state.summary, state.turns, answeredAt);
  if (recap) parts.push({ text: wrapInTag('belay-summary', {}, recap) });
  for (const { from, text, images = [] } of state.turns.filter(isDue).map(({ message }) => message)) {
    parts.push({ text: from.kind === 'user' ? neutralizeBelayTags(text) : wrapInTag('belay-notice', {}, text) });
    for (const { mediaType, blob } of images) {
      const bytes = session.seesImages && (await services.store.blobs.get(blob));
      if (bytes) parts.push({ mediaType, bytes });
      else
        ctx.warn(
          session.seesImages ? 'A stored image is missing.' : "The agent can't see images, so they are left out.",
        );
    }
  }
  // Belay's rules for approvals and commands are about its own tools.
  const config = { allow: ['*'], deny: [], neverAsks: ctx.config.neverAsks };
  const rules = describeRules({ config, resources: { ...resources, tools: new Map() }, settings: ctx.settings, state });
  if (rules && (run.steps === 0 || recap)) parts.push({ text: wrapInTag('belay-rules', {}, rules) });
  // Agents join the parts with nothing in between.
  return parts.map((part, n) => ('text' in part && n > 0 ? { text: `\n\n${part.text}` } : part));
}

/** For a session that hasn't seen the conversation: after a rewind, a change of agent, or a load that failed. */
function recapOf(summary: string | undefined, turns: readonly Turn[], untilSeq: number): string {
  const said = turns
    .filter(({ seq }) => seq <= untilSeq)
    .flatMap((turn) => {
      if (turn.kind === 'step') return textOf(turn.parts).trim() ? `Assistant: ${textOf(turn.parts)}` : [];
      return turn.status ? [] : `${turn.message.from.kind === 'user' ? 'User' : 'Notice'}: ${turn.message.text}`;
    });
  const recap = [summary ?? [], ...said].flat().join('\n\n');
  return recap && `The conversation so far, without its tool calls:\n\n${truncateMiddle(recap, RECAP_CHARS)}`;
}

const CUT_OFF = 'Your last turn was cut off';

/** Tells the agent what became of a turn that it never finished. */
export function cutOffNotice({ calls }: BatchState): string {
  const list = (heading: string, isListed: (call: Call) => unknown, describe = briefly): string[] => {
    const rows = calls.filter(isListed).map((call) => `- ${call.tool}: ${describe(call)}`);
    return rows.length > 0 ? [heading, ...rows.slice(-CALLS_LISTED)] : [];
  };
  return [
    `${CUT_OFF}, and its processes were ended. The request is repeated above, ` +
      "in case you hadn't saved it. Check what is done, and go on from there.",
    ...list('These calls had finished:', ({ result }) => result?.status === 'ok' || result?.status === 'error'),
    ...list(
      'These were interrupted, and may have done all, some or none of their work. Check before you repeat one:',
      ({ result }) => result?.status === 'interrupted',
    ),
    ...list(
      'These have not run. The user has now approved them, so make them again, unchanged:',
      isUnusedApproval,
      inFull,
    ),
    ...list(
      "The user denied these. Don't ask for them again in another form:",
      (call) => call.result?.status === 'denied',
    ),
  ].join('\n');
}

const briefly = ({ summary = '' }: Call): string => oneLine(summary, 300);

/** An agent that is ended while it asks may not have saved the call, and has to repeat it exactly. */
const inFull = (call: Call): string =>
  `${briefly(call)}\n  ${truncateMiddle(JSON.stringify(call.args), APPROVED_CHARS)}`;

function isUnusedApproval({ approval, started }: Call): boolean {
  return approval?.granted === true && !started;
}
