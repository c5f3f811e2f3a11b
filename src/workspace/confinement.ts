// Decides which of a workspace's processes run in the sandbox, and tells the model and the user what it refused.
// The rule: what nobody approved runs inside, and what the user approved runs outside.

import { BelayError, ToolError } from '../core/errors.ts';
import { isHostAllowed, loopbackPorts, parseHost } from '../core/hosts.ts';
import type { Command, CommandResult, Executor, ProcessRequest, RunningProcess } from '../core/ports/process.ts';
import type { TargetSandbox } from '../core/ports/target.ts';
import type { Assessment, CallContext, Tool } from '../core/ports/tool.ts';
import { localExecutor } from '../exec/local.ts';
import { oneLine } from '../util/text.ts';
import { isControlFile } from './changes/control-files.ts';
import { absolutePath } from './files/paths.ts';
import { SandboxHandle } from './sandbox-handle.ts';
import type { WorkspaceOptions, WorkspaceScope } from './scope.ts';
import { analyse, runCommand } from './tools/shell.ts';

const MAX_HOSTS_NAMED = 10;
const MAX_HOSTS_KEPT = 1000;

/** What programs print when they meet the sandbox's walls. The kernel tells Belay nothing of such refusals. */
const REFUSED_WRITE = /Read-only file system|\bEROFS\b|Device or resource busy|\bEBUSY\b/i;
const NO_NETWORK =
  /Network is unreachable|\bENETUNREACH\b|\bEAI_AGAIN\b|Temporary failure in name resolution|Could not resolve host/i;
const NO_LISTENER = /Connection refused|\bECONNREFUSED\b|(Failed to|Could(n't| not)) connect to (localhost|127\.)/i;
const MISSING = /No such file or directory|\bENOENT\b/;

/** What a call asks for beyond the sandbox. Only `shell` has these arguments. */
interface Requests {
  outside?: boolean;
  hosts?: string[];
}

type Mode = NonNullable<WorkspaceOptions['sandbox']>;
type BuildTool = (scope: WorkspaceScope) => Tool;

/** For a tool that starts processes. */
export const confined =
  (build: BuildTool): BuildTool =>
  (scope) =>
    scope.confinement.confine(scope, build);

/** For a file tool that can create a guard file, which it does only with the user's approval. */
export function creating<Rest extends unknown[]>(build: (scope: WorkspaceScope, ...rest: Rest) => Tool) {
  return (scope: WorkspaceScope, ...rest: Rest): Tool => {
    const tool = build(scope, ...rest);
    return {
      ...tool,
      async run(input, call) {
        const { path, to = path } = input as { path: string; to?: string };
        await scope.confinement.allow(scope, to);
        return tool.run(input, call);
      },
    };
  };
}

/** One for each open workspace, shared by its subagents. */
export class Confinement implements TargetSandbox {
  readonly #mode: Mode;
  readonly #whole: () => WorkspaceScope;
  /** The host rules that approved calls have asked for, for as long as each runs. */
  readonly #granted = new Set<readonly string[]>();
  /** Each refused host, with the number of its latest refusal. */
  readonly #refused = new Map<string, number>();
  #refusals = 0;
  #reported = 0;
  #sandbox: SandboxHandle | undefined;
  #problem: string | undefined;

  /** `whole` gives the workspace's scope, which holds this object. */
  constructor(mode: Mode, whole: () => WorkspaceScope) {
    this.#mode = mode;
    this.#whole = whole;
  }

  get #scope(): WorkspaceScope {
    return this.#whole();
  }

  /** Builds the tool twice, so that it needs to know nothing of the sandbox, and gives each call to the right one. */
  confine(scope: WorkspaceScope, build: BuildTool): Tool {
    const [outside, inside] = [build(scope), build(this.#inside(scope))];
    const toolFor = (call: CallContext): Tool => (call.inside ? inside : outside);
    return {
      ...outside,
      assess: async (input, call) => this.#assess(outside.name, await outside.assess(input, call), input as Requests),
      readBack: outside.readBack && (async (input, call) => toolFor(call).readBack?.(input, call)),
      run: async (input, call) => {
        if (!call.inside) return outside.run(input, call);
        const hosts = this.#notYetAllowed((input as Requests).hosts);
        const since = this.#reported;
        this.#granted.add(hosts);
        const output = await inside.run(input, call).finally(() => this.#granted.delete(hosts));
        // What git prints is mostly the content of files, which may mention any error.
        const printed = outside.name === 'shell' || output.status !== undefined;
        return { ...output, text: this.#withRefusals(output.text, since, printed ? output.text : '') };
      },
    };
  }

  /** Starts a process outside, once nothing is left that a command inside has put there for it to run. */
  async startOutside(request: ProcessRequest): Promise<RunningProcess> {
    for (const sandbox of this.#live()) await sandbox.settle();
    return localExecutor.start(request);
  }

  /** If the file tools may write `path` only with approval, they have it now, so the file isn't taken for a command's. */
  async allow(scope: WorkspaceScope, path: string): Promise<void> {
    const named = absolutePath(scope.root, path);
    for (const sandbox of this.#live()) if (isControlFile(scope, named, named)) await sandbox.allow(named);
  }

  #live(): SandboxHandle[] {
    return [...(this.#sandbox ? [this.#sandbox] : []), ...SandboxHandle.keptFor(this.#scope.root)];
  }

  /** Runs the verify command. */
  async runCheck(scope: WorkspaceScope, command: Command): Promise<CommandResult> {
    if (!(await this.holds(command.line))) return runCommand(scope, command);
    const since = this.#reported;
    const result = await runCommand(this.#inside(scope), command);
    if (result.exitCode === 0) return result;
    const output = this.#withRefusals(result.output, since, '');
    const advice = this.#mode === 'auto' ? ' If it needs what is outside, the user must allow it with --allow.' : '';
    return { ...result, output: `${output.trimEnd()}\n[The check ran in the sandbox.${advice}]`.trimStart() };
  }

  /** An outside agent needs the network and its login, so it runs inside only if everything has to. */
  get executorForAgent(): Executor {
    return (this.#mode === 'always' ? this.#inside(this.#scope) : this.#scope).executor;
  }

  /** The executor for a checker's command, which reads `file`. Undefined where it runs outside. */
  async executorForChecker(line: string, file: string): Promise<Executor | undefined> {
    if (!(await this.holds(line))) return undefined;
    return { start: (request) => this.#open().start({ ...request, files: [...(request.files ?? []), file] }) };
  }

  async holds(line: string): Promise<boolean> {
    if (this.#mode !== 'auto') return this.#mode === 'always';
    const { subjects } = await analyse(line);
    return !this.#scope.host.allows?.('shell', subjects) && this.#works();
  }

  #open(): SandboxHandle {
    this.#sandbox ??= SandboxHandle.for(this.#scope, {
      rules: () => [...(this.#scope.options.allowHost ?? []), ...[...this.#granted].flat()],
      onRefused: (rule) => this.#noteRefusal(rule),
    });
    return this.#sandbox;
  }

  async require(): Promise<void> {
    if (this.#mode === 'always' && !(await this.#works())) {
      throw new BelayError('usage', `--sandbox always needs a sandbox, and none works here: ${this.#problem}`);
    }
  }

  describe(): string | undefined {
    const { host, options } = this.#scope;
    const isAlways = this.#mode === 'always';
    if (this.#mode === 'off' || this.#problem || (!isAlways && host.allows?.('shell'))) return undefined;
    const hosts = options.allowHost?.length ? `only ${oneLine(options.allowHost.join(', '), 1000)}` : 'no other host';
    const walls =
      'Commands run in a sandbox, with no approval. They can write only in the workspace and temporary folders, see ' +
      `no credentials, and reach their own localhost and ${hosts}.`;
    if (host.allows?.('shell')) return walls;
    const more = isAlways ? '"hosts".' : '"hosts", or "outside": true. A command that a rule allows runs outside.';
    return `${walls} To ask the user for more, give shell ${more}`;
  }

  async close(): Promise<void> {
    await this.#sandbox?.release();
  }

  #inside(scope: WorkspaceScope): WorkspaceScope {
    return { ...scope, executor: { start: (request) => this.#open().start(request) } };
  }

  async #assess(tool: string, assessment: Assessment, { outside, hosts }: Requests): Promise<Assessment> {
    const isAlways = this.#mode === 'always';
    const { host } = this.#scope;
    if (this.#mode === 'off') return assessment;
    if (isAlways && outside) throw new ToolError('The user has every command run in the sandbox. Leave out "outside".');
    if (!isAlways && host.allows?.(tool, assessment.subjects)) return assessment;
    if (!(await this.#works()) && !isAlways) {
      // The user may have approved it as a call that stays inside, on a machine that had a sandbox.
      if (hosts?.length && !outside) throw new ToolError('There is no sandbox here. Leave out "hosts".');
      return assessment;
    }
    if (outside) return { ...assessment, leavesSandbox: true };
    const missing = this.#notYetAllowed(hosts);
    if (missing.length > 0) {
      // Approving commands, even with --yes, must not open whatever host the model names.
      if (host.allows?.(tool)) throw new ToolError('Only the user can allow a further host, with --allow-host.');
      missing.forEach(checkRequestedHost);
      return { ...assessment, inside: 'always', hosts: missing, subjects: undefined };
    }
    return {
      ...assessment,
      inside: isAlways || hosts?.length ? 'always' : 'unless_approved',
      needsApproval: assessment.needsOutside,
    };
  }

  #notYetAllowed(hosts: readonly string[] = []): string[] {
    return hosts.filter((text) => {
      const { host, port = 443 } = parseHost(text) ?? {};
      return !host || !isHostAllowed(this.#scope.options.allowHost ?? [], { host, port });
    });
  }

  async #works(): Promise<boolean> {
    const failure = await this.#open().check();
    if (failure && !this.#problem) {
      this.#problem = `${failure.problem}. ${failure.remedy}`;
      if (this.#mode === 'auto')
        this.#scope.host.warn(`Commands need approval, as no sandbox works here: ${this.#problem}`);
    }
    return !failure;
  }

  #noteRefusal(rule: string): void {
    if (!this.#refused.has(rule) && this.#refused.size < MAX_HOSTS_NAMED) {
      this.#scope.host.warn(`The sandbox refused a connection to ${rule}. To allow it: --allow-host ${rule}`);
    }
    if (this.#refused.size < MAX_HOSTS_KEPT || this.#refused.has(rule)) this.#refused.set(rule, ++this.#refusals);
  }

  /** `since` is the last refusal reported before the command began, so those of background processes are told too. */
  #withRefusals(text: string, since: number, printed: string): string {
    const hosts = [...this.#refused]
      .flatMap(([rule, number]) => (number > since ? rule : []))
      .slice(0, MAX_HOSTS_NAMED);
    this.#reported = this.#refusals;
    const walls = wallsMetIn(printed, this.#scope);
    const leave =
      this.#mode === 'auto' ? ' If the task needs that, run it again with "outside": true, which asks the user.' : '';
    const ask = this.#scope.host.allows?.('shell')
      ? ''
      : ` To ask the user, give shell "hosts": ${JSON.stringify(hosts)}.`;
    const notes = [
      hosts.length > 0 && `The sandbox refused to connect to ${hosts.join(', ')}.${ask}`,
      walls.length > 0 && `This ran in the sandbox, where ${walls.join(', and ')}.${leave}`,
    ].filter(Boolean);
    return notes.length > 0 ? `${text.trimEnd()}\n[${notes.join(' ')}]` : text;
  }
}

function wallsMetIn(output: string, { root, env }: WorkspaceScope): string[] {
  const namesHome = (line: string): boolean =>
    Boolean(env.HOME) && line.includes(`${env.HOME}/`) && !line.includes(root);
  return [
    REFUSED_WRITE.test(output) &&
      "protected files, Belay's settings, git's hooks and settings, and all outside the workspace are read-only",
    NO_NETWORK.test(output) && 'the network is reached only through the proxy in HTTPS_PROXY',
    NO_LISTENER.test(output) && "localhost is the sandbox's own, without the machine's servers",
    output.split('\n').some((line) => MISSING.test(line) && namesHome(line)) && 'most of the home folder is hidden',
  ].filter((wall) => wall !== false);
}

function checkRequestedHost(host: string): void {
  if (!parseHost(host)) {
    throw new ToolError(
      `"hosts" takes exact names, such as example.org or example.com:8443, and not "${oneLine(host)}".`,
    );
  }
  if (loopbackPorts([host]).length > 0) {
    throw new ToolError(`Only the user can bring a port of this machine into the sandbox, with --allow-host ${host}.`);
  }
}
