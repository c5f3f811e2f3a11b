// Where to look for checks whatever the ignore files say, and while a command's background process lives. Otherwise a
// line in `.gitignore`, or a `sleep`, would hide a change to a test.
import { relative, sep } from 'node:path';
import { TOOL_FOLDERS } from '../changes/snapshots/ignore-rules.ts';
import { mixedFileAt } from './mixed-files.ts';
import { isRunnerSettings, isTest, mayBeCheckScript } from './names.ts';
import { isTaskFile } from './task-runners.ts';

/** What builds and test runs write. Unless it is ignored, the scan of the whole workspace still sees it. */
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
  return {
    id: 'checks',
    mayLieIn: (folder) => partsOf(folder).every(isSearched),
    covers(path) {
      const parts = partsOf(path);
      const name = parts.join('/');
      if (OUTPUT_FILE.test(name) || !parts.slice(0, -1).every(isSearched)) return false;
      return [isTest, isRunnerSettings, mayBeCheckScript, isTaskFile, mixedFileAt].some((is) => is(name));
    },
  };
}
