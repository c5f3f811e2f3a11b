// The helper: a small Node process that lives inside the sandbox and starts the commands there. It is why a command
// costs no more inside than outside, and why a server that one command starts can answer the next.

import type { ChildProcess } from 'node:child_process';
import type { AddressInfo } from 'node:net';
import type { Readable } from 'node:stream';

/** The contents of files, by absolute path. */
export type Files = Record<string, string | Uint8Array>;

export interface Setup {
  type: 'setup';
  files: Files;
  /** The targets of symbolic links to make, by path. */
  links: Record<string, string>;
  /** Ports to listen on, on the sandbox's loopback. Zero stands for the proxy, which takes any free port. */
  ports: number[];
  /** The self-test: the helper tries to write this file, which lies outside. */
  probe: string;
  /** The folders that must be writable. */
  writable: string[];
}

export interface Start {
  type: 'start';
  id: number;
  file: string;
  args: readonly string[];
  cwd: string;
  env: NodeJS.ProcessEnv;
  stdin: string | undefined;
  keepsInput: true | undefined;
  files: Files;
}

export type Request =
  Setup | Start | { type: 'write'; id: number; text: string | null } | { type: 'release'; id: number };

export type Report =
  | { type: 'listening'; wanted: number; port: number }
  | { type: 'ready'; unwritable: string[]; failedPorts: number[] }
  | { type: 'started' | 'closed'; id: number }
  | { type: 'stdout' | 'stderr'; id: number; bytes: Buffer }
  | { type: 'failed'; id: number; text: string }
  | { type: 'exited'; id: number; code: number | null };

/** Runs from its own source text, since Belay's files aren't there inside. So it uses nothing else of this module. */
function serve(): void {
  const { spawn } = process.getBuiltinModule('node:child_process');
  const fs = process.getBuiltinModule('node:fs');
  const { createServer } = process.getBuiltinModule('node:net');
  const { constants } = process.getBuiltinModule('node:os');
  const { dirname } = process.getBuiltinModule('node:path');
  const send = (process.send as NonNullable<typeof process.send>).bind(process);
  const report = (message: Report, then = (): void => {}): boolean => send(message, undefined, undefined, then);
  const running = new Map<number, { child: ChildProcess; files: string[] }>();
  const groups = new Set<number>();

  function succeeds(action: () => unknown): boolean {
    try {
      action();
      return true;
    } catch {
      return false;
    }
  }

  function create(path: string, make: () => void): void {
    fs.mkdirSync(dirname(path), { recursive: true });
    make();
  }

  /** Hands the listening socket to Belay, which then accepts the connections itself, from outside. */
  function listen(wanted: number): Promise<boolean> {
    return new Promise((resolve) => {
      const server = createServer().on('error', () => resolve(false));
      server.listen(wanted, '127.0.0.1', () => {
        const { port } = server.address() as AddressInfo;
        send({ type: 'listening', wanted, port } satisfies Report, server, undefined, () => {
          server.close();
          resolve(true);
        });
      });
    });
  }

  async function setUp({ files, links, ports, probe, writable }: Setup): Promise<void> {
    for (const [path, target] of Object.entries(links))
      succeeds(() => create(path, () => fs.symlinkSync(target, path)));
    for (const [path, data] of Object.entries(files)) succeeds(() => create(path, () => fs.writeFileSync(path, data)));
    succeeds(() => fs.writeFileSync(probe, ''));
    const failedPorts: number[] = [];
    for (const port of ports) if (!(await listen(port))) failedPorts.push(port);
    const unwritable = writable.filter((folder) => !succeeds(() => fs.accessSync(folder, fs.constants.W_OK)));
    report({ type: 'ready', unwritable, failedPorts });
  }

  /** Reads on only once a piece is sent, so that a command which prints without end can't fill the memory. */
  function relay(id: number, type: 'stdout' | 'stderr', pipe: Readable | null): void {
    pipe?.on('data', (bytes: Buffer) => {
      pipe.pause();
      report({ type, id, bytes }, () => pipe.resume());
    });
  }

  function start({ id, file, args, cwd, env, stdin, keepsInput, files }: Start): void {
    const fail = (error: unknown): void => {
      report({ type: 'failed', id, text: fs.existsSync(cwd) ? (error as Error).message : `the folder ${cwd} is gone` });
    };
    try {
      const copies = Object.entries(files).filter(([path]) => !fs.existsSync(path));
      for (const [path, data] of copies) create(path, () => fs.writeFileSync(path, data));
      const input = stdin === undefined && !keepsInput ? 'ignore' : 'pipe';
      const child = spawn(file, args, { cwd, env, stdio: [input, 'pipe', 'pipe'], detached: true }).on('error', fail);
      if (child.pid === undefined) return;
      running.set(id, { child, files: copies.map(([path]) => path) });
      groups.add(child.pid);
      report({ type: 'started', id });
      relay(id, 'stdout', child.stdout);
      relay(id, 'stderr', child.stderr);
      child.stdin?.on('error', () => {});
      if (!keepsInput) child.stdin?.end(stdin);
      child.on('exit', (code, signal) => {
        report({ type: 'exited', id, code: signal ? 128 + constants.signals[signal] : code });
      });
      child.on('close', () => report({ type: 'closed', id }));
    } catch (error) {
      fail(error);
    }
  }

  function release(id: number): void {
    const { child, files = [] } = running.get(id) ?? {};
    running.delete(id);
    for (const pipe of child?.stdio ?? []) pipe?.destroy();
    for (const path of files) succeeds(() => fs.rmSync(path));
    // The system reuses the id of a group that has ended.
    for (const group of groups) if (!succeeds(() => process.kill(-group, 0))) groups.delete(group);
  }

  // Under another name, it survives a command's `pkill node`.
  process.title = 'belay-sandbox';
  process.on('message', (request: Request) => {
    if (request.type === 'setup') void setUp(request);
    else if (request.type === 'start') start(request);
    else if (request.type === 'release') release(request.id);
    else if (request.text === null) running.get(request.id)?.child.stdin?.end();
    else running.get(request.id)?.child.stdin?.write(request.text);
  });
  // On Linux the kernel ends whatever is left inside. macOS has nothing like that.
  process.on('disconnect', () => {
    for (const group of groups) succeeds(() => process.kill(-group, 'SIGKILL'));
    process.exit();
  });
}

/** The command that starts the helper. A bundler that keeps functions' names wraps each in a call of `__name`. */
export const HELPER_COMMAND = [process.execPath, '--eval', `const __name = (f) => f; (${serve})()`];
