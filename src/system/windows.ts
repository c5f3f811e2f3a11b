// What Windows knows of processes, asked through its own API. Node has no calls for this, and PowerShell takes about a
// second to start. The offsets are those of 64-bit Windows.

import { createRequire } from 'node:module';

interface WindowsProcess {
  pid: number;
  /** The process that started it. That one may be gone, and its pid reused. */
  parent: number;
  /** In milliseconds since 1970. */
  startedAt: number;
  /** Its program's file name, such as `node.exe`. */
  name: string;
}

type Handle = number | bigint;

const SYSTEM_PROCESS_INFORMATION = { class: 5, next: 0, threads: 4, created: 32, name: 56, pid: 80, parent: 88 };
const PROCESS_BASIC_INFORMATION = { class: 0, size: 48, peb: 8 };
const PEB = { parameters: 0x20n };
const PROCESS_PARAMETERS = { environment: 0x80n, environmentSize: 0x3f0n };
const TOKEN_USER = { class: 1, size: 128, sid: 16 };
const JOB_LIMITS = { class: 9, size: 144, flags: 16, killOnClose: 0x2000 };
const ACCESS = { terminate: 0x1, readMemory: 0x10, setQuota: 0x100, query: 0x1000, queryToken: 0x8 };

const STATUS_INFO_LENGTH_MISMATCH = 0xc0000004;
const MS_FROM_1601_TO_1970 = 11_644_473_600_000;
const MAX_ENVIRONMENT_BYTES = 16 * 1024 * 1024;

function load() {
  const koffi: typeof import('koffi') = createRequire(import.meta.url)('koffi');
  const [kernel, nt, security] = [koffi.load('kernel32.dll'), koffi.load('ntdll.dll'), koffi.load('advapi32.dll')];
  return {
    addressOf: koffi.address,
    querySystem: nt.func('uint32_t NtQuerySystemInformation(int, void *, uint32_t, void *)'),
    queryProcess: nt.func('uint32_t NtQueryInformationProcess(intptr_t, int, void *, uint32_t, void *)'),
    openProcess: kernel.func('intptr_t OpenProcess(uint32_t, int, uint32_t)'),
    readMemory: kernel.func('int ReadProcessMemory(intptr_t, uint64_t, void *, size_t, void *)'),
    close: kernel.func('int CloseHandle(intptr_t)'),
    createJob: kernel.func('intptr_t CreateJobObjectW(void *, void *)'),
    configureJob: kernel.func('int SetInformationJobObject(intptr_t, int, void *, uint32_t)'),
    addToJob: kernel.func('int AssignProcessToJobObject(intptr_t, intptr_t)'),
    openToken: security.func('int OpenProcessToken(intptr_t, uint32_t, void *)'),
    queryToken: security.func('int GetTokenInformation(intptr_t, int, void *, uint32_t, void *)'),
  };
}

let loaded: ReturnType<typeof load> | undefined;
const api = (): ReturnType<typeof load> => (loaded ??= load());

let listing = Buffer.alloc(0);

/** Every live process, other users' too. */
export function listWindowsProcesses(): WindowsProcess[] {
  const field = SYSTEM_PROCESS_INFORMATION;
  for (;;) {
    const status = api().querySystem(field.class, listing, listing.length, null);
    if (status === 0) break;
    if (status !== STATUS_INFO_LENGTH_MISMATCH)
      throw new Error(`Windows didn't list its processes (status 0x${status.toString(16)}).`);
    listing = Buffer.alloc(Math.max(256 * 1024, 2 * listing.length));
  }
  const address = api().addressOf(listing);
  const found: WindowsProcess[] = [];
  for (let at = 0, next = -1; next !== 0; at += next) {
    next = listing.readUInt32LE(at + field.next);
    const pid = listing.readUInt32LE(at + field.pid);
    // One that has exited stays listed, with no threads, while another holds a handle to it.
    if (pid === 0 || listing.readUInt32LE(at + field.threads) === 0) continue;
    const nameAt = Number(listing.readBigUInt64LE(at + field.name + 8) - address);
    found.push({
      pid,
      parent: listing.readUInt32LE(at + field.parent),
      startedAt: Number(listing.readBigUInt64LE(at + field.created) / 10_000n) - MS_FROM_1601_TO_1970,
      name: listing.toString('utf16le', nameAt, nameAt + listing.readUInt16LE(at + field.name)),
    });
  }
  return found;
}

let ownUser: string | undefined;

/** A process's variables, separated by NULs. Empty where it has ended meanwhile, or is another user's. */
export function environmentOf(pid: number): string {
  ownUser ??= userOf(process.pid);
  // Security software takes a request for the memory of a system process as an attack, so none is made.
  if (userOf(pid) !== ownUser) return '';
  const environment = withProcess(pid, ACCESS.query | ACCESS.readMemory, (handle) => {
    const read = (address: bigint, length: number): Buffer | undefined => {
      const bytes = Buffer.alloc(length);
      return api().readMemory(handle, address, bytes, length, null) ? bytes : undefined;
    };
    const readNumber = (address: bigint): bigint => read(address, 8)?.readBigUInt64LE() ?? 0n;

    const basics = Buffer.alloc(PROCESS_BASIC_INFORMATION.size);
    if (api().queryProcess(handle, PROCESS_BASIC_INFORMATION.class, basics, basics.length, null) !== 0) return '';
    const parameters = readNumber(basics.readBigUInt64LE(PROCESS_BASIC_INFORMATION.peb) + PEB.parameters);
    const size = Math.min(Number(readNumber(parameters + PROCESS_PARAMETERS.environmentSize)), MAX_ENVIRONMENT_BYTES);
    return read(readNumber(parameters + PROCESS_PARAMETERS.environment), size)?.toString('utf16le');
  });
  return environment ?? '';
}

function userOf(pid: number): string | undefined {
  return withProcess(pid, ACCESS.query, (handle) => {
    const opened = Buffer.alloc(8);
    if (!api().openToken(handle, ACCESS.queryToken, opened)) return undefined;
    const [token, user] = [opened.readBigInt64LE(), Buffer.alloc(TOKEN_USER.size)];
    const isKnown = api().queryToken(token, TOKEN_USER.class, user, user.length, Buffer.alloc(4));
    api().close(token);
    return isKnown ? user.toString('hex', TOKEN_USER.sid) : undefined;
  });
}

let job: Handle | undefined;

/**
 * Puts a process, and all that it goes on to start, in a job that Windows ends when this process ends. Where Windows
 * refuses, they are still ended by a normal exit, or by the next resume.
 */
export function endWithThisProcess(pid: number): void {
  if (!job) {
    job = api().createJob(null, null);
    const limits = Buffer.alloc(JOB_LIMITS.size);
    limits.writeUInt32LE(JOB_LIMITS.killOnClose, JOB_LIMITS.flags);
    api().configureJob(job, JOB_LIMITS.class, limits, limits.length);
  }
  withProcess(pid, ACCESS.setQuota | ACCESS.terminate, (handle) => api().addToJob(job, handle));
}

function withProcess<Result>(pid: number, access: number, use: (handle: Handle) => Result): Result | undefined {
  const handle: Handle = api().openProcess(access, 0, pid);
  if (!handle) return undefined;
  try {
    return use(handle);
  } finally {
    api().close(handle);
  }
}
