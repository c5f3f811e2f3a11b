import type { ComponentChildren } from 'preact';
import { useState } from 'preact/hooks';
import type { SessionRow } from '../../src/app/session-list.ts';
import type { Capability } from '../../src/core/ports/knowledge.ts';
import type { Overview, Prompts, StartedRun } from '../../src/server/protocol.ts';
import { post } from '../api.ts';
import { baseName } from '../format.ts';
import { linkTo } from '../route.ts';
import { reloadSessions } from '../sessions.ts';
import { Board } from './board.tsx';
import { Composer, type Message } from './composer.tsx';
import { Icon, Problem } from './controls.tsx';
import { KeyForm } from './key-form.tsx';
import { openModels } from './models.tsx';

const MAX_SUGGESTIONS = 6;
/** The choice outlasts a reload, as the unsent text does, or that text would run in the user's own folder. */
const WORKTREE_KEY = 'belay-in-worktree';

/** Every capability's first example, then its second, until there are enough. */
function suggestionsOf(capabilities: Capability[]): { title: string; text: string }[] {
  const round = (at: number) =>
    capabilities.flatMap(({ title, examples }) => (examples[at] ? { title, text: examples[at] } : []));
  return [0, 1, 2].flatMap(round).slice(0, MAX_SUGGESTIONS);
}

interface Props {
  overview: Overview | undefined;
  prompts: { data?: Prompts; error?: string };
  sessions: SessionRow[];
  menu: ComponentChildren;
}

export function Welcome({ overview, prompts, sessions, menu }: Props) {
  const [worktree, setWorktree] = useState(() => sessionStorage.getItem(WORKTREE_KEY) !== null);
  const hasBoard = sessions.length > 0;
  const [prefill, setPrefill] = useState<{ text: string }>();

  async function start(message: Message, key: string): Promise<void> {
    const { session } = await post<StartedRun>('/sessions', { ...message, ...(worktree && { worktree }) }, key);
    // A task in a worktree is handed off, so the page stays where the next one can be started.
    if (worktree) await reloadSessions();
    else location.assign(linkTo(session));
  }

  function chooseWorktree(isChosen: boolean): void {
    setWorktree(isChosen);
    if (isChosen) sessionStorage.setItem(WORKTREE_KEY, '');
    else sessionStorage.removeItem(WORKTREE_KEY);
  }

  return (
    <main>
      <header class="bar bare">{menu}</header>
      <div class={hasBoard ? 'welcome has-board' : 'welcome'}>
        <div class="column">
          {!hasBoard && <img src="/icon.svg" alt="" />}
          {overview?.needsKey.length ? (
            <>
              <h1>Welcome to Belay</h1>
              <p class="lead">To begin, paste a key from a model provider.</p>
              <KeyForm providers={overview.needsKey} onSaved={reloadSessions} />
              <p class="muted">
                It is saved on this machine for you alone, and sent only to that provider. With no key,{' '}
                <button type="button" class="link" onClick={openModels}>
                  choose a model
                </button>{' '}
                that needs none: <code>local</code> downloads a small one and runs it here.
              </p>
            </>
          ) : (
            <>
              <h1>What shall we do{overview && ` in ${baseName(overview.dir)}`}?</h1>
              {!hasBoard && (
                <p class="lead">
                  Every step is saved, an edit that breaks a file is rolled back, and changes can be undone.
                </p>
              )}
              <Composer
                draftKey=""
                placeholder="Describe a task, or type /"
                commands={prompts.data?.commands ?? []}
                prefill={prefill}
                onSend={start}
              />
              <div class="task-options">
                <label title="It runs in the background, on a copy of the repository. You review and merge it later.">
                  <input
                    type="checkbox"
                    checked={worktree}
                    onChange={(event) => chooseWorktree(event.currentTarget.checked)}
                  />
                  In a worktree, to review later
                </label>
                <button type="button" title="Choose the model" onClick={openModels}>
                  <span class="clip">{overview?.model}</span>
                  <Icon name="chevron" />
                </button>
              </div>
              <Problem text={prompts.error} />
            </>
          )}
          {hasBoard && <Board rows={sessions} />}
          {!overview?.needsKey.length && (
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
          )}
        </div>
      </div>
    </main>
  );
}
