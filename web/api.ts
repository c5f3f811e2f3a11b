// The page's HTTP client. Every request also updates `connection`, which tells whether the server is reachable.
import { Signal } from './signal.ts';

const TOKEN_KEY = 'belay-token';

export const connection = new Signal<'up' | 'down' | 'locked'>('up');

export class ApiError extends Error {
  /** Zero if the server did not respond. */
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/**
 * A new token stays in this tab until the server has accepted it, so an old link can't lock out the other tabs. It is
 * no cookie, because a browser would send that to every other port on this machine.
 */
export function setToken(token: string): void {
  sessionStorage.setItem(TOKEN_KEY, token);
}

const currentToken = (): string | null => sessionStorage.getItem(TOKEN_KEY) ?? localStorage.getItem(TOKEN_KEY);

export function tokenIn(link: string): string | undefined {
  return /(?:^|#token=)([\w-]{32})$/.exec(link.trim())?.[1];
}

export async function request(path: string, init: RequestInit = {}): Promise<Response> {
  const token = currentToken();
  const headers = { ...init.headers, ...(token && { Authorization: `Bearer ${token}` }) };
  const response = await fetch(path, { ...init, headers }).catch((error: unknown) => {
    if (init.signal?.aborted) throw error;
    connection.value = 'down';
    throw new ApiError(
      0,
      "The server can't be reached. The request may have arrived. If not, try again once it is back.",
    );
  });
  const isRefused = response.status === 401;
  if (token && token === sessionStorage.getItem(TOKEN_KEY)) {
    sessionStorage.removeItem(TOKEN_KEY);
    if (!isRefused) localStorage.setItem(TOKEN_KEY, token);
  }
  if (isRefused && token !== currentToken()) return request(path, init);
  connection.value = isRefused ? 'locked' : 'up';
  if (response.ok) return response;
  const { error = response.statusText } = await response.json().catch(() => ({}));
  throw new ApiError(response.status, isRefused ? 'Reconnect first, as the banner says.' : error);
}

export async function get<Answer>(path: string): Promise<Answer> {
  return (await request(path)).json();
}

export async function send<Answer>(method: string, path: string, body: object, headers = {}): Promise<Answer> {
  const init = { method, body: JSON.stringify(body), headers: { ...headers, 'Content-Type': 'application/json' } };
  return (await request(path, init)).json();
}

/** Requests with the same `key` count as one. A message has a key, so that it can be sent again after a lost reply. */
export function post<Answer>(path: string, body: object = {}, key?: string): Promise<Answer> {
  return send('POST', path, body, key ? { 'Idempotency-Key': key } : {});
}
