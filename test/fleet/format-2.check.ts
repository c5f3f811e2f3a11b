import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, inject } from 'vitest';
import { DUMP } from '../formats/archive.ts';
import { testFormat2 } from '../formats/format-2.ts';
import { newDatabase, sql } from './servers.ts';

describe('format 2 of the PostgreSQL store', () => {
  testFormat2('postgres', async (root) => {
    const url = await newDatabase(inject('postgres'));
    await sql(url, readFileSync(join(root, DUMP), 'utf8'));
    return url;
  });
});
