// The `belay chat` command: opens a session, then handles typed messages until the user leaves.

import { constants } from 'node:os';
import manifest from '../../../package.json' with { type: 'json' };
import { defaultHome } from '../../api/home.ts';
import { checkRulesOf } from '../../app/launch.ts';
import { type Flags, settingsOfFlags } from '../../app/settings/validate.ts';
import { BelayError, messageOf } from '../../core/errors.ts';
import { locateSession } from '../locations.ts';
import { belayCommand } from '../next-steps.ts';
import { loadRunSettings } from '../run-setup.ts';
import { abbreviateHome, line } from '../terminal/format.ts';
import { canChat, divertReports, exit, note, printError, warn } from '../terminal/streams.ts';
import { Dispatcher } from './commands.ts';
import { ChatSession } from './conversation.ts';
import { InputHistory } from './history.ts';
import { InputController } from './input-controller.ts';
import { checkIsHere, joinOpenRun, offerToResume, reopen, sessionsHere } from './sessions.ts';
import { style } from './text.ts';

/** How long leaving waits for a run to stop. Exiting sooner loses nothing, since the run is journaled. */
const STOP_TIMEOUT_MS = 3000;

export async function chat(flags: Flags): Promise<number> {
  if (!canChat())
    throw new BelayError('usage', `The chat needs a terminal. Without one, use: ${belayCommand('run')} "…"`);
  const given = settingsOfFlags(flags);
  const home = defaultHome(process.env);
  if (flags.continue && flags.session) throw new BelayError('usage', 'Give --continue or --session, not both.');
  const { settings, named } = await loadRunSettings(home, given, flags.trust === true);
  const history = new InputHistory(home);
  const controller = new InputController(history);
  const conversation = new ChatSession(controller, home, settings, named, flags);
  await checkRulesOf(conversation.place, settings);
  const [latest] = flags.continue ? await sessionsHere(conversation) : [];
  const session = latest?.session ?? (flags.session as string | undefined);
  const existing = latest?.place ?? (session && (await locateSession(session, given.store ?? conversation.database)));
  if (session && existing) await checkIsHere(conversation, existing, session);
  const dispatcher = new Dispatcher(conversation);
  await Promise.all([history.load(), conversation.enter(session)]);

  const exitCode = takeTerminal(controller);
  controller.completionsFor = (draft) => dispatcher.completionsFor(draft);
  controller.say(
    `${style.bold(style.cyan('Belay'))} ${style.dim(manifest.version)}  ${line(abbreviateHome(settings.dir ?? '.'))}`,
    style.dim('Say what you want done. /help lists the commands.'),
  );

  /** Runs a task with a spinner. An error is printed, and doesn't end the chat. */
  async function runTask(task: () => Promise<unknown>): Promise<void> {
    const work = { status: () => 'Working' };
    await controller.during(work, task).catch((error) => {
      printError(error instanceof BelayError ? error.message : `Belay met an unexpected error: ${messageOf(error)}`);
      controller.restoreDraft();
    });
    await conversation.refresh().catch((error) => warn(messageOf(error)));
  }

  // Not awaited, because it starts the MCP servers. If that fails, the first run reports the same error.
  dispatcher.loadSuggestions().catch(() => {});
  await runTask(async () => {
    await dispatcher.loadCommands();
    if (session && existing) {
      await reopen(conversation, existing, session);
      dispatcher.hideSuggestions();
      await joinOpenRun(conversation);
    } else if (flags.continue) controller.say('This folder has no session to continue, so this is a new one.');
    if (!controller.left.aborted) await conversation.readyModel();
    if (!session) await offerToResume(conversation);
    if (conversation.stored) dispatcher.hideSuggestions();
  });
  for (let message = await controller.next(); message !== undefined; message = await controller.next()) {
    const text = message;
    await runTask(() => dispatcher.handle(text));
  }

  await history.close();
  controller.display.close();
  divertReports(undefined);
  if (conversation.stored) note('', `${style.dim('To come back:')} ${belayCommand('--session', conversation.session)}`);
  return exitCode();
}

/** Routes keys, signals and warnings to the chat. The returned function gives the exit code once the chat has ended. */
function takeTerminal(controller: InputController): () => number {
  let exitCode = 0;
  // Skill and command files are read again for each message, so the same warning would otherwise repeat.
  const warnings = new Set<string>();
  divertReports((text, kind) => {
    if (kind !== 'warning' || !warnings.has(text)) controller.say(text);
    if (kind === 'warning') warnings.add(text);
  });
  process.on('SIGINT', () => controller.interrupt());
  for (const name of ['SIGTERM', 'SIGHUP'] as const) {
    process.on(name, () => {
      exitCode = 128 + constants.signals[name];
      controller.leave();
    });
  }
  controller.left.addEventListener('abort', () => setTimeout(() => exit(exitCode), STOP_TIMEOUT_MS).unref());
  controller.open();
  return () => exitCode;
}
