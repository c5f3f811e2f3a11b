// Which paths a scan skips, going by `.gitignore` and `.ignore` files.

import { dirname, join, sep } from 'node:path';
import type { Ignore } from 'ignore';
import ignore from 'ignore';
import { fingerprint } from '../../../util/hash.ts';
import { readTextOrEmpty, statOf } from '../file-state.ts';

/** Folders that tools fill. They are skipped even without an ignore file, unless one un-ignores them. */
export const TOOL_FOLDERS: ReadonlySet<string> = new Set(['node_modules', '__pycache__', '.pytest_cache', '.venv']);

const NEVER_IGNORED =
  /^(conftest\.py|\.?pytest\.(ini|toml)|\.npmrc|\.mocharc\..*|(jest|vitest)\.config\..*|GNUmakefile)$/;
const IGNORE_FILES = ['.gitignore', '.ignore'];

/** Decides which paths a scan skips. */
export interface ScanRules {
  /** Equal for equal rules. */
  readonly id: string;
  /** The rules inside a folder, given which names it holds. */
  enter(folder: string, holds: (name: string) => boolean): ScanRules;
  skips(path: string, name: string, isFolder: boolean): boolean;
}

/** The ignore files of one folder. They take precedence over those of its parents. */
class IgnoreRules implements ScanRules {
  readonly id: string;
  readonly #outer: IgnoreRules | undefined;
  readonly #prefixLength: number;
  readonly #text: string;
  #matcher: Ignore | undefined;

  constructor(folder: string, text: string, outer?: IgnoreRules) {
    this.id = fingerprint(JSON.stringify([outer?.id, folder, text]));
    this.#outer = outer;
    this.#prefixLength = folder.endsWith(sep) ? folder.length : folder.length + 1;
    this.#text = text;
  }

  enter(folder: string, holds: (name: string) => boolean): IgnoreRules {
    const files = IGNORE_FILES.filter(holds);
    if (holds('.git')) files.unshift(join('.git', 'info', 'exclude'));
    if (files.length === 0) return this;
    return new IgnoreRules(folder, files.map((file) => readTextOrEmpty(join(folder, file))).join('\n'), this);
  }

  skips(path: string, name: string, isFolder: boolean): boolean {
    if (!this.#outer) return isFolder && TOOL_FOLDERS.has(name);
    // These files can switch tests off, so an ignore file must not hide them.
    if (!isFolder && NEVER_IGNORED.test(name)) return false;
    this.#matcher ??= ignore({ ignorecase: false, allowRelativePaths: true }).add(this.#text);
    const relativePath = path.slice(this.#prefixLength).replaceAll(sep, '/');
    const { ignored, unignored } = this.#matcher.test(isFolder ? `${relativePath}/` : relativePath);
    return ignored || (!unignored && this.#outer.skips(path, name, isFolder));
  }
}

/** The rules that `root` inherits from the repository that it is in. None, if they would ignore `root` itself. */
export function ignoreRulesFor(root: string): ScanRules {
  const none = new IgnoreRules(root, '');
  const parents: string[] = [];
  for (let folder = root; !statOf(join(folder, '.git')); folder = dirname(folder)) {
    if (folder === dirname(folder)) return none;
    parents.unshift(dirname(folder));
  }
  const rules = parents.reduce((outer, folder) => outer.enter(folder, () => true), none);
  return rules.skips(root, '', true) ? none : rules;
}
