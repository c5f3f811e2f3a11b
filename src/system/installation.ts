// Where Belay's own code lies. It loads parts on demand, so code that an agent changed there would run with the keys.

import { existsSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { basename, dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { asFields, tryParseJson } from '../util/json.ts';
import { isWithin, realPathOf } from './paths.ts';

const CODE = dirname(fileURLToPath(import.meta.url));

let installation: string[] | undefined;

/** Belay's code and the packages that it loads, if it is installed in one of `roots`, as in a project's `node_modules`. */
export function installationIn(roots: readonly string[]): string[] {
  if (!roots.some((root) => isWithin(root, CODE))) return [];
  const own = dirname(CODE);
  installation ??= [basename(dirname(own)) === 'node_modules' ? own : CODE, ...dependenciesOf(own)];
  return installation;
}

function dependenciesOf(root: string): string[] {
  const folders = new Set([root]);
  for (const folder of folders) {
    const path = join(folder, 'package.json');
    const manifest = asFields(existsSync(path) ? tryParseJson(readFileSync(path, 'utf8')) : undefined);
    const { dependencies, optionalDependencies, peerDependencies } = manifest;
    const names = [dependencies, optionalDependencies, peerDependencies].flatMap((each) => Object.keys(asFields(each)));
    for (const name of names) {
      const places = createRequire(path).resolve.paths(name) ?? [];
      const found = places.map((place) => join(place, name)).find(existsSync);
      if (found) folders.add(realPathOf(found));
    }
  }
  return [...folders].slice(1);
}
