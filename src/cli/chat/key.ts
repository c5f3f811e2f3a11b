import { checkKey, saveKey } from '../../api/keys.ts';
import { messageOf } from '../../core/errors.ts';
import { stripControls } from '../terminal/sanitize.ts';
import { printError, warn } from '../terminal/streams.ts';
import type { InputController } from './desk.ts';
import { byNumber, numbered } from './questions.ts';
import { style } from './text.ts';

const PREFIXES: Record<string, string> = { anthropic: 'sk-ant-', openrouter: 'sk-or-' };

/** Asks for a key of one of `providers`, and saves it. False where the person gives none. */
export async function askForKey(controller: InputController, home: string, providers: string[]): Promise<boolean> {
  const names = new Intl.ListFormat('en-GB', { type: 'disjunction' }).format(providers);
  for (;;) {
    // The key comes first, so that one that is pasted at once lands where it is hidden.
    const key = await controller.ask<string>({
      text: `Paste an API key for ${names}`,
      hint: 'It stays hidden, and is saved for you alone. With no key: Ctrl-C, then /model local.',
      hidden: true,
      otherwise: 'move on',
      read: (typed) => (/^\/[a-z]{1,10}( |$)/.test(typed) ? undefined : { answer: typed }),
    });
    if (!key) return false;
    try {
      checkKey(key);
    } catch (error) {
      printError(messageOf(error));
      continue;
    }
    const provider = await providerOf(controller, key, providers);
    if (!provider) return false;
    const { overridden } = await saveKey(home, provider, key);
    controller.say(`${style.green('✓')} The key for ${provider} is saved in ${stripControls(home)}.`);
    if (overridden) warn(`${overridden} is set, and is used in its place. Unset it, and start Belay again.`);
    return true;
  }
}

/** Never a guess, as a key would then be sent to a company that it doesn't belong to. */
async function providerOf(controller: InputController, key: string, providers: string[]): Promise<string | undefined> {
  const known = Object.entries(PREFIXES).find(([, prefix]) => key.startsWith(prefix));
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
