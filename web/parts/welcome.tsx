import type { ComponentChildren } from 'preact';
import { useState } from 'preact/hooks';
import type { Capability } from '../../src/core/ports/knowledge.ts';
import type { Overview, Prompts, StartedRun } from '../../src/server/protocol.ts';
import { post } from '../api.ts';
import { baseName } from '../format.ts';
import { linkTo } from '../route.ts';
import { Composer, type Message } from './composer.tsx';
import { Problem } from './controls.tsx';
import { KeyForm } from './key-form.tsx';

const MAX_SUGGESTIONS = 6;

/** Every capability's first example, then its second, until there are enough. */
function suggestionsOf(capabilities: Capability[]): { title: string; text: string }[] {
  const round = (at: number) =>
    capabilities.flatMap(({ title, examples }) => (examples[at] ? { title, text: examples[at] } : []));
  return [0, 1, 2].flatMap(round).slice(0, MAX_SUGGESTIONS);
}

interface Props {
  overview: Overview | undefined;
  prompts: { data?: Prompts; error?: string };
  menu: ComponentChildren;
  onKeySaved(): void;
}

export function Welcome({ overview, prompts, menu, onKeySaved }: Props) {
  const [prefill, setPrefill] = useState<{ text: string }>();

  async function start(message: Message, key: string): Promise<void> {
    location.assign(linkTo((await post<StartedRun>('/sessions', message, key)).session));
  }

  return (
    <main>
      <header class="bar bare">{menu}</header>
      <div class="welcome">
        <div class="column">
          <img src="/icon.svg" alt="" />
          {overview?.needsKey.length ? (
            <>
              <h1>Welcome to Belay</h1>
              <p class="lead">To begin, paste a key from a model provider.</p>
              <KeyForm providers={overview.needsKey} onSaved={onKeySaved} />
              <p class="muted">
                It is saved on this machine for you alone, and sent only to that provider. With no key,{' '}
                <code>belay serve --model local</code> downloads a small model and runs it here.
              </p>
            </>
          ) : (
            <>
              <h1>What shall we do{overview && ` in ${baseName(overview.dir)}`}?</h1>
              <p class="lead">
                Every step is saved, an edit that breaks a file is rolled back, and changes can be undone.
              </p>
              <Composer
                draftKey=""
                placeholder="Describe a task, or type / for commands"
                commands={prompts.data?.commands ?? []}
                prefill={prefill}
                onSend={start}
              />
              <p class="facts">{overview?.model}</p>
              <Problem text={prompts.error} />
              <ul class="chips" aria-label="Suggestions">
                {suggestionsOf(prompts.data?.capabilities ?? []).map(({ title, text }) => (
                  <li key={text}>
                    <button type="button" class="chip" onClick={() => setPrefill({ text })}>
                      <small>{title}</small>
                      {text}
                    </button>
                  </li>
                ))}
              </ul>
            </>
          )}
        </div>
      </div>
    </main>
  );
}
