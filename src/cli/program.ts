// The commands and their own flags. A command's code is loaded only once it has been chosen, so that help is quick.

import { Command, Option } from 'commander';
import manifest from '../../package.json' with { type: 'json' };
import { defaultHome } from '../api/home.ts';
import type { Flags } from '../app/settings/validate.ts';
import { PLUGINS } from '../app/targets.ts';
import type { PluginAction } from '../core/ports/target.ts';
import type { Key } from '../core/settings.ts';
import { withoutPasswords } from '../core/store-choice.ts';
import {
  addFleetFlags,
  addResumeFlags,
  addSettings,
  days,
  givenFlags,
  optionFor,
  port,
  runNumber,
  step,
} from './flags.ts';
import { stripControls } from './terminal/sanitize.ts';
import { canChat, note, print, warn } from './terminal/streams.ts';

/** Takes the command's arguments, and gives the exit code. */
type Handler = (flags: Flags, argument: string, second: string) => Promise<number>;

const EXAMPLES = `
Examples:
  belay
  belay demo
  belay run "Make the tests pass" --allow "shell:npm test*" --verify "npm test"
  belay resume SESSION --approve
  belay undo SESSION

Set a provider's key, such as ANTHROPIC_API_KEY, OPENAI_API_KEY or
DEEPSEEK_API_KEY. With no key, --model local runs a model on this machine,
and --model ollama/ID uses Ollama.`;

const TRUST_HELP = "trust the workspace's settings as they are now";

const DETACH_HELP = "print the session's id, and go on in the background";

const DOCTOR_SETTINGS: Key[] = [
  'model',
  'fallbackModel',
  'baseUrl',
  'stallTimeout',
  'effort',
  'dir',
  'store',
  'target',
  'json',
];

export async function runCli(args: string[]): Promise<number> {
  const namesNoCommand = args.length === 0 || /^--(?!help$|version$)/.test(args[0] ?? '');
  const words = namesNoCommand && canChat() ? ['chat', ...args] : args;
  /** Adding every setting's flag to every command would slow every start, so only a named one gets them. */
  const isNamed = (command: Command): boolean => words.includes(command.name());
  let exitCode = 0;
  const program = new Command('belay')
    .description('An LLM agent that you can walk away from.')
    .version(manifest.version)
    .addHelpText('after', EXAMPLES)
    .configureOutput({
      outputError: (message, write) => write(stripControls(withoutPasswords(message)) + hintFor(message)),
    })
    .exitOverride();

  function command(usage: string, description: string, load: () => Promise<Handler>): Command {
    const added = program.command(usage).description(description);
    return added.action(async () => {
      const [{ loadSavedKeys }, handler] = await Promise.all([import('../app/keys.ts'), load()]);
      loadSavedKeys(warn);
      exitCode = await handler(givenFlags(added), added.args[0] ?? '', added.args[1] ?? '');
    });
  }

  const chat = command(
    'chat',
    'chat in the terminal (the default there)',
    async () => (await import('./chat/chat.ts')).chat,
  )
    .option('--session <id>', 'name a new session, or go back into one')
    .option('--continue', "go back into this folder's latest session")
    .option('--trust', TRUST_HELP);
  if (isNamed(chat)) addSettings(chat, (key) => key !== 'json');

  const run = command('run <task>', 'do a task in this folder', async () => (await import('./commands/run.ts')).run)
    .summary('do a task in this folder')
    .description('Do a task in this folder. With - for the task, it is read from stdin.')
    .option('--session <id>', 'name a new session, or add a run to one')
    .option('--detach', DETACH_HELP)
    .option('--worktree', 'work in a git worktree, and leave this folder alone')
    .option('--sync', "first bring this folder's changes into the worktree")
    .option('--trust', TRUST_HELP);
  if (isNamed(run)) addSettings(addFleetFlags(run), () => true);

  // Added directly, because `command` loads the user's saved keys and the demo must not use them.
  program
    .command('demo')
    .description('watch a task being handed off; needs no key')
    .action(async () => {
      exitCode = await (await import('./demo/demo.ts')).demo();
    });

  const loadResume = async (): Promise<Handler> => (await import('./commands/resume.ts')).resume;
  const resume = command('resume [session]', 'go on with a run', loadResume)
    .option('--detach', DETACH_HELP)
    .option('--all', 'go on with every interrupted run, in the background');
  if (isNamed(resume)) addResumeFlags(resume);

  const loadInspect = async (): Promise<Handler> => (await import('./commands/inspect.ts')).inspect;
  const inspect = command('inspect <session>', 'say what resume would do', loadInspect);
  inspect.option('--watch', 'print each change until the run has an outcome');
  if (isNamed(inspect)) addResumeFlags(inspect);

  const serve = command('serve', 'chat in the browser', async () => (await import('./commands/serve.ts')).serve)
    .option('--port <n>', 'the port on 127.0.0.1; 0 picks a free one (default: 7410)', port)
    .addOption(new Option('--auth <mode>', 'open asks for no token (default: token)').choices(['token', 'open']))
    .option('--trust', TRUST_HELP);
  if (isNamed(serve)) addSettings(serve, (key) => key !== 'attach' && key !== 'json');

  const loadMcp = async (): Promise<Handler> => (await import('./commands/mcp.ts')).mcp;
  const mcp = command('mcp', "serve Belay's tools to an agent, or log in to a server", loadMcp);
  mcp.option('--trust', TRUST_HELP);
  if (isNamed(mcp)) addSettings(mcp, (key) => key !== 'attach' && key !== 'json');

  const loadLogin = () => import('./commands/mcp-login.ts');
  for (const [name, help] of [
    ['login', 'log in to an MCP server'],
    ['logout', 'end the login to an MCP server'],
  ] as const) {
    const action = mcp.command(`${name} <server>`).description(help);
    // `belay mcp` reads the flags, wherever they stand.
    action.addHelpText('after', '\nIt takes --dir and --trust.').action(async (server: string) => {
      exitCode = await (await loadLogin())[name](givenFlags(mcp), server);
    });
  }

  const acp = command('acp', "be an editor's agent", async () => (await import('./commands/acp.ts')).acp);
  acp.option('--trust', TRUST_HELP);
  if (isNamed(acp)) addSettings(acp, (key) => key !== 'attach' && key !== 'json' && key !== 'dir');

  const loadDoctor = async (): Promise<Handler> => (await import('./commands/doctor.ts')).doctor;
  const doctor = command('doctor', 'check the set-up, and say how to mend it', loadDoctor);
  doctor.option('--live', 'also make a short paid run, and print a report to share');
  if (isNamed(doctor)) addSettings(doctor, (key) => DOCTOR_SETTINGS.includes(key));

  command('worker', 'take runs from Temporal', async () => (await import('./commands/worker.ts')).worker)
    .requiredOption('--temporal <address>', 'the Temporal server, as host:port')
    .requiredOption('--store <url>', 'the database, as postgres://…')
    .option('--task-queue <name>', 'the queue to take from (default: belay)')
    .option('--concurrency <n>', 'agents to drive at once (default: 100)', Number);

  const others = [
    command('attach <session>', 'follow a run', async () => (await import('./commands/attach.ts')).attach),
    command('send <session> <text>', 'give a run a message', async () => (await import('./commands/steer.ts')).send),
    command('stop <session>', 'stop a run, resumably', async () => (await import('./commands/steer.ts')).stop),
    command(
      'sessions',
      'see which runs need you',
      async () => (await import('./commands/sessions.ts')).sessions,
    ).option('--all', 'on a terminal, leave none out'),
    command('log <session>', 'print the journal', async () => (await import('./commands/log.ts')).log),
    command('audit <session>', 'print recovery decisions', async () => (await import('./commands/audit.ts')).audit),
    command('diff <session>', 'show what a run changed', async () => (await import('./commands/changes.ts')).diff)
      .option('--run <n>', 'this run and all later ones (default: the latest that changed anything)', runNumber)
      .option('--to-step <n>', 'only the changes after this step', step)
      .option('--dir <folder>', "the workspace (default: the run's own)"),
    command('undo <session>', 'revert what a run changed', async () => (await import('./commands/changes.ts')).undo)
      .option('--run <n>', 'this run and all later ones (default: the latest that changed anything)', runNumber)
      .option('--to-step <n>', 'only the changes after this step', step)
      .addOption(new Option('--redo', 'bring back what the last undo reverted').conflicts(['toStep', 'run']))
      .option('--yes', 'also revert files that changed during a command')
      .option('--dir <folder>', "the workspace (default: the run's own)"),
    command('merge <session>', "bring in a worktree's work", async () => (await import('./commands/merge.ts')).merge)
      .addOption(new Option('--commit', 'also commit it').conflicts('branch'))
      .option('--branch [name]', 'commit it on a new branch instead (default: belay/SESSION)')
      .option('--message <text>', "the commit's message (default: the task)")
      .option('--verify <command>', "the check of the result (default: the session's)")
      .option('--no-verify', 'merge without a check')
      .option('--unfinished', "merge although the run hasn't ended"),
    command('discard <session>', 'remove a worktree', async () => (await import('./commands/merge.ts')).discard),
    command(
      'rewind <session>',
      'take files and conversation back to a step',
      async () => (await import('./commands/rewind.ts')).rewind,
    )
      .option('--to-step <n>', 'the last step to keep; 0 keeps only the task', step)
      .option('--run <n>', 'the run of that step (default: the latest)', runNumber)
      .addOption(new Option('--redo', 'return from the last rewind').conflicts(['toStep', 'run']))
      .option('--yes', 'also revert files that changed during a command')
      .option('--dir <folder>', "the workspace (default: the run's own)"),
    command(
      'fork <session>',
      'start a new session from a step, in a copy',
      async () => (await import('./commands/rewind.ts')).fork,
    )
      .requiredOption('--to-step <n>', 'the last step to keep; 0 keeps only the task', step)
      .option('--run <n>', 'the run of that step (default: the latest)', runNumber)
      .option('--session <id>', 'name the new session')
      .option('--dir <folder>', 'a new folder for its files (default: a git worktree)'),
    command('prune', 'delete old sessions', async () => (await import('./commands/prune.ts')).prune)
      .option('--older-than <days>', 'days since a session last changed (default: 30)', days)
      .option('--dry-run', 'say what would go, and delete nothing'),
  ];
  for (const other of others) {
    other.addOption(new Option('--store <kind>', 'look in this store alone: sqlite, file or postgres://…'));
    other.addOption(optionFor('json'));
  }

  for (const { command: own } of Object.values(PLUGINS)) {
    const parent = program.command(own.name).description(own.description);
    for (const action of own.actions) {
      const added = parent.command(action.name).description(action.description);
      for (const [usage, help] of Object.entries(action.options ?? {})) added.option(usage, help);
      added.action(async () => {
        exitCode = await runPluginAction(action, givenFlags(added));
      });
    }
  }

  if (args.length === 0 && (await isFirstStart())) await program.parseAsync(['demo'], { from: 'user' });
  else if (words.length === 0) program.outputHelp();
  else await program.parseAsync(words, { from: 'user' });
  return exitCode;
}

async function runPluginAction(action: PluginAction, flags: Flags): Promise<number> {
  const { output, remarks, exitCode } = await action.run(defaultHome(process.env), flags);
  if (remarks) note(stripControls(remarks), '');
  print(stripControls(output));
  return exitCode;
}

/** True for `npm start`, which sets BELAY_COMMAND, when no model is set up yet. */
async function isFirstStart(): Promise<boolean> {
  return process.env.BELAY_COMMAND !== undefined && !(await (await import('./demo/has-model.ts')).hasModel());
}

/** A hint for the common ways of mistyping a command line. */
function hintFor(error: string): string {
  if (error.includes("too many arguments for 'run'")) return 'Put the task in quotes: belay run "Fix the bug"\n';
  if (error.includes("too many arguments for 'send'")) return 'Put the message in quotes.\n';
  if (error.includes("too many arguments for 'chat'")) return 'Put the command first, and its flags after it.\n';
  return /unknown option '-+\s/.test(error) ? 'Put -- before a task that begins with a dash.\n' : '';
}
