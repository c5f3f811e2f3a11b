// Node spends about a millisecond on each file that it imports, and left alone the bundler cuts a run's code into 70.
import { resolve, sep } from 'node:path';

/** What `belay run` loads on demand, but always. */
const OF_EVERY_RUN = ['src/cli/commands/run.ts', 'src/app/keys.ts'];
/** All that `belay sessions` loads, which is a quarter of a run's code. */
const OF_A_LISTING = ['src/cli/commands/sessions.ts', 'src/app/keys.ts'];

function chunkOf(id, graph) {
  const importers = importersOf(id, graph);
  const isLoadedWith = (path) => importers.has(resolve(path));
  // Help must stay quick, and the library must not load the command line.
  if (isLoadedWith('src/cli/main.ts')) {
    const isOfCli = ['src/cli', 'node_modules/commander'].some((folder) =>
      resolve(id).startsWith(resolve(folder) + sep),
    );
    return isOfCli ? 'usage' : 'base';
  }
  const isPartOf = (path) => resolve(id) === resolve(path) || isLoadedWith(path);
  const isListing = OF_A_LISTING.some(isPartOf);
  if (!OF_EVERY_RUN.some(isPartOf)) return undefined;
  if (isLoadedWith('src/index.ts')) return isListing ? 'storage' : 'runtime';
  return isListing ? 'output' : 'cli';
}

/** Those that import it, however indirectly, but not on demand. */
function importersOf(id, graph) {
  const found = new Set(graph.getModuleInfo(id)?.importers);
  for (const each of found) for (const importer of graph.getModuleInfo(each)?.importers ?? []) found.add(importer);
  return new Set([...found].map((path) => resolve(path)));
}

/** A chunk also takes whatever it imports that no earlier one has. */
const IN_ORDER = ['base', 'usage', 'storage', 'output', 'runtime', 'cli'];

export const codeSplitting = {
  groups: IN_ORDER.map((name) => ({ name: (id, graph) => (chunkOf(id, graph) === name ? name : null) })),
};
