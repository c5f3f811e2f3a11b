// Who holds a lease, and whether they still live.
import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import type { Owner } from '../core/ports/store.ts';
import { identifyProcess, isAlive, processSpace } from '../system/identity.ts';
import { isRecord, tryParseJson } from '../util/json.ts';

export const HEARTBEAT_MS = 5_000;
const EXPIRY_MS = 30_000;

export interface LeaseHolder extends Owner {
  /** Where `pid` means something. */
  space: string;
  /** Tells this lease from any other of the same process. */
  token: string;
}

/** Leases that this process has let go of, but whose release couldn't be written, as on a full disk. */
export const abandonedLeases = new Set<string>();

export function newHolder(): LeaseHolder {
  const self = identifyProcess(process.pid);
  // A process that can't identify itself is in a space of its own, so that everyone goes by its heartbeat.
  const space = self ? processSpace() : '';
  return { pid: process.pid, birth: self?.birth ?? '', host: hostname(), space, token: randomUUID() };
}

/** Undefined for a released lease, or for one that a power cut has garbled, whose holder is dead anyway. */
export function parseHolder(text: string): LeaseHolder | undefined {
  const value = tryParseJson(text);
  return isRecord(value) && typeof value.token === 'string' ? (value as unknown as LeaseHolder) : undefined;
}

/** On another host or in another container, where its process can't be looked at. */
export function isOutOfSight(holder: LeaseHolder): boolean {
  return holder.space !== processSpace();
}

/** A holder in sight never expires: frozen or asleep, it may go on at any moment. */
export function isLive(holder: LeaseHolder, heartbeatAtMs: number): boolean {
  if (abandonedLeases.has(holder.token)) return false;
  return isOutOfSight(holder) ? Date.now() - heartbeatAtMs < EXPIRY_MS : isAlive(holder);
}
