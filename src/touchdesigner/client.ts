// Sends requests to the bridge, the HTTP server that Belay installs in TouchDesigner. After one request has timed out,
// later ones first send a short probe, so a frozen TouchDesigner doesn't cost a full time-out each time.

import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { type IncomingMessage, request } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { createBreaker } from '../core/circuit-breaker.ts';
import { BelayError, codeOf, messageOf, ToolError, Unavailable } from '../core/errors.ts';
import { REDACTED } from '../core/redaction.ts';
import { shippedFolder } from '../system/shipped.ts';
import { timeoutSignal } from '../system/suspension.ts';
import { fingerprint } from '../util/hash.ts';
import { isRecord, tryParseJson } from '../util/json.ts';
import { formatDuration } from '../util/text.ts';
import type { BridgeRoutes } from './protocol.ts';

const PROBE_MS = 500;

const WHAT_TO_CHECK =
  'In TouchDesigner, close any dialog that is open, start the timeline if it is paused, turn on the power button at ' +
  'the top, and see that /belay may cook. If the window is frozen, a script or a heavy cook may still be running.';
const REINSTALL = 'Run `belay td install`, and paste its line into the Textport.';

/** Throws a `ToolError` if trying again may help, and `Unavailable` if the user has to fix something first. */
export type BridgeClient = <Route extends keyof BridgeRoutes>(
  route: Route,
  body: BridgeRoutes[Route][0],
  signal?: AbortSignal,
) => Promise<BridgeRoutes[Route][1]>;

export function createClient(connection: BridgeConnection, warn: (message: string) => void): BridgeClient {
  const { port, timeoutMs } = connection;
  const probe = (): Promise<unknown> => post(connection, 'hello', {}, timeoutSignal(PROBE_MS));
  const breaker = createBreaker({ now: Date.now, probe });

  function describeFailure(error: unknown, timedOut: boolean): Error {
    if (codeOf(error) === 'ECONNREFUSED') {
      const advice = `Open your project in TouchDesigner. If it has no /belay: ${REINSTALL}`;
      return new Unavailable(`Nothing listens on 127.0.0.1:${port}. ${advice}`);
    }
    const what = timedOut ? `did not answer within ${formatDuration(timeoutMs)}` : `broke off (${messageOf(error)})`;
    const diagnosis = `TouchDesigner ${what}. ${WHAT_TO_CHECK}`;
    breaker.trip(diagnosis);
    warn(diagnosis);
    return new ToolError(diagnosis);
  }

  return async (route, body, signal) => {
    await breaker.admit();
    const deadline = timeoutSignal(timeoutMs);
    const combined = signal ? AbortSignal.any([signal, deadline]) : deadline;
    const { status, answer } = await post(connection, route, body, combined).catch((error: unknown) => {
      signal?.throwIfAborted();
      throw describeFailure(error, deadline.aborted);
    });
    if (status === 200 && typeof answer === 'object' && answer !== null) return answer as BridgeRoutes[typeof route][1];
    const message = isRecord(answer) && typeof answer.error === 'string' ? answer.error : undefined;
    if (!message) throw new Unavailable(`What listens on 127.0.0.1:${port} is not a working bridge. ${REINSTALL}`);
    if (status === 401 || status === 409) throw new Unavailable(`${message} ${REINSTALL}`);
    throw new ToolError(`The bridge failed: ${message}`);
  };
}

/** For requests that no model can retry, such as an undo: every failure is thrown as `Unavailable`. */
export function failAsUnavailable(client: BridgeClient): BridgeClient {
  return (route, body, signal) =>
    client(route, body, signal).catch((error: unknown) => {
      throw error instanceof ToolError ? new Unavailable(error.message) : error;
    });
}

async function post(
  { port, token, version }: BridgeConnection,
  route: string,
  body: object,
  signal: AbortSignal,
): Promise<{ status?: number; answer: unknown }> {
  const bytes = Buffer.from(JSON.stringify(body));
  const headers = {
    Authorization: `Bearer ${token}`,
    'Belay-Version': version,
    'Content-Type': 'application/json',
    // Without it, TouchDesigner waits a minute for more.
    'Content-Length': bytes.length,
  };
  const sent = request({ host: '127.0.0.1', port, path: `/${route}`, method: 'POST', headers, signal, agent: false });
  // An error that comes after the headers also reaches the response, and is thrown when that is read.
  sent.on('error', () => {}).end(bytes);
  const [response] = (await once(sent, 'response')) as [IncomingMessage];
  // A script in TouchDesigner can read the token's file and print it, so the token is redacted.
  return { status: response.statusCode, answer: tryParseJson((await text(response)).replaceAll(token, REDACTED)) };
}

// Pairing: the port and token that `belay td install` saved.

const DEFAULT_TIMEOUT_SECONDS = 30;
const MAX_TIMEOUT_SECONDS = 3600;

interface Pairing {
  token: string;
  port: number;
}

export interface BridgeConnection extends Pairing {
  version: string;
  timeoutMs: number;
}

export const pairingPath = (home: string): string => join(home, 'touchdesigner', 'bridge.json');

/** Returns undefined if the file is missing or its content is invalid. */
export function readPairing(home: string): Pairing | undefined {
  try {
    const saved = tryParseJson(readFileSync(pairingPath(home), 'utf8'));
    if (!isRecord(saved) || typeof saved.port !== 'number') return undefined;
    return typeof saved.token === 'string' && /^\w{32,}$/.test(saved.token)
      ? { token: saved.token, port: saved.port }
      : undefined;
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return undefined;
    throw new BelayError('usage', `Can't read ${pairingPath(home)}: ${messageOf(error)}`);
  }
}

export function connectionFor(home: string, given: { port?: number; timeout?: number } = {}): BridgeConnection {
  const pairing = readPairing(home);
  if (!pairing)
    throw new BelayError('usage', 'Belay has no bridge in TouchDesigner yet. To set it up: belay td install');
  const timeout = given.timeout ?? (process.env.BELAY_TD_TIMEOUT || DEFAULT_TIMEOUT_SECONDS);
  if (!(Number(timeout) > 0 && Number(timeout) <= MAX_TIMEOUT_SECONDS)) {
    throw new BelayError(
      'usage',
      `BELAY_TD_TIMEOUT (timeout) must be a number of seconds above 0, up to ${MAX_TIMEOUT_SECONDS}, not "${timeout}".`,
    );
  }
  return {
    token: pairing.token,
    port: portOf(given.port, pairing.port),
    version: bridgeSource().version,
    timeoutMs: Number(timeout) * 1000,
  };
}

export function portOf(given: unknown, fallback: number): number {
  const port = String(given ?? (process.env.BELAY_TD_PORT || fallback));
  if (/^[1-9]\d{0,4}$/.test(port) && Number(port) <= 65_535) return Number(port);
  throw new BelayError('usage', `The bridge's port (--port, BELAY_TD_PORT) must be from 1 to 65535, not "${port}".`);
}

/** Reads the bridge's Python. Its version is a hash of the code, so nobody has to remember to raise it. */
export function bridgeSource(): { installer: string; modules: Record<string, string>; version: string } {
  const folder = join(shippedFolder('touchdesigner'), 'bridge');
  const names = readdirSync(folder).flatMap((file) => /^([a-z]\w*)\.py$/.exec(file)?.[1] ?? []);
  const texts = names.sort().map((name) => [name, readFileSync(join(folder, `${name}.py`), 'utf8')] as const);
  const { installer = '', ...modules } = Object.fromEntries(texts);
  return { installer, modules, version: fingerprint(JSON.stringify(modules)) };
}
