// Commands are prompts with arguments, one Markdown file each.
import { existsSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { BelayError, messageOf } from '../core/errors.ts';
import { descriptionOf, entriesIn, MARKDOWN, readMarkdown, textField } from '../system/markdown-file.ts';
import { oneLine } from '../util/text.ts';
import { type SourceDirectory, type SourceRoots, sourceDirectories } from './source-directories.ts';

export interface SlashCommand {
  /** In lower case, without the slash. A subfolder comes first, as in `db:seed`. */
  name: string;
  description: string;
  /** Such as `<file> [focus]`. Empty where the file gives none. */
  argumentHint: string;
  expand(args: string): string | Promise<string>;
}

const isCommandName = (text: string): boolean =>
  /^[\p{L}\p{N}][\p{L}\p{M}\p{N}_-]*(?::[\p{L}\p{N}_][\p{L}\p{M}\p{N}_-]*)*$/u.test(text);
/** Also ends a circle of links. */
const MAX_DEPTH = 5;
/** `$10` and `$1.50` are prices, and `\$1` is a dollar sign. */
const PLACEHOLDER = /(\\?)\$(ARGUMENTS\b|\{ARGUMENTS\}|[1-9](?![.,]?\d))/g;
const ARGUMENT = /"([^"]*)"(?!\S)|'([^']*)'(?!\S)|“([^”]*)”(?!\S)|(\S+)/g;

/** Sorted by name: the shipped ones, the target's, the user's and the workspace's. A broken file is skipped. */
export async function loadCommands(sources: SourceRoots): Promise<SlashCommand[]> {
  const commands = new Map<string, SlashCommand>();
  async function addFolder(directory: SourceDirectory, folders: string[]): Promise<void> {
    const folder = join(directory.folder, ...folders);
    for (const entry of entriesIn(folder, sources.warn)) {
      try {
        const path = join(folder, entry);
        const isFolder = !MARKDOWN.test(entry) && statSync(path, { throwIfNoEntry: false })?.isDirectory();
        if (!isFolder && !MARKDOWN.test(entry)) continue;
        directory.resolve(path);
        if (!isFolder) {
          const command = await readCommand(path, [...folders, entry.replace(MARKDOWN, '')].join(':'));
          commands.set(command.name, command);
        } else if (folders.length < MAX_DEPTH) await addFolder(directory, [...folders, entry]);
      } catch (error) {
        sources.warn(`${messageOf(error)} This command is skipped.`);
      }
    }
  }
  for (const directory of sourceDirectories('commands', sources)) await addFolder(directory, []);
  return [...commands.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
}

/** The command that a message calls. Undefined for any other message, such as one that begins with `/etc/hosts`. */
export function parseSlashCommand(message: string): { name: string; args: string } | undefined {
  const [start = '', word = ''] = /^\s*\/(\S+)/.exec(message) ?? [];
  return word && isCommandName(word) ? { name: nameOf(word), args: message.slice(start.length).trim() } : undefined;
}

/**
 * The prompt of the command that a task calls, or else the task itself. Throws a usage error for an unknown command.
 * `more` is asked for further commands if no file has that name.
 */
export async function expandTask(
  task: string,
  sources: SourceRoots,
  more?: (name: string, args: string) => Promise<SlashCommand[]>,
): Promise<string> {
  const call = parseSlashCommand(task);
  if (!call) return task;
  const commands = await loadCommands(sources);
  if (more && !commands.some(({ name }) => name === call.name)) commands.push(...(await more(call.name, call.args)));
  const command = commands.find(({ name }) => name === call.name);
  if (command) return command.expand(call.args);
  // As in "/tmp is full".
  const [path = ''] = task.trimStart().split(/\s/, 1);
  if (existsSync(path)) return task;
  const known = oneLine(commands.map(({ name }) => `/${name}`).join(', '), 1000);
  throw new BelayError(
    'usage',
    `There is no command ${oneLine(path)}. There are: ${known}. If you meant a task, begin it with another word.`,
  );
}

const nameOf = (text: string): string => text.trim().normalize('NFC').toLowerCase().replace(/\s+/g, '-');

async function readCommand(path: string, fileName: string): Promise<SlashCommand> {
  const name = nameOf(fileName);
  if (!isCommandName(name))
    throw new BelayError('usage', `${path} can't be called. Name it with letters, digits, - or _.`);
  const file = await readMarkdown(path, /^(description|argument[-_]hint)$/i);
  if (!file.body)
    throw new BelayError('usage', `${file.placeOf()} it has no prompt. Write one below the front matter.`);
  return {
    name,
    description: oneLine(descriptionOf(file), 300),
    argumentHint: oneLine(textField(file, 'argument-hint') ?? textField(file, 'argument_hint') ?? ''),
    expand: (args) => expand(file.body, args.trim()),
  };
}

/** The words of a command's arguments, without their quotes. */
export function splitArguments(args: string): { value: string; index: number }[] {
  return [...args.matchAll(ARGUMENT)].map((word) => ({ value: unquoted(word), index: word.index }));
}

const unquoted = (word: RegExpExecArray | undefined): string => word?.slice(1).find((part) => part !== undefined) ?? '';

/** In one pass, so that an argument stays text. Arguments that no placeholder takes are added at the end. */
function expand(prompt: string, args: string): string {
  const words = [...args.matchAll(ARGUMENT)];
  const taken = new Set<number>();
  let tookAll = false;
  const filled = prompt.replace(PLACEHOLDER, (_, escaped: string, name: string) => {
    if (escaped) return `$${name}`;
    if (name.includes('ARGUMENTS')) {
      tookAll = true;
      return args;
    }
    taken.add(Number(name) - 1);
    return unquoted(words[Number(name) - 1]);
  });
  // Each word keeps the space before it, as they may be lines of code.
  const left = words
    .map(({ 0: word, index }, at) => {
      const previous = words[at - 1];
      return taken.has(at) ? '' : args.slice(previous ? previous.index + previous[0].length : 0, index + word.length);
    })
    .join('')
    .trimStart();
  return tookAll || !left ? filled : `${filled}\n\n${left}`;
}
