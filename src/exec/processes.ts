// Finds and kills the processes that a run started, even after their parent or Belay itself has died.
//
// The Belay process that drives a run, its owner, records a unique marker in the journal. Each command inherits a mark
// of the form `<marker>/<command id>`, by which all processes of one command, or of one owner, can be found again.

import { execFile, spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import type { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import type { ProcessIdentity } from '../core/ports/process.ts';
import { identifyProcess, isAlive } from '../system/identity.ts';
import { environmentOf, listWindowsProcesses } from '../system/windows.ts';
import { fingerprint } from '../util/hash.ts';

const ORPHAN_GRACE_MS = 300;
/** A process stuck in the kernel outlives SIGKILL, and mustn't hold the run for ever. */
const GIVE_UP_MS = 3000;
const POLL_MS = 10;

/** Ends what a dead owner left running, waits until it is gone, and says how many processes that was. */
export function endOrphans(marker: string, known: readonly ProcessIdentity[]): Promise<number> {
  return endTree(ownerMark(marker), known, ORPHAN_GRACE_MS);
}

/** The live processes that carry one of these owners' markers. */
export async function findProcesses(markers: readonly string[]): Promise<number[]> {
  const scan = async (): Promise<number[]> => {
    const tables = await Promise.all(markers.map((marker) => processTable(ownerMark(marker))));
    return tables.flat().flatMap(({ pid, marked }) => (marked ? pid : []));
  };
  if ((await scan()).length === 0) return [];
  // They may be exiting already, so look again after a moment.
  await sleep(ORPHAN_GRACE_MS);
  return scan();
}

/** Ends the `known` processes, those that carry `mark`, and all that they started. They get `graceMs` to tidy up. */
export async function endTree(mark: string, known: readonly ProcessIdentity[], graceMs: number): Promise<number> {
  const ended = new Map<number, ProcessIdentity>();
  const giveUpAt = performance.now() + graceMs + GIVE_UP_MS;
  // A process may start another while it is being ended, so this goes on until a scan finds nothing.
  for (let isFirstRound = true; performance.now() < giveUpAt; isFirstRound = false) {
    const tree = processesToKill(await processTable(mark), [...known, ...ended.values()])
      .flatMap((pid) => identifyProcess(pid) ?? [])
      .filter(({ pid }) => sendSignal(pid, isFirstRound ? 'SIGTERM' : 'SIGKILL'));
    if (tree.length === 0) break;
    for (const member of tree) ended.set(member.pid, member);
    await waitForExit(tree, isFirstRound ? graceMs : 10 * POLL_MS);
  }
  return ended.size;
}

/** The pids to kill, parents first: a shell that outlived its child would go on to its next command. */
function processesToKill(table: readonly ProcessRow[], known: readonly ProcessIdentity[]): number[] {
  const rows = new Map(table.map((row) => [row.pid, row]));
  const ancestryOf = (pid: number): Set<number> => {
    const ancestry = new Set([pid]);
    for (const each of ancestry) ancestry.add(rows.get(each)?.parent ?? each);
    return ancestry;
  };
  // This process may itself have been started by one of the dead owner's commands.
  const spared = ancestryOf(process.pid);

  // A pid may have been reused, so a process counts only if its start time matches or it carries the mark.
  const tree = new Set(known.filter((each) => rows.has(each.pid) && isAlive(each)).map(({ pid }) => pid));
  for (const row of table) if (row.marked) tree.add(row.pid);
  for (const pid of spared) tree.delete(pid);

  for (const pid of tree) {
    const { leader } = rows.get(pid) as ProcessRow;
    const ownsSession = leader === pid || (!rows.has(leader) && known.some((each) => each.pid === leader));
    for (const row of table) {
      const belongs = row.parent === pid || (ownsSession && row.leader === leader);
      if (belongs && !spared.has(row.pid)) tree.add(row.pid);
    }
  }
  const depths = new Map([...tree].map((pid) => [pid, ancestryOf(pid).size]));
  return [...depths].sort(([, a], [, b]) => a - b).map(([pid]) => pid);
}

/** False where the process has gone, or isn't ours to end. */
function sendSignal(pid: number, signal: NodeJS.Signals): boolean {
  try {
    return process.kill(pid, signal);
  } catch {
    return false;
  }
}

async function waitForExit(processes: readonly ProcessIdentity[], timeoutMs: number): Promise<void> {
  const until = performance.now() + timeoutMs;
  do await sleep(POLL_MS);
  while (performance.now() < until && processes.some(isAlive));
}

/** Reads marks until Belay's end closes the pipe, and then ends the processes that carry one. */
const WATCHDOG = `
marks=$(cat) && [ -n "$marks" ] || exit
for signal in TERM KILL; do
  if [ -d /proc/self ]; then pids=$(grep -lsF "$marks" /proc/[0-9]*/environ /proc/[0-9]*/limits | cut -d/ -f3)
  else pids=$(ps -axwwE -o pid=,command= | grep -F "$marks" | awk '{ print $1 }'); fi
  kill -$signal $pids || [ -n "$pids" ] || exit
  sleep 1
done`;
let watchdog: Socket | undefined;

/** Has the processes with this mark ended when Belay ends, even by `kill -9`. On Windows, the executor's job does that. */
export function endWithBelay(mark: string): void {
  if (process.platform === 'win32') return;
  if (!watchdog) {
    const env = { PATH: `/usr/bin:/bin:${process.env.PATH}` };
    const child = spawn('/bin/sh', ['-c', WATCHDOG], {
      cwd: '/',
      env,
      detached: true,
      stdio: ['pipe', 'ignore', 'ignore'],
    });
    // Without it they are still ended by a normal exit, or by the next resume.
    child.on('error', () => {}).unref();
    watchdog = (child.stdin as Socket).on('error', () => {}).unref();
  }
  watchdog.write(`${mark}\n${numericMark(mark)}\n`);
}

/** Holds a mark for each Belay among the process's ancestors, separated by spaces. */
const MARKS_VARIABLE = 'BELAY_PROCESSES';

export function ownerMark(marker: string): string {
  return encodeURIComponent(marker);
}

export function newCommandMark(marker: string): string {
  return `${ownerMark(marker)}/${randomBytes(6).toString('hex')}`;
}

export function withMark(env: NodeJS.ProcessEnv, mark: string): NodeJS.ProcessEnv {
  return { ...env, [MARKS_VARIABLE]: [env[MARKS_VARIABLE], mark].filter(Boolean).join(' ') };
}

/**
 * The mark as a number of up to 18 digits, of which the owner's is a prefix. A process can clear or overwrite its
 * environment, so on Linux a shell also sets this as its limit on file locks: the kernel ignores that limit, but
 * passes it on to children and shows it in /proc.
 */
export function numericMark(mark: string): string {
  const [owner = '', command] = mark.split('/');
  const digits = (text: string, length: number): string =>
    String(BigInt(`0x${fingerprint(text)}`) % 10n ** BigInt(length)).padStart(length, '0');
  return `1${digits(owner, 11)}${command ? digits(command, 6) : ''}`;
}

/** Whether the words of an environment, split at spaces and NULs, hold this mark or one of its commands'. */
function carriesMark(environment: string, mark: string): boolean {
  if (!environment.includes(mark)) return false;
  const words = environment.split(`${MARKS_VARIABLE}=`)[1]?.split('\0')[0]?.split(' ') ?? [];
  return words.some((word) => word === mark || word.startsWith(`${mark}/`));
}

interface ProcessRow {
  pid: number;
  parent: number;
  /** The id of the process that began its session, or on macOS its group. That one may be gone. On Windows, its own id. */
  leader: number;
  marked: boolean;
}

/** Every live process, and whether it carries `mark`. */
export async function processTable(mark: string): Promise<ProcessRow[]> {
  if (process.platform === 'win32') return fromWindows(mark);
  return process.platform === 'linux' ? fromProc(mark) : fromPs(mark);
}

/** For the latest mark asked about, the pids that were found not to carry it. */
let unmarked = { mark: '', pids: new Set<string>() };

/**
 * Whether a live process carries `mark`, or undefined where that can't be told. It is asked after every command, so on
 * Linux it examines only the processes that are new since the last time.
 */
export async function hasMarkedProcess(mark: string): Promise<boolean | undefined> {
  if (process.platform !== 'linux')
    return (await processTable(mark).catch(() => undefined))?.some(({ marked }) => marked);
  const known = unmarked.mark === mark ? unmarked.pids : new Set();
  const pids = listPids();
  const fresh = pids.filter((pid) => !known.has(pid));
  const marked = fromProc(mark, fresh).flatMap((row) => (row.marked ? String(row.pid) : []));
  unmarked = { mark, pids: new Set(pids.filter((pid) => !marked.includes(pid))) };
  return marked.length > 0;
}

const listPids = (): string[] => readdirSync('/proc').filter((name) => /^\d+$/.test(name));

function fromProc(mark: string, pids = listPids()): ProcessRow[] {
  const tagged = new RegExp(`^Max file locks +${numericMark(mark)}`, 'm');
  return pids.flatMap((pid) => {
    const stat = procFile(pid, 'stat');
    const [state, parent, , session] = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
    if (!stat || state === 'Z' || state === 'X') return [];
    const marked = carriesMark(procFile(pid, 'environ'), mark) || tagged.test(procFile(pid, 'limits'));
    return [{ pid: Number(pid), parent: Number(parent), leader: Number(session), marked }];
  });
}

/** Empty where the process has ended meanwhile, or is another user's. */
function procFile(pid: string, name: string): string {
  try {
    return readFileSync(`/proc/${pid}/${name}`, 'utf8');
  } catch {
    return '';
  }
}

function fromWindows(mark: string): ProcessRow[] {
  // Windows starts a console host for a command, and ends it by itself.
  const all = listWindowsProcesses().filter(({ name }) => name.toLowerCase() !== 'conhost.exe');
  const startTimes = new Map(all.map(({ pid, startedAt }) => [pid, startedAt]));
  return all.map(({ pid, parent, startedAt }) => {
    // An orphan keeps its parent's id, which a later process may have taken.
    const hasParent = (startTimes.get(parent) ?? Number.POSITIVE_INFINITY) <= startedAt;
    return { pid, parent: hasParent ? parent : 0, leader: pid, marked: carriesMark(environmentOf(pid), mark) };
  });
}

async function fromPs(mark: string): Promise<ProcessRow[]> {
  const withEnvironment = process.platform === 'darwin' ? '-E' : '-e';
  const args = ['-axww', withEnvironment, '-o', 'pid=,ppid=,pgid=,stat=,command='];
  const { stdout } = await promisify(execFile)('/bin/ps', args, { maxBuffer: Number.POSITIVE_INFINITY });
  return stdout.split('\n').flatMap((line) => {
    const [, pid, parent, group, state] = /^\s*(\d+)\s+(\d+)\s+(\d+)\s+(\S+)/.exec(line) ?? [];
    if (!state || state.startsWith('Z')) return [];
    return [{ pid: Number(pid), parent: Number(parent), leader: Number(group), marked: carriesMark(line, mark) }];
  });
}
