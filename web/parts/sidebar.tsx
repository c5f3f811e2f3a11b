import { useState } from 'preact/hooks';
import type { SessionRow } from '../../src/app/session-list.ts';
import type { Overview } from '../../src/server/protocol.ts';
import { ago, baseName } from '../format.ts';
import { linkTo } from '../route.ts';
import { switchTheme } from '../theme.ts';
import { Dialog, Icon, IconButton, Problem } from './controls.tsx';
import { Drawer, drawer } from './drawer.tsx';
import { KeyForm } from './key-form.tsx';

const PAGE_SESSIONS = 100;

interface Props {
  sessions: SessionRow[];
  problem: string | undefined;
  open: string | undefined;
  overview: Overview | undefined;
  onKeySaved(): void;
}

export function Sidebar({ sessions, problem, open, overview, onKeySaved }: Props) {
  const [shown, setShown] = useState(PAGE_SESSIONS);
  const [isAddingKey, setAddingKey] = useState(false);
  const leave = (): void => {
    drawer.value = undefined;
  };
  return (
    <>
      <Drawer name="sessions" label="Sessions">
        <p class="brand">
          <img src="/icon.svg" alt="" />
          Belay
        </p>
        <a class="button new-session" href={linkTo()} onClick={leave}>
          <Icon name="add" />
          New session
        </a>
        <nav aria-label="Recent sessions">
          <Problem text={problem} />
          {sessions.length === 0 && !problem && (
            <p class="empty">Sessions show here, those from the command line too.</p>
          )}
          {sessions.slice(0, shown).map(({ session, state, title, updatedAt }) => (
            <a
              key={session}
              class="item"
              href={linkTo(session)}
              aria-current={session === open ? 'page' : undefined}
              onClick={leave}
            >
              <span class="dot" data-state={state} />
              <span class="clip">{title || session}</span>
              <small>{updatedAt ? `${state} · ${ago(updatedAt)}` : state}</small>
            </a>
          ))}
          {sessions.length > shown && (
            <button type="button" class="button earlier" onClick={() => setShown(shown + PAGE_SESSIONS)}>
              Show older
            </button>
          )}
        </nav>
        <div class="tools">
          {overview && <Icon name="folder" />}
          <span class="clip" title={overview?.dir}>
            {baseName(overview?.dir ?? '')}
          </span>
          <IconButton icon="key" label="Add a key" onClick={() => setAddingKey(true)} />
          <IconButton icon="theme" label="Switch between light and dark" onClick={switchTheme} />
        </div>
      </Drawer>
      {isAddingKey && overview && (
        <Dialog title="Add a key" onClose={() => setAddingKey(false)}>
          <p class="muted">It is saved on this machine for you alone, and used from the next run on.</p>
          <KeyForm
            providers={overview.providers}
            onSaved={() => {
              setAddingKey(false);
              onKeySaved();
            }}
          />
        </Dialog>
      )}
    </>
  );
}
