// A command may move or pack something of which Belay has no copy. Undo must not delete what that has become, and
// nothing but names can tell what it is.
import { basename, extname } from 'node:path';

const ARCHIVE = /\.(?:tar|t?gz|t?bz2|t?xz|zst|zip|7z)$/i;

/** Knows the names of what vanished during a command and isn't covered. */
export class Losses {
  readonly #names = new Set<string>();
  readonly #stems = new Set<string>();

  add(path: string): void {
    this.#names.add(basename(path));
    this.#stems.add(basename(path, extname(path)));
  }

  hasNamesakeOf(path: string): boolean {
    return this.#names.has(basename(path));
  }

  /** As `app.log.gz`, `app.txt` or `backup.zip` may, once `app.log` is gone. */
  mayLieIn(path: string): boolean {
    if (this.#names.size === 0) return false;
    const parts = basename(path).split('.');
    return ARCHIVE.test(path) || parts.some((_, at) => this.#stems.has(parts.slice(0, at + 1).join('.')));
  }
}
