// The status block: a message in which Belay tells the model the time, the rules, its repeated calls and its subagents'
// state. It is sent only when something changed, and then stays in the history like any other message.
import type { Event } from '../core/events.ts';
import { agentNameOf, childrenOf, type SessionTree } from '../core/session-tree.ts';
import { openRunOf, type RunState, runOf, type SessionState } from '../core/state.ts';
import { fingerprint } from '../util/hash.ts';
import { escapeMarkup } from '../util/prompt-tags.ts';
import { oneLine } from '../util/text.ts';
import { agentStatusOf, describeRun } from './agent-status.ts';
import { type Repeats, repeatedTools } from './repeated-calls.ts';

const ROWS = 10;
const RECENT_MS = 10 * 60_000;

interface StatusInput {
  nowMs: number;
  repeats: Repeats;
  /** Without one, subagents go unmentioned. */
  sessions: SessionTree | undefined;
  /** What the target says of itself, such as the state of its background processes. */
  target: string | undefined;
  /** The system prompt as it is sent, and as it would be if the conversation began now. */
  prompt: { sent: string; current: string };
  /** What is allowed, protected and checked: as the system prompt states it, if it does, and as it is now. */
  rules: { sent: string; current: string };
  /** A small model tends to answer the block instead of the task, so it gets none just for the start or the time. */
  isSmall: boolean;
}

/** The block to send before the next request, if one is needed. What a compaction removed is told again. */
export function statusDue(
  state: SessionState,
  { nowMs, repeats, sessions, target, prompt, rules, isSmall }: StatusInput,
): Event | undefined {
  const run = runOf(state);
  const blocks = state.turns.filter((turn) => turn.kind === 'input').flatMap(({ status }) => status ?? []);
  const last = blocks.at(-1);
  const lastOfRun = last?.run === run.number ? last : undefined;
  // The fingerprint of `text` if the model has yet to be told it. Text that the system prompt covers needs no telling,
  // unless an earlier block said otherwise.
  const untoldFingerprint = (
    what: 'instructions' | 'rules' | 'target',
    text: string,
    isWorthTelling: boolean,
  ): string | undefined => {
    const told = blocks.findLast((block) => block[what])?.[what];
    const now = told || isWorthTelling ? fingerprint(text) : undefined;
    return now === told ? undefined : now;
  };
  const newInstructions = untoldFingerprint('instructions', prompt.current, prompt.current !== prompt.sent);
  const newRules = untoldFingerprint('rules', rules.current, rules.current !== rules.sent);
  const newTarget = target && untoldFingerprint('target', target, true);
  const isUrgent = Boolean(newInstructions || newRules || newTarget);
  // This request may already have been sent, and a block can be merged into its last message, which must not change. So
  // only what changes the model's next move gets a block now; the rest waits a step.
  if (run.mayHaveAsked && (lastOfRun || isSmall) && !isUrgent) return undefined;

  const children = sessions && state.children.size > 0 ? childrenOf(sessions, state) : [];
  const subagentsFingerprint = children.length > 0 ? fingerprint(children.map(lifecycleOf).join()) : undefined;
  const repeated = repeatedTools(repeats);
  const hasNews =
    isUrgent ||
    subagentsFingerprint !== last?.subagents ||
    repeated.some(({ times, step }) => times === 2 && step > (lastOfRun?.steps ?? 0)) ||
    (!isSmall && (!lastOfRun || nowMs - lastOfRun.at >= RECENT_MS));
  if (!hasNews) return undefined;

  const lines = [`Now: ${localTime(nowMs)}. You are in run ${run.number}, step ${run.steps + 1}.`];
  if (repeated.length > 0) {
    const calls = repeated.map(({ tool, times }) => `${oneLine(tool, 64)} ×${times}`).join(', ');
    const rule = run.ownership.settings.loopGuard === false ? '' : ' A third time is refused: try something else.';
    lines.push(`Repeated: ${calls}, with the same result.${rule}`);
  }
  if (children.length > 0) lines.push(...subagents(children, run, nowMs));
  if (newTarget) lines.push(target);
  if (newRules) {
    lines.push(
      rules.current ? `The rules, from now on:\n${rules.current}` : 'The rules stated earlier no longer apply.',
    );
  }
  if (newInstructions) lines.push(describePromptChanges(prompt));
  const told = {
    run: run.number,
    steps: run.steps,
    subagents: subagentsFingerprint,
    target: newTarget,
    instructions: newInstructions,
    rules: newRules,
  };
  return { type: 'status_sent', text: lines.join('\n'), told };
}

/** Whether a reply is a status block and nothing else, whole or cut off. */
export function isOnlyStatus(text: string): boolean {
  return /^<belay-status>Now: [^<]*(<\/belay-status>)?$/.test(text);
}

/** Says how the instructions differ from the system prompt, a paragraph at a time. */
function describePromptChanges({ sent, current }: StatusInput['prompt']): string {
  const lacking = (text: string, other: string): string => {
    const paragraphs = new Set(other.split('\n\n'));
    return text
      .split('\n\n')
      .filter((paragraph) => !paragraphs.has(paragraph))
      .join('\n\n');
  };
  const [removed, added] = [lacking(sent, current), lacking(current, sent)];
  return [
    'Your instructions have changed. Disregard any earlier notice of that: the system prompt holds, except as said here.',
    removed && `These parts of it no longer hold:\n${removed}`,
    added && `These are new:\n${added}`,
  ]
    .filter(Boolean)
    .join('\n\n');
}

/** What a block is sent for: a subagent's start, pause or end, but not each of its steps. */
function lifecycleOf(child: SessionState): string {
  return `${child.id} ${child.runs.length} ${agentStatusOf(child)}`;
}

function subagents(children: SessionState[], own: RunState, nowMs: number): string[] {
  const since = Math.min(nowMs - RECENT_MS, own.lastStep?.at ?? nowMs);
  const endOf = (child: SessionState): RunState['end'] => child.runs.at(-1)?.end;
  const open = children.filter(openRunOf).sort((a, b) => runOf(a).startedAt - runOf(b).startedAt);
  const ended = children.filter(endOf).sort((a, b) => (endOf(b)?.at ?? 0) - (endOf(a)?.at ?? 0));
  const lost = ended.filter((child) => endOf(child)?.outcome === 'lost');
  const recent = ended.filter((child) => endOf(child)?.outcome !== 'lost' && (endOf(child)?.at ?? 0) >= since);
  const paused = open.filter((child) => agentStatusOf(child) === 'paused');
  const running = open.filter((child) => agentStatusOf(child) === 'running');

  const list = (title: string, rows: SessionState[]): string[] => [
    ...(rows.length > 0 ? [`${title}:`] : []),
    ...rows
      .slice(0, ROWS)
      .map((child) => `- ${escapeMarkup(`${agentNameOf(child)}: ${describeRun(runOf(child), nowMs)}`)}`),
    ...(rows.length > ROWS ? [`- and ${rows.length - ROWS} more`] : []),
  ];
  return [
    `Subagents: ${running.length} running, ${children.length - open.length} idle, ${paused.length} paused.`,
    ...list('Running', running),
    ...list('Paused until a person answers', paused),
    ...list('Finished lately', recent),
    ...list('Lost to a crash or a new run', lost),
  ];
}

/** As in 2027-01-05T10:00:00+01:00. */
function localTime(ms: number): string {
  const offsetMinutes = -new Date(ms).getTimezoneOffset();
  const offset = new Date(Math.abs(offsetMinutes) * 60_000).toISOString().slice(11, 16);
  return `${new Date(ms + offsetMinutes * 60_000).toISOString().slice(0, 19)}${offsetMinutes < 0 ? '-' : '+'}${offset}`;
}
