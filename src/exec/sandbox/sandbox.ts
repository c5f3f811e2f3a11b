// The Executor back end that runs programs in a sandbox: one for each run, started at the first command.

import { randomBytes } from 'node:crypto';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import type { Socket } from 'node:net';
import { homedir } from 'node:os';
import { basename, join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { messageOf } from '../../core/errors.ts';
import type { Executor, ProcessRequest, RunningProcess } from '../../core/ports/process.ts';
import { identifyProcess, processSpace } from '../../system/identity.ts';
import { isWithin } from '../../system/paths.ts';
import { fingerprint } from '../../util/hash.ts';
import { SerialQueue } from '../../util/queue.ts';
import { oneLine } from '../../util/text.ts';
import { type Backend, type Layout, SandboxUnavailable } from './backend.ts';
import { bubblewrap } from './bubblewrap.ts';
import { Connection } from './connection.ts';
import { ancestorsOf, pathsIn, statOf, tryRealPath } from './disk.ts';
import { gitGuards, gitHomeFiles, type Repository, repositoryOf, writableGitFolders } from './git.ts';
import { findGuards, type GuardedPaths, type Guards, identityOf, moveAway } from './guards.ts';
import { type Files, HELPER_COMMAND } from './helper.ts';
import { sandboxRuntime } from './runtime.ts';
import { Sweeper } from './sweep.ts';
import { CACHES, downloadedCrates, goDownloads, settingsFiles, shadowingPaths, toolchainPaths } from './toolchains.ts';
import { variablesInside } from './variables.ts';

interface SandboxOptions {
  /** Real paths. The first is the workspace. */
  writable: readonly string[];
  /** Belay's own folder, which isn't there inside. It holds the sandbox's private folders. */
  belayHome: string;
  passEnv?: readonly string[] | undefined;
  /** The files and folders that no command may change or create, beside git's. Asked before each command. */
  guarded(): GuardedPaths;
  /** Programs that run outside, by name. No command may put another of that name earlier on the PATH. */
  programs?: readonly string[];
  /** Takes each connection to the proxy that commands are told to use. */
  proxy?: ((socket: Socket) => void) | undefined;
  /** Ports of the machine's loopback that answer inside too. */
  ports?: readonly number[] | undefined;
  warn(message: string): void;
}

export interface Sandbox extends Executor {
  /** Starts the sandbox, and tests that it confines. Says what is wrong, if anything is. */
  check(): Promise<{ problem: string; remedy: string } | undefined>;
  /** Call before anything runs outside: removes the guard files that a background process has made. */
  settle(): Promise<void>;
  /** The user has approved a write to this file, so it may appear. */
  allow(path: string): void;
  /** Ends all that runs inside, and removes its temporary files. */
  close(): Promise<void>;
}

const SWEEP_INTERVAL_MS = 250;

/** The sandbox itself starts at the first command, or at `check`. */
export function createSandbox(options: SandboxOptions): Sandbox {
  return new RunSandbox(options);
}

/** A sandbox that is up. Its mounts can't change, so it is replaced when a guard file needs a new one. */
interface Instance {
  connection: Connection;
  guards: Guards;
  variables: ReturnType<typeof variablesInside>;
}

class RunSandbox implements Sandbox {
  readonly #options: SandboxOptions;
  readonly #home = tryRealPath(homedir()) ?? resolve(homedir());
  readonly #folder: string;
  readonly #queue = new SerialQueue();
  readonly #connections = new Set<Connection>();
  readonly #repositories: Repository[];
  readonly #writable: string[];
  readonly #shadowing: string[];
  readonly #sweeper: Sweeper;
  #timer: NodeJS.Timeout | undefined;
  /** Why the latest sandbox was ended, until the next command has been told. */
  #restartCause: string | undefined;
  #checked: ReturnType<Sandbox['check']> | undefined;
  #current: Instance | undefined;
  #temp: string | undefined;
  /** As they were when the latest command started. */
  #guards: Guards | undefined;
  #running = 0;

  constructor(options: SandboxOptions) {
    this.#options = options;
    this.#folder = resolve(options.belayHome, 'sandbox');
    this.#repositories = options.writable.flatMap((folder) => repositoryOf(folder, this.#home) ?? []);
    const gitFolders = this.#repositories.flatMap((each) => writableGitFolders(each, options.belayHome));
    this.#writable = [...new Set([...options.writable, ...gitFolders])];
    this.#shadowing = shadowingPaths(options.programs ?? [], this.#writable);
    this.#sweeper = new Sweeper(options.belayHome);
  }

  check(): ReturnType<Sandbox['check']> {
    this.#checked ??= this.#queue
      .run(() => this.#instance(() => {}))
      .then(
        () => undefined,
        (error) => ({
          problem: messageOf(error),
          remedy: error instanceof SandboxUnavailable ? error.remedy : 'Correct that, or use --sandbox off.',
        }),
      );
    return this.#checked;
  }

  async start(request: ProcessRequest): Promise<RunningProcess> {
    const tell = (note: string): void => request.onStderr(`[${note}]\n`);
    const files = Object.fromEntries((request.files ?? []).map((path) => [path, readFileSync(path)]));
    const child = await this.#queue.run(async () => {
      const { connection, variables } = await this.#instance(tell);
      this.#sweeper.begin(this.#guards as Guards, this.#options.writable, this.#writable);
      this.#timer ??= setInterval(() => this.#poll(), SWEEP_INTERVAL_MS).unref();
      const started = await connection.start({ ...request, env: variables(request.env) }, files);
      if (!request.background) this.#running++;
      return started;
    });
    if (request.background) return child;
    const exited = child.exited.then((code) => {
      this.#running--;
      for (const note of this.#sweep()) tell(note);
      return code;
    });
    return { ...child, exited };
  }

  settle(): Promise<void> {
    return this.#queue.run(() => this.#settle());
  }

  allow(path: string): void {
    this.#sweeper.allow(path);
  }

  close(): Promise<void> {
    return this.#queue.run(async () => {
      await this.#endAll();
      this.#stopSweeping();
      if (this.#temp) await removeFolder(this.#temp);
      this.#temp = this.#guards = this.#restartCause = undefined;
    });
  }

  async #endAll(): Promise<void> {
    await Promise.all([...this.#connections].map((connection) => connection.close()));
    this.#connections.clear();
    this.#current = undefined;
    this.#sweep();
  }

  #stopSweeping(): void {
    clearInterval(this.#timer);
    this.#timer = undefined;
    this.#sweeper.end();
  }

  #sweep(): string[] {
    const redirects = this.#guards?.missing.filter(isGitRedirect) ?? [];
    const notes = [...this.#sweeper.sweep(), ...moveAway(redirects, this.#writable, join(this.#folder, 'refused'))];
    for (const note of notes) this.#options.warn(note);
    return notes;
  }

  #poll(): void {
    this.#queue
      .run(() => {
        this.#sweeper.touch();
        return this.#settle();
      })
      .catch((error) => this.#options.warn(`The sandbox's guard files couldn't be checked: ${messageOf(error)}`));
  }

  /** Sweeps between commands, while a background process runs inside. Once nothing does, any change is the user's. */
  async #settle(): Promise<void> {
    if (!this.#sweeper.isOn || this.#running > 0) return;
    const isBusy = [...this.#connections].some((connection) => connection.isBusy);
    const hasSwept = this.#sweep().length > 0;
    if (!isBusy) return this.#stopSweeping();
    const guards = this.#current?.guards;
    const replaced = guards?.control.find((path) => guards.existing.get(path) !== identityOf(path));
    if (!hasSwept && !replaced) return;
    // A process that has made a guard file once could make it again, just before a hook runs.
    this.#restartCause = replaced ? `to make ${replaced} read-only` : 'as a guard file appeared between commands';
    this.#options.warn(`All that ran in the sandbox was ended, ${this.#restartCause}.`);
    await this.#endAll();
    this.#stopSweeping();
  }

  /** The sandbox for the next command: the one that is up, unless it has ended or doesn't guard all that it should. */
  async #instance(tell: (note: string) => void): Promise<Instance> {
    await this.#settle();
    // A command may have run `git init` meanwhile.
    const repositories = this.#options.writable.map((top) => ({ top, common: join(top, '.git') }));
    const paths = this.#options.guarded();
    const known = new Map([...repositories, ...this.#repositories].map((each) => [each.top, each]));
    const control = [...[...known.values()].flatMap(gitGuards), ...paths.control];
    const found = findGuards({ ...paths, control }, this.#writable);
    const guards = { ...found, missing: [...found.missing, ...this.#shadowing.filter((path) => !statOf(path))] };
    this.#guards = guards;

    const current = this.#current;
    if (current) {
      const { connection } = current;
      // A change to a protected file is caught afterwards anyway, so a running server isn't killed just to mount one.
      const needed = connection.isBusy ? guards.control : [...guards.existing.keys()];
      const unguarded = needed.find((path) => current.guards.existing.get(path) !== guards.existing.get(path));
      if (connection.isAlive && !unguarded) return current;
      if (!connection.isAlive) this.#restartCause = 'as it had ended';
      else if (connection.isBusy) this.#restartCause = `to make ${unguarded} read-only`;
      this.#current = undefined;
      await connection.retire();
    }
    if (this.#restartCause)
      tell(`The sandbox was restarted, ${this.#restartCause}. Start again any server that ran in it.`);
    this.#restartCause = undefined;
    this.#current = await this.#launch(await chooseBackend(), guards);
    return this.#current;
  }

  async #launch(backend: Backend, guards: Guards): Promise<Instance> {
    const { writable, passEnv = [], proxy, ports = [], warn } = this.#options;
    const [workspace = ''] = writable;
    const exposing = writable.find((folder) => isWithin(folder, this.#home));
    if (exposing) throw new SandboxUnavailable(`${exposing} holds your home folder`, "Work in a project's own folder.");

    const gitFiles = gitHomeFiles(workspace, this.#writable);
    const layout = this.#layout(guards);
    const plan = await backend.plan(layout, HELPER_COMMAND);
    const connection = new Connection(plan, proxy);
    this.#connections.add(connection);

    const settings = settingsFiles(this.#home);
    const homeFiles: Files = {
      ...settings,
      '.config/pnpm/rc': `${settings['.config/pnpm/rc'] ?? ''}\nstore-dir=${join(plan.home, CACHES.pnpm)}\n`,
      ...downloadedCrates(workspace, this.#home, layout.caches[CACHES.cargo] as string),
      ...(await gitFiles),
    };
    const probe = join(this.#folder, `probe-${randomBytes(6).toString('hex')}`);
    const ready = await connection
      .setUp({
        type: 'setup',
        files: Object.fromEntries(Object.entries(homeFiles).map(([name, data]) => [join(plan.home, name), data])),
        links: plan.links,
        ports: [...new Set(plan.hasOwnLoopback ? ports : []), ...(proxy ? [0] : [])],
        probe,
        writable: [workspace].filter((folder) => !guards.existing.has(folder)),
      })
      .catch((error) => messageOf(error));
    if (typeof ready === 'string') {
      if (backend.adapt?.(ready)) return this.#launch(backend, guards);
      throw new SandboxUnavailable(`the sandbox didn't start (${oneLine(ready, 300)})`, backend.remedyFor(ready));
    }

    const failure = selfTestFailure(probe, ready.unwritable);
    if (failure) {
      await connection.close();
      throw failure;
    }
    for (const port of ready.failedPorts) {
      warn(`Port ${port} couldn't be brought into the sandbox. Only ports from 1024 up can be.`);
    }
    const goProxy = {
      first: goDownloads(this.#home).map((folder) => pathToFileURL(folder).href),
      configured: /^GOPROXY=(.+)/m.exec(settings['.config/go/env'] ?? '')?.[1],
    };
    const variables = variablesInside({ ...plan, writable, passEnv, proxyPort: connection.proxyPort, goProxy });
    return { connection, guards, variables };
  }

  #layout(guards: Guards): Layout {
    const { writable, belayHome } = this.#options;
    const [workspace = ''] = writable;
    const caches = Object.entries(CACHES).map(([name, path]) => [
      path,
      privateFolder(join(this.#folder, 'caches', fingerprint(workspace), name)),
    ]);
    this.#temp ??= newTempFolder(privateFolder(join(this.#folder, 'tmp')));
    // Above a workspace that is part of a repository, git needs the other files. Node looks for packages up there too.
    const above = [
      ...this.#repositories.flatMap(({ top, common }) => [top, common]),
      ...ancestorsOf(workspace).map((folder) => join(folder, 'node_modules')),
    ].filter((path) => tryRealPath(path) === path && !this.#writable.some((folder) => isWithin(folder, path)));
    const hidden = [realpathSync(belayHome)];
    // Where one of these lies in a writable folder, a command could otherwise put something else at its path.
    const enclosing = [...hidden, ...this.#writable]
      .flatMap(ancestorsOf)
      .filter((path) => this.#writable.some((folder) => isWithin(folder, path)));
    return {
      home: this.#home,
      writable: this.#writable,
      readable: [...new Set([...toolchainPaths(this.#home, this.#writable), ...above])],
      guarded: [...guards.existing.keys()],
      pinned: [...guards.pinned, ...enclosing],
      hidden,
      temp: this.#temp,
      caches: Object.fromEntries(caches),
    };
  }
}

async function chooseBackend(): Promise<Backend> {
  if (process.platform === 'darwin' || process.env.BELAY_SANDBOX_BACKEND === 'sandbox-runtime') return sandboxRuntime();
  if (process.platform === 'linux') return bubblewrap();
  throw new SandboxUnavailable('there is no sandbox for this system', 'On Windows, run Belay in WSL 2.');
}

function selfTestFailure(probe: string, unwritable: readonly string[]): SandboxUnavailable | undefined {
  if (existsSync(probe)) {
    rmSync(probe);
    return new SandboxUnavailable('the sandbox failed its self-test: a write outside it succeeded', 'Reinstall it.');
  }
  if (unwritable.length === 0) return undefined;
  return new SandboxUnavailable(
    `${unwritable[0]} can't be written in the sandbox`,
    'Run Belay as the user who owns it.',
  );
}

/** `commondir` sends git to other settings and hooks. Git never puts one in a main `.git`, so it is always moved away. */
function isGitRedirect(path: string): boolean {
  return basename(path) === 'commondir' && !path.includes('/worktrees/');
}

function privateFolder(path: string): string {
  mkdirSync(path, { recursive: true, mode: 0o700 });
  return realpathSync.native(path);
}

/** Named after this process, so that a folder left by a crashed one can be recognised and removed. */
function newTempFolder(parent: string): string {
  const machine = fingerprint(processSpace()).slice(0, 6);
  for (const folder of pathsIn(parent)) {
    const [owner, pid] = basename(folder).split('-');
    if (owner === machine && !identifyProcess(Number(pid))) void removeFolder(folder);
  }
  return mkdtempSync(join(parent, `${machine}-${process.pid}-`));
}

/** What can't be removed, such as a folder that a command made read-only, is no reason to fail a run. */
function removeFolder(path: string): Promise<void> {
  return rm(path, { recursive: true, force: true, maxRetries: 2 }).catch(() => {});
}
