// Host rules, as `--allow-host` takes them: `NAME`, `*.NAME` or `*`, each with or without `:PORT`. A name is matched as
// it is written, before it is resolved, so a host that isn't allowed causes not even a DNS query.

/** `host` is in a URL's form: lower case, Punycode, and an IPv6 address in brackets. */
export interface HostAndPort {
  host: string;
  port: number;
}

interface HostRule {
  /** Empty for `*`. */
  host: string;
  /** The rule covers the names below `host`, instead of `host` itself. */
  isWildcard: boolean;
  port?: number;
}

/** A function, because a pattern with Unicode classes takes start-up time as soon as it is created. */
const splitHost = (text: string) => /^(\[[\da-f:.]+\]|[\p{L}\p{M}\p{N}_.-]+)(?::(\d{1,5}))?$/iu.exec(text);
const ADDRESS = /^(\[.*\]|[\d.]+)$/;
const LOOPBACK_NAMES = ['localhost', '127.0.0.1', '[::1]'];
const WEB_PORTS = [80, 443];

export function isHostRule(rule: string): boolean {
  return parseRule(rule) !== undefined;
}

/** Reads `NAME` or `NAME:PORT`. Undefined for anything else. */
export function parseHost(text: string): { host: string; port?: number } | undefined {
  const [, name, digits] = splitHost(text) ?? [];
  if (!name || !URL.canParse(`http://${name}`)) return undefined;
  const host = new URL(`http://${name}`).hostname.replace(/\.$/, '');
  const port = digits === undefined ? undefined : Number(digits);
  const isValid = host.split('.').every(Boolean) && (port === undefined || (port >= 1 && port <= 65_535));
  return isValid ? { host, port } : undefined;
}

export function hostOfUrl({ hostname, port, protocol }: URL): HostAndPort {
  return { host: hostname.replace(/\.$/, ''), port: Number(port || (protocol === 'https:' ? 443 : 80)) };
}

/** A rule without a port covers 80 and 443. No wildcard covers an address or this machine. */
export function isHostAllowed(rules: readonly string[], { host, port }: HostAndPort): boolean {
  return parseRules(rules).some((rule) => {
    if (rule.port === undefined ? !WEB_PORTS.includes(port) : rule.port !== port) return false;
    if (!rule.isWildcard) return host === rule.host || [host, rule.host].every(isThisMachine);
    return !isLiteral(host) && (rule.host === '' || host.endsWith(`.${rule.host}`));
  });
}

/** The narrowest rule that allows this host. It is also how a refused host is shown. */
export function ruleForHost({ host, port }: HostAndPort): string {
  return WEB_PORTS.includes(port) && !isThisMachine(host) ? host : `${host}:${port}`;
}

/** The ports of this machine that the rules name. */
export function loopbackPorts(rules: readonly string[]): number[] {
  const local = parseRules(rules).filter(({ host, isWildcard }) => !isWildcard && isThisMachine(host));
  return [...new Set(local.flatMap(({ port }) => port ?? WEB_PORTS))];
}

function isThisMachine(host: string): boolean {
  return LOOPBACK_NAMES.includes(host);
}

/** Whether the host says by itself where it leads, with no name server involved. */
function isLiteral(host: string): boolean {
  return ADDRESS.test(host) || /(^|\.)localhost$/.test(host);
}

function parseRules(rules: readonly string[]): HostRule[] {
  return rules.flatMap((rule) => parseRule(rule) ?? []);
}

function parseRule(rule: string): HostRule | undefined {
  if (/^\*(:|$)/.test(rule)) {
    const parsed = parseHost(rule.replace('*', 'any'));
    return parsed && { host: '', isWildcard: true, port: parsed.port };
  }
  const isWildcard = rule.startsWith('*.');
  const parsed = parseHost(isWildcard ? rule.slice(2) : rule);
  return parsed && !(isWildcard && isLiteral(parsed.host)) ? { ...parsed, isWildcard } : undefined;
}
