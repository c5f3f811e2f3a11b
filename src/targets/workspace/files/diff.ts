import { MB } from '../../../core/limits.ts';
import type { Redactor } from '../../../core/redaction.ts';
import { truncateMiddle } from '../../../core/text.ts';
import { toLf } from './line-ends.ts';

const LONGEST_TEXT_CHARS = 2 * MB;
const LONGEST_DIFF_CHARS = 20_000;
const TIMEOUT_MS = 250;

/** A unified diff for a person to look at. Undefined where it would take too long to find. */
export async function displayDiff(
  shown: string,
  before: string | undefined,
  after: string,
  redactor: Redactor,
): Promise<string | undefined> {
  if (Math.max(before?.length ?? 0, after.length) > LONGEST_TEXT_CHARS) return undefined;
  const { createTwoFilesPatch, FILE_HEADERS_ONLY } = await import('diff');
  const patch = createTwoFilesPatch(
    before === undefined ? '/dev/null' : `a/${shown}`,
    `b/${shown}`,
    toLf(before ?? ''),
    toLf(after),
    undefined,
    undefined,
    { context: 3, timeout: TIMEOUT_MS, headerOptions: FILE_HEADERS_ONLY },
  );
  return patch && truncateMiddle(redactor.redact(patch.toWellFormed()), LONGEST_DIFF_CHARS);
}
