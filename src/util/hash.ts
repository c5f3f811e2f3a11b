import { hash } from 'node:crypto';

export function sha256(content: string | Uint8Array): string {
  return hash('sha256', content);
}

/** A short hash, for telling whether two things are the same where no one is trying to forge a match. */
export function fingerprint(content: string | Uint8Array): string {
  return sha256(content).slice(0, 16);
}
