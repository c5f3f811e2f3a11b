import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createRedactor } from '../../../src/core/redaction.ts';
import { localExecutor } from '../../../src/exec/local.ts';
import { checkSyntax } from '../../../src/workspace/checkers/check.ts';

export function checkFile(relativePath: string, content: string | Uint8Array, options = {}) {
  const all = { executor: localExecutor, cwd: tmpdir(), env: process.env, redactor: createRedactor([]), ...options };
  return checkSyntax({ path: join(all.cwd, relativePath), relativePath, bytes: Buffer.from(content) }, all);
}

export const verdictOn = async (...args: Parameters<typeof checkFile>) => (await checkFile(...args)).verdict;

export const brokenAt = (line: number) => ({ verdict: 'broken', errors: [{ line }] });
