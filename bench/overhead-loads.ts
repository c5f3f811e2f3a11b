// The files and the tool calls of the overhead benchmark.
import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

const FILE_BYTES = 1024;
const SOURCE_FILES = 5000;

export interface Call {
  name: string;
  args: Record<string, string>;
}

/** Fills a folder and gives the steps. Only doing a step can put its `proof` into the next request. */
export type Load = (folder: string, steps: number) => { call: Call; proof?: string }[];

/** Each step reads a new file of 1 KB. */
const read: Load = (folder, steps) =>
  Array.from({ length: steps }, (_, step) => {
    const [path, proof] = [`${step}.txt`, randomUUID()];
    writeFileSync(join(folder, path), `${`${proof} `.padEnd(FILE_BYTES - 1, 'rope and anchor ')}\n`);
    return { call: { name: 'read', args: { path } }, proof };
  });

/** The steps read a file, edit it, and print the edited line with a command, in a git repository. */
const editing =
  (commandFor: (path: string) => string): Load =>
  (folder, steps) => {
    const files = Array.from({ length: SOURCE_FILES }, (_, n) => ({ path: `lib/${n % 50}/${n}.ts`, id: randomUUID() }));
    for (const [n, { path, id }] of files.entries()) {
      const lines = Array.from(
        { length: 60 },
        (_, k) => `export const add${n}to${k} = (value: number) => value + ${k};\n`,
      );
      mkdirSync(dirname(join(folder, path)), { recursive: true });
      writeFileSync(join(folder, path), `// draft ${id}\n${lines.join('')}`);
    }
    for (const args of [['init'], ['add', '.']]) execFileSync('git', args, { cwd: folder, stdio: 'ignore' });
    const all = files.flatMap(
      ({ path, id }): ReturnType<Load> => [
        { call: { name: 'read', args: { path } }, proof: `draft ${id}` },
        { call: { name: 'edit', args: { path, old_string: 'draft', new_string: 'final' } } },
        { call: { name: 'shell', args: { command: commandFor(path) } }, proof: `final_${id}` },
      ],
    );
    return all.slice(0, steps);
  };

const firstLineOf = (path: string): string => `head -n 1 ${path} | tr ' ' _`;

export const LOADS = {
  read,
  work: editing(firstLineOf),
  /** The command writes a file, so Belay scans the repository before and after it. */
  write: editing((path) => `${firstLineOf(path)} | tee ${path}.out`),
};
