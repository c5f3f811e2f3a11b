// The sandbox on Linux: the arguments for bubblewrap, which builds a file system out of mounts and unshares every
// namespace. When it ends, or Belay does, the kernel kills all that runs inside.

import { readlinkSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, relative } from 'node:path';
import { isWithin } from '../../system/paths.ts';
import { findProgram } from '../environment.ts';
import { type Backend, type Layout, SandboxUnavailable } from './backend.ts';
import { ancestorsOf, statOf, textOf, tryRealPath } from './disk.ts';
import { SYSTEM_FOLDERS } from './toolchains.ts';

const INSTALL = 'Install bubblewrap, for example with: sudo apt install bubblewrap';
const APPARMOR =
  "On Ubuntu 24.04 and later, load AppArmor's profile for it: sudo apt install apparmor-profiles && sudo install -m 644 " +
  '/usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && sudo apparmor_parser -r ' +
  '/etc/apparmor.d/bwrap-userns-restrict';
const NAMESPACES = 'Allow user namespaces on this machine. A container has to be started with the right to use them.';

/** Root owns these, so it could read them even without its privileges. */
const SYSTEM_SECRETS = [
  ...['/etc/shadow', '/etc/shadow-', '/etc/gshadow', '/etc/gshadow-'],
  ...['/etc/ssh', '/etc/ssl/private', '/etc/pki/tls/private'],
];

interface Mount {
  /** Its path inside. */
  at: string;
  args: string[];
  /** The machine's folder that it shows, if any. */
  source?: string;
}

const bind = (source: string, at = source): Mount => ({ at, source, args: ['--bind', source, at] });
const show = (path: string): Mount => ({ at: path, source: path, args: ['--ro-bind', path, path] });
const empty = (at: string): Mount => ({ at, args: ['--tmpfs', at] });
const hide = (at: string): Mount =>
  statOf(at)?.isDirectory() ? empty(at) : { at, args: ['--ro-bind', '/dev/null', at] };

export function bubblewrap(): Backend {
  // In a user namespace of its own, a command could get from under a read-only mount. Bubblewrap 0.8 can forbid one.
  let hardening = ['--disable-userns'];
  return {
    async plan(layout, command) {
      const file = findProgram('bwrap', layout.writable);
      if (!file) throw new SandboxUnavailable("bubblewrap isn't installed", INSTALL);
      const args = [
        ...['--unshare-all', '--unshare-user', ...hardening, '--cap-drop', 'ALL', '--die-with-parent', '--new-session'],
        // Some builds of Node need it to start.
        ...['--setenv', 'LD_LIBRARY_PATH', process.env.LD_LIBRARY_PATH ?? ''],
        ...mountsOf(layout).flatMap((mount) => mount.args),
        ...['--remount-ro', '/', '--chdir', '/', '--', ...command],
      ];
      return { file, args, home: layout.home, temp: '/tmp', links: {}, hasOwnLoopback: true };
    },
    adapt(complaint) {
      if (hardening.length === 0 || !/disable-userns|max_user_namespaces/.test(complaint)) return false;
      hardening = [];
      return true;
    },
    remedyFor(complaint) {
      if (/RTM_NEWADDR|setting up uid map/.test(complaint)) return APPARMOR;
      return /namespace|not permitted/i.test(complaint) ? NAMESPACES : 'Correct that, or use --sandbox off.';
    },
  };
}

/** In the order in which to make them: outer folders first, and for the same path the stricter mount last. */
function mountsOf({ home, writable, readable, guarded, pinned, hidden, temp, caches }: Layout): Mount[] {
  const isIn = (folders: readonly string[], path: string): boolean => folders.some((each) => isWithin(each, path));
  const privateFolders = [
    bind(temp, '/tmp'),
    ...Object.entries(caches).map(([name, folder]) => bind(folder, join(home, name))),
  ];
  const shown = readable.filter((path) => !readable.some((other) => other !== path && isWithin(other, path)));
  const isVisible = (path: string): boolean =>
    isIn([...writable, ...shown], path) || (isIn(SYSTEM_FOLDERS, path) && !isWithin(home, path));
  const secrets = [...hidden, ...SYSTEM_SECRETS, ...listeningSockets()].flatMap((path) => tryRealPath(path) ?? []);

  const mounts = [
    ...SYSTEM_FOLDERS.flatMap(systemMount),
    { at: '/proc', args: ['--proc', '/proc'] },
    { at: '/dev', args: ['--dev', '/dev'] },
    ...[...new Set(['/var/tmp', tmpdir(), tryRealPath(tmpdir()) ?? '/tmp', home])]
      .filter((folder) => folder !== '/tmp' && !isIn(writable, folder))
      .map(empty),
    ...privateFolders,
    ...shown.map(show),
    // A mount point can't be renamed.
    ...[...new Set([...writable, ...pinned])].map((folder) => bind(folder)),
    ...guarded.map(show),
    ...[...new Set(secrets)].filter(isVisible).map(hide),
  ].sort((a, b) => a.at.split('/').length - b.at.split('/').length);
  for (const folder of privateFolders) clearMountPoints(folder, mounts);
  return mounts;
}

function systemMount(path: string): Mount[] {
  const stats = statOf(path);
  if (!stats) return [];
  const isLinkIntoSystem = stats.isSymbolicLink() && tryRealPath(path)?.startsWith('/usr/');
  return [isLinkIntoSystem ? { at: path, args: ['--symlink', readlinkSync(path), path] } : show(path)];
}

/** A read-only mount doesn't stop a connection to a socket in it, so each has to be covered. */
function listeningSockets(): string[] {
  const paths = [...textOf('/proc/net/unix').matchAll(/^(?:\S+ +){7}(\/.*)$/gm)].map(([, path = '']) => path);
  return [...new Set(paths)].filter((path) => statOf(path)?.isSocket());
}

/** Bubblewrap follows links as it makes a mount point, so those that an earlier command left on the way are removed. */
function clearMountPoints({ at, source = at }: Mount, mounts: readonly Mount[]): void {
  for (const mount of mounts.filter((each) => each.at !== at && isWithin(at, each.at))) {
    const point = join(source, relative(at, mount.at));
    const way = [point, ...ancestorsOf(point)].filter((path) => isWithin(source, path));
    const obstacle = way.findLast((path) => statOf(path)?.isDirectory() === false);
    if (obstacle) rmSync(obstacle, { force: true });
  }
}
