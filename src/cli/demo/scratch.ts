// The demo's temporary project, BELAY_HOME and environment, which hold nothing of the user's, and its child processes.

import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { closeSync, existsSync, mkdirSync, mkdtempSync, openSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { BelayError, messageOf } from '../../core/errors.ts';
import type { ProcessIdentity } from '../../core/ports/process.ts';
import { endOrphans, ownerMark, withMark } from '../../exec/processes.ts';
import { identifyProcess } from '../../system/identity.ts';

const BUNDLE = fileURLToPath(new URL('belay.js', import.meta.url));
/** Node's arguments for starting this same Belay. When it runs from source, they include the TypeScript loader. */
const BELAY_ARGS = existsSync(BUNDLE)
  ? [BUNDLE]
  : [...process.execArgv, fileURLToPath(new URL('../main.ts', import.meta.url))];

export interface DemoProcess {
  /** All that it has printed so far, on either stream. */
  output(): string;
  /** The exit code, or null if it didn't start or a signal ended it. */
  done: Promise<number | null>;
}

export class ScratchProject {
  /** The home folder of every process that the demo starts. */
  readonly root = newFolder();
  readonly project = join(this.root, 'shop');
  readonly belayHome = join(this.root, 'belay');
  readonly #marker = randomUUID();
  readonly #processes: ProcessIdentity[] = [];

  write(folder: string, files: Record<string, string>): void {
    mkdirSync(folder, { recursive: true });
    for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text);
  }

  /** A file's text, or '' where there is none. */
  read(folder: string, name: string): string {
    const path = join(folder, name);
    return existsSync(path) ? readFileSync(path, 'utf8') : '';
  }

  /** Makes the project a repository with one commit. False where there is no working git. */
  async commit(): Promise<boolean> {
    const author = ['-c', 'user.name=Demo', '-c', 'user.email=demo@example.com'];
    for (const args of [['init'], ['add', '.'], [...author, 'commit', '-m', 'Add the cart']]) {
      if ((await this.start('git', args).done) !== 0) return false;
    }
    return true;
  }

  belay(args: string[]): DemoProcess {
    return this.start(process.execPath, [...BELAY_ARGS, ...args]);
  }

  /** Starts a program in the project's folder. */
  start(program: string, args: string[]): DemoProcess {
    // One file keeps stdout and stderr in the order in which they were written, which two pipes wouldn't.
    const log = `${randomUUID()}.log`;
    const file = openSync(join(this.root, log), 'a');
    const child = spawn(program, args, { cwd: this.project, env: this.#environment(), stdio: ['ignore', file, file] });
    closeSync(file);
    const identity = child.pid && identifyProcess(child.pid);
    if (identity) this.#processes.push(identity);
    return {
      output: () => this.read(this.root, log),
      done: new Promise((done) => child.on('exit', done).on('error', () => done(null))),
    };
  }

  async remove(): Promise<void> {
    await endOrphans(this.#marker, this.#processes);
    rmSync(this.root, { recursive: true, force: true, maxRetries: 5 });
  }

  #environment(): NodeJS.ProcessEnv {
    const { PATH, PATHEXT, SystemRoot } = process.env;
    const folders = ['HOME', 'USERPROFILE', 'TMPDIR', 'TEMP', 'TMP'].map((name) => [name, this.root]);
    // The project's commands need `node`, which may not be on the user's path.
    const path = PATH?.split(delimiter) ?? [];
    if (!path.includes(dirname(process.execPath))) path.unshift(dirname(process.execPath));
    const env = { ...Object.fromEntries(folders), PATH: path.join(delimiter), PATHEXT, SystemRoot };
    return withMark({ ...env, BELAY_HOME: this.belayHome, GIT_CONFIG_NOSYSTEM: '1' }, ownerMark(this.#marker));
  }
}

function newFolder(): string {
  try {
    return mkdtempSync(resolve(tmpdir(), 'belay-demo-'));
  } catch (error) {
    const cure = 'Point TMPDIR (TEMP on Windows) at a folder that you can write in.';
    throw new BelayError('usage', `The demo can't make its scratch folder: ${messageOf(error)}\n${cure}`);
  }
}
