import type { BatchReport, Damage } from '../../../core/ports/target.ts';
import { oneLine, pluralize } from '../../../core/text.ts';

const LISTED = 10;

/** A plain copy of the interface, so that it counts as JSON. */
type Finding = Pick<Damage, keyof Damage>;

export type GuardFindings = {
  /** Files that no longer parse. */
  broken: Finding[];
  /** Protected files that were changed. */
  tampered: Finding[];
  /** Files that a command created, and that don't parse. */
  warnings: Finding[];
  /** Protected files that were changed outside the batch, while a background process may have been running. */
  strayed?: Finding[];
  /** Files that were changed, and that a limit or a fault kept from being checked. */
  unchecked?: Finding[];
};

function list(items: readonly Damage[]): string {
  const lines = items
    .slice(0, LISTED)
    .map(({ path, line, message }) => `- ${oneLine(path, 300)}${line ? `:${line}` : ''}: ${oneLine(message, 300)}`);
  if (items.length > LISTED) lines.push(`- and ${items.length - LISTED} more`);
  return lines.join('\n');
}

/** `why` says why the batch stays, or lists what a failed revert left. */
export function hintFor(
  findings: GuardFindings,
  rollback: BatchReport['rollback'],
  why: string | Damage[] = '',
): string {
  const { broken, tampered, warnings, strayed = [], unchecked = [] } = findings;
  const damage = [...tampered, ...broken];
  const errors = pluralize(damage.length, 'critical error');
  const lines: string[] = [];
  if (rollback === 'reverted') {
    lines.push(`This batch was rolled back, as it brought in ${errors}:`, list(damage));
    lines.push('None of its edits remain. Line numbers refer to the text that was rejected.');
    // No word of allow_errors, which the schema has: told of it here, a small model sends the same text again with it.
    if (broken.length > 0) lines.push('Send the corrected edits again, all of them.');
  } else if (rollback) {
    lines.push(`This batch brought in ${errors}:`, list(damage));
    if (typeof why === 'string') lines.push(`Its changes are still in place, as ${why}.`);
    else lines.push('Reverting it failed. Its other edits are gone, but these files are not as they were:', list(why));
    if (broken.length > 0) lines.push('Read the files and repair them.');
  }
  if (strayed.length > 0) lines.push('Since a command left a process running in the background:', list(strayed));
  if (tampered.length + strayed.length > 0) {
    const advice =
      rollback === 'reverted' ? 'Do the task without changing them.' : 'Put them back exactly as they were.';
    lines.push(`Protected files must not change. ${advice}`);
  }
  if (warnings.length > 0) lines.push("Warning: a command created files that don't parse:", list(warnings));
  if (unchecked.length > 0 && rollback !== 'reverted') {
    lines.push('Warning: these files were changed but not checked, so they may no longer parse:', list(unchecked));
  }
  const hint = lines.join('\n');
  // The two words are a promise, which a file's name or a checker's message must not seem to make.
  return rollback === 'reverted' ? hint : hint.replace(/(rolled) (back)/gi, '$1-$2');
}
