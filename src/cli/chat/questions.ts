// The questions that the chat asks: approvals, choices and an API key.

import { checkKey, saveKey } from '../../app/keys.ts';
import type { Prompter } from '../../app/launch.ts';
import { BelayError, messageOf } from '../../core/errors.ts';
import { describeAlways, describeApproval } from '../terminal/calls.ts';
import { line } from '../terminal/format.ts';
import { escapeControls, stripControls } from '../terminal/sanitize.ts';
import { printError, warn } from '../terminal/streams.ts';
import { redactKeys } from './history.ts';
import type { InputController, InputPrompt } from './input-controller.ts';
import { style, wrapWithPrefix } from './text.ts';

/** A yes-or-no question. It takes a typed answer and Enter, so that no accidental key press approves anything. */
export function yesOrNo(text: string, more: Partial<InputPrompt<boolean>> = {}): InputPrompt<boolean> {
  return {
    text,
    hint: 'Type y or n, then Enter.',
    otherwise: 'queue',
    read(typed) {
      if (/^y(es)?$/i.test(typed)) return { answer: true, echo: 'yes' };
      return /^no?$/i.test(typed) ? { answer: false, echo: 'no' } : undefined;
    },
    ...more,
  };
}

function numbered(choices: readonly string[], columns: number): string[] {
  return choices.flatMap((choice, at) => wrapWithPrefix(style.cyan(`  ${at + 1}. `), line(choice, 1000), columns));
}

/** The item that a typed number, counted from 1, stands for. */
export function byNumber<Item>(items: readonly Item[], typed: string): Item | undefined {
  return /^\d{1,3}$/.test(typed) ? items[Number(typed) - 1] : undefined;
}

/** Lets a run ask for approvals and answers through the chat's input. */
export function chatPrompter(controller: InputController): Prompter {
  return {
    approve(call, signal) {
      const { about, question } = describeApproval(call, style);
      const plain = yesOrNo(question, { about });
      const rules = describeAlways(call);
      if (!rules) return controller.ask(plain, signal);
      const withAlways: InputPrompt<boolean | 'always'> = {
        ...plain,
        about: [...about, style.dim(`"always" saves ${rules} for this project.`)],
        hint: 'Type y, n or always, then Enter.',
        read: (typed) => (/^always$/i.test(typed) ? { answer: 'always', echo: 'always' } : plain.read(typed)),
      };
      return controller.ask(withAlways, signal);
    },
    ask({ text, choices = [], agent }, signal) {
      const { columns } = controller.display;
      const who = style.bold(`${agent ? `The subagent ${line(agent)}` : 'The agent'} asks:`);
      const question: InputPrompt<string> = {
        about: [who, ...wrapWithPrefix('  ', stripControls(text).trim(), columns), ...numbered(choices, columns)],
        text: 'Your answer:',
        hint: choices.length > 0 ? 'Type a number or your own words, then Enter.' : 'Type it, then Enter.',
        otherwise: 'queue',
        read(typed) {
          const answer = byNumber(choices, typed) ?? typed;
          return { answer, echo: line(redactKeys(answer), 1000) };
        },
      };
      return controller.ask(question, signal);
    },
  };
}

export async function askWhichToRevert(controller: InputController, paths: string[]): Promise<string[]> {
  const heading = 'These changed during a command, so some changes may be your own:';
  const about = [
    ...wrapWithPrefix('', heading, controller.display.columns),
    ...numbered(paths.map(escapeControls), controller.display.columns),
  ];
  const chosen = await controller.ask<string[]>({
    about,
    text: 'Revert them?',
    hint: 'Type y for all, n for none, or numbers such as 1 3, then Enter.',
    otherwise: 'queue',
    read(typed) {
      const all = yesOrNo('').read(typed);
      if (all) return { ...all, answer: all.answer ? paths : [] };
      const some = typed.split(/[\s,]+/).map((word) => byNumber(paths, word));
      return some.every((path) => path !== undefined) ? { answer: some, echo: typed } : undefined;
    },
  });
  if (!chosen) throw new BelayError('refused', 'That was cancelled, and nothing was changed.');
  return chosen;
}

const KEY_PREFIXES: Record<string, string> = { anthropic: 'sk-ant-', openrouter: 'sk-or-' };

/** Asks for a key of one of `providers`, and saves it. Returns false if the user gives none. */
export async function askForKey(controller: InputController, home: string, providers: string[]): Promise<boolean> {
  const names = new Intl.ListFormat('en-GB', { type: 'disjunction' }).format(providers);
  for (;;) {
    // The key is asked for before its provider, so that a key that is pasted straight away lands in a hidden input.
    const key = await controller.ask<string>({
      text: `Paste an API key for ${names}`,
      hint: 'It stays hidden, and is saved for you alone. With no key: Ctrl-C, then /model local.',
      hidden: true,
      otherwise: 'dismiss',
      read: (typed) => (/^\/[a-z]{1,10}( |$)/.test(typed) ? undefined : { answer: typed }),
    });
    if (!key) return false;
    try {
      checkKey(key);
    } catch (error) {
      printError(messageOf(error));
      continue;
    }
    const provider = await providerOfKey(controller, key, providers);
    if (!provider) return false;
    const { overridden } = await saveKey(home, provider, key);
    controller.say(`${style.green('✓')} The key for ${provider} is saved in ${stripControls(home)}.`);
    if (overridden) warn(`${overridden} is set, and is used in its place. Unset it, and start Belay again.`);
    return true;
  }
}

/** Asks whose key it is unless that is certain: a wrong guess would send the key to another company. */
async function providerOfKey(
  controller: InputController,
  key: string,
  providers: string[],
): Promise<string | undefined> {
  const known = Object.entries(KEY_PREFIXES).find(([, prefix]) => key.startsWith(prefix));
  if (known || providers.length === 1) return known?.[0] ?? providers[0];
  return controller.ask<string>({
    about: numbered(providers, controller.display.columns),
    text: 'Whose key is it?',
    hint: 'Type a number or a name, then Enter.',
    otherwise: 'drop',
    read(typed) {
      const answer = byNumber(providers, typed) ?? providers.find((name) => name === typed.toLowerCase());
      return answer ? { answer, echo: answer } : undefined;
    },
  });
}
