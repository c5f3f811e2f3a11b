import { useState } from 'preact/hooks';
import { issuerOf } from '../../src/app/key-prefixes.ts';
import type { SavedKey } from '../../src/server/protocol.ts';
import { send } from '../api.ts';
import { useAction } from '../hooks.ts';
import { Problem } from './controls.tsx';

const NAMES: Record<string, string> = {
  anthropic: 'Anthropic',
  openai: 'OpenAI',
  deepseek: 'DeepSeek',
  openrouter: 'OpenRouter',
  gemini: 'Gemini',
};

export const providerName = (provider: string): string => NAMES[provider] ?? provider;

interface Props {
  providers: string[];
  /** The provider that is selected until the user picks one. */
  initial?: string;
  onSaved(provider: string): unknown;
}

export function KeyForm({ providers, initial = '', onSaved }: Props) {
  const [picked, setProvider] = useState<string>();
  const provider = picked ?? (providers.length === 1 ? providers[0] : providers.find((name) => name === initial)) ?? '';
  // A pasted key selects its issuer, even one that the form wasn't asking for.
  const options = picked && !providers.includes(picked) ? [...providers, picked] : providers;
  const [key, setKey] = useState('');
  const action = useAction();

  function type(text: string): void {
    setKey(text);
    setProvider(issuerOf(text) ?? picked);
  }

  function save(event: Event): void {
    event.preventDefault();
    void action.run(async () => {
      const { overridden } = await send<SavedKey>('PUT', `/keys/${provider}`, { key });
      setKey('');
      if (overridden) throw new Error(`Saved, but ${overridden} is set where the server runs, and that comes first.`);
      await onSaved(provider);
    });
  }

  return (
    <form class="key-form" onSubmit={save}>
      <div class="inline-form">
        <select
          aria-label="Provider"
          required
          value={provider}
          onChange={(event) => setProvider(event.currentTarget.value)}
        >
          <option value="" disabled>
            Provider
          </option>
          {options.map((name) => (
            <option key={name} value={name}>
              {providerName(name)}
            </option>
          ))}
        </select>
        <input
          type="password"
          aria-label="API key"
          placeholder="Paste an API key"
          autocomplete="off"
          required
          value={key}
          onInput={(event) => type(event.currentTarget.value)}
        />
        <button type="submit" class="button primary" disabled={action.isBusy}>
          Save key
        </button>
      </div>
      <Problem text={action.error} />
    </form>
  );
}
