// Identifies the process that holds a lease, and tells whether it is still alive.
import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import type { Owner } from '../core/ports/store.ts';
import { identifyProcess, isAlive, processSpace } from '../system/identity.ts';
import { isRecord, tryParseJson } from '../util/json.ts';

export const HEARTBEAT_MS = 5_000;
const EXPIRY_MS = 30_000;

export interface LeaseHolder extends Owner {
  /** Identifies the host and PID namespace in which `pid` is valid. */
  space: string;
  /** Tells this lease from any other of the same process. */
  token: string;
}

/** The tokens of leases that this process gave up but couldn't mark as released, as on a full disk. */
export const abandonedLeases = new Set<string>();

export function newHolder(): LeaseHolder {
  const self = identifyProcess(process.pid);
  // A process that can't identify itself matches no one's `space`, so others judge it by its heartbeat.
  const space = self ? processSpace() : '';
  return { pid: process.pid, birth: self?.birth ?? '', host: hostname(), space, token: randomUUID() };
}

/** Undefined for a released lease, or for one that a power cut has garbled, whose holder is dead anyway. */
export function parseHolder(text: string): LeaseHolder | undefined {
  const value = tryParseJson(text);
  return isRecord(value) && typeof value.token === 'string' ? (value as unknown as LeaseHolder) : undefined;
}

/** Whether the holder is on another host or in another container, where its process can't be inspected. */
export function isRemote(holder: LeaseHolder): boolean {
  return holder.space !== processSpace();
}

/** A local holder's lease lasts as long as its process, because a suspended process may continue at any moment. */
export function isLive(holder: LeaseHolder, heartbeatAtMs: number): boolean {
  if (abandonedLeases.has(holder.token)) return false;
  return isRemote(holder) ? Date.now() - heartbeatAtMs < EXPIRY_MS : isAlive(holder);
}
