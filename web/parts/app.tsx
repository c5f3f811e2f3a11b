import { useEffect, useState } from 'preact/hooks';
import type { SessionRow } from '../../src/app/session-list.ts';
import { messageOf } from '../../src/core/errors.ts';
import type { Overview, Prompts } from '../../src/server/protocol.ts';
import { get } from '../api.ts';
import { isOutage, useLoaded } from '../hooks.ts';
import { openSession } from '../route.ts';
import { useSignal } from '../signal.ts';
import { Banner, Downloading } from './banner.tsx';
import { IconButton } from './controls.tsx';
import { drawer } from './drawer.tsx';
import { Session } from './session.tsx';
import { Sidebar } from './sidebar.tsx';
import { Welcome } from './welcome.tsx';

const POLL_MS = 1500;

export function App() {
  const session = useSignal(openSession);
  const [changes, setChanges] = useState(0);
  const refresh = (): void => setChanges((count) => count + 1);
  const overview = useLoaded<Overview>('/overview', changes).data;
  const prompts = useLoaded<Prompts>('/prompts');
  // Each poll reloads the overview too, since a download may have advanced or another window saved a key.
  const { sessions, problem } = useSessions(session, refresh);
  const isWaiting = sessions.some((row) => row.session === session && row.state === 'paused');

  useEffect(() => {
    document.title = isWaiting ? 'Waiting for you · Belay' : 'Belay';
  }, [isWaiting]);

  const showSessions = (): void => {
    drawer.value = 'sessions';
  };
  const menu = <IconButton icon="menu" class="opens-sessions" label="Show the sessions" onClick={showSessions} />;
  return (
    <>
      <Banner auth={overview?.auth} onSwitched={refresh} />
      {overview?.download && <Downloading {...overview.download} />}
      <div class="app">
        <Sidebar sessions={sessions} problem={problem} open={session} overview={overview} onKeySaved={refresh} />
        {session ? (
          <Session
            key={session}
            session={session}
            overview={overview}
            commands={prompts.data?.commands ?? []}
            menu={menu}
          />
        ) : (
          <Welcome overview={overview} prompts={prompts} menu={menu} onKeySaved={refresh} />
        )}
      </div>
    </>
  );
}

/** Polling also tells the page when the server has gone, and when it is back. */
function useSessions(open: string | undefined, onPoll: () => void): { sessions: SessionRow[]; problem?: string } {
  const [list, setList] = useState<ReturnType<typeof useSessions>>({ sessions: [] });
  useEffect(() => {
    let isCurrent = true;
    void (async () => {
      while (isCurrent) {
        await get<SessionRow[]>('/sessions').then(
          (sessions) => setList({ sessions }),
          (error) => isOutage(error) || setList({ sessions: [], problem: messageOf(error) }),
        );
        await new Promise((resolve) => setTimeout(resolve, POLL_MS));
        onPoll();
      }
    })();
    return () => {
      isCurrent = false;
    };
  }, [open]);
  return list;
}
