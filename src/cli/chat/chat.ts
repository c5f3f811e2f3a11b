import { constants, homedir } from 'node:os';
import { sep } from 'node:path';
import manifest from '../../../package.json' with { type: 'json' };
import { defaultHome } from '../../api/home.ts';
import { BelayError, messageOf } from '../../core/errors.ts';
import { checkRulesOf } from '../launch.ts';
import { belay } from '../next-steps.ts';
import { placeHolding } from '../places.ts';
import { loadSources } from '../settings/load.ts';
import { type Flags, settingsOfFlags } from '../settings/validate.ts';
import { line } from '../terminal/format.ts';
import { canChat, complain, divertReports, exit, note, warn } from '../terminal/streams.ts';
import { Conversation } from './conversation.ts';
import { Desk } from './desk.ts';
import { Dispatcher } from './dispatch.ts';
import { History } from './history.ts';
import { checkIsHere, mentionOpenRun, offerToResume, reopen } from './sessions.ts';
import { style } from './text.ts';

/** The journal is safe whenever the process ends, so a run that won't stop isn't waited for. */
const PATIENCE_MS = 3000;

export async function chat(flags: Flags): Promise<number> {
  if (!canChat()) throw new BelayError('usage', `The chat needs a terminal. Without one, use: ${belay('run')} "…"`);
  const given = settingsOfFlags(flags);
  const home = defaultHome(process.env);
  const session = flags.session as string | undefined;
  const { settings, named } = await loadSources(home, given, flags.trust === true);
  const history = new History(home);
  const desk = new Desk(history);
  const conversation = new Conversation(desk, home, settings, named, flags);
  await checkRulesOf(conversation.place, settings);
  const existing =
    session === undefined ? undefined : await placeHolding(session, given.store ?? conversation.database);
  if (session && existing) await checkIsHere(conversation, existing, session);
  const dispatcher = new Dispatcher(conversation);
  await Promise.all([history.load(), conversation.enter(session)]);

  const exitCode = takeTerminal(desk);
  desk.offersFor = (draft) => dispatcher.offersFor(draft);
  desk.say(
    `${style.bold(style.cyan('Belay'))} ${style.dim(manifest.version)}  ${line(fromHome(settings.dir ?? '.'))}`,
    style.dim('Say what you want done. /help lists the commands.'),
  );

  /** Whatever goes wrong in it, the chat goes on. */
  async function attempt(task: () => Promise<unknown>): Promise<void> {
    const work = { status: () => 'Working' };
    await desk.during(work, task).catch((error) => {
      complain(error instanceof BelayError ? error.message : `Belay met an unexpected error: ${messageOf(error)}`);
      desk.takeBack();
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
  for (let message = await desk.next(); message !== undefined; message = await desk.next()) {
    const text = message;
    await attempt(() => dispatcher.handle(text));
  }

  await history.close();
  desk.display.close();
  divertReports(undefined);
  if (conversation.stored) note('', `${style.dim('To come back:')} ${belay('--session', conversation.session)}`);
  return exitCode();
}

/** Gives the exit code for the way in which the chat ended. */
function takeTerminal(desk: Desk): () => number {
  let exitCode = 0;
  /** Files are read again for each message, and what is wrong with one is said once. */
  const warnings = new Set<string>();
  divertReports((text, kind) => {
    if (kind !== 'warning' || !warnings.has(text)) desk.say(text);
    if (kind === 'warning') warnings.add(text);
  });
  process.on('SIGINT', () => desk.interrupt());
  for (const name of ['SIGTERM', 'SIGHUP'] as const) {
    process.on(name, () => {
      exitCode = 128 + constants.signals[name];
      desk.leave();
    });
  }
  desk.left.addEventListener('abort', () => setTimeout(() => exit(exitCode), PATIENCE_MS).unref());
  desk.open();
  return () => exitCode;
}

function fromHome(dir: string): string {
  return `${dir}${sep}`.startsWith(`${homedir()}${sep}`) ? `~${dir.slice(homedir().length)}` : dir;
}
