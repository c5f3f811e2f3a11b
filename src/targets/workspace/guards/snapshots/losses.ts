// A command may move or pack something of which Belay has no copy. Undo must not delete what that has become, and
// nothing but names can tell what it is.
import { basename, dirname, extname, join } from 'node:path';
import { TOOL_FOLDERS } from './ignore-rules.ts';

const ARCHIVE = /\.(?:tar|t?gz|t?bz2|t?xz|zst|zip|7z)$/i;
const COMPILED = /\.(?:o|obj|d|pyc|class|map)$/i;

/** Knows the names of what vanished during a command and isn't covered. */
export class VanishedFiles {
  readonly #names = new Set<string>();
  /** Whole paths, without their last extension. */
  readonly #stems = new Set<string>();

  add(path: string): void {
    const name = basename(path);
    if (TOOL_FOLDERS.has(name) || COMPILED.test(name)) return;
    this.#names.add(name);
    // A name with no dot is most likely a folder, such as `build`, and no `build.sh` comes of that.
    if (name.includes('.')) this.#stems.add(join(dirname(path), basename(path, extname(path))));
  }

  hasNamesakeOf(path: string): boolean {
    return this.#names.has(basename(path));
  }

  /** As `app.log.enc`, `app.txt` or `backup.zip` may, once `app.log` is gone. */
  mayLieIn(path: string): boolean {
    if (this.#names.size === 0) return false;
    const parts = basename(path).split('.');
    const stems = parts.map((_, at) => join(dirname(path), parts.slice(0, at + 1).join('.')));
    return ARCHIVE.test(path) || stems.some((stem) => this.#stems.has(stem));
  }
}
