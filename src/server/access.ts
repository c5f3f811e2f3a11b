// Who may use the server: this machine, Belay's own page, and whoever holds the token.
import { randomBytes, timingSafeEqual } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import type { Context, MiddlewareHandler } from 'hono';
import { writeAtomically } from '../system/atomic-write.ts';
import { sha256 } from '../util/hash.ts';
import { HttpError } from './errors.ts';
import type { Auth } from './protocol.ts';

const CONTENT_SECURITY_POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "connect-src 'self'",
  "img-src 'self' blob:",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
  'trusted-types dompurify',
];

const HEADERS = {
  'Content-Security-Policy': CONTENT_SECURITY_POLICY.join('; '),
  'Cache-Control': 'no-store',
  'Cross-Origin-Opener-Policy': 'same-origin',
  'Cross-Origin-Resource-Policy': 'same-origin',
  'Referrer-Policy': 'no-referrer',
  'X-Content-Type-Options': 'nosniff',
};

/** A DNS rebinding attack can't fake the host name. Any port is accepted, so that port forwarding works. */
const LOOPBACK_HOST = /^(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?$/i;

export const guardOrigin: MiddlewareHandler = async (c, next) => {
  for (const [name, value] of Object.entries(HEADERS)) c.header(name, value);
  const { host = '', origin } = c.req.header();
  if (!LOOPBACK_HOST.test(host)) throw new HttpError(403, 'The Host header must name 127.0.0.1 or localhost.');
  if (origin !== undefined && origin !== `http://${host.toLowerCase()}`) {
    throw new HttpError(403, "The Origin header names another site. Only Belay's own page may call this server.");
  }
  await next();
};

export class Access {
  /** Kept in memory only, so that no tool can find it on disk. */
  readonly token = randomBytes(24).toString('base64url');
  /** While this file exists, the server requires a token even with `--auth open`. */
  readonly lockFile: string;
  readonly #home: string;
  #auth: Auth;

  constructor(home: string, requested: Auth) {
    this.#home = home;
    this.lockFile = join(home, 'require-token');
    this.#auth = existsSync(this.lockFile) ? 'token' : requested;
  }

  get auth(): Auth {
    return this.#auth;
  }

  async requireToken(): Promise<void> {
    await mkdir(this.#home, { recursive: true, mode: 0o700 });
    await writeAtomically(this.lockFile, 'While this file exists, belay serve ignores --auth open.\n');
    this.#auth = 'token';
  }

  isAuthorized(c: Context): boolean {
    if (this.#auth === 'open') return true;
    const [, given = ''] = /^Bearer +(.*)$/i.exec(c.req.header('authorization') ?? '') ?? [];
    return timingSafeEqual(Buffer.from(sha256(given)), Buffer.from(sha256(this.token)));
  }

  readonly guard: MiddlewareHandler = async (c, next) => {
    // A browser sends no Origin header when another site only embeds a URL, as in an image tag.
    if (!/^(same-origin|none)$/.test(c.req.header('sec-fetch-site') ?? 'none')) {
      throw new HttpError(403, "The request comes from another site. Only Belay's own page may call this server.");
    }
    if (!this.isAuthorized(c)) {
      c.header('WWW-Authenticate', 'Bearer');
      throw new HttpError(
        401,
        'The token is missing or stale. Send "Authorization: Bearer TOKEN", from the link that belay serve printed.',
      );
    }
    await next();
  };
}
