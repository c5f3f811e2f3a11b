import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, inject } from 'vitest';
import { nameOfStore } from '../../src/core/store-choice.ts';
import { DUMP } from '../formats/archive.ts';
import { testFormat2 } from '../formats/format-2.ts';
import { newDatabase, sql } from './servers.ts';

describe('format 2 of the PostgreSQL store', () => {
  testFormat2('postgres', async (root) => {
    const url = await newDatabase(inject('postgres'));
    await sql(url, readFileSync(join(root, DUMP), 'utf8'));
    // A worktree's record names the database of its session.
    const record = join(root, 'belay-home/merges/worktree/record.json');
    writeFileSync(record, JSON.stringify({ ...JSON.parse(readFileSync(record, 'utf8')), store: nameOfStore(url) }));
    return url;
  });
});
