// A log of lines that all processes in one Belay home append to, without locks. It is a series of numbered files, of
// which the oldest are deleted. A position is a file's number and an offset in it, so it stays valid when that happens.

import { appendFileSync, createReadStream, mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { codeOf } from '../../core/errors.ts';
import { MB } from '../../core/limits.ts';
import { listNames, statOf } from './file-state.ts';

const FILE_BYTES = 4 * MB;
const FILES_KEPT = 8;
const POSITIONS_PER_FILE = 2 ** 32;

const folderIn = (home: string): string => join(home, 'changed-paths');
const fileIn = (home: string, number: number): string => join(folderIn(home), `${number}.jsonl`);
const sizeOf = (home: string, number: number): number => statOf(fileIn(home, number))?.size ?? 0;

/** Oldest first. */
function numbersIn(home: string): number[] {
  const names = listNames(folderIn(home)).filter((name) => /^\d+\.jsonl$/.test(name));
  return names.map((name) => Number.parseInt(name, 10)).sort((a, b) => a - b);
}

export const hasLog = (home: string): boolean => Boolean(statOf(folderIn(home)));

export function logPosition(home: string): number {
  const number = numbersIn(home).at(-1) ?? 0;
  return number * POSITIONS_PER_FILE + sizeOf(home, number);
}

/** The lines before this position have been deleted. */
export const oldestPosition = (home: string): number => (numbersIn(home)[0] ?? 0) * POSITIONS_PER_FILE;

export function append(home: string, text: string): void {
  const numbers = numbersIn(home);
  const last = numbers.at(-1) ?? 0;
  const number = sizeOf(home, last) < FILE_BYTES ? last : last + 1;
  try {
    if (numbers.length === 0) mkdirSync(folderIn(home), { recursive: true, mode: 0o700 });
    appendFileSync(fileIn(home, number), text, { mode: 0o600 });
    for (const old of numbers) if (old <= number - FILES_KEPT) rmSync(fileIn(home, old), { force: true });
  } catch {
    // The journal and the snapshots are on the same disk, and report why it can't be written.
  }
}

export async function* linesFrom(home: string, from: number): AsyncGenerator<{ text: string; position: number }> {
  for (const number of numbersIn(home)) {
    const start = Math.max(0, from - number * POSITIONS_PER_FILE);
    if (start >= sizeOf(home, number)) continue;
    let position = number * POSITIONS_PER_FILE + start;
    try {
      for await (const text of createInterface({ input: createReadStream(fileIn(home, number), { start }) })) {
        yield { text, position };
        position += Buffer.byteLength(text) + 1;
      }
    } catch (error) {
      // Another process has just deleted it, which `oldestPosition` shows.
      if (codeOf(error) !== 'ENOENT') throw error;
    }
  }
}
