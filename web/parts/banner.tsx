// The banners at the top of the page: a lost connection, an open server, a model download.

import { useState } from 'preact/hooks';
import type { Download } from '../../src/core/ports/model.ts';
import type { Auth } from '../../src/server/protocol.ts';
import { formatSize } from '../../src/util/text.ts';
import { ApiError, connection, get, send, setToken, tokenIn } from '../api.ts';
import { useAction } from '../hooks.ts';
import { useSignal } from '../signal.ts';
import { Icon, Problem } from './controls.tsx';

export function Banner({ auth, onSwitched }: { auth: Auth | undefined; onSwitched(): void }) {
  const state = useSignal(connection);
  const action = useAction();

  async function switchToToken(): Promise<void> {
    setToken((await send<{ token: string }>('POST', '/token', {})).token);
    await get('/overview');
    onSwitched();
  }

  if (state === 'locked') return <Locked />;
  if (state === 'down') {
    return (
      <div class="banner" role="alert">
        <Icon name="warning" />
        <p>
          <b>The server can't be reached.</b> Your sessions are saved. Run <code>belay serve</code> again, and open the
          link that it prints.
        </p>
      </div>
    );
  }
  return auth === 'open' ? (
    <div class="banner" role="alert">
      <Icon name="warning" />
      <p>
        <b>This server is open.</b> Any program or user on this machine can run the agent.
      </p>
      <button type="button" class="button" disabled={action.isBusy} onClick={() => action.run(switchToToken)}>
        Switch to a token
      </button>
      <Problem text={action.error} />
    </div>
  ) : null;
}

function Locked() {
  const [link, setLink] = useState('');
  const action = useAction();

  async function reconnect(): Promise<void> {
    const token = tokenIn(link);
    if (!token) throw new Error('That link holds no token. Copy the whole line, with its #token= part.');
    setToken(token);
    await get('/overview').catch((error: unknown) => {
      throw error instanceof ApiError && error.status === 401 ? new Error('That link is stale too.') : error;
    });
  }

  function submit(event: Event): void {
    event.preventDefault();
    void action.run(reconnect);
  }

  return (
    <div class="banner" role="alert">
      <Icon name="key" />
      <p>
        <b>This page needs a new link.</b> Each time <code>belay serve</code> starts it prints one. Open that, or paste
        it here.
      </p>
      <form class="inline-form" onSubmit={submit}>
        <input
          aria-label="Link"
          placeholder="Paste the link"
          autocomplete="off"
          value={link}
          onInput={(event) => setLink(event.currentTarget.value)}
        />
        <button type="submit" class="button">
          Reconnect
        </button>
      </form>
      <Problem text={action.error} />
    </div>
  );
}

export function Downloading({ name, bytes, totalBytes }: Download) {
  const isFetched = bytes >= totalBytes;
  return (
    <section class="banner" aria-label="Download">
      <p>
        <b>{isFetched ? 'Loading the model.' : `Downloading ${name}, ${formatSize(totalBytes)}.`}</b> The run goes on
        once it is ready.
      </p>
      {bytes > 0 && !isFetched ? <progress max={totalBytes} value={bytes} /> : <span class="spinner" />}
    </section>
  );
}
