// The demo's temporary project, BELAY_HOME and environment, which hold nothing of the user's, and its child processes.

import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Settings } from '../../app/settings/validate.ts';
import { BelayError, messageOf } from '../../core/errors.ts';
import type { ProcessIdentity } from '../../core/ports/process.ts';
import { endOrphans, ownerMark, withMark } from '../../exec/processes.ts';
import { identifyProcess } from '../../system/identity.ts';

const BUNDLE = fileURLToPath(new URL('belay.js', import.meta.url));
/** Node's arguments for starting this same Belay. When it runs from source, they include the TypeScript loader. */
export const BELAY_ARGS = existsSync(BUNDLE)
  ? [BUNDLE]
  : [...process.execArgv, fileURLToPath(new URL('../main.ts', import.meta.url))];

export interface DemoProcess {
  child: ChildProcessWithoutNullStreams;
  /** `code` is null where a signal ended it. */
  done: Promise<{ code: number | null; stdout: string; stderr: string }>;
}

export class ScratchProject {
  readonly #root = newFolder();
  readonly #project = join(this.#root, 'shop');
  readonly #home = join(this.#root, 'belay');
  readonly #marker = randomUUID();
  readonly #processes: ProcessIdentity[] = [];

  fill(files: Record<string, string>, settings: Settings): void {
    for (const folder of [this.#project, this.#home]) mkdirSync(folder);
    for (const [name, text] of Object.entries(files)) writeFileSync(join(this.#project, name), text);
    writeFileSync(join(this.#home, 'config.json'), JSON.stringify(settings));
  }

  /** A file of the project, or '' where there is none. */
  read(name: string): string {
    const path = join(this.#project, name);
    return existsSync(path) ? readFileSync(path, 'utf8') : '';
  }

  /** Starts Node in the project's folder. */
  node(args: string[]): DemoProcess {
    const child = spawn(process.execPath, args, { cwd: this.#project, env: this.#environment() });
    if (child.pid) this.adopt(child.pid);
    const output = { stdout: '', stderr: '' };
    for (const name of ['stdout', 'stderr'] as const) {
      child[name].setEncoding('utf8').on('data', (text) => (output[name] += text));
    }
    child.on('error', (error) => (output.stderr += error.message));
    return { child, done: new Promise((done) => child.on('close', (code) => done({ code, ...output }))) };
  }

  /** Adds a process to those that `remove` ends. Returns undefined if it isn't running. */
  adopt(pid: number): ProcessIdentity | undefined {
    const identity = identifyProcess(pid);
    if (identity) this.#processes.push(identity);
    return identity;
  }

  async remove(): Promise<void> {
    await endOrphans(this.#marker, this.#processes);
    rmSync(this.#root, { recursive: true, force: true, maxRetries: 5 });
  }

  #environment(): NodeJS.ProcessEnv {
    const { PATH, PATHEXT, SystemRoot } = process.env;
    const folders = ['HOME', 'USERPROFILE', 'TMPDIR', 'TEMP', 'TMP'].map((name) => [name, this.#root]);
    // `node` in a command is then this Node, whether or not it is on the user's path.
    const path = [dirname(process.execPath), PATH ?? []].flat().join(delimiter);
    const env = { ...Object.fromEntries(folders), PATH: path, PATHEXT, SystemRoot, BELAY_HOME: this.#home };
    // The demo shows the same on every machine, with or without a sandbox.
    return withMark({ ...env, BELAY_SANDBOX: 'off' }, ownerMark(this.#marker));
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
