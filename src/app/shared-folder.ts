// Warns when two runs change one folder at the same time. Each leaves a mark in Belay's home for as long as it does.

import { randomUUID } from 'node:crypto';
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { ProcessIdentity } from '../core/ports/process.ts';
import type { TargetSource } from '../core/ports/target.ts';
import { identifyProcess, isAlive } from '../system/identity.ts';
import { isWithin } from '../system/paths.ts';
import { worktreesFolder } from '../system/worktrees.ts';
import { tryParseJson } from '../util/json.ts';
import { listNames, readTextOrEmpty } from '../workspace/changes/file-state.ts';

interface Mark {
  dir: string;
  owner: ProcessIdentity | undefined;
}

/** A run counts from its first edit or command. A detached one counts at once, as its user is about to leave. */
export function warningOfOtherRuns(source: TargetSource, isDetached: boolean): TargetSource {
  const { protecting } = source;
  return {
    ...source,
    ...(protecting && { protecting: (patterns) => warningOfOtherRuns(protecting(patterns), isDetached) }),
    async open(host) {
      const target = await source.open(host);
      const dir = target.location;
      if (target.name !== 'workspace') return target;
      const folder = join(host.home, 'changing');
      const file = join(folder, randomUUID());
      let isMarked = false;

      function mark(): void {
        if (isMarked) return;
        isMarked = true;
        try {
          mkdirSync(folder, { recursive: true, mode: 0o700 });
          writeFileSync(file, JSON.stringify({ dir, owner: identifyProcess(process.pid) } satisfies Mark));
        } catch {
          // A warning is no reason to fail a run, as on a full disk.
        }
        // Belay's home, and with it every worktree, may lie inside a workspace.
        const holds = (outer: string, inner: string): boolean =>
          isWithin(outer, inner) && !(isWithin(outer, host.home) && isWithin(worktreesFolder(host.home), inner));
        const other = liveMarks(folder, file).find((each) => holds(each.dir, dir) || holds(dir, each.dir));
        if (!other) return;
        const advice = 'With --worktree, each works in a copy of its own.';
        host.warn(`Another run is changing ${other.dir}, so the two may spoil each other's work. ${advice}`);
      }

      if (isDetached) mark();
      return {
        ...target,
        transact(batch) {
          mark();
          return target.transact(batch);
        },
        close: () => rmSync(file, { force: true }),
      };
    },
  };
}

/** Removes the marks of processes that have died. */
function liveMarks(folder: string, own: string): Mark[] {
  const files = listNames(folder).map((name) => join(folder, name));
  return files.flatMap((file) => {
    const mark = tryParseJson(readTextOrEmpty(file)) as Mark | undefined;
    if (file === own || !mark) return [];
    if (mark.owner && isAlive(mark.owner)) return mark;
    rmSync(file, { force: true });
    return [];
  });
}
