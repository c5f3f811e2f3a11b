// A server's settings, in the form that the MCP clients share.
import * as z from 'zod';

/** Either `command` or `url`. Every string may hold `${VAR}` or `${VAR:-default}`. */
export interface McpServer {
  /** Follows from `command` or `url`, unless it is `sse`. */
  type?: 'stdio' | 'http' | 'sse';
  command?: string;
  args?: string[];
  env?: Record<string, string>;
  /** Default: the workspace, from which a relative one starts too. */
  cwd?: string;
  url?: string;
  headers?: Record<string, string>;
  /** Only needed where `belay mcp login` can't work these out, or no person logs in. */
  oauth?: McpOAuth;
  disabled?: boolean;
  /** Seconds to start and list its tools. Default 30. */
  startTimeout?: number;
  /** Seconds for a call to answer or report progress. Default 120. */
  callTimeout?: number;
}

export interface McpOAuth {
  /** A client that was registered beforehand. Default: Belay registers itself. */
  clientId?: string;
  clientSecret?: string;
  /** The only authorization server that may be sent that client's credentials. */
  issuer?: string;
  /** The address of a document that describes the client, for servers that take one in place of a registration. */
  clientMetadataUrl?: string;
  /** Separated by spaces. Default: those that the server asks for. */
  scopes?: string;
  /** Where on 127.0.0.1 the browser returns to. Default: a free port. */
  callbackPort?: number;
  /** `client_credentials` needs no person, only `clientSecret` or `privateKey`. */
  grant?: 'authorization_code' | 'client_credentials';
  /** In PKCS #8 PEM. */
  privateKey?: string;
  /** Of `privateKey`. Default RS256. */
  algorithm?: string;
  /** An organisation's single sign-on, whose ID token is exchanged for the server's token. */
  identityProvider?: { tokenUrl: string; clientId: string; clientSecret?: string; idToken: string };
}

function oauthShape(text: z.ZodType<string>) {
  const AN_OBJECT = { error: 'must be an object' };
  const A_PORT = 'must be a port number';
  const fields = {
    clientId: text,
    clientSecret: text,
    issuer: text,
    clientMetadataUrl: text,
    scopes: z.preprocess((value) => (Array.isArray(value) ? value.join(' ') : value), text),
    callbackPort: z.coerce.number({ error: A_PORT }).int(A_PORT).min(1, A_PORT).max(65_535, A_PORT),
    grant: z.enum(['authorization_code', 'client_credentials'], {
      error: 'must be authorization_code or client_credentials',
    }),
    privateKey: text,
    algorithm: text,
    identityProvider: z.object(
      { tokenUrl: text, clientId: text, clientSecret: text.optional(), idToken: text },
      AN_OBJECT,
    ),
  } satisfies Record<keyof McpOAuth, z.ZodType>;
  const settings = z
    .object(fields, AN_OBJECT)
    .partial()
    .refine(
      ({ grant, identityProvider, clientId, clientSecret, privateKey }) =>
        (grant !== 'client_credentials' && !identityProvider) || (clientId && (clientSecret || privateKey)),
      'needs a "clientId", and a "clientSecret" or a "privateKey"',
    );
  // Other clients take a switch here.
  return z.preprocess((value) => (typeof value === 'boolean' ? {} : value), settings);
}

function fieldShapes() {
  const text = z.string({ error: 'must be a string' });
  /** People write ports and switches without quotes. */
  const word = z.preprocess((value) => (['number', 'boolean'].includes(typeof value) ? String(value) : value), text);
  const words = z.record(z.string(), word, { error: 'must be an object' });
  const IN_SECONDS = 'must be a number of seconds above 0, up to 86400';
  const seconds = z.preprocess(
    (value) => (typeof value === 'string' ? Number(value) : value),
    z.number({ error: IN_SECONDS }).positive(IN_SECONDS).max(86_400, IN_SECONDS),
  );
  const toggle = z.boolean({ error: 'must be true or false' });
  const type = z.preprocess(
    (value) =>
      typeof value === 'string'
        ? value
            .trim()
            .toLowerCase()
            .replace(/^streamable[-_]?/, '')
        : value,
    z.enum(['stdio', 'http', 'sse'], { error: 'must be stdio, http or sse' }),
  );

  return {
    type,
    command: text,
    args: z.array(word, { error: 'must be a list of strings' }),
    env: words,
    cwd: text,
    url: text,
    headers: words,
    oauth: oauthShape(word),
    disabled: toggle,
    startTimeout: seconds,
    callTimeout: seconds,
  } satisfies Record<keyof McpServer, z.ZodType>;
}

/** Other MCP clients' names for the same keys. */
const SYNONYMS: Record<string, string> = { serverUrl: 'url', httpUrl: 'url', transportType: 'type', transport: 'type' };

function normalizeKeys(value: unknown): unknown {
  if (typeof value !== 'object' || value === null || Array.isArray(value)) return value;
  const given = Object.entries(value).filter(([, item]) => item !== null);
  return Object.fromEntries(
    given.map(([key, item]) => {
      if (key === 'enabled' && typeof item === 'boolean') return ['disabled', !item];
      return [Object.hasOwn(SYNONYMS, key) ? SYNONYMS[key] : key, item];
    }),
  );
}

/** Each message completes "mcpServers.files …". Keys of other clients pass, so that pasted settings work. */
export const serverShape: z.ZodType<McpServer> = z.lazy(() =>
  z.preprocess(
    normalizeKeys,
    z
      .looseObject(fieldShapes(), { error: 'must be an object' })
      .partial()
      .refine(
        ({ command, url, disabled }) => disabled || command?.trim() || url?.trim(),
        'needs a "command" or a "url"',
      )
      .refine(({ command, url }) => !command || !url, 'has both a "command" and a "url". Keep one')
      .refine(
        ({ type, url, disabled }) => disabled || !type || (type === 'stdio') === !url,
        'has a "type" that does not fit: stdio goes with a "command", http and sse with a "url"',
      ),
  ),
);

/** The unknown keys that are worth a warning. Empty lists, comments and descriptions are not. */
export function ignoredKeys(server: McpServer): string[] {
  const fields = fieldShapes();
  return Object.entries(server)
    .filter(([key]) => !Object.hasOwn(fields, key) && !/^([$_/]|(name|description|comment)$)/.test(key))
    .flatMap(([key, value]) => (Array.isArray(value) && value.length === 0 ? [] : key));
}
