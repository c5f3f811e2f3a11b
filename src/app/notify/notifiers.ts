// Turns the values of `--notify` into notifiers: `desktop`, a webhook's URL, or else a shell command.

import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import type { Notification, Notifier, NotifierHost } from '../../core/ports/notifier.ts';
import type { CommandResult } from '../../core/ports/process.ts';
import { childEnvironment } from '../../exec/environment.ts';
import { localExecutor } from '../../exec/local.ts';
import { runProgram } from '../../exec/run.ts';
import { runShell } from '../../exec/shell.ts';
import { projectFolder } from '../../system/worktrees.ts';
import { oneLine } from '../../util/text.ts';
import { desktopCommand, desktopProblem } from './desktop.ts';
import { summaryOf } from './summary.ts';
import { postNotification } from './webhook.ts';

/** How long one notifier may take over one notification, retries included. */
const TIME_LIMIT_MS = 20_000;
const URLS = /https?:\/\/[^\s"'`]+/gi;
/** An address with less than this after its host, such as that of a local server, is no secret. */
const SHORTEST_SECRET_PATH = 12;

type Send = Notifier['send'];

const isWebhook = (value: string): boolean => /^https?:\/\//i.test(value);

/** The values that are shell commands. */
export function notifyCommands(values: readonly string[] = []): string[] {
  return values.filter((value) => value !== 'desktop' && !isWebhook(value));
}

/** For the start of a run: by its end, whoever relies on a notifier has left the terminal. */
export function notifyWarnings(values: readonly string[] = []): string[] {
  const problem = values.includes('desktop') && desktopProblem();
  return problem ? [`Notifications won't reach the desktop: ${problem}`] : [];
}

export function notifiersOf(values: readonly string[], passEnv?: readonly string[]): Notifier[] {
  return values.map((value, index) => {
    const [name, deliver] = channelOf(value, passEnv);
    const send: Send = (notification, host) => deliver(inOwnFolder(notification, host.home), host);
    return { name: values.length > 1 ? `${name} (number ${index + 1})` : name, secrets: secretsIn(value), send };
  });
}

/** A worktree's path means nothing to the user, and what a command wrote there would be merged as the agent's work. */
function inOwnFolder(notification: Notification, home: string): Notification {
  return { ...notification, dir: notification.dir && projectFolder(home, notification.dir) };
}

function channelOf(value: string, passEnv?: readonly string[]): [name: string, Send] {
  if (value === 'desktop') return ['the desktop', showOnDesktop];
  if (!isWebhook(value)) return ['the command', (notification, host) => runCommand(value, notification, host, passEnv)];
  const url = new URL(value);
  return [
    `the webhook at ${url.host}`,
    (notification, { signal }) => postNotification(url, notification, signal, TIME_LIMIT_MS),
  ];
}

function secretsIn(value: string): string[] {
  const addresses = isWebhook(value) ? [value] : (value.match(URLS) ?? []);
  return addresses.flatMap((address) => {
    if (!URL.canParse(address)) return [];
    const { pathname, search, password } = new URL(address);
    return password || `${pathname}${search}`.length >= SHORTEST_SECRET_PATH ? address : [];
  });
}

async function runCommand(
  line: string,
  notification: Notification,
  { signal, redactor, secretVariables }: NotifierHost,
  passEnv?: readonly string[],
): Promise<void> {
  const { id, dir } = notification;
  const processes = { marker: `notify-${id}`, started: async () => {} };
  const command = { line, stdin: JSON.stringify(notification), timeoutMs: TIME_LIMIT_MS, signal, processes };
  const cwd = dir && existsSync(dir) ? dir : homedir();
  const env = childEnvironment(secretVariables, passEnv);
  checkSucceeded(await runShell(command, { executor: localExecutor, cwd, env, redactor }));
}

async function showOnDesktop(notification: Notification, host: NotifierHost): Promise<void> {
  const { signal, redactor, secretVariables } = host;
  const { file, args, stdin } = desktopCommand(summaryOf(notification));
  const where = { executor: localExecutor, cwd: homedir(), env: childEnvironment(secretVariables) };
  checkSucceeded(await runProgram(file, args, { ...where, stdin, timeoutMs: TIME_LIMIT_MS, signal, redactor }));
}

function checkSucceeded({ ended, exitCode, output }: CommandResult): void {
  if (ended === 'unstartable') throw new Error(output);
  if (ended !== 'exited') throw new Error(`it took more than ${TIME_LIMIT_MS / 1000} s.`);
  if (exitCode !== 0) throw new Error(`it exited with ${exitCode}. ${oneLine(output, 300)}`.trim());
}
