// Tells a process from any other that had its id before or gets it later.
import { readFileSync, readlinkSync } from 'node:fs';
import { createRequire } from 'node:module';
import { hostname } from 'node:os';
import { codeOf } from '../core/errors.ts';
import type { ProcessIdentity } from '../core/ports/process.ts';

let self: ProcessIdentity | undefined;
let bootId: string | undefined;
let space: string | undefined;

/** Undefined for a process that is dead or a zombie. Ask `isAlive` about it later; don't compare two identities. */
export function identifyProcess(pid: number): ProcessIdentity | undefined {
  if (pid === self?.pid) return self;
  const birth = exists(pid) ? birthOf(pid) : undefined;
  if (birth === undefined) return undefined;
  if (pid === process.pid) self = { pid, birth };
  return { pid, birth };
}

/** Whether that very process still exists. One that is frozen does. */
export function isAlive({ pid, birth }: ProcessIdentity): boolean {
  if (process.platform !== 'win32' || pid === process.pid) return identifyProcess(pid)?.birth === birth;
  return exists(pid) && startedAtOnWindows(pid) <= Number(birth);
}

/** Names the set of processes that this one can see. An identity from another host or container means nothing here. */
export function processSpace(): string {
  space ??= [hostname(), textOf('/etc/machine-id'), pidNamespace()].filter(Boolean).join(' ');
  return space;
}

function exists(pid: number): boolean {
  // Zero and below would name groups of processes.
  if (!Number.isInteger(pid) || pid <= 0) return false;
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) === 'EPERM';
  }
}

function birthOf(pid: number): string | undefined {
  if (process.platform === 'linux') return birthFromProc(pid);
  // Windows tells a start time only through PowerShell, which is slow. A moment at which the process was alive serves
  // as well, since whichever gets its id next starts after it; so only a check of a live id has to ask.
  if (process.platform === 'win32') return String(Date.now());
  return birthFromPs(pid);
}

function birthFromProc(pid: number): string | undefined {
  const stat = textOf(`/proc/${pid}/stat`);
  if (stat === undefined) return undefined;
  // The name, in brackets, may itself hold spaces and brackets.
  const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
  const [state, ticksSinceBoot] = [fields[0], fields[19]];
  if (state === 'Z' || state === 'X') return undefined;
  bootId ??= textOf('/proc/sys/kernel/random/boot_id') ?? '';
  return `${bootId}:${ticksSinceBoot}`;
}

function birthFromPs(pid: number): string | undefined {
  const line = ask('/bin/ps', ['-o', 'stat=', '-o', 'lstart=', '-p', String(pid)], { LC_ALL: 'C', TZ: 'UTC' });
  const [state, ...started] = line.split(/\s+/);
  return !state || state.startsWith('Z') ? undefined : started.join(' ');
}

/** In milliseconds since 1970, or NaN where there is no such process. */
function startedAtOnWindows(pid: number): number {
  const powershell = `${process.env.SystemRoot ?? 'C:\\Windows'}\\System32\\WindowsPowerShell\\v1.0\\powershell.exe`;
  const script =
    `Get-CimInstance Win32_Process -Filter 'ProcessId=${pid}' | ` +
    'ForEach-Object { ([DateTimeOffset]$_.CreationDate).ToUnixTimeMilliseconds() }';
  return Number.parseInt(ask(powershell, ['-NoProfile', '-NonInteractive', '-Command', script], process.env), 10);
}

/** Throws where the system won't say: to guess "dead" could run a call twice, and "alive" could end a stranger. */
function ask(program: string, args: string[], env: NodeJS.ProcessEnv): string {
  const { spawnSync }: typeof import('node:child_process') = createRequire(import.meta.url)('node:child_process');
  const { stdout, stderr, error } = spawnSync(program, args, {
    env,
    encoding: 'utf8',
    timeout: 20_000,
    windowsHide: true,
  });
  if (error || (!stdout.trim() && stderr.trim())) {
    throw new Error(`Can't tell whether a process is alive, as ${program} failed: ${error?.message ?? stderr.trim()}`);
  }
  return stdout.trim();
}

function textOf(path: string): string | undefined {
  try {
    return readFileSync(path, 'utf8').trim();
  } catch {
    return undefined;
  }
}

function pidNamespace(): string | undefined {
  try {
    return readlinkSync('/proc/self/ns/pid');
  } catch {
    return undefined;
  }
}
