// Which paths `.gitignore` and `.ignore` files name, and which folders hold dependencies or a build.

import { dirname, join, resolve, sep } from 'node:path';
import type { Ignore } from 'ignore';
import ignore from 'ignore';
import { MB } from '../../../core/limits.ts';
import { fingerprint } from '../../../util/hash.ts';
import { readTextOrEmpty, statOf } from '../file-state.ts';
import type { Coverage } from './tree.ts';

/** Folders that tools fill. They are skipped even without an ignore file, unless one un-ignores them. */
export const TOOL_FOLDERS: ReadonlySet<string> = new Set(['node_modules', '__pycache__', '.pytest_cache', '.venv']);

/** Tools rewrite these on every run, and make them again unasked, so scans pass over them. */
export const CACHE_FOLDERS: ReadonlySet<string> = new Set([
  '__pycache__',
  '.pytest_cache',
  '.mypy_cache',
  '.ruff_cache',
  '.vite',
  '.vite-temp',
]);

/** Folders of dependencies and builds, if they are ignored. Otherwise such a name may well hold source code. */
const DEPENDENCY_FOLDERS = new Set(
  'node_modules bower_components vendor Pods .venv venv site-packages .terraform .pnpm-store'.split(' '),
);
export const BUILD_FOLDERS: ReadonlySet<string> = new Set(
  `build _build .build dist out target obj DerivedData coverage htmlcov .next .nuxt .svelte-kit .turbo .parcel-cache
   .angular .cache .tox .nox .gradle .dart_tool`.split(/\s+/),
);

/** Whether a relative path leads through a folder that is named like git's own, a cache, dependencies or a build. */
export function isMadeByTools(path: string): boolean {
  const kinds = [CACHE_FOLDERS, DEPENDENCY_FOLDERS, BUILD_FOLDERS];
  return path.split(sep).some((name) => name === '.git' || kinds.some((names) => names.has(name)));
}

export const IGNORE_FILE_BYTES = 1 * MB;
export const IGNORE_FILE_TOO_LARGE = `is larger than ${IGNORE_FILE_BYTES / MB} MB, the limit for an ignore file`;

const NEVER_IGNORED =
  /^(conftest\.py|\.?pytest\.(ini|toml)|\.npmrc|\.mocharc\..*|(jest|vitest)\.config\..*|GNUmakefile)$/;
export const IGNORE_FILES = ['.gitignore', '.ignore'];

/** Decides which paths are ignored. */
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
  readonly #onTooLarge: (path: string) => void;
  #matcher: Ignore | undefined;

  constructor(folder: string, text: string, onTooLarge: (path: string) => void, outer?: IgnoreRules) {
    this.id = fingerprint(JSON.stringify([outer?.id, folder, text]));
    this.#outer = outer;
    this.#prefixLength = folder.endsWith(sep) ? folder.length : folder.length + 1;
    this.#text = text;
    this.#onTooLarge = onTooLarge;
  }

  enter(folder: string, holds: (name: string) => boolean): IgnoreRules {
    const files = IGNORE_FILES.filter(holds).map((name) => join(folder, name));
    if (holds('.git')) files.unshift(join(commonGitFolder(folder), 'info', 'exclude'));
    if (files.length === 0) return this;
    const texts = files.map((path) => readSmall(path, this.#onTooLarge).replace(/^\uFEFF/, ''));
    return new IgnoreRules(folder, texts.join('\n'), this.#onTooLarge, this);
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

function readSmall(path: string, onTooLarge?: (path: string) => void): string {
  const size = statOf(path)?.size ?? 0;
  if (size > IGNORE_FILE_BYTES) onTooLarge?.(path);
  return size > 0 && size <= IGNORE_FILE_BYTES ? readTextOrEmpty(path) : '';
}

/** In a linked worktree or a submodule, `.git` is a file that says where the repository is. */
function commonGitFolder(folder: string): string {
  const dotGit = join(folder, '.git');
  const linked = /^gitdir: (.+)/.exec(readSmall(dotGit))?.[1];
  if (!linked) return dotGit;
  const own = resolve(folder, linked);
  return resolve(own, readSmall(join(own, 'commondir')).trim());
}

/** How a scan treats a folder, given how it treats the one around it. */
export function coverageOf(rules: ScanRules, path: string, name: string, outer?: Coverage): Coverage | undefined {
  if (outer === 'generated') return outer;
  if (!outer && !rules.skips(path, name, true)) return undefined;
  return DEPENDENCY_FOLDERS.has(name) || BUILD_FOLDERS.has(name) ? 'generated' : 'ignored';
}

/** The rules that `root` inherits from the repository that it is in. None, if they would ignore `root` itself. */
export function ignoreRulesFor(root: string, onTooLarge: (path: string) => void = () => {}): ScanRules {
  const none = new IgnoreRules(root, '', onTooLarge);
  const parents: string[] = [];
  for (let folder = root; !statOf(join(folder, '.git')); folder = dirname(folder)) {
    if (folder === dirname(folder)) return none;
    parents.unshift(dirname(folder));
  }
  const rules = parents.reduce((outer, folder) => outer.enter(folder, () => true), none);
  return rules.skips(root, '', true) ? none : rules;
}
