// The page's HTTP client. Every request also updates `connection`, which tells whether the server is reachable.
import { Signal } from './signal.ts';

const TOKEN_KEY = 'belay-token';
const PENDING_KEY = 'belay-unanswered';

export const connection = new Signal<'up' | 'down' | 'locked'>('up');

export class ApiError extends Error {
  /** Zero if the server did not respond. */
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** Not a cookie, because a browser would send that to every other port on this machine. */
export function setToken(token: string): void {
  localStorage.setItem(TOKEN_KEY, token);
}

export function tokenIn(link: string): string | undefined {
  return /(?:^|#token=)([\w-]{32})$/.exec(link.trim())?.[1];
}

export async function request(path: string, init: RequestInit = {}): Promise<Response> {
  const token = localStorage.getItem(TOKEN_KEY);
  const headers = { ...init.headers, ...(token && { Authorization: `Bearer ${token}` }) };
  const response = await fetch(path, { ...init, headers }).catch((error: unknown) => {
    if (init.signal?.aborted) throw error;
    connection.value = 'down';
    throw new ApiError(0, "The server can't be reached. Nothing is lost: try again once it is back.");
  });
  // Ignore the response to a token that has been replaced since the request was sent.
  if (token === localStorage.getItem(TOKEN_KEY)) connection.value = response.status === 401 ? 'locked' : 'up';
  if (response.ok) return response;
  const { error = response.statusText } = await response.json().catch(() => ({}));
  throw new ApiError(response.status, response.status === 401 ? 'Reconnect first, as the banner says.' : error);
}

export async function get<Answer>(path: string): Promise<Answer> {
  return (await request(path)).json();
}

export async function send<Answer>(method: string, path: string, body: object, headers = {}): Promise<Answer> {
  const init = { method, body: JSON.stringify(body), headers: { ...headers, 'Content-Type': 'application/json' } };
  return (await request(path, init)).json();
}

/**
 * Until it gets a response, the same request reuses its Idempotency-Key, even after a reload, so it never runs twice.
 */
export async function post<Answer>(path: string, body: object = {}): Promise<Answer> {
  const digest = await crypto.subtle.digest('SHA-256', new TextEncoder().encode(path + JSON.stringify(body)));
  const storageKey = `${PENDING_KEY}:${new Uint32Array(digest).join('')}`;
  const id = sessionStorage.getItem(storageKey) ?? crypto.randomUUID();
  sessionStorage.setItem(storageKey, id);
  const answer = await send<Answer>('POST', path, body, { 'Idempotency-Key': id });
  sessionStorage.removeItem(storageKey);
  return answer;
}
