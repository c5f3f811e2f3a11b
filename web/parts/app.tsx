import { useEffect } from 'preact/hooks';
import type { Overview, Prompts } from '../../src/server/protocol.ts';
import { connection } from '../api.ts';
import { useLoaded } from '../hooks.ts';
import { openSession } from '../route.ts';
import { reloadSessions, sessionList } from '../sessions.ts';
import { useSignal } from '../signal.ts';
import { Banner, Downloading } from './banner.tsx';
import { IconButton } from './controls.tsx';
import { drawer } from './drawer.tsx';
import { isChoosingModel, ModelsDialog } from './models.tsx';
import { Session } from './session.tsx';
import { Sidebar } from './sidebar.tsx';
import { Welcome } from './welcome.tsx';

export function App() {
  const session = useSignal(openSession);
  const list = useSignal(sessionList);
  // Each poll reloads the overview too, since a download may have advanced or another window saved a key.
  const overview = useLoaded<Overview>('/overview', list).data;
  const prompts = useLoaded<Prompts>('/prompts');
  const isChoosing = useSignal(isChoosingModel);
  const isUp = useSignal(connection) === 'up';
  useEffect(() => void reloadSessions(), [session, isUp]);

  const showSessions = (): void => {
    drawer.value = 'sessions';
  };
  const menu = <IconButton icon="menu" class="opens-sessions" label="Show the sessions" onClick={showSessions} />;
  return (
    <>
      <Banner auth={overview?.auth} onSwitched={reloadSessions} />
      {overview?.download && <Downloading {...overview.download} />}
      <div class="app">
        <Sidebar sessions={list.rows ?? []} problem={list.problem} open={session} overview={overview} />
        {session ? (
          <Session
            key={session}
            session={session}
            overview={overview}
            commands={prompts.data?.commands ?? []}
            menu={menu}
          />
        ) : (
          <Welcome overview={overview} prompts={prompts} sessions={list.rows ?? []} menu={menu} />
        )}
      </div>
      {isChoosing && overview && <ModelsDialog providers={overview.providers} />}
    </>
  );
}
