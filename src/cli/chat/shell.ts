// `!command`: runs the user's own command in the workspace, and keeps its output for the next message.

import { randomUUID } from 'node:crypto';
import { runInWorkspace } from '../../app/workspace-command.ts';
import { wrapInTag } from '../../util/prompt-tags.ts';
import { truncateMiddle } from '../../util/text.ts';
import { line } from '../terminal/format.ts';
import { stripControls } from '../terminal/sanitize.ts';
import { warn } from '../terminal/streams.ts';
import type { ChatSession } from './conversation.ts';
import type { ActiveWork } from './panel.ts';
import { style } from './text.ts';

const LIVE_ROWS = 6;
const CHARS_FOR_MODEL = 8000;

export async function runShellCommand(chat: ChatSession, command: string): Promise<void> {
  const { controller, place, settings, dir } = chat;
  const stopper = new AbortController();
  let lastLines = '';
  const work: ActiveWork = {
    status: () => (stopper.signal.aborted ? 'Stopping' : `Running ${line(command)}`),
    outputRows: (columns) =>
      lastLines
        .split('\n')
        .slice(-LIVE_ROWS)
        .filter(Boolean)
        .map((row) => `    ${style.dim(line(row, columns - 4))}`),
    stop: () => stopper.abort(),
  };
  const onLastLines = (text: string): void => {
    lastLines = text;
  };
  const request = { line: command, timeoutMs: Number.POSITIVE_INFINITY, marker: randomUUID(), onLastLines };
  const { ended, exitCode, output } = await controller.during(work, () =>
    runInWorkspace(place, { ...settings, dir }, 'command', request, { warn, signal: stopper.signal }),
  );

  const ending = ended === 'exited' ? `Exit code ${exitCode}` : ended === 'aborted' ? 'Stopped' : 'It did not start';
  const shown = stripControls(output).trimEnd();
  if (shown) controller.say(shown.replace(/^(?=.)/gm, '  '));
  controller.say((exitCode === 0 ? style.dim : style.yellow)(`${ending}. The agent gets this with your next message.`));
  const report = `The user ran this before writing:\n$ ${command}\n${truncateMiddle(shown, CHARS_FOR_MODEL)}\n${ending}.`;
  chat.commandReports.push(wrapInTag('attachment', { name: 'command' }, report));
  if (exitCode !== 0) controller.restoreDraft();
}
