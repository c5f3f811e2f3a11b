// `belay prune`: deletes old sessions.

import { prune as pruneStore } from '../../app/prune.ts';
import type { Flags } from '../../app/settings/validate.ts';
import { formatSize, pluralize } from '../../util/text.ts';
import { storeLocations } from '../locations.ts';
import { line } from '../terminal/format.ts';
import { print, printJson } from '../terminal/streams.ts';

const DAY_MS = 24 * 60 * 60 * 1000;

export async function prune(flags: Flags): Promise<number> {
  const days = (flags.olderThan as number | undefined) ?? 30;
  const dryRun = flags.dryRun === true;
  const results = [];
  for (const place of storeLocations(flags.store))
    results.push(await pruneStore(place, { olderThanMs: days * DAY_MS, dryRun }));
  const sessions = results.flatMap((result) => result.sessions);
  const kept = results.flatMap((result) => result.kept);
  const unmerged = results.flatMap((result) => result.unmerged);
  const damaged = results.flatMap((result) => result.damaged);
  const blobs = results.reduce((sum, { freed }) => sum + (freed?.blobs ?? 0), 0);
  const bytes = results.reduce((sum, { freed }) => sum + (freed?.bytes ?? 0), 0);
  if (flags.json) {
    printJson({
      dryRun,
      sessions,
      kept: [...kept, ...unmerged],
      ...(damaged.length > 0 && { damaged }),
      ...(!dryRun && { blobs, bytes }),
    });
    return 0;
  }
  const what = `${pluralize(sessions.length, 'session')} older than ${pluralize(days, 'day')}`;
  print(dryRun ? `Would delete ${what}.` : `Deleted ${what}, and freed ${formatSize(bytes)} of blobs and snapshots.`);
  for (const session of sessions) print(`  ${line(session)}`);
  if (kept.length > 0) print(`Kept ${pluralize(kept.length, 'old session')} whose run is still open:`);
  for (const session of kept) print(`  ${line(session)}`);
  if (unmerged.length > 0) print(`Kept ${pluralize(unmerged.length, 'old session')} with work to merge or discard:`);
  for (const session of unmerged) print(`  ${line(session)}`);
  if (damaged.length > 0)
    print(`Kept ${pluralize(damaged.length, 'damaged session')}. "belay sessions" says what is wrong:`);
  for (const session of damaged) print(`  ${line(session)}`);
  return 0;
}
