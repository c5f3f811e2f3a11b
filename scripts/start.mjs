// `npm start`: the command, in this very process, so that signals and the exit code are its own.
import { basename, delimiter, relative, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { ensureBuilt, ensureInstalled, root } from './ready.mjs';

await ensureInstalled();
const command = await ensureBuilt();

// npm runs scripts in the clone, but the workspace is where the caller stood.
const caller = process.env.INIT_CWD ?? process.cwd();
const prefix = relative(root, caller) === '' ? '' : ` --prefix "${resolve(root)}"`;
process.chdir(caller);
process.env.PWD = caller;
process.env.BELAY_COMMAND = `npm${prefix} start --`;

// What npm adds to the environment describes the clone, and would mislead an npm that the agent runs.
for (const name of Object.keys(process.env)) {
  if (/^npm_(package_|lifecycle_|config_(local_)?prefix$|config_loglevel$)/i.test(name)) delete process.env[name];
}
// It also puts the clone's tools before the user's, and its own last of those.
const folders = (process.env.PATH ?? '').split(delimiter);
process.env.PATH = folders
  .slice(folders.findIndex((folder) => basename(folder) === 'node-gyp-bin') + 1)
  .join(delimiter);
await import(pathToFileURL(command).href);
