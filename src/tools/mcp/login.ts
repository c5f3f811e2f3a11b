// Logs a person in to an MCP server with OAuth's authorization code flow, and out again.

import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import {
  type AuthProvider,
  auth,
  computeScopeUnion,
  discoverOAuthServerInfo,
  extractWWWAuthenticateParams,
  IssuerMismatchError,
  type OAuthClientProvider,
  selectClientAuthMethod,
} from '@modelcontextprotocol/client';
import { BelayError } from '../../core/errors.ts';
import { createRedactor } from '../../core/redaction.ts';
import { isLoopback } from '../../system/network.ts';
import { oneLine } from '../../util/text.ts';
import type { HttpAddress } from './address.ts';
import { McpConnection } from './connection.ts';
import { type Login, LoginFile } from './logins.ts';
import { authFetch, needsNoPerson, reasonOf, SILENT, sendsOwnToken } from './oauth.ts';
import { classifyMcpError } from './transport.ts';

const CONNECT_MS = 30_000;

export interface LoginPrompt {
  /** Sends the person to this page. `finish` takes the address that their browser ends at, if it can't reach us. */
  visit(page: URL, finish: (address: string) => boolean): void;
  signal: AbortSignal;
}

type Challenge = ReturnType<typeof extractWWWAuthenticateParams>;

/** An earlier login stays until the new one has succeeded. */
export async function logIn(address: HttpAddress, home: string, prompt: LoginPrompt): Promise<void> {
  if (sendsOwnToken(address)) throw refusal('Its "headers" already hold an Authorization. Remove that to log in.');
  if (needsNoPerson(address.oauth))
    throw refusal('It needs no login: each run gets a token with its "oauth" settings.');
  const file = new LoginFile(home, address.url);
  const challenge = await challengeOf(address);
  const callback = await listenForCallback(address.oauth.callbackPort ?? 0, prompt.signal);
  try {
    const scope = computeScopeUnion(address.oauth.scopes ?? challenge?.scope, file.read()?.scope);
    const login = await authorize(address, { ...challenge, scope }, callback, prompt);
    await file.update(() => login);
  } catch (error) {
    if (error instanceof BelayError || prompt.signal.aborted) throw error;
    const reason = createRedactor(address.secrets).redact(reasonOf(error));
    const advice = challenge
      ? 'If it does not let Belay register itself, give a "clientId" in its "oauth" settings.'
      : 'The server answers without one, so it may have none.';
    throw refusal(
      `The login failed: ${reason.replace(/\.$/, '')}.${/regist/i.test(reason) || !challenge ? ` ${advice}` : ''}`,
    );
  } finally {
    callback.close();
  }
}

const refusal = (message: string): BelayError => new BelayError('refused', message);

/** How the server refuses a client without a token, which says where to log in. Some refuse only certain calls. */
async function challengeOf(address: HttpAddress): Promise<Challenge | undefined> {
  let challenge: Challenge | undefined;
  const tokens: AuthProvider = {
    token: async () => undefined,
    async onUnauthorized({ response }) {
      challenge = extractWWWAuthenticateParams(response);
      throw new Error('no token');
    },
  };
  const connection = new McpConnection(address, { tokens });
  try {
    await connection.open(CONNECT_MS);
  } catch (error) {
    const { problem } = classifyMcpError(error, address, CONNECT_MS);
    if (!challenge) throw refusal(createRedactor(address.secrets).redact(`The server ${problem}.`));
  } finally {
    await connection.end();
  }
  return challenge;
}

async function authorize(
  { url, oauth }: HttpAddress,
  { scope, resourceMetadataUrl }: Challenge,
  callback: Callback,
  { visit }: LoginPrompt,
): Promise<Login> {
  const { clientId, clientSecret, issuer, clientMetadataUrl } = oauth;
  const login: Partial<Login> = {};
  let verifier = '';
  const provider: OAuthClientProvider = {
    redirectUrl: callback.url,
    clientMetadataUrl,
    clientMetadata: {
      client_name: 'Belay',
      redirect_uris: [callback.url],
      grant_types: ['authorization_code', 'refresh_token'],
      response_types: ['code'],
    },
    sdkLogger: SILENT,
    state: () => callback.state,
    clientInformation: () => login.client,
    tokens: () => undefined,
    saveTokens: (tokens) => void Object.assign(login, { tokens }),
    discoveryState: () => login.discovery,
    saveDiscoveryState: (discovery) => void Object.assign(login, { discovery }),
    codeVerifier: () => verifier,
    saveCodeVerifier(value) {
      verifier = value;
    },
    redirectToAuthorization(page) {
      if (page.protocol !== 'https:' && !(page.protocol === 'http:' && isLoopback(page)))
        throw new Error("its login page isn't served over HTTPS");
      login.scope = page.searchParams.get('scope') ?? undefined;
      visit(page, callback.finish);
    },
  };
  // Without a way to save a client, the library refuses another issuer, rather than register there.
  if (clientId) login.client = { client_id: clientId, client_secret: clientSecret, ...(issuer && { issuer }) };
  else provider.saveClientInformation = (client) => void Object.assign(login, { client });

  const options = { serverUrl: url, scope, resourceMetadataUrl, fetchFn: authFetch };
  await auth(provider, options).catch(async (error: unknown) => {
    if (!(error instanceof IssuerMismatchError)) throw error;
    // A server of the revision 2025-03-26 names no authorization server. Its own metadata may put one under a path.
    const found = await discoverOAuthServerInfo(url, { ...options, skipIssuerMetadataValidation: true });
    if (found.resourceMetadata || !found.authorizationServerMetadata?.issuer.startsWith(`${url.origin}/`)) throw error;
    login.discovery = found;
    await auth(provider, options);
  });
  const answer = await callback.answer;
  const authorizationCode = answer.get('code');
  if (!authorizationCode) throw new Error(`the server answered "${oneLine(answer.get('error') ?? '', 60)}"`);
  await auth(provider, { ...options, authorizationCode, iss: answer.get('iss') ?? undefined });
  return login as Login;
}

/** Where the browser returns to. Only an answer that carries `state` counts, so no other page can plant its code. */
interface Callback {
  url: string;
  state: string;
  answer: Promise<URLSearchParams>;
  finish(address: string): boolean;
  close(): void;
}

async function listenForCallback(port: number, signal: AbortSignal): Promise<Callback> {
  const state = randomUUID();
  const server = createServer((request, response) => {
    const isOurs = finish(request.url ?? '');
    response.writeHead(isOurs ? 200 : 400, { 'content-type': 'text/plain', connection: 'close' });
    response.end(
      isOurs ? 'You can close this page, and go back to the terminal.' : 'This is not the login that Belay began.',
    );
  });
  function finish(address: string): boolean {
    const params = new URLSearchParams(/\?([^#\s]*)/.exec(address)?.[1]);
    return params.get('state') === state && server.emit('answer', params);
  }
  await once(server.listen(port, '127.0.0.1'), 'listening').catch((error: unknown) => {
    throw refusal(`Belay can't listen on its "callbackPort": ${reasonOf(error)}`);
  });
  const answer = once(server, 'answer', { signal }).then(([params]) => params as URLSearchParams);
  // A stop may come before anything waits for the answer.
  answer.catch(() => {});
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/callback`;
  return { url, state, answer, finish, close: () => void server.close().closeAllConnections() };
}

/** Deletes the login, and asks the server to revoke it. Undefined if there was none. */
export async function logOut({ url }: HttpAddress, home: string): Promise<{ isRevoked: boolean } | undefined> {
  const file = new LoginFile(home, url);
  let ended: Login | undefined;
  await file.update((login) => {
    ended = login;
    return undefined;
  });
  return ended && { isRevoked: await revoke(ended).catch(() => false) };
}

async function revoke({ discovery, client, tokens }: Login): Promise<boolean> {
  const metadata = discovery.authorizationServerMetadata;
  const endpoint = metadata && 'revocation_endpoint' in metadata && new URL(String(metadata.revocation_endpoint));
  if (!endpoint || (endpoint.protocol !== 'https:' && !isLoopback(endpoint))) return false;
  const { client_id, client_secret = '' } = client;
  const method = selectClientAuthMethod(client, metadata.token_endpoint_auth_methods_supported ?? []);
  const body = new URLSearchParams({ token: tokens.refresh_token ?? tokens.access_token, client_id });
  const headers: Record<string, string> = {};
  if (method === 'client_secret_post') body.set('client_secret', client_secret);
  if (method === 'client_secret_basic') headers.authorization = `Basic ${btoa(`${client_id}:${client_secret}`)}`;
  return (await authFetch(endpoint, { method: 'POST', headers, body, redirect: 'error' })).ok;
}
