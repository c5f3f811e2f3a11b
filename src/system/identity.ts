// Identifies a process by its pid and start time, since the system reuses pids.

import { readFileSync, readlinkSync } from 'node:fs';
import { createRequire } from 'node:module';
import { hostname } from 'node:os';
import { codeOf } from '../core/errors.ts';
import type { ProcessIdentity } from '../core/ports/process.ts';
import { listWindowsProcesses } from './windows.ts';

let self: ProcessIdentity | undefined;
let bootId: string | undefined;
let space: string | undefined;

/** Undefined for a process that is dead or a zombie. Ask `isAlive` about it later; don't compare two identities. */
export function identifyProcess(pid: number): ProcessIdentity | undefined {
  if (pid === self?.pid) return self;
  const birth = exists(pid) ? startTimeOf(pid) : undefined;
  if (birth === undefined) return undefined;
  if (pid === process.pid) self = { pid, birth };
  return { pid, birth };
}

/**
 * A child that was just started may have exited already, and left processes of its own. It must still be recorded for
 * those to be looked for, so it gets a start time that no live process has.
 */
export function identifyChild(pid: number): ProcessIdentity {
  return identifyProcess(pid) ?? { pid, birth: '0' };
}

/** Whether the same process still exists. A suspended one counts. */
export function isAlive({ pid, birth }: ProcessIdentity): boolean {
  const now = identifyProcess(pid)?.birth;
  // On Windows, format 1 stored a time soon after the start. Any process that reuses the pid starts later still.
  return process.platform === 'win32' ? Number(now) <= Number(birth) : now === birth;
}

/** Names the set of processes that this one can see. An identity from another host or container means nothing here. */
export function processSpace(): string {
  space ??= [hostname(), readIfPresent('/etc/machine-id'), pidNamespace()].filter(Boolean).join(' ');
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

function startTimeOf(pid: number): string | undefined {
  if (process.platform === 'linux') return startTimeFromProc(pid);
  if (process.platform === 'win32')
    return listWindowsProcesses()
      .find((each) => each.pid === pid)
      ?.startedAt.toString();
  return startTimeFromPs(pid);
}

function startTimeFromProc(pid: number): string | undefined {
  const stat = readIfPresent(`/proc/${pid}/stat`);
  if (stat === undefined) return undefined;
  // The name, in brackets, may itself hold spaces and brackets.
  const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
  const [state, ticksSinceBoot] = [fields[0], fields[19]];
  if (state === 'Z' || state === 'X') return undefined;
  bootId ??= readIfPresent('/proc/sys/kernel/random/boot_id') ?? '';
  return `${bootId}:${ticksSinceBoot}`;
}

function startTimeFromPs(pid: number): string | undefined {
  const line = querySystem('/bin/ps', ['-o', 'stat=', '-o', 'lstart=', '-p', String(pid)], { LC_ALL: 'C', TZ: 'UTC' });
  const [state, ...started] = line.split(/\s+/);
  return !state || state.startsWith('Z') ? undefined : started.join(' ');
}

/** Throws if it fails: guessing "dead" could run a call twice, and guessing "alive" could kill an unrelated process. */
function querySystem(program: string, args: string[], env: NodeJS.ProcessEnv): string {
  const { spawnSync }: typeof import('node:child_process') = createRequire(import.meta.url)('node:child_process');
  const { stdout, stderr, error } = spawnSync(program, args, {
    env,
    encoding: 'utf8',
    timeout: 20_000,
  });
  if (error || (!stdout.trim() && stderr.trim())) {
    throw new Error(`Can't tell whether a process is alive, as ${program} failed: ${error?.message ?? stderr.trim()}`);
  }
  return stdout.trim();
}

function readIfPresent(path: string): string | undefined {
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
