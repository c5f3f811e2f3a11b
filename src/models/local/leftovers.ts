// Work in progress bears the id of its process, so that two first runs never write to one place.
import { readdir } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { identifyProcess } from '../../system/identity.ts';

export function partialOf(path: string): string {
  return `${path}.${process.pid}.part`;
}

/** What processes that have ended left of `path`. */
export async function leftoversOf(path: string): Promise<string[]> {
  const isLeft = (name: string): boolean => {
    const [, stem, pid] = /^(.+)\.(\d+)\.part$/.exec(name) ?? [];
    return stem === basename(path) && !identifyProcess(Number(pid));
  };
  return (await readdir(dirname(path))).filter(isLeft).map((name) => join(dirname(path), name));
}
