// The logins to MCP servers that a user has saved. Each is a private file, named after the server's address, so a token
// is never sent to a server that has only taken over another's name.

import { readdirSync, readFileSync } from 'node:fs';
import { mkdir, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { OAuthClientInformationMixed, OAuthDiscoveryState, OAuthTokens } from '@modelcontextprotocol/client';
import { BelayError, codeOf, messageOf } from '../../core/errors.ts';
import { writeAtomically } from '../../system/atomic-write.ts';
import { sha256 } from '../../util/hash.ts';
import { isRecord, tryParseJson } from '../../util/json.ts';

export interface Login {
  client: OAuthClientInformationMixed;
  tokens: OAuthTokens;
  /** The authorization server that issued the tokens. No other is ever sent them. */
  discovery: OAuthDiscoveryState;
  /** What the next login asks for: the scopes of this one, and any that the server has demanded since. */
  scope?: string;
}

type Change = (login: Login | undefined) => Promise<Login | undefined> | Login | undefined;

const updates = new Set<Promise<void>>();

/** A server may have replaced the refresh token already, so to exit before the new one is saved would end the login. */
export async function loginsSaved(): Promise<void> {
  await Promise.allSettled(updates);
}

/** Longer than any request that is made under the lock, so an older lock was left by a process that died. */
const STALE_LOCK_MS = 20_000;
const LOCK_POLL_MS = 50;

const folderIn = (home: string): string => join(home, 'mcp-logins');

export class LoginFile {
  readonly #folder: string;
  readonly #path: string;

  constructor(home: string, url: URL) {
    this.#folder = folderIn(home);
    this.#path = join(this.#folder, `${sha256(url.href).slice(0, 32)}.json`);
  }

  read(): Login | undefined {
    return readLogin(this.#path);
  }

  /**
   * Replaces the login with what `change` returns, or deletes it for undefined. One process does this at a time, since
   * many servers end a login whose refresh token is used twice.
   */
  update(change: Change): Promise<void> {
    const update = this.#update(change).finally(() => updates.delete(update));
    updates.add(update);
    return update;
  }

  async #update(change: Change): Promise<void> {
    const lock = `${this.#path}.lock`;
    const unsaved = (error: unknown): never => {
      throw new BelayError('store', `The login could not be saved in ${this.#folder}: ${messageOf(error)}`);
    };
    await mkdir(this.#folder, { recursive: true, mode: 0o700 }).catch(unsaved);
    await takeLock(lock).catch(unsaved);
    try {
      const login = await change(this.read());
      if (login) await writeAtomically(this.#path, `${JSON.stringify(login)}\n`, { mode: 0o600 }).catch(unsaved);
      else await rm(this.#path, { force: true });
    } finally {
      await rm(lock, { recursive: true, force: true });
    }
  }
}

async function takeLock(path: string): Promise<void> {
  for (;;) {
    try {
      return await mkdir(path);
    } catch (error) {
      if (codeOf(error) !== 'EEXIST') throw error;
    }
    const held = await stat(path).catch(() => undefined);
    if (held && Math.abs(Date.now() - held.mtimeMs) > STALE_LOCK_MS) await rm(path, { recursive: true, force: true });
    else await sleep(LOCK_POLL_MS);
  }
}

/** A damaged file counts as no login, since logging in again is also its cure. */
function readLogin(path: string): Login | undefined {
  try {
    const login = tryParseJson(readFileSync(path, 'utf8'));
    const isWhole = isRecord(login) && [login.client, login.tokens, login.discovery].every(isRecord);
    return isWhole ? (login as unknown as Login) : undefined;
  } catch {
    return undefined;
  }
}

export function secretsOf({ tokens, client }: { tokens: OAuthTokens; client?: Login['client'] }): string[] {
  const values = [tokens.access_token, tokens.refresh_token, tokens.id_token, client?.client_secret];
  return values.filter((value) => typeof value === 'string');
}

/** The secrets of every saved login. An approved command could print one, whichever servers the run uses. */
export function savedLoginSecrets(home: string): string[] {
  const folder = folderIn(home);
  try {
    return readdirSync(folder)
      .flatMap((name) => readLogin(join(folder, name)) ?? [])
      .flatMap(secretsOf);
  } catch {
    return [];
  }
}
