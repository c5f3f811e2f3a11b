import { constants, homedir } from 'node:os';
import { sep } from 'node:path';
import manifest from '../../../package.json' with { type: 'json' };
import { defaultHome } from '../../api/home.ts';
import { type Flags, settingsOfFlags } from '../../app/settings/validate.ts';
import { BelayError, messageOf } from '../../core/errors.ts';
import { checkRulesOf } from '../launch.ts';
import { loadSources } from '../load-settings.ts';
import { locateSession } from '../locations.ts';
import { belayCommand } from '../next-steps.ts';
import { line } from '../terminal/format.ts';
import { canChat, divertReports, exit, note, printError, warn } from '../terminal/streams.ts';
import { Dispatcher } from './commands.ts';
import { ChatSession } from './conversation.ts';
import { InputHistory } from './history.ts';
import { InputController } from './input-controller.ts';
import { checkIsHere, mentionOpenRun, offerToResume, reopen } from './sessions.ts';
import { style } from './text.ts';

/** The journal is safe whenever the process ends, so a run that won't stop isn't waited for. */
const PATIENCE_MS = 3000;

export async function chat(flags: Flags): Promise<number> {
  if (!canChat())
    throw new BelayError('usage', `The chat needs a terminal. Without one, use: ${belayCommand('run')} "…"`);
  const given = settingsOfFlags(flags);
  const home = defaultHome(process.env);
  const session = flags.session as string | undefined;
  const { settings, named } = await loadSources(home, given, flags.trust === true);
  const history = new InputHistory(home);
  const controller = new InputController(history);
  const conversation = new ChatSession(controller, home, settings, named, flags);
  await checkRulesOf(conversation.place, settings);
  const existing =
    session === undefined ? undefined : await locateSession(session, given.store ?? conversation.database);
  if (session && existing) await checkIsHere(conversation, existing, session);
  const dispatcher = new Dispatcher(conversation);
  await Promise.all([history.load(), conversation.enter(session)]);

  const exitCode = takeTerminal(controller);
  controller.completionsFor = (draft) => dispatcher.completionsFor(draft);
  controller.say(
    `${style.bold(style.cyan('Belay'))} ${style.dim(manifest.version)}  ${line(fromHome(settings.dir ?? '.'))}`,
    style.dim('Say what you want done. /help lists the commands.'),
  );

  /** Whatever goes wrong in it, the chat goes on. */
  async function attempt(task: () => Promise<unknown>): Promise<void> {
    const work = { status: () => 'Working' };
    await controller.during(work, task).catch((error) => {
      printError(error instanceof BelayError ? error.message : `Belay met an unexpected error: ${messageOf(error)}`);
      controller.takeBack();
    });
    await conversation.refresh().catch((error) => warn(messageOf(error)));
  }

  // In the background, as it starts the tool servers. What stands in its way is reported by the first run.
  dispatcher.loadSuggestions().catch(() => {});
  await attempt(async () => {
    await dispatcher.loadCommands();
    if (session && existing) {
      await reopen(conversation, existing, session);
      mentionOpenRun(conversation);
    }
    await conversation.readyModel();
    if (!session) await offerToResume(conversation);
    if (conversation.stored) dispatcher.begin();
  });
  for (let message = await controller.next(); message !== undefined; message = await controller.next()) {
    const text = message;
    await attempt(() => dispatcher.handle(text));
  }

  await history.close();
  controller.display.close();
  divertReports(undefined);
  if (conversation.stored) note('', `${style.dim('To come back:')} ${belayCommand('--session', conversation.session)}`);
  return exitCode();
}

/** Gives the exit code for the way in which the chat ended. */
function takeTerminal(controller: InputController): () => number {
  let exitCode = 0;
  /** Files are read again for each message, and what is wrong with one is said once. */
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
  controller.left.addEventListener('abort', () => setTimeout(() => exit(exitCode), PATIENCE_MS).unref());
  controller.open();
  return () => exitCode;
}

function fromHome(dir: string): string {
  return `${dir}${sep}`.startsWith(`${homedir()}${sep}`) ? `~${dir.slice(homedir().length)}` : dir;
}
