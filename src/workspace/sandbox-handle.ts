// The lifetime of a workspace's sandbox. It starts with the first command that needs it, and ends with the run. If a
// background process still runs in it, it is kept for the next run of this process, as for a chat's next message.

import { loopbackPorts } from '../core/hosts.ts';
import type { Executor, ProcessRequest, RunningProcess } from '../core/ports/process.ts';
import type { ProxyPolicy } from '../exec/sandbox/proxy.ts';
import type { Sandbox } from '../exec/sandbox/sandbox.ts';
import type { WorkspaceScope } from './scope.ts';
import { makeScratch } from './scratch.ts';

/** Sandboxes that outlive their run, by all that decides what is visible and writable in them. */
const kept = new Map<string, SandboxHandle>();

export class SandboxHandle implements Executor {
  readonly #key: string;
  #scope: WorkspaceScope;
  #policy: ProxyPolicy;
  #opening: Promise<Sandbox> | undefined;
  #running = 0;
  #isInUse = true;

  static for(scope: WorkspaceScope, policy: ProxyPolicy): SandboxHandle {
    const { root, extraRoots, host, options } = scope;
    const { protect, passEnv, hookCommands, checkers, agentDirs, allowHost = [] } = options;
    const guards = [protect, passEnv, hookCommands, checkers, agentDirs, loopbackPorts(allowHost)];
    const key = JSON.stringify([root, extraRoots, host.home, guards]);
    const sandbox = kept.get(key) ?? new SandboxHandle(key, scope, policy);
    kept.delete(key);
    sandbox.#scope = scope;
    sandbox.#policy = policy;
    sandbox.#isInUse = true;
    return sandbox;
  }

  /** Those that earlier runs in this folder have left, with a background process in each. */
  static keptFor(root: string): SandboxHandle[] {
    return [...kept.values()].filter((sandbox) => sandbox.#scope.root === root);
  }

  private constructor(key: string, scope: WorkspaceScope, policy: ProxyPolicy) {
    this.#key = key;
    this.#scope = scope;
    this.#policy = policy;
  }

  /** Undefined if the sandbox works. */
  check(): ReturnType<Sandbox['check']> {
    return this.#open().then((sandbox) => sandbox.check());
  }

  async start(request: ProcessRequest): Promise<RunningProcess> {
    const child = await (await this.#open()).start(request);
    this.#running++;
    void child.exited.then(() => (--this.#running === 0 && !this.#isInUse ? this.#close() : undefined));
    return child;
  }

  async settle(): Promise<void> {
    await (await this.#opening)?.settle();
  }

  async allow(path: string): Promise<void> {
    (await this.#opening)?.allow(path);
  }

  async release(): Promise<void> {
    this.#isInUse = false;
    if (this.#running === 0) return this.#close();
    kept.set(this.#key, this);
    this.#policy = { ...this.#policy, onRefused() {} };
  }

  #open(): Promise<Sandbox> {
    this.#opening ??= this.#create();
    return this.#opening;
  }

  async #create(): Promise<Sandbox> {
    const [{ createSandbox }, { guardedPaths, programsRunOutside }] = await Promise.all([
      import('../exec/sandbox/sandbox.ts'),
      import('./guarded-paths.ts'),
    ]);
    const { root, extraRoots, scratch, host, options } = this.#scope;
    const { createProxy } = await import('../exec/sandbox/proxy.ts');
    return createSandbox({
      writable: [root, ...extraRoots, ...(options.agentDirs ?? []), ...(makeScratch(scratch) ? [scratch] : [])],
      belayHome: host.home,
      passEnv: options.passEnv ?? [],
      guarded: () => guardedPaths(this.#scope),
      programs: programsRunOutside(this.#scope),
      proxy: createProxy({ rules: () => this.#policy.rules(), onRefused: (rule) => this.#policy.onRefused(rule) }),
      ports: loopbackPorts(options.allowHost ?? []),
      warn: (message) => this.#scope.host.warn(message),
    });
  }

  async #close(): Promise<void> {
    if (kept.get(this.#key) === this) kept.delete(this.#key);
    await this.#opening?.then((sandbox) => sandbox.close());
  }
}
