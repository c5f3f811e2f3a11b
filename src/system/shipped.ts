import { existsSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

/** A folder that comes with the package. The build copies it beside the bundle; in the sources it is at the root. */
export function shippedFolder(name: 'knowledge/general' | 'touchdesigner'): string {
  const built = new URL(name, import.meta.url);
  return fileURLToPath(existsSync(built) ? built : new URL(`../../${name}`, import.meta.url));
}
