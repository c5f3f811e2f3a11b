// The interactive questions of commands such as `belay run` and `belay undo`. The chat has its own.

import type { Key } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { confirm, isCancel, multiselect, select, selectKey, text } from '@clack/prompts';
import type { RiskySetting } from '../../app/settings/trust.ts';
import type { PendingCall } from '../../core/outcome.ts';
import { escapeControls } from '../../util/text.ts';
import { Interrupted } from '../interrupt.ts';
import { describeAlways, describeApproval, REACTION_MS } from './calls.ts';
import { indent, line } from './format.ts';
import { stripControls } from './sanitize.ts';
import { note } from './streams.ts';
import { styleFor } from './style.ts';

const POLL_MS = 25;

const output = process.stderr;
const style = styleFor(output);

/** Awaits a prompt, and throws `Interrupted` on Ctrl-C. A prompt reads keys raw, so there is no SIGINT to catch. */
async function answerTo<Answer>(prompt: Promise<Answer>): Promise<Exclude<Answer, symbol>> {
  // Ctrl-D closes the prompt's reader and leaves it unanswered, so it is made to count as Ctrl-C.
  const cancelAtEnd = (_text: unknown, key: Key): void => {
    if (key.ctrl && key.name === 'd')
      process.stdin.emit('keypress', '\x03', { name: 'c', ctrl: true, sequence: '\x03' });
  };
  process.stdin.prependListener('keypress', cancelAtEnd);
  const answer = await prompt.finally(() => process.stdin.off('keypress', cancelAtEnd));
  if (isCancel(answer)) throw new Interrupted();
  return answer as Exclude<Answer, symbol>;
}

/**
 * These prompts take a single key, so one that was typed ahead, or pressed twice, would answer a question that nobody
 * has read. This throws keys away until none has come for a moment.
 */
async function discardTypeAhead(signal?: AbortSignal): Promise<void> {
  const { stdin } = process;
  let [lastKeyAt, isInterrupted] = [performance.now(), false];
  const discard = (keys: Buffer | string): void => {
    lastKeyAt = performance.now();
    isInterrupted ||= keys.includes('\x03') || keys.includes('\x04');
  };
  stdin.setRawMode(true).on('data', discard).resume();
  do await sleep(POLL_MS);
  while (performance.now() - lastKeyAt < REACTION_MS && !isInterrupted && !signal?.aborted);
  stdin.off('data', discard).pause().setRawMode(false);
  if (isInterrupted || signal?.aborted) throw new Interrupted();
}

/** No is the default, so that an accidental Enter allows nothing. */
function yesOrNo(message: string, signal?: AbortSignal): Promise<boolean> {
  return answerTo(confirm({ message, initialValue: false, output, signal }));
}

export async function askTrust(dir: string, risky: RiskySetting[]): Promise<boolean> {
  note(style.bold(`The workspace ${escapeControls(dir)} has settings that need your trust:`), '');
  for (const { name, value, does } of risky) {
    note(`  ${escapeControls(name)} ${style.yellow(`(${does})`)}`);
    note(indent(escapeControls(JSON.stringify(value, null, 2)), '    ').join('\n'));
  }
  await discardTypeAhead();
  return yesOrNo('Trust them, until they change?');
}

/** Offers the embedded model. `missing` describes what would be downloaded, and is empty if nothing would be. */
export function askForEmbedded(missing: string, home: string): Promise<boolean> {
  note('No key and no server is set. Belay can run a small model on this machine instead, as with --model local.');
  if (missing) note(`It would download ${missing}, once, into ${escapeControls(home)}.`);
  return yesOrNo(missing ? 'Download it and go on?' : 'Use it?');
}

export async function askApproval(
  call: PendingCall & { agent?: string; inDoubt: boolean },
  signal: AbortSignal,
): Promise<boolean | 'always'> {
  const { about, question } = describeApproval(call, style);
  note('', about.join('\n'));
  await discardTypeAhead(signal);
  const rules = describeAlways(call);
  if (!rules) return yesOrNo(question, signal);
  const options = [
    { value: 'n', label: 'No' },
    { value: 'y', label: 'Yes, once' },
    { value: 'a', label: 'Always, for this project' },
  ];
  for (;;) {
    const key = await answerTo(selectKey({ message: question, options, output, signal }));
    if (key !== 'a') return key === 'y';
    // A second key, since a rule outlasts the run and `a` is easily typed by accident.
    if (await yesOrNo(`Save ${rules} for this project?`, signal)) return 'always';
  }
}

export async function askQuestion(
  question: { text: string; choices?: string[]; agent?: string },
  signal: AbortSignal,
): Promise<string> {
  const { choices = [], agent } = question;
  const message = (agent ? `${line(agent)} asks: ` : '') + stripControls(question.text);
  await discardTypeAhead(signal);
  if (choices.length > 0) {
    const options = [...choices, 'Something else…'].map((choice, value) => ({ value, label: line(choice, 1000) }));
    const chosen = choices[await answerTo(select({ message, options, output, signal }))];
    if (chosen !== undefined) return chosen;
  }
  const validate = (answer = ''): string | undefined =>
    answer.trim() ? undefined : 'Type an answer, or Ctrl-C to stop.';
  return answerTo(text({ message: choices.length > 0 ? 'Your answer' : message, validate, output, signal }));
}

export async function askWhichToRevert(paths: string[]): Promise<string[]> {
  const message = 'These changed during a command, so some changes may be your own. Revert which? Space picks one.';
  const options = paths.map((value) => ({ value, label: escapeControls(value).replaceAll('\n', '\\n') }));
  await discardTypeAhead();
  return answerTo(multiselect({ message, options, required: false, output }));
}
