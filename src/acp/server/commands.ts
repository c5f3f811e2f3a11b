// The slash commands that Belay itself answers in an editor.

import type { AvailableCommand, StopReason } from '@agentclientprotocol/sdk';
import { diffRun, nameOfPath, undoRun } from '../../app/changes.ts';
import { compactSession } from '../../app/context.ts';
import { buildAgent, targetOf } from '../../app/launch.ts';
import { listTasks, nextToUndo } from '../../app/review.ts';
import { resolveDecisions } from '../../app/sessions.ts';
import { BelayError } from '../../core/errors.ts';
import type { SlashCommand } from '../../tools/commands.ts';
import { pluralize } from '../../util/text.ts';
import { codeBlock, codeSpan, plainText } from './markdown.ts';
import type { EditorSession } from './session.ts';

interface BuiltinCommand {
  name: string;
  description: string;
  /** Set if it takes arguments. */
  hint?: string;
  run(session: EditorSession, args: string, signal: AbortSignal): Promise<StopReason | undefined>;
}

/** They win over a command file of the same name. */
export const BUILTIN_COMMANDS: readonly BuiltinCommand[] = [
  {
    name: 'resume',
    description: 'Go on with a stopped, paused or failed run',
    hint: 'words for the model',
    run: resume,
  },
  { name: 'diff', description: 'Show what the last run changed', run: diff },
  {
    name: 'undo',
    description: 'Revert what the last run changed',
    run: (session, _, signal) => undo(session, false, signal),
  },
  {
    name: 'redo',
    description: 'Bring back what /undo reverted',
    run: (session, _, signal) => undo(session, true, signal),
  },
  { name: 'compact', description: 'Summarise the conversation, to free the context', run: compact },
  { name: 'cost', description: "Show this session's id, tokens and cost", run: cost },
];

export function availableCommands(fromFiles: readonly SlashCommand[]): AvailableCommand[] {
  const own = fromFiles.filter(({ name }) => !BUILTIN_COMMANDS.some((builtin) => builtin.name === name));
  return [...BUILTIN_COMMANDS, ...own.map((command) => ({ ...command, hint: command.argumentHint }))].map(
    ({ name, description, hint }) => ({ name, description, ...(hint && { input: { hint } }) }),
  );
}

async function resume(session: EditorSession, args: string, signal: AbortSignal): Promise<StopReason | undefined> {
  const state = (await session.stored())?.state;
  if (!state || state === 'completed') return void session.transcript.say('There is nothing to resume.');
  const retry = state === 'failed';
  if (!args.startsWith('--')) return session.resume({ retry, answer: args || undefined }, signal);
  if (args !== '--approve' && args !== '--deny') {
    throw new BelayError('usage', '/resume takes --approve, --deny, or words for the model.');
  }
  const decisions = await resolveDecisions(session.place, session.id, { [args.slice(2)]: true });
  return session.resume({ retry, ...decisions }, signal);
}

async function diff(session: EditorSession): Promise<undefined> {
  const { settings } = await session.storedLaunch();
  const patch = String(await diffRun(session.place, session.id, targetOf(settings), { warn: session.warn }));
  session.transcript.say(patch ? codeBlock(patch, 'diff') : 'The last run has no changes.');
}

async function undo(session: EditorSession, redo: boolean, signal: AbortSignal): Promise<undefined> {
  const { settings } = await session.storedLaunch();
  const nameOf = await nameOfPath(session.place, session.id);
  const { changes, conflicts } = await undoRun(session.place, session.id, targetOf(settings), {
    redo,
    run: redo ? undefined : nextToUndo((await listTasks(session.place, session.id)).tasks)?.run,
    warn: session.warn,
    async confirm(paths) {
      const isWanted = await session.questions.revertToo(paths.map(nameOf), signal);
      if (isWanted === undefined) throw new BelayError('refused', 'That was cancelled, and nothing was changed.');
      return isWanted ? paths : [];
    },
  });
  const section = (title: string, items: string[]): string[] =>
    items.length > 0 ? [title, items.map((item) => `- ${item}`).join('\n')] : [];
  const reverted = [...new Set(changes.map(({ path }) => codeSpan(nameOf(path))))];
  const left = conflicts.map(({ path, reason }) => `${codeSpan(nameOf(path))}: ${plainText(reason)}`);
  const report = [...section(redo ? 'Brought back:' : 'Reverted:', reverted), ...section('Left as it is:', left)];
  session.transcript.say(...(report.length > 0 ? report : [`There is nothing to ${redo ? 'redo' : 'undo'}.`]));
}

async function compact(session: EditorSession, _: string, signal: AbortSignal): Promise<undefined> {
  const agent = buildAgent(session.place, await session.launchForResume());
  const tokens = await compactSession(agent, session.id, { signal, warn: session.warn });
  if (!tokens) return void session.transcript.say('There is nothing to compact yet.');
  session.transcript.show({
    type: 'compaction',
    stage: 'summarise',
    tokensBefore: tokens.before,
    tokensAfter: tokens.after,
  });
}

async function cost(session: EditorSession): Promise<undefined> {
  const stored = await session.stored();
  if (!stored) return void session.transcript.say('Nothing has run in this session yet.');
  const { inputTokens, outputTokens, costUsd } = stored.usage;
  const facts = [
    pluralize(stored.runs, 'run'),
    pluralize(stored.steps, 'step'),
    `${inputTokens.toLocaleString('en')} tokens in and ${outputTokens.toLocaleString('en')} out`,
    costUsd === null ? "at a price that isn't known" : `about $${costUsd.toFixed(costUsd < 1 ? 4 : 2)}`,
  ];
  session.transcript.say(`Session ${codeSpan(session.id)}: ${facts.join(', ')}.`);
}
