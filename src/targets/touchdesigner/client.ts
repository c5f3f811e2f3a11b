// Requests to the bridge. A TouchDesigner that has gone quiet costs one time-out, and after that only short probes.
import { once } from 'node:events';
import { type IncomingMessage, request } from 'node:http';
import { text } from 'node:stream/consumers';
import { createBreaker } from '../../core/breaker.ts';
import { codeOf, messageOf, ToolError, Unavailable } from '../../core/errors.ts';
import { isRecord, tryParseJson } from '../../core/json.ts';
import { REDACTED } from '../../core/redaction.ts';
import { formatDuration } from '../../core/text.ts';
import { timeoutSignal } from '../../system/suspension.ts';
import type { BridgeConnection } from './connection.ts';
import type { BridgeRoutes } from './wire.ts';

const PROBE_MS = 500;

const WHAT_TO_CHECK =
  'In TouchDesigner, close any dialog that is open, start the timeline if it is paused, turn on the power button at ' +
  'the top, and see that /belay may cook. If the window is frozen, a script or a heavy cook may still be running.';
const REINSTALL = 'Run `belay td install`, and paste its line into the Textport.';

/** Throws a ToolError where a later try may fare better, and `Unavailable` where it takes a person. */
export type BridgeClient = <Route extends keyof BridgeRoutes>(
  route: Route,
  body: BridgeRoutes[Route][0],
  signal?: AbortSignal,
) => Promise<BridgeRoutes[Route][1]>;

export function createClient(connection: BridgeConnection, warn: (message: string) => void): BridgeClient {
  const { port, timeoutMs } = connection;
  const probe = (): Promise<unknown> => post(connection, 'hello', {}, timeoutSignal(PROBE_MS));
  const breaker = createBreaker({ now: Date.now, probe });

  function explain(error: unknown, timedOut: boolean): Error {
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
    const either = signal ? AbortSignal.any([signal, deadline]) : deadline;
    const { status, answer } = await post(connection, route, body, either).catch((error: unknown) => {
      signal?.throwIfAborted();
      throw explain(error, deadline.aborted);
    });
    if (status === 200 && typeof answer === 'object' && answer !== null) return answer as BridgeRoutes[typeof route][1];
    const said = isRecord(answer) && typeof answer.error === 'string' ? answer.error : undefined;
    if (!said) throw new Unavailable(`What listens on 127.0.0.1:${port} is not a working bridge. ${REINSTALL}`);
    if (status === 401 || status === 409) throw new Unavailable(`${said} ${REINSTALL}`);
    throw new ToolError(`The bridge failed: ${said}`);
  };
}

/** For what no model is there to try again. */
export function withRetries(ask: BridgeClient): BridgeClient {
  return (route, body, signal) =>
    ask(route, body, signal).catch((error: unknown) => {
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
  // An error after the headers is the response's too, and is thrown from there.
  sent.on('error', () => {}).end(bytes);
  const [response] = (await once(sent, 'response')) as [IncomingMessage];
  // A script in TouchDesigner can read the token's file.
  return { status: response.statusCode, answer: tryParseJson((await text(response)).replaceAll(token, REDACTED)) };
}
