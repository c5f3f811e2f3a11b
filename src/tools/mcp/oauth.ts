// Gets the token for each request to an MCP server: from a saved login, which it refreshes, or with a client's own
// credentials. Nothing here involves a person. That is in login.ts.

import {
  type AuthProvider,
  auth,
  ClientCredentialsProvider,
  CrossAppAccessProvider,
  computeScopeUnion,
  extractWWWAuthenticateParams,
  type OAuthClientProvider,
  OAuthError,
  OAuthErrorCode,
  PrivateKeyJwtProvider,
  refreshAuthorization,
  requestJwtAuthorizationGrant,
} from '@modelcontextprotocol/client';
import { messageOf } from '../../core/errors.ts';
import { proxiedFetch } from '../../system/network.ts';
import { timeoutSignal } from '../../system/suspension.ts';
import { oneLine } from '../../util/text.ts';
import type { HttpAddress } from './address.ts';
import type { McpOAuth } from './config.ts';
import { type Login, LoginFile, secretsOf } from './logins.ts';

const REQUEST_MS = 15_000;

/** The client would log to the console, with an authorization server's text unredacted. */
export const SILENT = { debug() {}, warn() {} };

/** For requests to an authorization server. It gets none of the headers that are meant for the MCP server. */
export const authFetch = (url: string | URL, init?: RequestInit): Promise<Response> =>
  proxiedFetch(url, { ...init, signal: timeoutSignal(REQUEST_MS) });

/** Belay has no token that the server takes. The message completes "The MCP server …". */
export class NoToken extends Error {
  readonly needsLogin: boolean;

  constructor(problem: string, { needsLogin }: { needsLogin: boolean }) {
    super(problem);
    this.needsLogin = needsLogin;
  }
}

export interface TokenSource extends AuthProvider {
  /** Called when the server demands more scopes. Resolves if a new token has them, and otherwise throws `NoToken`. */
  widen(scope: string | undefined): Promise<void>;
}

export const sendsOwnToken = ({ headers }: HttpAddress): boolean => new Headers(headers).has('authorization');

export const needsNoPerson = ({ grant, identityProvider }: McpOAuth): boolean =>
  grant === 'client_credentials' || identityProvider !== undefined;

/** `hide` is told each token before that is used. Undefined if the server's settings give the token. */
export function tokenSourceFor(
  address: HttpAddress,
  home: string,
  hide: (secrets: string[]) => void,
): TokenSource | undefined {
  if (sendsOwnToken(address)) return undefined;
  return needsNoPerson(address.oauth) ? clientTokens(address, hide) : loginTokens(address, home, hide);
}

function loginTokens({ url, headers }: HttpAddress, home: string, hide: (secrets: string[]) => void): TokenSource {
  const file = new LoginFile(home, url);
  let sent: string | undefined;
  return {
    // Read for each request, since another process may have refreshed the login, or ended it.
    async token() {
      const login = file.read();
      if (login) hide(secretsOf(login));
      sent = login?.tokens.access_token;
      return sent;
    },
    async onUnauthorized({ response }) {
      const refused = sent;
      if (!file.read()) {
        // Without a challenge, it is more likely the key in a header of the user's that was refused.
        if (Object.keys(headers).length > 0 && !response.headers.has('www-authenticate')) return;
        throw new NoToken('needs a login', { needsLogin: true });
      }
      await file.update((login) => (login && login.tokens.access_token === refused ? refreshed(login) : login));
    },
    async widen(scope) {
      if (file.read())
        await file.update((login) => login && { ...login, scope: computeScopeUnion(login.scope, scope) });
      const which = scope ? ` (${oneLine(scope, 200)})` : '';
      throw new NoToken(`needs a login with more permissions${which}`, { needsLogin: true });
    },
  };
}

async function refreshed(login: Login): Promise<Login> {
  const { tokens, client, discovery } = login;
  const expired = new NoToken('needs a new login, as the last one has expired', { needsLogin: true });
  if (!tokens.refresh_token) throw expired;
  try {
    const fresh = await refreshAuthorization(discovery.authorizationServerUrl, {
      metadata: discovery.authorizationServerMetadata,
      clientInformation: client,
      refreshToken: tokens.refresh_token,
      resource: discovery.resourceMetadata?.resource,
      fetchFn: authFetch,
    });
    return { ...login, tokens: fresh };
  } catch (error) {
    const transient: unknown[] = [
      OAuthErrorCode.ServerError,
      OAuthErrorCode.TemporarilyUnavailable,
      OAuthErrorCode.TooManyRequests,
    ];
    if (error instanceof OAuthError && !transient.includes(error.code)) throw expired;
    throw new NoToken(`can't be used, as its login could not be refreshed (${reasonOf(error)})`, { needsLogin: false });
  }
}

/** These tokens are kept in memory alone, since a new one can be had at any time. */
function clientTokens({ url, oauth }: HttpAddress, hide: (secrets: string[]) => void): TokenSource {
  const provider = clientProvider(oauth);
  let scope = oauth.scopes;
  let resourceMetadataUrl: URL | undefined;
  async function renew(demanded: string | undefined): Promise<void> {
    scope = computeScopeUnion(scope, demanded);
    await auth(provider, { serverUrl: url, scope, resourceMetadataUrl, fetchFn: authFetch }).catch((error: unknown) => {
      throw new NoToken(`gave no token (${reasonOf(error)}). Check its "oauth"`, { needsLogin: false });
    });
  }
  return {
    async token() {
      const tokens = await provider.tokens();
      if (tokens) hide(secretsOf({ tokens }));
      return tokens?.access_token;
    },
    onUnauthorized({ response }) {
      const challenge = extractWWWAuthenticateParams(response);
      resourceMetadataUrl = challenge.resourceMetadataUrl;
      return renew(oauth.scopes ? undefined : challenge.scope);
    },
    widen: renew,
  };
}

function clientProvider(oauth: McpOAuth): OAuthClientProvider {
  const { clientId = '', clientSecret = '', privateKey, algorithm = 'RS256', identityProvider } = oauth;
  const common = { clientId, clientName: 'Belay', expectedIssuer: oauth.issuer, logger: SILENT };
  if (identityProvider) {
    return new CrossAppAccessProvider({
      ...common,
      clientSecret,
      async assertion({ authorizationServerUrl: audience, resourceUrl: resource, scope }) {
        const { tokenUrl: tokenEndpoint, clientId, clientSecret, idToken } = identityProvider;
        const request = { tokenEndpoint, clientId, clientSecret, idToken, audience, resource, scope };
        return (await requestJwtAuthorizationGrant({ ...request, fetchFn: authFetch })).jwtAuthGrant;
      },
    });
  }
  return privateKey
    ? new PrivateKeyJwtProvider({ ...common, privateKey, algorithm })
    : new ClientCredentialsProvider({ ...common, clientSecret });
}

/** Node says only "fetch failed", and keeps the reason in the cause. */
export function reasonOf(error: unknown): string {
  const cause = error instanceof Error && error.cause instanceof Error ? error.cause : error;
  return oneLine(messageOf(cause) || (cause instanceof OAuthError ? cause.code : messageOf(error)), 300);
}
