// The sandbox on macOS, through `@anthropic-ai/sandbox-runtime`, which writes a Seatbelt profile. Seatbelt can only
// refuse: it has no mounts and no loopback of its own. So the sandbox's home is another folder, with links in it.

import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { dirname, join, relative } from 'node:path';
import { codeOf } from '../../core/errors.ts';
import { isWithin } from '../../system/paths.ts';
import { type Backend, SandboxUnavailable } from './backend.ts';
import { tryRealPath } from './disk.ts';

const PACKAGE = '@anthropic-ai/sandbox-runtime';
/** Where people keep their files and sockets. All else can be read. */
const PRIVATE_FOLDERS = ['/Users', '/Volumes', '/home', '/mnt', '/media', '/run', '/tmp'];

export async function sandboxRuntime(): Promise<Backend> {
  const { SandboxManager } = await import('@anthropic-ai/sandbox-runtime').catch((error) => {
    if (!codeOf(error)?.endsWith('MODULE_NOT_FOUND')) throw error;
    throw new SandboxUnavailable(
      `${PACKAGE} isn't installed`,
      `Run this, with -g if Belay is global: npm install ${PACKAGE}`,
    );
  });
  // The library runs programs of its own inside, and may be installed under the home folder.
  const library = dirname(dirname(createRequire(import.meta.url).resolve(PACKAGE)));
  return {
    async plan({ home, writable, readable, guarded, hidden, temp, caches }, command) {
      const allowWrite = [...writable, temp, ...Object.values(caches)];
      const denyRead = [home, tmpdir(), ...hidden, ...PRIVATE_FOLDERS].flatMap((path) => tryRealPath(path) ?? []);
      const config = {
        // No host is allowed, since commands reach them through Belay's proxy, on the loopback.
        network: {
          allowedDomains: [],
          deniedDomains: [],
          allowLocalBinding: true,
          allowUnixSockets: [temp, ...writable],
        },
        filesystem: { denyRead, allowRead: [library, ...readable, ...allowWrite], allowWrite, denyWrite: [...guarded] },
      };
      // The library has one configuration for the whole process. It is never initialised, which would start its proxy.
      SandboxManager.updateConfig(config);
      const line = await SandboxManager.wrapWithSandbox(`exec ${command.map(quoted).join(' ')}`, '/bin/bash', config);

      const ownHome = join(temp, 'home');
      const linked = readable.filter((path) => isWithin(home, path)).map((path) => [relative(home, path), path]);
      const links = [...Object.entries(caches), ...linked].map(([name = '', target]) => [join(ownHome, name), target]);
      return {
        file: '/bin/sh',
        args: ['-c', `exec ${line}`],
        home: ownHome,
        temp,
        links: Object.fromEntries(links),
        hasOwnLoopback: process.platform === 'linux',
      };
    },
    remedyFor: () => `Reinstall ${PACKAGE}, or use --sandbox off.`,
  };
}

const quoted = (word: string): string => `'${word.replaceAll("'", "'\\''")}'`;
