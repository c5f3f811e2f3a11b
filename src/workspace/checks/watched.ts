// The files that are scanned as possible checks, even if they are ignored, and watched while a background process runs.
// Otherwise a line in `.gitignore`, or a delayed write, could hide a change to a test.
import { relative, sep } from 'node:path';
import { TOOL_FOLDERS } from '../changes/snapshots/ignore-rules.ts';
import { mixedFileAt } from './mixed-files.ts';
import { isRunnerSettings, isStandIn, isTest, mayBeCheckScript } from './names.ts';
import { isTaskFile } from './task-runners.ts';

/** Folders that builds and test runs write to. Unless they are ignored, the ordinary scan still covers them. */
const OUTPUT_FOLDER =
  /^(\..*|_?build|dist|out|outputs?|target|obj|coverage|htmlcov|te?mp|logs?|vendor|v?env|site-packages|test-results)$/;
const FOLDERS_OF_CHECKS = new Set(['.cargo', '.ci', '.mvn']);
const OUTPUT_FILE = /\.(log|tmp|pid|o|d|so|exe|pyc|class|map|db|sqlite3?)$|\.DS_Store$/;

export interface FileSet {
  readonly id: string;
  covers(path: string): boolean;
  mayLieIn(folder: string): boolean;
}

export function checksUnder(root: string): FileSet {
  const partsOf = (path: string): string[] => relative(root, path).split(sep);
  const isSearched = (name: string): boolean =>
    FOLDERS_OF_CHECKS.has(name) || !(TOOL_FOLDERS.has(name) || OUTPUT_FOLDER.test(name));
  const isSearchedPath = (parts: string[]): boolean =>
    parts.every(isSearched) ||
    /^node_modules(\/\.bin)?$/.test(parts.slice(parts.findIndex((name) => !isSearched(name))).join('/'));
  return {
    id: 'checks',
    mayLieIn: (folder) => isSearchedPath(partsOf(folder)),
    covers(path) {
      const parts = partsOf(path);
      const name = parts.join('/');
      if (isStandIn(name)) return true;
      if (OUTPUT_FILE.test(name) || !parts.slice(0, -1).every(isSearched)) return false;
      return [isTest, isRunnerSettings, mayBeCheckScript, isTaskFile, mixedFileAt].some((is) => is(name));
    },
  };
}
