import { BelayError } from '../../core/errors.ts';
import type { Person } from '../launch.ts';
import { describeApproval } from '../terminal/calls.ts';
import { line } from '../terminal/format.ts';
import { plain, spelledOut } from '../terminal/sanitize.ts';
import type { Desk, Question } from './desk.ts';
import { withoutKeys } from './history.ts';
import { marked, style } from './text.ts';

/** No key and no empty line answers it: only the word, and then Enter. */
export function yesOrNo(text: string, more: Partial<Question<boolean>> = {}): Question<boolean> {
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

export function numbered(choices: readonly string[], columns: number): string[] {
  return choices.flatMap((choice, at) => marked(style.cyan(`  ${at + 1}. `), line(choice, 1000), columns));
}

export function byNumber<Item>(items: readonly Item[], typed: string): Item | undefined {
  return /^\d{1,3}$/.test(typed) ? items[Number(typed) - 1] : undefined;
}

export function personAt(desk: Desk): Person {
  return {
    approve(call, signal) {
      const { about, question } = describeApproval(call, style);
      return desk.ask(yesOrNo(question, { about }), signal);
    },
    ask({ text, choices = [], agent }, signal) {
      const { columns } = desk.display;
      const who = style.bold(`${agent ? `The subagent ${line(agent)}` : 'The agent'} asks:`);
      const question: Question<string> = {
        about: [who, ...marked('  ', plain(text).trim(), columns), ...numbered(choices, columns)],
        text: 'Your answer:',
        hint: choices.length > 0 ? 'Type a number or your own words, then Enter.' : 'Type it, then Enter.',
        otherwise: 'queue',
        read(typed) {
          const answer = byNumber(choices, typed) ?? typed;
          return { answer, echo: line(withoutKeys(answer), 1000) };
        },
      };
      return desk.ask(question, signal);
    },
  };
}

export async function askWhichToRevert(desk: Desk, paths: string[]): Promise<string[]> {
  const heading = 'These changed during a command, so some changes may be your own:';
  const about = [
    ...marked('', heading, desk.display.columns),
    ...numbered(paths.map(spelledOut), desk.display.columns),
  ];
  const chosen = await desk.ask<string[]>({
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
