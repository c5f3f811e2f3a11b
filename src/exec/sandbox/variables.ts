// The environment of a command inside the sandbox: no secrets, and nothing that points at what isn't there.

import { join } from 'node:path';
import { secretsIn } from '../../core/secrets.ts';
import { isWithin } from '../../system/paths.ts';
import { CACHES } from './toolchains.ts';

/** These lead to the machine's sockets or proxy. */
const UNREACHABLE =
  /^(SSH_AUTH_SOCK|GPG_AGENT_INFO|DBUS_SESSION_BUS_ADDRESS|(WAYLAND_)?DISPLAY|XAUTHORITY|DOCKER_HOST|(npm_config_)?(https?_|all_|no_?)?proxy)$/i;
/** These move a tool's cache or settings. Without them, it uses the sandbox's home. */
const RELOCATION =
  /^(XDG_\w+_(HOME|DIR)|CARGO_(HOME|TARGET_DIR)|GO(PATH|MODCACHE|CACHE|TMPDIR|ENV)|GRADLE_USER_HOME|GIT_CONFIG_GLOBAL|npm_config_(cache|userconfig|store_dir)|(PIP|UV)_CACHE_DIR|YARN_CACHE_FOLDER|TMP|TEMP)$/i;
const NEVER_SECRET = /^(PATH|GIT_CONFIG_KEY_\d+)$/;

interface VariableOptions {
  home: string;
  temp: string;
  writable: readonly string[];
  passEnv: readonly string[];
  proxyPort: number | undefined;
  /** Module proxies for Go to try before the user's own. */
  goProxy: { first: string[]; configured: string | undefined };
}

/** Returns the function from a command's environment outside to its environment inside. */
export function variablesInside(where: VariableOptions): (env: NodeJS.ProcessEnv) => NodeJS.ProcessEnv {
  const { home, temp, writable, passEnv, proxyPort, goProxy } = where;
  const verdicts = new Map<string, boolean>();
  function isKept(name: string, value: string): boolean {
    if (UNREACHABLE.test(name)) return false;
    if (passEnv.includes(name) || NEVER_SECRET.test(name)) return true;
    if (RELOCATION.test(name)) return writable.some((folder) => isWithin(folder, value));
    // Only the user's own variables are judged: one that Belay adds, such as a commit's id, may look random.
    return process.env[name] !== value || secretsIn([[name, value]]).length === 0;
  }
  const proxy = proxyPort && `http://127.0.0.1:${proxyPort}`;
  const proxyVariables = Object.entries(
    proxy ? { HTTP_PROXY: proxy, HTTPS_PROXY: proxy, NO_PROXY: 'localhost,127.0.0.1,::1,0.0.0.0' } : {},
  ).flatMap(([name, value]) => [
    [name, value],
    [name.toLowerCase(), value],
  ]);

  return (env) => {
    const kept = Object.entries(env).flatMap(([name, value]) => {
      if (value === undefined) return [];
      const key = `${name}=${value}`;
      if (!verdicts.has(key)) verdicts.set(key, isKept(name, value));
      // Git refuses to run if one of a numbered pair is missing.
      return verdicts.get(key) ? [[name, value]] : name.startsWith('GIT_CONFIG_VALUE_') ? [[name, '']] : [];
    });
    const inside: NodeJS.ProcessEnv = Object.fromEntries([...kept, ...proxyVariables]);
    const goProxies = [...goProxy.first, inside.GOPROXY || goProxy.configured || 'https://proxy.golang.org,direct'];
    return {
      // Otherwise pnpm puts its store in the workspace, as it can't make hard links from the home folder.
      pnpm_config_store_dir: join(home, CACHES.pnpm),
      GOMODCACHE: join(home, CACHES.go),
      // Root has no privileges inside, so tar would fail to give files their owners.
      ...(process.getuid?.() === 0 && { TAR_OPTIONS: '--no-same-owner' }),
      ...inside,
      ...(goProxy.first.length > 0 && { GOPROXY: goProxies.join(',') }),
      ...(proxy && { NODE_USE_ENV_PROXY: '1' }),
      HOME: home,
      TMPDIR: writable.some((folder) => isWithin(folder, env.TMPDIR ?? '/')) ? env.TMPDIR : temp,
    };
  };
}
