// Completes `@path` from the files of the workspace, leaving out what git ignores.

import { localExecutor } from '../../exec/local.ts';
import { streamProgram } from '../../exec/run.ts';
import { stripControls } from '../terminal/sanitize.ts';
import type { Completion } from './panel.ts';

const MAX_FILES = 100_000;
const MAX_OFFERED = 50;
const LIST_TIMEOUT_MS = 5000;
const LIST_ARGS = [
  '--files',
  '--no-config',
  '--no-messages',
  '--no-require-git',
  '--hidden',
  '--null',
  '--iglob=!.git',
  '--path-separator=/',
];
/** A word that begins with `@`, so not an e-mail address. After `@"` it may have spaces. */
const MENTION = /(?<=^|[\s(])@(?:"([^"\n]*)|([^\s"]*))$/;

const normalize = (text: string): string => text.normalize().toLowerCase();

export class FileCompleter {
  readonly #onListed: () => void;
  #listing: { dir: string; files: { path: string; key: string }[] } | undefined;
  /** The panel asks for every frame. */
  #last: { before: string; completions: Completion[] } | undefined;

  constructor(onListed: () => void) {
    this.#onListed = onListed;
  }

  /** Empty unless `before` ends in a mention, and until the files are listed. They are listed afresh for each mention. */
  completionsFor(before: string, dir: string): Completion[] {
    const mention = MENTION.exec(before.slice(-1000));
    if (!mention) {
      [this.#listing, this.#last] = [undefined, undefined];
      return [];
    }
    const { files } = this.#listing?.dir === dir ? this.#listing : this.#list(dir);
    if (this.#last?.before === before) return this.#last.completions;

    const wanted = normalize(mention[1] ?? mention[2] ?? '').replace(/^\.\//, '');
    const rank = (key: string): number =>
      key.startsWith(wanted) || key.startsWith(wanted, key.lastIndexOf('/') + 1) ? 0 : 1;
    const start = before.slice(0, -mention[0].length);
    const completions = files
      .filter(({ key }) => key.includes(wanted))
      .sort((a, b) => rank(a.key) - rank(b.key))
      .slice(0, MAX_OFFERED)
      .map(({ path }) => ({ path, text: `${start}@${/\s/.test(path) ? `"${path}"` : path} ` }));
    this.#last = { before, completions };
    return completions;
  }

  #list(dir: string): { files: { path: string; key: string }[] } {
    const listing = { dir, files: [] as { path: string; key: string }[] };
    this.#listing = listing;
    void listFiles(dir).then(
      (paths) => {
        listing.files = paths.map((path) => ({ path, key: normalize(path) }));
        this.#last = undefined;
        this.#onListed();
      },
      // The name can still be typed in full.
      () => {},
    );
    return listing;
  }
}

/** Shortest first. In a huge folder it gives those that it has found in time. */
async function listFiles(dir: string): Promise<string[]> {
  const { rgPath } = await import('@vscode/ripgrep');
  const full = new AbortController();
  const paths: string[] = [];
  let partial = '';
  await streamProgram(rgPath, LIST_ARGS, {
    executor: localExecutor,
    cwd: dir,
    env: process.env,
    timeoutMs: LIST_TIMEOUT_MS,
    signal: full.signal,
    onStdout(text) {
      const records = (partial + text).split('\0');
      partial = records.pop() ?? '';
      // A name with control characters can't be shown or typed.
      for (const path of records) if (stripControls(path) === path && !/[\n\t]/.test(path)) paths.push(path);
      if (paths.length >= MAX_FILES) full.abort();
    },
    onStderr() {},
  });
  return paths.sort((a, b) => a.length - b.length || (a < b ? -1 : 1));
}
