// All worktrees of a repository share one stash. So `git stash; npm test; git stash pop`, which models often write,
// could take away what the user or another run has put there.

import { ToolError } from '../../core/errors.ts';
import { projectFolder } from '../../system/worktrees.ts';
import type { WorkspaceScope } from '../scope.ts';

const CHANGES_STASH = /^\s*(\w+=\S*\s+)*git(\s+(-[Cc]\s+\S+|--\S+))*\s+stash(?![\w-]|\s+(list|show|create|apply)\b)/;

/** Throws if one of these simple commands would change the stash from a session's worktree. */
export function checkKeepsOffStash({ root, host }: WorkspaceScope, commands: readonly string[]): void {
  if (!commands.some((command) => CHANGES_STASH.test(command)) || projectFolder(host.home, root) === root) return;
  throw new ToolError(
    "The command was not run, as this worktree shares git's stash with the user and with other runs. To set changes " +
      'aside, use: git diff HEAD --binary > "$TMPDIR/aside.patch" && git apply -R "$TMPDIR/aside.patch". ' +
      'To bring them back: git apply "$TMPDIR/aside.patch"',
  );
}
