// Where the bridge is, and how Belay proves itself to it.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { BelayError, codeOf, messageOf } from '../../core/errors.ts';
import { fingerprint } from '../../core/hash.ts';
import { isRecord, tryParseJson } from '../../core/json.ts';
import { shippedFolder } from '../../system/shipped.ts';

const DEFAULT_TIMEOUT_SECONDS = 30;
const MOST_TIMEOUT_SECONDS = 3600;

interface Pairing {
  token: string;
  port: number;
}

export interface BridgeConnection extends Pairing {
  version: string;
  timeoutMs: number;
}

export const pairingPath = (home: string): string => join(home, 'touchdesigner', 'bridge.json');

/** Undefined where there is none, or none that can be used. */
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
  if (!(Number(timeout) > 0 && Number(timeout) <= MOST_TIMEOUT_SECONDS)) {
    throw new BelayError(
      'usage',
      `BELAY_TD_TIMEOUT (timeout) must be a number of seconds above 0, up to ${MOST_TIMEOUT_SECONDS}, not "${timeout}".`,
    );
  }
  return {
    token: pairing.token,
    port: portOf(given.port, pairing.port),
    version: bridgeSource().version,
    timeoutMs: Number(timeout) * 1000,
  };
}

export function portOf(given: unknown, otherwise: number): number {
  const port = String(given ?? (process.env.BELAY_TD_PORT || otherwise));
  if (/^[1-9]\d{0,4}$/.test(port) && Number(port) <= 65_535) return Number(port);
  throw new BelayError('usage', `The bridge's port (--port, BELAY_TD_PORT) must be from 1 to 65535, not "${port}".`);
}

/** The version is a fingerprint of the code, so it can't be forgotten when the code changes. */
export function bridgeSource(): { installer: string; modules: Record<string, string>; version: string } {
  const folder = join(shippedFolder('touchdesigner'), 'bridge');
  const names = readdirSync(folder).flatMap((file) => /^([a-z]\w*)\.py$/.exec(file)?.[1] ?? []);
  const texts = names.sort().map((name) => [name, readFileSync(join(folder, `${name}.py`), 'utf8')] as const);
  const { installer = '', ...modules } = Object.fromEntries(texts);
  return { installer, modules, version: fingerprint(JSON.stringify(modules)) };
}
