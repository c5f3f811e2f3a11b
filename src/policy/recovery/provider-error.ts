// Reads a provider's error: its message, the delay it asks for and the token limit it states. Fields are found by name
// at any depth, so no provider's envelope needs to be known.

import { isRecord, tryParseJson } from '../../util/json.ts';
import { head } from '../../util/text.ts';

export interface ErrorBody {
  /** The innermost message, which is the one from whoever refused rather than from a gateway. */
  message: string;
  /** Every message, one a line. */
  words: string;
  codes: string[];
  status: number | undefined;
  /** Every plain field, by its name in lower case without `_` or `-`. */
  fields: Map<string, string>;
}

// These bounds keep a hostile or broken body cheap to read, so that the patterns below need no bounds of their own.
const MAX_PARSED_CHARS = 4_000_000;
const MAX_WORD_CHARS = 4_000;
const MAX_CODE_CHARS = 100;
const MAX_DEPTH = 16;
const MAX_VALUES = 500;

const MESSAGE_FIELDS =
  /^(|(error|err|status)?(message|msg)|errors?|details?|raw|title|(error)?description|cause|responsebody)$/;
const CODE_FIELDS = /^((error|err|status)?(code|type)|status|reason|name|error|(native)?finishreason|blockreason)$/;
const STATUS_FIELDS = /^(code|errorcode|(raw|http)?status(code)?|httpcode)$/;
/** These quote the request or the reply, whose words say nothing about the error. */
const ECHOED_FIELDS =
  /^(input|flaggedinput|failedgeneration|request(body)?|messages|content|delta|tools|previouserrors)$/;

export function readErrorBody(body: string): ErrorBody {
  const found: ErrorBody = { message: '', words: '', codes: [], status: undefined, fields: new Map() };
  let messageDepth = -1;
  let values = 0;

  function visit(value: unknown, name: string, depth: number): void {
    if (depth > MAX_DEPTH || ++values > MAX_VALUES || ECHOED_FIELDS.test(name)) return;
    if (Array.isArray(value)) for (const item of value.slice(0, MAX_VALUES)) visit(item, name, depth + 1);
    else if (isRecord(value)) visitFields(value, depth);
    else if (typeof value === 'string' || typeof value === 'number') note(String(value), name, depth);
  }

  function visitFields(record: Record<string, unknown>, depth: number): void {
    // Pydantic names the field at fault apart from what is wrong with it.
    const { loc, msg } = record;
    const isLocated = Array.isArray(loc) && typeof msg === 'string' && loc.every((part) => typeof part !== 'object');
    const fields = isLocated ? { ...record, msg: `${loc.join('.')}: ${msg}` } : record;
    for (const [key, value] of Object.entries(fields)) visit(value, key.toLowerCase().replace(/[_-]/g, ''), depth + 1);
  }

  function note(text: string, name: string, depth: number): void {
    const isCode = text.length <= MAX_CODE_CHARS && /^[\w.#:/-]+$/.test(text);
    if (text.length <= MAX_CODE_CHARS && !found.fields.has(name)) found.fields.set(name, text);
    if (STATUS_FIELDS.test(name) && /^[45]\d\d$/.test(text)) found.status = Number(text);
    if (CODE_FIELDS.test(name) && isCode) found.codes.push(text);
    if (MESSAGE_FIELDS.test(name)) noteText(text, depth);
    // xAI's `code` is a sentence, though a vaguer one than its message.
    else if (CODE_FIELDS.test(name) && !isCode) noteWords(text, -1);
  }

  /** A gateway may quote its upstream's JSON, alone or inside a sentence. */
  function noteText(text: string, depth: number): void {
    if (/^\s*<(!doctype|html|head|body|title|h1|\?xml|!--)/i.test(head(text, 200))) {
      noteWords(titleOf(text), depth);
      return;
    }
    const [start, end] = [text.indexOf('{'), text.lastIndexOf('}') + 1];
    const whole = parse(text);
    const quoted = whole === undefined && start >= 0 ? parse(text.slice(start, end)) : undefined;
    if (typeof whole === 'string' || (typeof whole === 'object' && whole !== null)) {
      visit(whole, '', depth + 1);
      return;
    }
    const before = found.words;
    visit(quoted, '', depth + 1);
    noteWords(found.words === before ? text : text.slice(0, start) + text.slice(end), depth);
  }

  function noteWords(text: string, depth: number): void {
    const line = withoutEchoes(head(text, MAX_WORD_CHARS)).replace(/\s+/g, ' ').trim();
    if (!line) return;
    found.words = head(found.words ? `${found.words}\n${line}` : line, MAX_WORD_CHARS);
    if (depth > messageDepth || !found.message) [found.message, messageDepth] = [line, depth];
  }

  noteText(body, 0);
  // JSON in which no field has a name that we know is better shown as it is than not at all.
  if (!found.message && found.codes.length === 0 && /[a-z]/i.test(head(body, 200))) noteWords(head(body, 300), 0);
  found.status ??= statusIn(found.words);
  return found;
}

function parse(text: string): unknown {
  return text.length > MAX_PARSED_CHARS ? undefined : tryParseJson(text);
}

/** Python servers print their validation errors, with the offending input, rather than send them as JSON. */
function withoutEchoes(text: string): string {
  return text.replace(/, 'input': (?:'(?:[^'\\]|\\.)*(?:'|$)|"(?:[^"\\]|\\.)*(?:"|$))/g, '');
}

function titleOf(html: string): string {
  const start = head(html, 50_000);
  const title = ['title', 'h1', 'message']
    .map((tag) => new RegExp(`<${tag}\\b[^<>]{0,200}>\\s{0,200}([^<\\s][^<]{0,300})`, 'i').exec(start)?.[1])
    .find(Boolean);
  return title?.replace(/&amp;/g, '&') ?? 'An HTML page came instead of a reply.';
}

function statusIn(words: string): number | undefined {
  const status = /(?:^|\b(?:error|status|code|http)\W{1,3})([45]\d\d)(?![\d.,]\d| ?tokens|\w)/i.exec(words)?.[1];
  return status ? Number(status) : undefined;
}

// How long a provider asks us to wait, in any of the ways that they say it.

type Headers = Readonly<Record<string, string | undefined>>;

const UNITS: readonly [name: RegExp, ms: number][] = [
  [/^(ms|milli)/i, 1],
  [/^s/i, 1_000],
  [/^m/i, 60_000],
  [/^h/i, 3_600_000],
  [/^d/i, 86_400_000],
];
const PART =
  /(\d{1,12}(?:\.\d{1,12})?) ?(milliseconds?|ms|seconds?|secs?|s|minutes?|mins?|m|hours?|hrs?|h|days?|d)(?![a-z])/gi;
const SPAN = `(?:${PART.source}(?:,? and |, | )?){1,5}`;
const WHOLE_SPAN = new RegExp(`^${SPAN}$`, 'i');
const SPAN_IN_WORDS = new RegExp(
  `(?:(?:again|retry|resets?|available)[ -](?:in|after)|wait(?: for)?):? (?:about |approximately |~)?(${SPAN})`,
  'i',
);
const MOMENT_IN_WORDS =
  /(?:again|retry|resets?|access) (?:at|on|after):? (\d{4}-\d\d-\d\d)(?:T| at | )([\d:.]{5,18}) ?(Z|UTC|GMT|[+-]\d\d:\d\d)/i;

/** Undefined where no delay is stated, or only one that is past or can't be read. */
export function statedDelayMs(headers: Headers, { fields, words }: ErrorBody, nowMs: number): number | undefined {
  const [, day, time, zone] = MOMENT_IN_WORDS.exec(words) ?? [];
  return (
    parseDurationMs(headers['retry-after-ms'] ?? headers['x-ms-retry-after-ms'], 1) ??
    parseDurationMs(headers['retry-after'], 1_000) ??
    until(headers['retry-after'], nowMs) ??
    parseDurationMs(fields.get('retryafterms'), 1) ??
    parseDurationMs(
      firstOf(fields, 'retrydelay', 'retryafter', 'retryafterseconds', 'resetsinseconds', 'resetseconds'),
      1_000,
    ) ??
    parseDurationMs(SPAN_IN_WORDS.exec(words)?.[1], 1_000) ??
    until(firstOf(fields, 'resetsat', 'resetat', 'xratelimitreset'), nowMs) ??
    until(day && `${day}T${time}${zone?.replace(/UTC|GMT/i, 'Z')}`, nowMs)
  );
}

/**
 * The time until every exhausted rate limit resets. Most replies carry these headers, so use it only for a rate limit
 * error.
 */
export function resetDelayMs(headers: Headers, nowMs: number): number | undefined {
  const delays = Object.entries(headers).flatMap(([name, value]) => {
    if (!/rate-?limit.*reset/.test(name)) return [];
    const remaining = headers[name.replace('reset', 'remaining')];
    if (Number(remaining ?? 0) > 0) return [];
    return (Number(value) > 1e9 ? undefined : parseDurationMs(value, 1_000)) ?? until(value, nowMs) ?? [];
  });
  return delays.length > 0 ? Math.max(...delays) : undefined;
}

function firstOf(fields: ReadonlyMap<string, string>, ...names: string[]): string | undefined {
  return names.map((name) => fields.get(name)).find(Boolean);
}

/** `1m2.5s`, `3 minutes`, or a bare number of `unitMs`. */
function parseDurationMs(value: string | undefined, unitMs: number): number | undefined {
  const text = value?.trim() ?? '';
  if (/^\d{1,15}(\.\d+)?$/.test(text)) return Math.ceil(Number(text) * unitMs);
  if (!WHOLE_SPAN.test(text)) return undefined;
  let ms = 0;
  for (const [, amount, unit = ''] of text.matchAll(PART)) {
    ms += Number(amount) * (UNITS.find(([name]) => name.test(unit))?.[1] ?? 0);
  }
  return Math.round(ms);
}

function until(value: string | undefined, nowMs: number): number | undefined {
  const ms = parseTimestamp(value?.trim() ?? '') - nowMs;
  return ms > 0 ? Math.ceil(ms) : undefined;
}

/** NaN unless it names its zone or is an HTTP date: `Date.parse` would take almost anything, and in local time. */
function parseTimestamp(text: string): number {
  if (/^\d{10}(\.\d+)?$/.test(text)) return Number(text) * 1_000;
  if (/^\d{13}$/.test(text)) return Number(text);
  if (/\d:\d\d(\.\d+)? ?(Z|GMT|UTC|[+-]\d\d:?\d\d)$/.test(text)) return Date.parse(text);
  return /^\w{3} \w{3} [ \d]\d [\d:]{8} \d{4}$/.test(text) ? Date.parse(`${text} GMT`) : Number.NaN;
}

// The token limit that an overflow error states. Most also state the request's size, which must not be mistaken for it.

const FIELDS = ['nctx', 'maxcontextlength', 'maxmodellen', 'contextlength', 'contextwindow', 'maxinputtokens'];
const AMOUNT = /(?<![\d,.]|\bby )(\d{1,3}(?:,\d{3}){1,2}|\d{3,9})(?!\d|,\d| ?(?:bytes|char))/;

/** `#` stands for the limit. The surest come first. */
const WORDINGS: readonly RegExp[] = [
  /\bmax(?:imum)? (?:context|prompt|input) (?:length|size|window)(?: is| of)?\W{1,3}#/,
  /\d (?:tokens )?> #/,
  /\bn_ctx\W{1,4}#/,
  /# (?:tokens? )?max(?:imum)?\b/,
  /(?:<=|should be \[\d+, ?) ?#/,
  /\b(?:max(?:imum)?(?!\w*_tokens)|model's|available|allowed|loaded with)(?:[ _][a-z']+){0,6}\W{1,3}#/,
  // MiniMax ends with "limit (2013)", which is its code for the error.
  /\blimit(?: is| of)?(?! \(2013\))\W{1,3}#/,
  /\bcontext (?:length|window|size)(?: is| of)?(?: only)?\W{1,3}#/,
].map(({ source }) => new RegExp(source.replace('#', AMOUNT.source), 'i'));

export function statedTokenLimit({ fields, words }: ErrorBody): number | undefined {
  // A limit on the length of one string is in characters.
  if (/string too long/i.test(words)) return undefined;
  const stated = [...FIELDS.map((name) => fields.get(name)), ...WORDINGS.map((wording) => wording.exec(words)?.[1])];
  return stated.map((text) => Number(text?.replaceAll(',', ''))).find((limit) => Number.isInteger(limit) && limit > 0);
}
