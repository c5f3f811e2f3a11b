// What a review shows, and what a merge comes to. Apart from the code, which the browser page can't be compiled with.

import type { DeniedCall } from '../core/run-events.ts';
import type { Usage } from '../core/usage.ts';
import type { Task } from '../session/tasks.ts';

export interface ListedTask extends Omit<Task, 'changes'> {
  /** `duringCommand`: it changed while a command ran, so the change may be the user's own. */
  files: { path: string; duringCommand: boolean }[];
}

export interface TaskList {
  tasks: ListedTask[];
  /** There is a rewind to return from. */
  isRewound: boolean;
}

export interface Evidence {
  /** The command that checks the work, if the last task had one, and whether it passed on the work as it is now. */
  verify: string | null;
  verified: boolean;
  /** The tests and test settings that the work changes. New tests don't count. */
  changedChecks: string[];
  denied: DeniedCall[];
  steps: number;
  usage: Usage;
}

/** Paths are relative to the user's workspace. */
export type MergeResult =
  | {
      outcome: 'merged' | 'already_merged';
      changed: string[];
      /** The check that passed. */
      verified?: string;
      commit?: string;
      branch?: string;
      /** The folder that holds what commands left in the worktree and git ignores. */
      setAside?: string;
    }
  | { outcome: 'conflict'; conflicts: string[] }
  | { outcome: 'check_failed'; message: string };

export interface UndoneMerge {
  reverted: string[];
  /** With any of these, nothing was changed. */
  conflicts: string[];
}
