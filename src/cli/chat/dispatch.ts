import { existsSync } from 'node:fs';
import { BelayError } from '../../core/errors.ts';
import { closestMatch } from '../../core/nearest.ts';
import { REDACTED } from '../../core/redaction.ts';
import { parseSlashCommand, type SlashCommand } from '../../tools/commands/commands.ts';
import { line } from '../terminal/format.ts';
import { type BuiltinCommand, builtinCommands } from './commands.ts';
import type { ChatSession } from './conversation.ts';
import { withoutKeys } from './history.ts';
import type { Completion } from './panel.ts';
import { printMessage } from './sessions.ts';

const MOST_SUGGESTIONS = 5;

/** Knows what can be typed, and does what a line says. */
export class Dispatcher {
  readonly #chat: ChatSession;
  readonly #own: BuiltinCommand[];
  #users: SlashCommand[] = [];
  #suggestions: Completion[] = [];
  #hasBegun = false;

  constructor(chat: ChatSession) {
    this.#chat = chat;
    this.#own = builtinCommands(chat, () => this.loadCommands());
  }

  /** Afresh each time, so that a file that was just written counts. */
  async loadCommands(): Promise<SlashCommand[]> {
    const all = await this.#chat.launcher.commands();
    this.#users = all.filter(({ name }) => !this.#own.some((own) => own.name === name));
    return this.#users;
  }

  async loadSuggestions(): Promise<void> {
    const examples = (await this.#chat.launcher.capabilities()).flatMap(({ examples }) => examples.slice(0, 1));
    this.#suggestions = examples.slice(0, MOST_SUGGESTIONS).map((example) => ({ text: line(example) }));
    this.#chat.controller.display.refresh();
  }

  completionsFor(draft: string): Completion[] {
    if (!draft) return this.#hasBegun ? [] : this.#suggestions;
    if (!/^\/\S{0,100}$/.test(draft)) return [];
    return [...this.#own, ...this.#users]
      .filter(({ name }) => name.startsWith(draft.slice(1).toLowerCase()))
      .map(({ name, argumentHint, description }) => ({
        text: line(`/${name}`) + (argumentHint && ' '),
        description: line(description),
      }));
  }

  /** The first suggestions go. */
  begin(): void {
    this.#hasBegun = true;
  }

  async handle(message: string): Promise<void> {
    const chat = this.#chat;
    this.begin();
    printMessage(chat.controller.display, message);
    if (withoutKeys(message).trim() === REDACTED) {
      throw new BelayError('usage', 'That looks like an API key, so it was not sent. /key saves one.');
    }
    const call = parseSlashCommand(message);
    const own = this.#own.find(({ name }) => name === call?.name);
    if (call && own) return own.run(call.args);
    const prompt = call ? await this.#expand(call, message) : message;
    const model = await chat.readyModel();
    if (model) await chat.send(prompt, model);
    else chat.controller.takeBack(message);
  }

  async #expand({ name, args }: { name: string; args: string }, message: string): Promise<string> {
    const command = (await this.loadCommands()).find((each) => each.name === name);
    if (command) return command.expand(args);
    // As in "/tmp is full".
    if (args && existsSync(message.trim().slice(0, -args.length).trim())) return message;
    const meant = closestMatch(
      name,
      [...this.#own, ...this.#users].map((each) => each.name),
    );
    const wayOut = meant ? `Did you mean /${meant}?` : '/help lists them.';
    throw new BelayError('usage', `There is no command /${line(withoutKeys(name), 60)}. ${wayOut}`);
  }
}
