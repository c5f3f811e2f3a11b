import { isRecord, tryParseJson } from '../core/json.ts';
import type { Claim } from '../core/ports/store.ts';
import { damagedError } from './errors.ts';

/** A claim that can't be read is never taken for a free key: its effect would happen twice. */
export function parseClaim(text: string, where: string): Claim {
  const value = tryParseJson(text);
  if (isRecord(value) && typeof value.holder === 'string') return value as unknown as Claim;
  throw damagedError(`The claim ${where}`, 'it names no holder');
}
