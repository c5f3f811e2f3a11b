// Finds secrets, and replaces them in whatever is stored or shown.

import { isRecord, tryParseJson } from '../util/json.ts';

// Keeps secrets out of what is stored, shown, or sent to a model.

export const REDACTED = '[redacted key]';

/** Local servers take placeholders such as "ollama" for a key. Hiding those would mangle ordinary text. */
const SHORTEST_KEY = 12;
/** How far back a secret's `lead` can look. */
const LEAD_CHARS = 200;

/** A terminal's colour codes, which may stand between a name and its value. */
export const COLOURS = /\p{Cc}\[[\d;]*[mK]/gu;

export interface Secret {
  value: string;
  /** Whether the value can be told from ordinary text, as `postgres` can't. Then it is hidden wherever it stands. */
  isDistinctive: boolean;
  /** Any other is hidden only where the text before it ends like this, such as with `DB_PASSWORD=`. */
  lead: RegExp;
}

/** How much to hide. Each includes the one before. */
type Level = 'keys' | 'distinctive' | 'all';
type Span = [start: number, end: number];

export interface Redactor {
  /** Belay's own secrets, such as provider keys. Not even undo's copies may hold one. */
  readonly keys: readonly string[];
  /** Hides these too from now on. One that is new and `byModel` stays in the model's own calls, which would break. */
  learn(secrets: readonly Secret[], origin?: { byModel: boolean }): void;
  /** How many it has learnt. */
  readonly learnt: number;
  /** Keeps a path usable: a secret that is part of it no longer counts as distinctive. */
  spare(path: string): void;
  /** Where the secrets stand, in order. */
  find(text: string): Span[];
  redact(text: string, level?: Level): string;
  /** For text that comes in pieces: holds back an ending that may be the start of a secret. */
  stream(): { push(piece: string): string; flush(): string };
}

export function createRedactor(candidates: readonly string[]): Redactor {
  const keys = [...new Set(candidates)].filter((key) => key.length >= SHORTEST_KEY);
  const secrets = new Map<string, { isDistinctive: boolean; byModel: boolean; leads: Map<string, RegExp> }>();
  const spared: string[] = [];
  let learnt = 0;

  function learn(more: readonly Secret[], { byModel } = { byModel: false }): void {
    for (const { value, isDistinctive, lead } of more) {
      const known = secrets.get(value) ?? { isDistinctive: false, byModel, leads: new Map() };
      if (known.leads.has(lead.source)) continue;
      known.isDistinctive ||= isDistinctive && !spared.some((path) => path.includes(value));
      known.leads.set(lead.source, lead);
      secrets.set(value, known);
      learnt++;
    }
  }

  function spare(path: string): void {
    spared.push(path);
    for (const [value, secret] of secrets) secret.isDistinctive &&= !path.includes(value);
  }

  function find(text: string, level: Level = 'all', from = 0): Span[] {
    const spans: Span[] = [];
    function collect(value: string, leads?: Map<string, RegExp>): void {
      for (let at = text.indexOf(value, from); at >= 0; at = text.indexOf(value, at + value.length)) {
        const span: Span = [at, at + value.length];
        if (!leads || standsAfter([...leads.values()], text, span)) spans.push(span);
      }
    }
    for (const key of keys) collect(key);
    for (const [value, { isDistinctive, byModel, leads }] of level === 'keys' ? [] : secrets) {
      if (level === 'all' || (isDistinctive && !byModel)) collect(value, isDistinctive ? undefined : leads);
    }
    return merged(spans);
  }

  function stream(): ReturnType<Redactor['stream']> {
    /** The end of what was given out, for the leads, and then what is held back. */
    let text = '';
    let given = 0;
    function giveUpTo(limit: number): string {
      const spans = find(text, 'all', given);
      const end = spans.find(([start, end]) => start < limit && end > limit)?.[0] ?? limit;
      const whole = spans.filter(([start]) => start < end);
      const safe = hide(text.slice(0, end), whole, given);
      given = Math.min(end, LEAD_CHARS);
      text = text.slice(end - given);
      return safe;
    }
    return {
      push(piece) {
        text += piece;
        const starts = [...keys, ...secrets.keys()].map((value) => unfinishedAt(text, value, given));
        return giveUpTo(starts.reduce((a, b) => Math.min(a, b), text.length));
      },
      flush: () => giveUpTo(text.length),
    };
  }

  return {
    ...{ keys, learn, spare, stream },
    get learnt() {
      return learnt;
    },
    find: (text) => find(text),
    redact: (text, level) => hide(text, find(text, level)),
  };
}

function standsAfter(leads: readonly RegExp[], text: string, [start, end]: Span): boolean {
  if (/^\w\w/.test(text.slice(end - 1, end + 1))) return false;
  const before = text.slice(Math.max(0, start - LEAD_CHARS), start).replace(COLOURS, '');
  return leads.some((lead) => lead.test(before));
}

/** In order, with those that overlap joined. */
function merged(spans: Span[]): Span[] {
  const joined: Span[] = [];
  for (const span of spans.sort(([a], [b]) => a - b)) {
    const last = joined.at(-1);
    if (last && span[0] < last[1]) last[1] = Math.max(last[1], span[1]);
    else joined.push(span);
  }
  return joined;
}

function hide(text: string, spans: readonly Span[], from = 0): string {
  let safe = '';
  let copied = from;
  for (const [start, end] of spans) {
    safe += text.slice(copied, start) + REDACTED;
    copied = end;
  }
  return safe + text.slice(copied);
}

/** Where the longest ending of `text` starts with which `value` begins, or else the length of `text`. */
function unfinishedAt(text: string, value: string, from: number): number {
  const first = value.charAt(0);
  let at = text.indexOf(first, Math.max(from, text.length - value.length));
  while (at >= 0 && !value.startsWith(text.slice(at))) at = text.indexOf(first, at + 1);
  return at < 0 ? text.length : at;
}

/** Belay goes by these fields later, so they stay as they are even where a secret happens to be spelt the same. */
const EXACT_RECORDS = new Set(['settings', 'protect', 'deny', 'memos', 'fingerprints', 'paths']);
const EXACT_STRINGS = new Set(
  'path root dir location spill target hash sha256 blob digest before after marker nonce'.split(' '),
);

/** A copy of plain data that is fit to store or show: without secrets, and with every string well formed. */
export function sanitize<T>(value: T, redactor: Redactor, level: Level = 'all'): T {
  if (typeof value === 'string') return redactor.redact(value, level).toWellFormed() as T;
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map((item) => sanitize(item, redactor, level)) as T;
  const pairs = Object.entries(value).filter(([, item]) => item !== undefined);
  return Object.fromEntries(
    pairs.map(([key, item]) => [key, sanitize(item, redactor, levelOf(key, item) ?? level)]),
  ) as T;
}

function levelOf(field: string, value: unknown): Level | undefined {
  if (EXACT_RECORDS.has(field) || (typeof value === 'string' && EXACT_STRINGS.has(field))) return 'keys';
  // A model's calls are run as they are stored. Where it writes `PASSWORD=postgres`, that is a guess of its own.
  return field === 'parts' ? 'distinctive' : undefined;
}

// Which values of variables are secrets, going by their names and their forms.

// Names are matched in capitals, with `_` between their words.
/** Whatever such a variable holds is a secret. */
const SECRET_NAME =
  /(SECRET|PASSWORD|PASSWD|PASSPHRASE|TOKEN|(^|_)(PASS|PW|PIN)|_PWD|(API|ACCESS|SECRET|PRIVATE|SIGNING|ENCRYPTION|MASTER|LICENSE|AUTH|APP)_?KEY)(_?\d+|_(BASE|PROD|PRODUCTION|DEV|STAGING|TEST|LIVE|OLD|NEW))?$/;
/** Such a variable holds a secret unless its value is mere words, as in `SORT_KEY=created_at`. */
const SUSPECT_NAME =
  /SECRET|PASSW|CREDENTIAL|(^|_)(TOKENS?|(API)?KEYS?|PASS|AUTH|AUTHORIZATION|SALT|PEPPER|COOKIE|PAT)(_|$)/;
/** Such a variable only says something about a secret, or is meant to be seen. */
const HARMLESS_NAME =
  /(^|_)(PUBLIC|PUBLISHABLE)_(.*_)?KEY$|(^|_)(URL|URI|ENDPOINT|HOST|DOMAIN|FILE|PATH|DIR|SOCK|NAME|USER|USERNAME|EMAIL|ID|ARN|REGION|TTL|TIMEOUT|EXPIRY|ALGORITHM|TYPE|HEADER|MODE|METHOD|PROVIDER|STRATEGY|SCOPES?|AUDIENCE|ISSUER|PREFIX|VARIABLE|VERSION|MODEL|SHA\d*|CHECKSUM|DIGEST)$/;

const HARMLESS_VALUE = /^(.{0,2}|true|false|yes|off|null|nil|none|undefined|\$\w+|\$\{.*\}|\$\(.*\)|<.*>)$/i;
const PATH = /^((~|\.{0,2})\/|[a-z]:[\\/])/i;
const WORDS = /^([A-Z]?[a-z]+|[A-Z]+)([-_. ]([A-Z]?[a-z]+|[A-Z]+))*$/;
/** What templates have in a secret's place. */
const STAND_IN = /^(your|change[-_ ]?(me|this)|replace|insert|example|dummy|placeholder|todo)|^(.)\3*$/i;

/** Tokens by their issuers' prefixes, JSON Web Tokens, and the end of a Slack or Discord webhook's URL. */
const TOKEN =
  /(?<![\w-])((sk|rk)[-_]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|hf_|npm_|pypi-|whsec_|gsk_|AIza|SG\.|eyJ)(?=[\w.-]*[\dA-Z])[\w.-]{16,}|\b(AKIA|ASIA)[A-Z\d]{16}\b|(?<=(hooks\.slack\.com\/services\/\w+|\/api\/webhooks)\/\w+\/)[\w-]{16,}/g;
const PRIVATE_KEY = /-----BEGIN [A-Z ]*PRIVATE KEY/;
/** The password runs to the last `@`, as people don't escape theirs. A port followed by a path is none. */
const URL_PASSWORD = /(?<lead>:\/\/[^\s:/@]*:)(?!\d+\/)(?<value>(?:(?!:\/\/)\S)+)@/g;
const URL_USER = /:\/\/([\w-]{20,})(?=[:@])/g;
/** In a query, a connection string or a list of options. */
const INNER_PAIR = /(?<![\w.-])([\w.-]+)=([^\s;&,"']+)/g;
/** Before a line of a longer value: in its file, in a diff, or in a result of `read` or `grep`. */
const LINE_START = /(^|[\n\t :+"'-]|\\n)$/;

export function secretsIn(variables: Iterable<readonly [name: string, value: string | undefined]>): Secret[] {
  return [...variables].flatMap(([name, value = '']) => secretsOf(name, value.trim())).flatMap(spellingsOf);
}

function secretsOf(name: string, value: string): Secret[] {
  const json = /^[{[]/.test(value) ? tryParseJson(value) : undefined;
  if (json) return secretsOfJson(name, json);
  const inner = [...value.matchAll(INNER_PAIR)].flatMap(([, key = '', text = '']) => {
    return isSecret(key.replace(/^(pwd|sig|signature)$/i, '$&_password'), text) ? secret(text, leadOf(key)) : [];
  });
  return [...(isSecret(name, value) ? partsOf(value, leadOf(name)) : []), ...inner, ...formedIn(value, leadOf(name))];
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

/** Unlike a name in camel case, it changes case every few letters. Unlike a hash in hex, it has both cases. */
function isRandom(value: string): boolean {
  if (!/^(?=.*\d)(?=.*[a-z])(?=.*[A-Z])[\w+/-]{32,}=*$/.test(value)) return false;
  return (value.match(/[a-z][A-Z\d]|\d[a-zA-Z]/g)?.length ?? 0) > value.length / 5;
}

/** Such as `credential.helper`. Longer words are random letters. */
function isName(value: string): boolean {
  return WORDS.test(value) && !/[a-z]{16}/i.test(value);
}

function isDistinctive(value: string): boolean {
  if (STAND_IN.test(value)) return false;
  return value.length >= (WORDS.test(value) ? 16 : /^\d+$/.test(value) ? 12 : 8);
}

function secret(value: string, lead: RegExp): Secret {
  return { value, lead, isDistinctive: isDistinctive(value) };
}

/** Matches `NAME=`, `NAME: "` and `"NAME": "`. */
function leadOf(name: string): RegExp {
  return new RegExp(`(?<!\\w)${escaped(name)}[\\\\"']*[ \\t]*[=:][ \\t]*[\\\\"'\`]*$`);
}

function escaped(text: string): string {
  return text.replace(/[^\w]/g, '\\$&');
}

/** A value of many lines is hidden line by line, since `grep` and diffs show it so. Line numbers then stay right too. */
function partsOf(value: string, lead: RegExp): Secret[] {
  const lines = value.split(/\r\n?|\n|\\n/).map((line) => line.trim());
  if (lines.length > 1 && (/[\r\n]/.test(value) || PRIVATE_KEY.test(value))) {
    const filled = lines.filter((line) => /\w.*\w/.test(line) && !line.startsWith('-----'));
    return filled.flatMap((line) => [secret(line, lead), secret(line, LINE_START)]);
  }
  // Each key of a pool, and the token after `Bearer`, is also used by itself.
  const pieces = value.split(/[,\s]+|\\n/).filter((piece) => piece.length >= 16 && isDistinctive(piece));
  return [value, ...pieces].map((part) => secret(part, lead));
}

function formedIn(value: string, lead: RegExp): Secret[] {
  const passwords = [...value.matchAll(URL_PASSWORD)].flatMap(({ groups: { lead = '', value = '' } = {} }) => {
    return /^\$(\w+|\{.*\})$/.test(value) ? [] : secret(value, new RegExp(`${escaped(lead)}$`));
  });
  const users = [...value.matchAll(URL_USER)].flatMap(([, user = '']) =>
    /\d.*\d.*\d/.test(user) && !/-.*-/.test(user) ? user : [],
  );
  const tokens = [...(value.match(TOKEN) ?? []), ...users];
  return [...passwords, ...tokens.map((token) => secret(token, lead))];
}

/** As it is, and as it stands in JSON, in a URL, or outside the URL or the quotes that it came in. */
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
