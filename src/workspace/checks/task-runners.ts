// Task runners other than make and the npm-like ones, and the files that define their tasks.
import { posix } from 'node:path';

/** These hold only tasks, so each is restored as a whole. */
const TASK_FILES: [runner: RegExp, files: string[]][] = [
  [/^just$/, ['justfile', 'Justfile', 'JUSTFILE', '.justfile']],
  [
    /^(go-)?task$/,
    ['Taskfile', 'taskfile'].flatMap((name) => ['yml', 'yaml', 'dist.yml', 'dist.yaml'].map((end) => `${name}.${end}`)),
  ],
  [/^rake$/, ['Rakefile', 'rakefile', 'Rakefile.rb']],
  [/^inv(oke)?$/, ['tasks.py']],
  [/^doit$/, ['dodo.py']],
  [/^mage$/, ['magefile.go', 'Magefile.go']],
  [/^(cargo|makers)$/, ['Makefile.toml']],
  [/^gulp$/, ['gulpfile.js', 'gulpfile.mjs', 'gulpfile.cjs', 'gulpfile.ts']],
  [/^grunt$/, ['Gruntfile.js', 'Gruntfile.cjs']],
  [/^turbo$/, ['turbo.json']],
  [/^nx$/, ['nx.json', 'project.json']],
];

/** These hold dependencies too, so only their tasks are restored. */
const MANIFESTS: typeof TASK_FILES = [
  [/^deno$/, ['deno.json', 'deno.jsonc']],
  [/^composer$/, ['composer.json']],
  [/^mise$/, ['mise.toml', '.mise.toml']],
  [/^pixi$/, ['pixi.toml']],
  [/^pipenv$/, ['Pipfile']],
];

function filesOf(table: typeof TASK_FILES, words: Iterable<string>): string[] {
  const programs = [...words].map((word) => posix.basename(word).replace(/\.(exe|cmd)$/, ''));
  return table.flatMap(([runner, files]) => (programs.some((program) => runner.test(program)) ? files : []));
}

/** The names of the files that the runners among `words` read. */
export const filesOfRunners = (words: Iterable<string>): string[] => filesOf([...TASK_FILES, ...MANIFESTS], words);

/** Whether a runner among `words` reads this file, or without `words`, any runner. A justfile imports `.just` files. */
export function isTaskFile(path: string, words?: Iterable<string>): boolean {
  const name = path.endsWith('.just') ? 'justfile' : posix.basename(path);
  return TASK_FILES.some(([, files]) => files.includes(name)) && (!words || filesOf(TASK_FILES, words).includes(name));
}
