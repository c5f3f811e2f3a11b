import { relative, sep } from 'node:path';
import type { Executor } from '../core/ports/process.ts';
import type { TargetHost } from '../core/ports/target.ts';
import type { ScopedSettings } from '../core/settings.ts';
import type { EnvFiles } from '../system/env-files.ts';
import { isWithin } from '../system/paths.ts';
import type { Confinement } from './confinement.ts';

export const DEFAULT_SHELL_TIMEOUT_SECONDS = 120;

export interface WorkspaceOptions extends ScopedSettings<'workspace'> {
  /** More folders that the file tools may use. */
  addDirs?: string[];
  /** Where an outside agent keeps its login and sessions. The sandbox lets it write there, and undo leaves them alone. */
  agentDirs?: string[];
  /** The commands that your hooks run. Writing a file that one of them names needs approval. */
  hookCommands?: string[];
}

/** What the tools and guards of one open workspace share. */
export interface WorkspaceScope {
  /** With links resolved, as are `extraRoots`. */
  readonly root: string;
  readonly extraRoots: readonly string[];
  /** Where commands keep temporary files. The file tools may read there. */
  readonly scratch: string;
  readonly host: TargetHost;
  /** Runs the workspace's commands, git and checkers: on this machine, unless `confinement` has swapped it. */
  readonly executor: Executor;
  /** The environment of those processes, without provider keys. */
  readonly env: NodeJS.ProcessEnv;
  readonly envFiles: EnvFiles;
  readonly options: WorkspaceOptions;
  /** Decides what runs in the sandbox. */
  readonly confinement: Confinement;
}

/** A path as models and people see it: relative with forward slashes inside the workspace, else absolute. */
export function displayPath(scope: Pick<WorkspaceScope, 'root'>, absolute: string): string {
  if (!isWithin(scope.root, absolute)) return absolute;
  return relative(scope.root, absolute).split(sep).join('/') || '.';
}
