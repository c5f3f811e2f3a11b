// The file that holds the summaries of a store's sessions. It only saves time, so no failure here is an error.

import fs from 'node:fs';
import { join } from 'node:path';
import type { SummaryFile } from '../core/ports/store.ts';
import { PRIVATE_FILE } from './disk.ts';

export const summaryPath = (root: string): string => join(root, 'summaries.jsonl');

export function summaryFileIn(root: string): Pick<SummaryFile, 'read' | 'append' | 'replace'> {
  const path = summaryPath(root);
  const write = (text: string, flag: 'a' | 'w'): Promise<void> =>
    fs.promises.writeFile(path, text, { flag, mode: PRIVATE_FILE }).catch(() => {});
  return {
    read: () => fs.promises.readFile(path, 'utf8').catch(() => ''),
    append: (text) => write(text, 'a'),
    // In place, since a temporary file that a kill left behind would keep the titles of pruned sessions.
    replace: (text) => write(text, 'w'),
  };
}
