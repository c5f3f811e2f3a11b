// Decides which values of environment variables are secrets, by the variable's name and the value's form.

import { isRecord, tryParseJson } from '../util/json.ts';
import { escapeRegExp } from '../util/text.ts';
import type { Secret } from './redaction.ts';

// Names are matched in capitals, with `_` between their words.
/** A variable with such a name holds a secret, whatever its value looks like. */
const SECRET_NAME =
  /(SECRET|PASSWORD|PASSWD|PASSPHRASE|TOKEN|(^|_)(PASS|PW|PIN)|_PWD|(API|ACCESS|SECRET|PRIVATE|SIGNING|ENCRYPTION|MASTER|LICENSE|AUTH|APP)_?KEY)(_?\d+|_(BASE|PROD|PRODUCTION|DEV|STAGING|TEST|LIVE|OLD|NEW))?$/;
/** A variable with such a name holds a secret unless its value is plain words, as in `SORT_KEY=created_at`. */
const SUSPECT_NAME =
  /SECRET|PASSW|CREDENTIAL|(^|_)(TOKENS?|(API)?KEYS?|PASS|AUTH|AUTHORIZATION|SALT|PEPPER|COOKIE|PAT)(_|$)/;
/** A variable with such a name only describes a secret, or is meant to be public. */
const HARMLESS_NAME =
  /(^|_)(PUBLIC|PUBLISHABLE)_(.*_)?KEY$|(^|_)(URL|URI|ENDPOINT|HOST|DOMAIN|FILE|PATH|DIR|SOCK|NAME|USER|USERNAME|EMAIL|ID|ARN|REGION|TTL|TIMEOUT|EXPIRY|ALGORITHM|TYPE|HEADER|MODE|METHOD|PROVIDER|STRATEGY|SCOPES?|AUDIENCE|ISSUER|PREFIX|VARIABLE|VERSION|MODEL|SHA\d*|CHECKSUM|DIGEST)$/;

const HARMLESS_VALUE = /^(.{0,2}|true|false|yes|off|null|nil|none|undefined|\$\w+|\$\{.*\}|\$\(.*\)|<.*>)$/i;
const PATH = /^((~|\.{0,2})\/|[a-z]:[\\/])/i;
const WORDS = /^([A-Z]?[a-z]+|[A-Z]+)([-_. ]([A-Z]?[a-z]+|[A-Z]+))*$/;
/** What a template has in place of a secret. */
const PLACEHOLDER = /^(your|change[-_ ]?(me|this)|replace|insert|example|dummy|placeholder|todo)|^(.)\3*$/i;

/** Tokens by their issuers' prefixes, JSON Web Tokens, and the end of a Slack or Discord webhook's URL. */
const TOKEN =
  /(?<![\w-])((sk|rk)[-_]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|hf_|npm_|pypi-|whsec_|gsk_|AIza|SG\.|eyJ)(?=[\w.-]*[\dA-Z])[\w.-]{16,}|\b(AKIA|ASIA)[A-Z\d]{16}\b|(?<=(hooks\.slack\.com\/services\/\w+|\/api\/webhooks)\/\w+\/)[\w-]{16,}/g;
const PRIVATE_KEY = /-----BEGIN [A-Z ]*PRIVATE KEY/;
/** The password runs to the last `@`, since people don't escape theirs. A port followed by a path isn't a password. */
const URL_PASSWORD = /(?<lead>:\/\/[^\s:/@]*:)(?!\d+\/)(?<value>(?:(?!:\/\/)\S)+)@/g;
const URL_USER = /:\/\/([\w-]{20,})(?=[:@])/g;
/** A `key=value` inside a query, a connection string or a list of options. */
const INNER_PAIR = /(?<![\w.-])([\w.-]+)=([^\s;&,"']+)/g;
/** What precedes one line of a multi-line value: in its file, in a diff, or in a result of `read` or `grep`. */
const LINE_START = /(^|[\n\t :+"'-]|\\n)$/;

/** The secrets in these variables, each in all the spellings in which it may appear in output. */
export function secretsIn(variables: Iterable<readonly [name: string, value: string | undefined]>): Secret[] {
  return [...variables].flatMap(([name, value = '']) => secretsOf(name, value.trim())).flatMap(spellingsOf);
}

function secretsOf(name: string, value: string): Secret[] {
  const json = /^[{[]/.test(value) ? tryParseJson(value) : undefined;
  if (json) return secretsOfJson(name, json);
  const inner = matchesOf(INNER_PAIR, '=', value).flatMap(([, key = '', text = '']) => {
    return isSecret(key.replace(/^(pwd|sig|signature)$/i, '$&_password'), text) ? secret(text, leadOf(key)) : [];
  });
  return [
    ...(isSecret(name, value) ? secretParts(value, leadOf(name)) : []),
    ...inner,
    ...secretsByFormat(value, leadOf(name)),
  ];
}

/** `mark` is text that every match contains. Most values lack it, so at start-up `pattern` is seldom compiled. */
function matchesOf(pattern: RegExp, mark: string, value: string): RegExpExecArray[] {
  return value.includes(mark) ? [...value.matchAll(pattern)] : [];
}

function secretsOfJson(name: string, json: unknown): Secret[] {
  if (Array.isArray(json)) return json.flatMap((item) => secretsOfJson(name, item));
  if (!isRecord(json)) return typeof json === 'string' ? secretsOf(name, json.trim()) : [];
  return Object.entries(json).flatMap(([key, item]) => secretsOfJson(key, item));
}

function isSecret(name: string, value: string): boolean {
  if (PRIVATE_KEY.test(value)) return true;
  const words = name
    .replace(/([a-z])([A-Z])/g, '$1_$2')
    .replace(/\W/g, '_')
    .toUpperCase();
  if (HARMLESS_NAME.test(words) || HARMLESS_VALUE.test(value)) return false;
  // `DB_PASSWORD=/run/secrets/db` names a file, but base64 may start with a slash too.
  if (PATH.test(value))
    return SECRET_NAME.test(words) && /^[a-zA-Z\d+/]{16,}=*$/.test(value) && /[a-z\d][A-Z]/.test(value);
  if (SECRET_NAME.test(words) || isRandom(value)) return true;
  return SUSPECT_NAME.test(words) && isDistinctive(value) && !value.includes('://') && !isName(value);
}

/** A random token changes case more often than a camel-case name, and has both cases, unlike a hex hash. */
function isRandom(value: string): boolean {
  if (!/^(?=.*\d)(?=.*[a-z])(?=.*[A-Z])[\w+/-]{32,}=*$/.test(value)) return false;
  return (value.match(/[a-z][A-Z\d]|\d[a-zA-Z]/g)?.length ?? 0) > value.length / 5;
}

/** Whether it reads as a name, such as `credential.helper`. A word of 16 letters or more is taken to be random. */
function isName(value: string): boolean {
  return WORDS.test(value) && !/[a-z]{16}/i.test(value);
}

function isDistinctive(value: string): boolean {
  if (PLACEHOLDER.test(value)) return false;
  return value.length >= (WORDS.test(value) ? 16 : /^\d+$/.test(value) ? 12 : 8);
}

function secret(value: string, lead: RegExp): Secret {
  return { value, lead, isDistinctive: isDistinctive(value) };
}

/** Matches `NAME=`, `NAME: "` and `"NAME": "`. */
function leadOf(name: string): RegExp {
  return new RegExp(`(?<!\\w)${escapeRegExp(name)}[\\\\"']*[ \\t]*[=:][ \\t]*[\\\\"'\`]*$`);
}

/** A value of many lines is hidden line by line, since `grep` and diffs show it so. Line numbers then stay right too. */
function secretParts(value: string, lead: RegExp): Secret[] {
  const lines = value.split(/\r\n?|\n|\\n/).map((line) => line.trim());
  if (lines.length > 1 && (/[\r\n]/.test(value) || PRIVATE_KEY.test(value))) {
    const filled = lines.filter((line) => /\w.*\w/.test(line) && !line.startsWith('-----'));
    return filled.flatMap((line) => [secret(line, lead), secret(line, LINE_START)]);
  }
  // Each key of a pool, and the token after `Bearer`, is also used by itself.
  const pieces = value.split(/[,\s]+|\\n/).filter((piece) => piece.length >= 16 && isDistinctive(piece));
  return [value, ...pieces].map((part) => secret(part, lead));
}

/** The secrets that their form gives away in any variable: credentials in URLs, and tokens with known prefixes. */
function secretsByFormat(value: string, lead: RegExp): Secret[] {
  const passwords = matchesOf(URL_PASSWORD, '@', value).flatMap(({ groups: { lead = '', value = '' } = {} }) => {
    return /^\$(\w+|\{.*\})$/.test(value) ? [] : secret(value, new RegExp(`${escapeRegExp(lead)}$`));
  });
  const users = matchesOf(URL_USER, '://', value).flatMap(([, user = '']) =>
    /\d.*\d.*\d/.test(user) && !/-.*-/.test(user) ? user : [],
  );
  const tokens = [...(value.match(TOKEN) ?? []), ...users];
  return [...passwords, ...tokens.map((token) => secret(token, lead))];
}

/** The value as it is, escaped for JSON or a URL, and with URL or shell escapes removed. */
function spellingsOf({ value, lead, isDistinctive }: Secret): Secret[] {
  const spellings = new Set([
    value,
    JSON.stringify(value).slice(1, -1),
    encodeURIComponent(value.toWellFormed()),
    value.replace(/(%[\da-f]{2})+/gi, (escapes) => new URLSearchParams(`v=${escapes}`).get('v') ?? escapes),
    value.replace(/\\(["'\\$`])/g, '$1'),
  ]);
  return [...spellings].map((spelling) => ({ value: spelling, lead, isDistinctive }));
}
