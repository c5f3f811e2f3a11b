// Belay's end of one running sandbox: talks to the helper inside, and serves the ports of the sandbox's loopback.
// A command could take over the helper, so nothing that it reports is used to choose a process, a file or a port.

import { type ChildProcess, spawn } from 'node:child_process';
import { connect, Server, type Socket } from 'node:net';
import type { ProcessRequest, RunningProcess } from '../../core/ports/process.ts';
import { outputDecoder } from '../decode.ts';
import { endTree, withMark } from '../processes.ts';
import { textOf } from './disk.ts';
import type { Files, Report, Request, Setup } from './helper.ts';

/** The exit code of a process that SIGKILL has ended. */
const KILLED = 137;

/** The program that sets up a sandbox and runs the helper in it. */
export interface Launch {
  file: string;
  args: string[];
}

type Ready = Extract<Report, { type: 'ready' }>;

export class Connection {
  proxyPort: number | undefined;
  isAlive = true;
  readonly #child: ChildProcess;
  readonly #ready: Promise<Ready>;
  readonly #ended: Promise<void>;
  readonly #commands = new Map<number, (report: Report) => void>();
  /** The commands that keep Belay alive. */
  readonly #foreground = new Set<number>();
  readonly #servers: Server[] = [];
  readonly #sockets = new Set<Socket>();
  #unopened = new Set<number>();
  /** How many processes the sandbox itself consists of. */
  #ownProcesses = 0;
  #lastId = 0;
  #isRetired = false;

  constructor({ file, args }: Launch, proxy: ((socket: Socket) => void) | undefined) {
    // In a session of its own, it doesn't get the terminal's Ctrl-C. Its environment can be read from inside.
    const child = spawn(file, args, {
      cwd: '/',
      env: { PATH: '/usr/bin:/bin' },
      stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
      serialization: 'advanced',
      detached: true,
    });
    this.#child = child;
    let complaint = '';
    child.stderr?.setEncoding('utf8').on('data', (text) => (complaint = (complaint + text).slice(-2000)));
    child.on('error', (error) => (complaint ||= error.message));
    this.#ended = new Promise((resolve) => child.once('close', () => resolve(this.#onEnd())));

    this.#ready = new Promise((resolve, reject) => {
      this.#ended.then(() => reject(new Error(complaint.trim() || 'it ended without a word')));
      child.on('message', (report: Report | null, handle) => {
        if (report?.type === 'ready') resolve(report);
        else if (report?.type !== 'listening') this.#commands.get(report?.id ?? 0)?.(report as Report);
        else if (handle instanceof Server && this.#unopened.delete(report.wanted)) {
          if (report.wanted === 0) this.proxyPort = report.port;
          this.#serve(handle, report.wanted === 0 ? proxy : (socket) => forward(socket, report.wanted));
        }
      });
    });
    this.#ready.then(
      () => {
        this.#ownProcesses = countDescendants(child.pid);
        this.#settle();
      },
      () => {},
    );
  }

  /** Rejects with what the launcher printed, if it ends first. */
  setUp(setup: Setup): Promise<Ready> {
    this.#unopened = new Set(setup.ports);
    this.#send(setup);
    return this.#ready;
  }

  start(request: ProcessRequest, files: Files): Promise<RunningProcess> {
    if (!this.isAlive) return Promise.reject(new Error('the sandbox has ended'));
    const { file, args, cwd, stdin, keepsInput, mark } = request;
    const id = ++this.#lastId;
    const [exited, exit] = deferred<number | null>();
    const [closed, close] = deferred<void>();
    const [stdout, stderr] = [outputDecoder(request.onStdout), outputDecoder(request.onStderr)];
    const endOutput = (): void => {
      stdout.end();
      stderr.end();
      close();
    };
    const release = (): void => {
      // Whatever still runs can no longer be heard from.
      exit(null);
      endOutput();
      this.#commands.delete(id);
      this.#foreground.delete(id);
      this.#send({ type: 'release', id });
      this.#settle();
    };
    // The processes inside show in the machine's own process table, where their mark finds them as it does any other.
    const kill = async (graceMs: number): Promise<void> => void (await endTree(mark, [], graceMs));

    return new Promise((resolve, reject) => {
      this.#commands.set(id, (report) => {
        if (report.type === 'started') {
          if (request.background) this.#foreground.delete(id);
          this.#settle();
          const write = (text: string | null): void => this.#send({ type: 'write', id, text });
          resolve({ identity: undefined, exited, closed, write, kill, release });
        } else if (report.type === 'stdout') stdout.write(report.bytes);
        else if (report.type === 'stderr') stderr.write(report.bytes);
        else if (report.type === 'exited') exit(report.code);
        else if (report.type === 'closed') endOutput();
        else if (report.type === 'failed') {
          reject(new Error(report.text));
          release();
        }
      });
      this.#foreground.add(id);
      this.#settle();
      this.#send({ type: 'start', id, file, args, cwd, env: withMark(request.env, mark), stdin, keepsInput, files });
    });
  }

  /** Whether anything that a command has started may still run. Where the system doesn't say, it may. */
  get isBusy(): boolean {
    return this.isAlive && (this.#ownProcesses === 0 || countDescendants(this.#child.pid) !== this.#ownProcesses);
  }

  /** Ends the sandbox once the commands that are being waited for have finished. */
  retire(): Promise<void> {
    this.#isRetired = true;
    return this.#foreground.size === 0 ? this.close() : Promise.resolve();
  }

  /** Ends the sandbox with all that runs in it. */
  async close(): Promise<void> {
    if (!this.isAlive) return;
    this.isAlive = false;
    this.#keepAlive(true);
    // The helper ends when its channel does, unless a command has stopped it.
    const timer = setTimeout(() => this.#child.kill('SIGKILL'), 1000);
    const exited = new Promise((resolve) => this.#child.once('exit', resolve));
    if (this.#child.connected) this.#child.disconnect();
    await Promise.race([exited, this.#ended]);
    clearTimeout(timer);
    this.#child.stderr?.destroy();
    this.#onEnd();
  }

  #send(request: Request): void {
    if (this.#child.connected) this.#child.send(request, () => {});
  }

  /** An idle sandbox doesn't keep Belay alive. */
  #settle(): void {
    if (!this.isAlive) return;
    this.#keepAlive(this.#foreground.size > 0);
    if (this.#isRetired && this.#foreground.size === 0) void this.close();
  }

  #keepAlive(isNeeded: boolean): void {
    const child = this.#child;
    for (const handle of [child, child.channel, child.stderr as Socket | null]) handle?.[isNeeded ? 'ref' : 'unref']();
  }

  #serve(server: Server, accept: ((socket: Socket) => void) | undefined): void {
    this.#servers.push(server);
    server.on('error', () => {}).unref();
    server.on('connection', (socket) => {
      this.#sockets.add(socket);
      socket.allowHalfOpen = true;
      socket.on('error', () => {}).on('close', () => this.#sockets.delete(socket));
      accept?.(socket.unref());
    });
  }

  #onEnd(): void {
    this.isAlive = false;
    for (const server of this.#servers.splice(0)) server.close();
    for (const socket of this.#sockets) socket.destroy();
    for (const [id, deliver] of this.#commands) {
      deliver({ type: 'exited', id, code: KILLED });
      deliver({ type: 'failed', id, text: 'the sandbox has ended' });
    }
  }
}

/** Only main threads are asked. The helper starts commands from its own, and the sandbox's init adopts their orphans. */
function countDescendants(pid: number | string | undefined): number {
  const children: string[] = textOf(`/proc/${pid}/task/${pid}/children`).match(/\d+/g) ?? [];
  return children.reduce((count, child) => count + 1 + countDescendants(child), 0);
}

/** Joins a connection from inside to the same port of the machine, whose server may listen on IPv4 or on IPv6. */
function forward(inside: Socket, port: number): void {
  const outside = connect({
    port,
    host: 'localhost',
    lookup: (_name, _options, found) => found(null, LOOPBACK),
    autoSelectFamily: true,
    allowHalfOpen: true,
    noDelay: true,
  }).unref();
  outside.on('error', () => inside.destroy());
  inside.on('close', () => outside.destroySoon());
  inside.setNoDelay().pipe(outside).pipe(inside);
}

const LOOPBACK = [
  { address: '127.0.0.1', family: 4 },
  { address: '::1', family: 6 },
];

function deferred<Value>(): [Promise<Value>, (value: Value) => void] {
  let resolve: (value: Value) => void = () => {};
  const promise = new Promise<Value>((settle) => (resolve = settle));
  return [promise, resolve];
}
