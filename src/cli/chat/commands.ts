// Sends each typed line to a slash command or to the model, and defines the built-in slash commands.

import { existsSync } from 'node:fs';
import { isOnlyKey, KEY_NOT_SENT, redactKeys } from '../../app/keys.ts';
import type { Flags } from '../../app/settings/validate.ts';
import { BelayError } from '../../core/errors.ts';
import { parseSlashCommand, type SlashCommand } from '../../tools/commands.ts';
import { closestMatch, pluralize } from '../../util/text.ts';
import { locateSession } from '../locations.ts';
import { line, usageFacts, widthOf } from '../terminal/format.ts';
import { fork, redo, rewind, showDiff, showTasks, undo } from './changes.ts';
import { compact, showContext } from './context.ts';
import type { ChatSession } from './conversation.ts';
import { FileCompleter } from './files.ts';
import type { Completion } from './panel.ts';
import { byNumber } from './questions.ts';
import { type ChatSessionRow, checkIsHere, joinOpenRun, reopen, sessionsHere, sessionTable } from './sessions.ts';
import { runShellCommand } from './shell.ts';
import { style, wrapWithPrefix } from './text.ts';
import { printMessage, shellCommandOf } from './typed.ts';

const MAX_SUGGESTIONS = 5;

/** Handles typed lines, and supplies the completions that Tab offers. */
export class Dispatcher {
  readonly #chat: ChatSession;
  readonly #builtins: BuiltinCommand[];
  readonly #files: FileCompleter;
  #fileCommands: SlashCommand[] = [];
  #suggestions: Completion[] = [];
  #showsSuggestions = true;

  constructor(chat: ChatSession) {
    this.#chat = chat;
    this.#files = new FileCompleter(() => chat.controller.display.refresh());
    this.#builtins = builtinCommands(chat, () => this.loadCommands());
  }

  /** Reads the command files again on every call, so that one that was just written is found. */
  async loadCommands(): Promise<SlashCommand[]> {
    const all = await this.#chat.launcher.commands();
    this.#fileCommands = all.filter(({ name }) => !this.#builtins.some((builtin) => builtin.name === name));
    return this.#fileCommands;
  }

  async loadSuggestions(): Promise<void> {
    const examples = (await this.#chat.launcher.capabilities()).flatMap(({ examples }) => examples.slice(0, 1));
    this.#suggestions = examples.slice(0, MAX_SUGGESTIONS).map((example) => ({ text: line(example) }));
    await this.loadCommands();
    this.#chat.controller.display.refresh();
  }

  completionsFor(draft: string): Completion[] {
    const files = this.#files.completionsFor(shellCommandOf(draft) ? '' : draft, this.#chat.dir);
    if (!draft) return this.#showsSuggestions ? this.#suggestions : [];
    if (!/^\/\S{0,100}$/.test(draft)) return files;
    return [...this.#builtins, ...this.#fileCommands]
      .filter(({ name }) => name.startsWith(draft.slice(1).toLowerCase()))
      .map(({ name, argumentHint, description }) => ({
        text: line(`/${name}`) + (argumentHint && ' '),
        description: line(description),
      }));
  }

  /** Example prompts are offered only until the session's first message. */
  hideSuggestions(): void {
    this.#showsSuggestions = false;
  }

  async handle(message: string): Promise<void> {
    const chat = this.#chat;
    this.hideSuggestions();
    printMessage(chat.controller.display, message);
    if (isOnlyKey(message)) {
      throw usageError(`${KEY_NOT_SENT} /key saves one.`);
    }
    const shellCommand = shellCommandOf(message);
    if (shellCommand) return runShellCommand(chat, shellCommand);
    const call = parseSlashCommand(message);
    const builtin = this.#builtins.find(({ name }) => name === call?.name);
    if (call && builtin) return builtin.run(call.args);
    await chat.send(call ? await this.#expand(call, message) : message, message);
  }

  async #expand({ name, args }: { name: string; args: string }, message: string): Promise<string> {
    const command = (await this.loadCommands()).find((each) => each.name === name);
    if (command) return command.expand(args);
    // It may be the prompt of an MCP server that has yet to list them.
    if (name.includes(':')) return this.#chat.launcher.expand(message);
    // A message that starts with an existing path, such as "/tmp is full", is not a command.
    if (args && existsSync(message.trim().slice(0, -args.length).trim())) return message;
    const meant = closestMatch(
      name,
      [...this.#builtins, ...this.#fileCommands].map((each) => each.name),
    );
    const hint = meant ? `Did you mean /${meant}?` : '/help lists them.';
    throw usageError(`There is no command /${line(redactKeys(name), 60)}. ${hint}`);
  }
}

type CommandInfo = Omit<SlashCommand, 'expand'>;
type BuiltinCommand = CommandInfo & { run(args: string): Promise<void> | void };

const KEYS: [string, string][] = [
  ['Enter', 'send, even while the agent works'],
  ['Esc', 'stop the run'],
  ['Alt-Enter', 'new line; so does \\ before Enter'],
  ['Tab', 'complete a /command or an @file'],
  ['!command', 'run it yourself, and show the agent its output'],
  ['Up, Down', 'earlier messages'],
  ['Ctrl-C', 'stop the run, or clear the message'],
  ['Ctrl-D', 'leave'],
];

const usageError = (message: string): BelayError => new BelayError('usage', message);

/** The chat's own commands. They win over a command file of the same name. */
function builtinCommands(chat: ChatSession, fileCommands: () => Promise<CommandInfo[]>): BuiltinCommand[] {
  const { controller } = chat;
  /** The last list that /sessions printed, so that `/sessions 2` means the row that the user saw. */
  let listed: ChatSessionRow[] | undefined;

  async function help(): Promise<void> {
    const rowOf = ({ name, argumentHint, description }: CommandInfo): [string, string] => [
      line(`/${name} ${argumentHint}`),
      line(description),
    ];
    const sections = { Commands: commands.map(rowOf), Prompts: (await fileCommands()).map(rowOf), Keys: KEYS };
    for (const [title, rows] of Object.entries(sections).filter(([, { length }]) => length > 0)) {
      controller.say(style.bold(title), ...rows.flatMap((row) => helpRows(row, controller.display.columns)));
    }
  }

  async function cost(): Promise<void> {
    const { runs, steps, usage } = await chat.storedRow();
    controller.say(
      [`This session: ${pluralize(runs, 'run')}`, pluralize(steps, 'step'), ...usageFacts(usage)].join(' · '),
    );
    if (usage.costUsd === null)
      controller.say(style.dim('The price of a model is not known. The setting "prices" gives it one.'));
  }

  async function model(name: string): Promise<void> {
    if (name) chat.chooseModel(name);
    const current = name ? await chat.readyModel() : chat.launcher.overview().model;
    if (name && current) controller.say(`The model is now ${style.bold(line(current))}.`);
    else if (!name)
      controller.say(
        `The model is ${style.bold(line(current ?? 'not chosen yet'))}. /model provider/id chooses another.`,
      );
  }

  async function sessions(choice: string): Promise<void> {
    if (!choice) {
      listed = await sessionsHere(chat);
      if (listed.length === 0) return controller.say('This folder has no sessions yet.');
      controller.say(...sessionTable(listed, chat.session, controller.display.columns));
      return controller.say(style.dim('/sessions NUMBER switches to one.'));
    }
    const found = /^\d+$/.test(choice) ? byNumber(listed ?? (await sessionsHere(chat)), choice) : undefined;
    const place = found?.place ?? (await locateSession(choice, chat.database));
    if (!place) throw usageError(`There is no session ${choice}. /sessions lists them.`);
    await checkIsHere(chat, place, found?.session ?? choice);
    await reopen(chat, place, found?.session ?? choice);
    await joinOpenRun(chat);
  }

  async function resume(args: string): Promise<void> {
    const { state } = await chat.storedRow();
    if (state === 'running') return chat.follow();
    if (state === 'completed') return controller.say('The last run completed, so there is nothing to resume.');
    const decision: Flags = /^--(approve|always|deny)$/.test(args)
      ? { [args.slice(2)]: true }
      : { answer: args || undefined };
    if (decision.answer && args.startsWith('--'))
      throw usageError('/resume takes --approve, --always, --deny, or words for the model.');
    await chat.resume(decision);
  }

  async function startNew(): Promise<void> {
    await chat.enter();
    controller.say(style.dim(`New session ${chat.session}`));
  }

  async function key(): Promise<void> {
    await chat.addKey(chat.launcher.overview().providers);
  }

  async function plan(task: string): Promise<void> {
    const wasPlanning = chat.isPlanning;
    const isSwitch = /^(on|off|)$/i.test(task);
    chat.isPlanning = task ? task.toLowerCase() !== 'off' : !wasPlanning;
    if (isSwitch || !wasPlanning)
      controller.say(
        chat.isPlanning
          ? 'Plan mode is on: the agent can only read. /plan turns it off.'
          : 'Plan mode is off: the agent can make changes again.',
      );
    if (!isSwitch) await chat.send(task, `/plan ${task}`);
  }

  const command = (
    name: string,
    argumentHint: string,
    description: string,
    run: BuiltinCommand['run'],
  ): BuiltinCommand => ({
    name,
    argumentHint,
    description,
    run(args) {
      if (args && !argumentHint) throw usageError(`/${name} takes nothing after it.`);
      return run(args);
    },
  });
  const commands = [
    command('help', '', 'list the commands and keys', help),
    command('plan', '[message]', 'switch read-only plan mode on or off', plan),
    command('tasks', '', "list this session's tasks and their changes", () => showTasks(chat)),
    command('diff', '[number]', 'show what a task changed', (task) => showDiff(chat, task)),
    command('undo', '[number]', 'revert a task, and any after it', (task) => undo(chat, task)),
    command('redo', '', 'bring back what /undo reverted', () => redo(chat)),
    command('rewind', '[step]', 'take files and conversation back to a step', (step) => rewind(chat, step)),
    command('fork', '[step]', 'go on from a step, in a copy of the folder', (step) => fork(chat, step)),
    command('context', '', "show how full the model's window is", () => showContext(chat)),
    command('compact', '', 'summarise the conversation, to make room', () => compact(chat)),
    command('cost', '', "show this session's tokens and cost", cost),
    command('model', '[provider/id]', 'show or change the model', model),
    command('sessions', '[number]', "list this folder's sessions, or switch", sessions),
    command('resume', '[words]', 'go on with a stopped, paused or failed run', resume),
    command('new', '', 'start a new session', startNew),
    command('key', '', "save a provider's API key", key),
    command('exit', '', 'leave the chat', () => controller.leave()),
  ];
  return commands;
}

/** One entry of /help: the name and its description side by side, or stacked if the name is too long. */
function helpRows([name, description]: [string, string], columns: number): string[] {
  const nameColumns = columns < 60 ? 11 : 22;
  const room = nameColumns - widthOf(name);
  if (room > 0) return wrapWithPrefix(`  ${style.cyan(name)}${' '.repeat(room)}`, description, columns);
  return [`  ${style.cyan(name)}`, ...wrapWithPrefix(' '.repeat(nameColumns + 2), description, columns)];
}
