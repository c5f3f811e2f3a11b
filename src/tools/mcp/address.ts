// Turns an MCP server's settings into its URL or its command line, with environment variables filled in.
import { statSync } from 'node:fs';
import { homedir } from 'node:os';
import { isAbsolute, resolve } from 'node:path';
import type { TargetHost } from '../../core/ports/target.ts';
import { childEnvironment, redactorFor } from '../../exec/environment.ts';
import { expandHome } from '../../system/paths.ts';
import type { McpOAuth, McpServer } from './config.ts';

export interface McpEnvironment extends Pick<TargetHost, 'home' | 'secretVariables' | 'signal' | 'warn'> {
  /** The run's, which has to learn each token that is issued during the run. */
  redactor?: TargetHost['redactor'];
  /** The target's location, which needn't be a folder. */
  dir: string | undefined;
  passEnv: readonly string[];
}

export interface StdioAddress {
  type: 'stdio';
  command: string;
  args: string[];
  cwd: string;
  env: NodeJS.ProcessEnv;
  secrets: string[];
}

export interface HttpAddress {
  type: 'http' | 'sse';
  url: URL;
  headers: Record<string, string>;
  oauth: McpOAuth;
  secrets: string[];
}

/** `secrets` are given to the server, and are redacted from its output before that reaches the journal. */
export type McpAddress = StdioAddress | HttpAddress;

const VARIABLE = /\$\{(?:env:)?(\w+)(?::-([^}]*))?\}/g;
const SECRET_NAME = /key|token|secret|passw|auth|credential|cookie/i;
/** One word of letters and digits, or a URL with a password. Paths and sentences stay readable. */
const SECRET_FORM = /^(?=.*\d)(?=.*[a-z])\w[\w+=.-]*$|:\/\/[^/]*:[^/]*@/i;

/** Throws where the server can't be tried at all. The message never holds a value. */
export function resolveMcpAddress(server: McpServer, { dir, passEnv, secretVariables }: McpEnvironment): McpAddress {
  const folder = dir && isAbsolute(dir) ? dir : process.cwd();
  const known: NodeJS.ProcessEnv = { workspaceFolder: folder, userHome: homedir() };
  const secrets: string[] = [];
  const collectSecret = (name: string, value: string): string => {
    if (!isAbsolute(value) && (SECRET_NAME.test(name) || SECRET_FORM.test(value)))
      secrets.push(value, value.replace(/^\w+ /, ''));
    return value;
  };
  const withheld = secretVariables.filter((name) => !passEnv.includes(name));
  const keys = redactorFor(withheld);

  function expand(text: string): string {
    const expanded = text.replace(VARIABLE, (_, name: string, fallback?: string) => {
      const value = known[name] ?? process.env[name];
      if (value && withheld.includes(name)) throw new Error(`${name} is a provider's key. Give --pass-env ${name}.`);
      const chosen = value || (fallback ?? value);
      if (chosen === undefined) throw new Error(`The variable ${name} is not set. Set it, or write \${${name}:-}.`);
      return collectSecret(name, chosen);
    });
    if (keys.redact(expanded) !== expanded)
      throw new Error("Its settings hold a provider's key. Name the key's variable with --pass-env.");
    if (expanded.includes('\0')) throw new Error('Its settings hold a NUL character.');
    return expanded;
  }
  const expandAll = (pairs: Record<string, string> = {}): Record<string, string> =>
    Object.fromEntries(Object.entries(pairs).map(([name, value]) => [name, collectSecret(name, expand(value))]));
  const expandPath = (text: string): string => expandHome(expand(text));
  const expandOAuth = (oauth: McpOAuth): McpOAuth =>
    JSON.parse(JSON.stringify(oauth), (name, value) => {
      if (typeof value !== 'string') return value;
      const expanded = expand(value);
      if (/^(clientSecret|privateKey|idToken)$/.test(name)) secrets.push(expanded);
      return expanded;
    });

  if (server.url) {
    const url = urlOf(expand(server.url));
    for (const [name, value] of url.searchParams) collectSecret(name, value);
    const headers = checkedHeaders(expandAll(server.headers));
    return {
      type: server.type === 'sse' ? 'sse' : 'http',
      url,
      headers,
      oauth: expandOAuth(server.oauth ?? {}),
      secrets,
    };
  }
  const cwd = resolve(folder, expandPath(server.cwd ?? '.'));
  if (!statSync(cwd, { throwIfNoEntry: false })?.isDirectory()) throw new Error(`Its "cwd" is no folder: ${cwd}`);
  const env = { ...childEnvironment(secretVariables), ...expandAll(server.env) };
  const args = (server.args ?? []).map(expandPath);
  return { type: 'stdio', command: expandPath(server.command ?? '').trim(), args, cwd, env, secrets };
}

function urlOf(text: string): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url || !/^https?:$/.test(url.protocol)) throw new Error('Its "url" must begin with http:// or https://.');
  if (url.username || url.password) throw new Error('Its "url" holds a password. Send that in "headers".');
  return url;
}

function checkedHeaders(headers: Record<string, string>): Record<string, string> {
  for (const [name, value] of Object.entries(headers)) {
    try {
      new Headers([[name, value]]);
    } catch {
      throw new Error(`Its header ${JSON.stringify(name)} holds a character that no header can, such as a line end.`);
    }
  }
  return headers;
}
