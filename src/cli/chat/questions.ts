// The questions that the chat asks: approvals, choices and an API key.

import { issuerOf } from '../../app/key-prefixes.ts';
import { checkKey, redactKeys, saveKey } from '../../app/keys.ts';
import type { Prompter } from '../../app/launch.ts';
import { BelayError, messageOf } from '../../core/errors.ts';
import { escapeControls } from '../../util/text.ts';
import { describeAlways, describeApproval } from '../terminal/calls.ts';
import { line } from '../terminal/format.ts';
import { stripControls } from '../terminal/sanitize.ts';
import { printError, warn } from '../terminal/streams.ts';
import type { InputController, InputPrompt } from './input-controller.ts';
import { style, wrap, wrapWithPrefix } from './text.ts';

/** As in `n use pnpm` or `No, too risky`. The model gets a "no" with the rest, as it may be part of the sentence. */
const DENIAL = /^no?[\s,.:;!]+(\S.*)/is;

/** A yes-or-no question. It takes a typed answer and Enter, so that no accidental key press approves anything. */
export function yesOrNo(text: string, more: Partial<InputPrompt<boolean>> = {}): InputPrompt<boolean> {
  return {
    text,
    hint: 'Type y or n, then Enter.',
    otherwise: 'message',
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

/** The items that a list such as `1 3-5` stands for. Undefined if any part of it names none. */
function byNumbers<Item>(items: readonly Item[], typed: string): Item[] | undefined {
  const ranges = typed.split(/[\s,]+/).map((word) => {
    const [, from = 0, to = from] = /^(\d+)(?:-(\d+))?$/.exec(word) ?? [];
    return [Number(from), Number(to)] as const;
  });
  if (ranges.some(([from, to]) => from < 1 || to < from || to > items.length)) return undefined;
  return items.filter((_, at) => ranges.some(([from, to]) => from <= at + 1 && at + 1 <= to));
}

/** Lets a run ask for approvals and answers through the chat's input, until `closed` aborts. */
export function chatPrompter(controller: InputController, closed?: AbortSignal): Prompter {
  const ask = <Answer>(prompt: InputPrompt<Answer>, signal: AbortSignal): Promise<Answer | undefined> =>
    controller.ask(prompt, closed ? AbortSignal.any([signal, closed]) : signal);
  return {
    onWaiting: (count) => controller.setPromptsWaiting(count),
    approve(call, signal) {
      const { about, question } = describeApproval(call, style);
      const rules = describeAlways(call);
      const { columns } = controller.display;
      const offer = rules ? wrap(`"always" saves ${rules} for this project.`, columns).map(style.dim) : [];
      const plain = yesOrNo(question);
      const prompt: InputPrompt<boolean | 'always' | { deny: string }> = {
        ...plain,
        about: [...about, ...offer],
        hint: `Type y, n${rules ? ', always' : ''}, or n and a reason. Then Enter.`,
        read(typed) {
          if (rules && /^always$/i.test(typed)) return { answer: 'always', echo: 'always' };
          const [, reason] = DENIAL.exec(typed) ?? [];
          return reason
            ? { answer: { deny: /^no/i.test(typed) ? typed : reason }, echo: `no: ${line(redactKeys(reason), 1000)}` }
            : plain.read(typed);
        },
      };
      return ask(prompt, signal);
    },
    ask({ text, choices = [], agent }, signal) {
      const { columns } = controller.display;
      const who = style.bold(`${agent ? `The subagent ${line(agent)}` : 'The agent'} asks:`);
      // Beside choices that are numbers themselves, a typed 2 could mean two of them.
      const isNumbered = choices.length > 0 && !choices.some((choice) => /^\d+$/.test(choice.trim()));
      const list = isNumbered
        ? numbered(choices, columns)
        : choices.flatMap((choice) => wrapWithPrefix(style.cyan('  • '), line(choice, 1000), columns));
      const question: InputPrompt<string> = {
        about: [who, ...wrapWithPrefix('  ', stripControls(text).trim(), columns), ...list],
        text: 'Your answer:',
        hint: isNumbered ? 'Type a number or your own words, then Enter.' : 'Type it, then Enter.',
        otherwise: 'message',
        read(typed) {
          const answer = (isNumbered && byNumber(choices, typed)) || typed;
          return { answer, echo: line(redactKeys(answer), 1000) };
        },
      };
      return ask(question, signal);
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
    text: 'Revert which of them?',
    hint: 'Type numbers such as 1 3-5, or none, or all. Then Enter.',
    otherwise: 'drop',
    read(typed) {
      if (/^all$/i.test(typed)) return { answer: paths, echo: 'all' };
      if (/^n(o|one)?$/i.test(typed)) return { answer: [], echo: 'none' };
      const picked = byNumbers(paths, typed);
      return picked && { answer: picked, echo: typed };
    },
  });
  if (!chosen) throw new BelayError('refused', 'That was cancelled, and nothing was changed.');
  return chosen;
}

/** Asks for a key of one of `providers`, and saves it. Returns whose it is, or undefined if none is given. */
export async function askForKey(
  controller: InputController,
  home: string,
  providers: string[],
): Promise<string | undefined> {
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
    if (!key) return undefined;
    try {
      checkKey(key);
    } catch (error) {
      printError(messageOf(error));
      continue;
    }
    const provider = await providerOfKey(controller, key, providers);
    if (!provider) return undefined;
    const { overridden } = await saveKey(home, provider, key);
    controller.say(`${style.green('✓')} The key for ${provider} is saved in ${stripControls(home)}.`);
    if (overridden) warn(`${overridden} is set, and is used in its place. Unset it, and start Belay again.`);
    return provider;
  }
}

/** Asks whose key it is unless that is certain: a wrong guess would send the key to another company. */
async function providerOfKey(
  controller: InputController,
  key: string,
  providers: string[],
): Promise<string | undefined> {
  const issuer = issuerOf(key);
  if (issuer || providers.length === 1) return issuer ?? providers[0];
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
