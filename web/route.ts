// The URL's fragment names the open session. The link that `belay serve` prints puts the token there instead, which is
// saved and removed from the URL.
import { get, setToken, tokenIn } from './api.ts';
import { Signal } from './signal.ts';

export const openSession = new Signal<string | undefined>(undefined);

export const linkTo = (session?: string): string => `#/${session ?? ''}`;

export function followAddress(): void {
  const read = (): void => {
    const token = tokenIn(location.hash);
    if (token) {
      setToken(token);
      history.replaceState(null, '', linkTo(openSession.value));
      // Any successful request clears the "needs a new link" banner.
      get('/overview').catch(() => {});
    }
    openSession.value = /^#\/([\w-]+)$/.exec(location.hash)?.[1];
  };
  read();
  addEventListener('hashchange', read);
}
