// A run as Markdown, for the summary of a GitHub Actions job. Whatever a user, a model or a tool wrote goes in a code
// block, where it can't become a link, an image or a heading.

import type { RunResult } from '../core/run-events.ts';
import { pluralize, truncateMiddle } from '../util/text.ts';

/** GitHub drops a summary of over 1 MiB. At up to 3 bytes a character, all blocks together stay below that. */
const MAX_CHARS = { text: 10_000, diff: 100_000 };

const HEADINGS = { completed: '✅ Completed', failed: '❌ Failed', paused: '⏸️ Paused', stopped: '⏹️ Stopped' };

export function summaryOf(result: RunResult, verify: string, diff: string): string {
  const { outcome, verified, steps, changed, usage, denied } = result;
  const facts = [
    verified ? 'Checked' : '**Not checked**',
    `${pluralize(changed.length, 'file')} changed`,
    pluralize(steps, 'step'),
    ...(usage.costUsd === null ? [] : [`$${usage.costUsd.toFixed(2)}`]),
  ];
  return [
    `## Belay: ${HEADINGS[outcome]}\n\n${facts.join(' · ')}\n`,
    section('Why', result.message),
    section('Answer', result.text),
    section(verified ? 'The check, which passed' : "The check, which didn't pass", verify),
    section('Denied calls', denied.map(({ tool, args }) => `${tool} ${JSON.stringify(args)}`).join('\n')),
    section('Warnings', result.warnings.join('\n')),
    section('Diff', diff, 'diff'),
  ].join('');
}

export function summaryOfRefusal(message: string): string {
  return `## Belay: ❌ Didn't run\n${section('Why', message)}`;
}

function section(heading: string, content: string | undefined, kind: keyof typeof MAX_CHARS = 'text'): string {
  if (!content?.trim()) return '';
  // Only a fence at least as long can end the block. Very long ones are cut, as the two fences count towards the size.
  const shown = truncateMiddle(content.trimEnd(), MAX_CHARS[kind]).replace(/`{100,}/g, '```…');
  const longest = (shown.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
  const fence = '`'.repeat(longest + 1);
  return `\n### ${heading}\n\n${fence}${kind}\n${shown}\n${fence}\n`;
}
