// Finds the `.env` files of a workspace, and teaches the redactor their secrets whenever one appears or changes.

import { existsSync, readdirSync, readFileSync, type Stats, statSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { LIMITS } from '../core/limits.ts';
import type { TargetHost } from '../core/ports/target.ts';
import type { Secret } from '../core/redaction.ts';
import { secretsIn } from '../core/secrets.ts';
import { decode, encodingOf, isLegacy, WINDOWS_1252 } from './encoding.ts';
import { hasSettled } from './file-times.ts';

/** The two JSON files set variables and headers for MCP servers. */
const ENV_FILE = /^(\.env([._-].*)?|.*\.env|\.envrc|\.flaskenv|\.dev\.vars|\.mcp\.json|belay\.json)$/i;
const SOURCE_FILE = /\.([cm]?[jt]s|py|rb|md)$/i;
/** These hold dependencies and caches, which make up most of a project's folders. */
const SKIPPED_FOLDERS = new Set(['.git', 'node_modules', 'site-packages', '__pycache__', '.cache']);
const MAX_FOLDERS = 20_000;

/**
 * An assignment, even one that is commented out or lies within the quotes of another. `util.parseEnv` would drop those,
 * and the first of two with the same name. It also unescapes values, which must be matched as the file spells them.
 */
const ASSIGNMENT =
  /^[ \t#]*(?:(?:export|set)[ \t]+)?([\w.-]+)[ \t]*(?:=|: )[ \t]*(?=(?:"((?:\\[\s\S]|[^"\\])*)"|'([^']*)'|`([^`]*)`)[ \t;]*(?:#.*)?$|(.*))/gm;

// Not parsed, as such a file may have comments or be broken, and a parser would be loaded for every run.
const JSON_VARIABLES =
  /"(?:env|headers|oauth|identityProvider)"\s*:\s*\{(?:"(?:\\.|[^"\\])*"|[^"}])*|"(?:url|clientSecret|privateKey)"\s*:.*/g;
const JSON_PAIR = /"([\w.-]+)"\s*:\s*"((?:\\.|[^"\\])*)"/g;

export function isEnvFile(path: string): boolean {
  return ENV_FILE.test(basename(path)) && !SOURCE_FILE.test(path);
}

export function secretsInEnvFile(bytes: Buffer): Secret[] {
  const encoding = encodingOf(bytes);
  const secrets = secretsIn(variablesIn(encoding ? decode(bytes, encoding) : bytes.toString().replaceAll('\0', '')));
  if (encoding?.name === 'utf-8') return secrets;
  if (encoding && isLegacy(encoding)) {
    // Whatever the file is in, the output of `cat` is read as UTF-8, and `grep` may read it as Windows-1252.
    const misread = [bytes.toString(), decode(bytes, WINDOWS_1252)];
    return [...secrets, ...misread.flatMap((text) => secretsIn(variablesIn(text)))];
  }
  // Printed by `cat`, UTF-16 has a NUL between its letters.
  const asPrinted = (value: string): string => Buffer.from(value, 'utf16le').subarray(0, -1).toString();
  const spaced = secrets.map((secret) => ({ ...secret, value: asPrinted(secret.value), isDistinctive: true }));
  return [...secrets, ...spaced];
}

function* variablesIn(text: string): Generator<[string, string]> {
  for (const [, name = '', value = ''] of text.match(JSON_VARIABLES)?.join('\n').matchAll(JSON_PAIR) ?? []) {
    yield [name, value.replace(/^.*\$\{.*\}/, '')];
  }
  for (const [, name = '', double, single, backticked, bare = ''] of text.matchAll(ASSIGNMENT)) {
    const quoted = double ?? single ?? backticked;
    if (quoted !== undefined) yield [name, quoted];
    else {
      const value = bare.replace(/(^|\s)#.*/, '').replace(/^["']/, '');
      yield [name, value];
      // A shell reads `a#b` whole, and dotenv as `a`.
      if (value.includes('#')) yield [name, value.replace(/#.*/, '')];
    }
  }
}

interface Listing {
  version: string | undefined;
  folders: string[];
  envFiles: string[];
}

export class EnvFiles {
  readonly #roots: readonly string[];
  readonly #host: TargetHost;
  readonly #listings = new Map<string, Listing>();
  readonly #versions = new Map<string, string | undefined>();
  #hasWarned = false;

  constructor(roots: readonly string[], host: TargetHost) {
    this.#roots = roots;
    this.#host = host;
    for (const root of roots) host.redactor.spare(root);
  }

  /** Looks in every folder, the nearest first. One that hasn't changed since the last search costs one `stat`. */
  search(): void {
    for (const folder of this.#roots.flatMap(parentsInRepository)) this.#scanFolder(folder);
    const folders = new Set(this.#roots);
    for (const folder of folders) {
      for (const inner of this.#scanFolder(folder)) {
        if (folders.size < MAX_FOLDERS) folders.add(inner);
        else this.#warnOfSize();
      }
    }
  }

  /** Reads those of the files found so far that have changed. */
  refresh(): void {
    for (const path of this.#versions.keys()) this.notice(path);
  }

  /** Reads the file if it is a `.env` file that is new or has changed. */
  notice(path: string, { byModel = false } = {}): void {
    if (!isEnvFile(path)) return;
    try {
      const stats = statSync(path);
      const version = versionOf(stats);
      if (!stats.isFile() || stats.size > LIMITS.editedFileBytes || (version && version === this.#versions.get(path)))
        return;
      this.#host.redactor.learn(secretsInEnvFile(readFileSync(path)), { byModel });
      this.#versions.set(path, version);
    } catch {
      // The tools can't read the file either, so they can't reveal its secrets.
    }
  }

  /** Reads a folder's new or changed `.env` files, and returns its subfolders. */
  #scanFolder(folder: string): string[] {
    try {
      const version = versionOf(statSync(folder));
      let listing = this.#listings.get(folder);
      if (!version || version !== listing?.version) {
        listing = { version, folders: [], envFiles: [] };
        for (const entry of readdirSync(folder, { withFileTypes: true })) {
          if (entry.isDirectory()) {
            const path = join(folder, entry.name);
            if (!SKIPPED_FOLDERS.has(entry.name) && path !== this.#host.home) listing.folders.push(path);
          } else if (ENV_FILE.test(entry.name)) listing.envFiles.push(join(folder, entry.name));
        }
        this.#listings.set(folder, listing);
      }
      for (const path of listing.envFiles) this.notice(path);
      return listing.folders;
    } catch {
      return [];
    }
  }

  #warnOfSize(): void {
    if (this.#hasWarned) return;
    this.#hasWarned = true;
    this.#host.warn(
      `Belay looks for .env files in the nearest ${MAX_FOLDERS} folders only, so a command could print a secret ` +
        'from a deeper one. Give a narrower --dir.',
    );
  }
}

/** A value that changes whenever the file does. Undefined for a change too recent to rely on that. */
function versionOf(stats: Stats): string | undefined {
  return hasSettled(stats) ? `${stats.ino} ${stats.size} ${stats.ctimeMs}` : undefined;
}

/** The folders above `root`, up to the top of its repository: a monorepo keeps its `.env` there. */
function parentsInRepository(root: string): string[] {
  const parents: string[] = [];
  for (let folder = root; !existsSync(join(folder, '.git')); folder = dirname(folder)) {
    if (dirname(folder) === folder) return [];
    parents.push(dirname(folder));
  }
  return parents;
}
