// Keeps secrets out of what is stored, shown or sent to a model.

export const REDACTED = '[redacted key]';

/** Local servers take placeholders such as "ollama" for a key. Hiding those would mangle ordinary text. */
const SHORTEST_KEY = 12;
/** How much of the text before a secret is matched against its `lead`. */
const LEAD_CHARS = 200;

/** A terminal's colour codes, which may stand between a name and its value. */
export const COLOURS = /\p{Cc}\[[\d;]*[mK]/gu;

export interface Secret {
  value: string;
  /**
   * Whether the value can't be mistaken for ordinary text, as `postgres` can. If so, it is hidden wherever it appears.
   */
  isDistinctive: boolean;
  /** A value that isn't distinctive is hidden only after text that matches this, such as `DB_PASSWORD=`. */
  lead: RegExp;
}

/** What to hide: only Belay's own keys, the distinctive secrets too, or all secrets. */
type Level = 'keys' | 'distinctive' | 'all';
type Span = [start: number, end: number];

export interface Redactor {
  /** Belay's own secrets, such as provider keys. Not even undo's copies may hold one. */
  readonly keys: readonly string[];
  /**
   * Hides these too from now on. A secret first seen in the model's own text (`byModel`) is left in the model's calls,
   * since redacting it there would break them.
   */
  learn(secrets: readonly Secret[], origin?: { byModel: boolean }): void;
  /** How many secrets it has learnt. A cached redaction is stale once this changes. */
  readonly learnt: number;
  /** Keeps a path usable: a secret that is part of it no longer counts as distinctive. */
  spare(path: string): void;
  /** The positions of the secrets, in order. */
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
        if (!leads || followsLead([...leads.values()], text, span)) spans.push(span);
      }
    }
    for (const key of keys) collect(key);
    for (const [value, { isDistinctive, byModel, leads }] of level === 'keys' ? [] : secrets) {
      if (level === 'all' || (isDistinctive && !byModel)) collect(value, isDistinctive ? undefined : leads);
    }
    return mergeSpans(spans);
  }

  function stream(): ReturnType<Redactor['stream']> {
    /** The last `released` characters already returned, kept for matching leads, followed by the text held back. */
    let text = '';
    let released = 0;
    function releaseUpTo(limit: number): string {
      const spans = find(text, 'all', released);
      const end = spans.find(([start, end]) => start < limit && end > limit)?.[0] ?? limit;
      const whole = spans.filter(([start]) => start < end);
      const safe = hide(text.slice(0, end), whole, released);
      released = Math.min(end, LEAD_CHARS);
      text = text.slice(end - released);
      return safe;
    }
    return {
      push(piece) {
        text += piece;
        const starts = [...keys, ...secrets.keys()].map((value) => partialMatchAt(text, value, released));
        return releaseUpTo(starts.reduce((a, b) => Math.min(a, b), text.length));
      },
      flush: () => releaseUpTo(text.length),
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

function followsLead(leads: readonly RegExp[], text: string, [start, end]: Span): boolean {
  if (/^\w\w/.test(text.slice(end - 1, end + 1))) return false;
  const before = text.slice(Math.max(0, start - LEAD_CHARS), start).replace(COLOURS, '');
  return leads.some((lead) => lead.test(before));
}

/** In order, with those that overlap joined. */
function mergeSpans(spans: Span[]): Span[] {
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

/** Where `text` ends with the beginning of `value`: the start of the longest such ending, or else `text.length`. */
function partialMatchAt(text: string, value: string, from: number): number {
  const first = value.charAt(0);
  let at = text.indexOf(first, Math.max(from, text.length - value.length));
  while (at >= 0 && !value.startsWith(text.slice(at))) at = text.indexOf(first, at + 1);
  return at < 0 ? text.length : at;
}

/** Belay reads these fields back later, so only its own keys are redacted in them, even if a secret matches a value. */
const EXACT_RECORDS = new Set(['settings', 'protect', 'deny', 'memos', 'watches', 'fingerprints', 'paths']);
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
  // A model's calls are run as they are stored, so only distinctive secrets are hidden in them. If it writes
  // `PASSWORD=postgres`, that is its own guess.
  return field === 'parts' ? 'distinctive' : undefined;
}
