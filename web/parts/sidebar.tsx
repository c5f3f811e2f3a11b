import { useState } from 'preact/hooks';
import type { SessionRow } from '../../src/app/session-list.ts';
import type { Overview } from '../../src/server/protocol.ts';
import { ago, baseName } from '../format.ts';
import { linkTo } from '../route.ts';
import { countNeedingYou, statusLabel } from '../sessions.ts';
import { switchTheme } from '../theme.ts';
import { Icon, IconButton, Problem } from './controls.tsx';
import { Drawer, drawer } from './drawer.tsx';
import { openModels } from './models.tsx';

const PAGE_SESSIONS = 100;

interface Props {
  sessions: SessionRow[];
  problem: string | undefined;
  open: string | undefined;
  overview: Overview | undefined;
}

export function Sidebar({ sessions, problem, open, overview }: Props) {
  const [shown, setShown] = useState(PAGE_SESSIONS);
  const waiting = countNeedingYou(sessions);
  const leave = (): void => {
    drawer.value = undefined;
  };
  return (
    <Drawer name="sessions" label="Sessions">
      <a class="brand" href={linkTo()} title="Home" onClick={leave}>
        <img src="/icon.svg" alt="" />
        Belay
        {waiting > 0 && (
          <small class="badge amber">
            {waiting} {waiting === 1 ? 'needs' : 'need'} you
          </small>
        )}
      </a>
      <a class="button new-session" href={linkTo()} onClick={leave}>
        <Icon name="add" />
        New session
      </a>
      <nav aria-label="Recent sessions">
        <Problem text={problem} />
        {sessions.length === 0 && !problem && <p class="empty">Sessions show here, those from the command line too.</p>}
        {sessions.slice(0, shown).map((row) => (
          <a
            key={row.session}
            class="item"
            href={linkTo(row.session)}
            aria-current={row.session === open ? 'page' : undefined}
            onClick={leave}
          >
            <span class="dot" data-state={row.state} />
            <span class="clip">{row.title || row.session}</span>
            <small>{row.updatedAt ? `${statusLabel(row)} · ${ago(row.updatedAt)}` : row.state}</small>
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
        <IconButton icon="key" label="Model and keys" onClick={openModels} />
        <IconButton icon="theme" label="Switch between light and dark" onClick={switchTheme} />
      </div>
    </Drawer>
  );
}
