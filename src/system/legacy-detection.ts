// Tells which legacy encoding some bytes are in. chardet needs a sentence or two, and source files often have only a
// few words outside ASCII, so those are judged by their letters. A doubtful answer is marked as a guess.

import { createRequire } from 'node:module';

const chardet = (): typeof import('chardet') => createRequire(import.meta.url)('chardet');

/** The encoding that is assumed unless another is detected. Any bytes survive a round trip through it. */
export const WESTERN = 'Windows-1252';

export interface Detected {
  name: string;
  isGuess?: true;
}

/** The text in that encoding. Undefined unless the bytes are valid in it, and survive a round trip. */
type Decode = (bytes: Buffer, name: string) => string | undefined;

const SAMPLED_BYTES = 64_000;

export function detectLegacy(bytes: Buffer, decode: Decode): Detected {
  const fits = (name: string | undefined): name is string => name !== undefined && decode(bytes, name) !== undefined;
  const declared = declaredIn(bytes);
  if (fits(declared)) return { name: declared };

  const words = sampledWords(bytes);
  const sample = Buffer.from(words.join(' '), 'latin1');
  const latin = latinEncodingOf(sample, decode);
  if (latin && fits(latin.name)) return latin;

  const best = byStatistics(words, decode);
  const doubleByte = doubleByteEncodingOf(bytes);
  if (best?.isSure && (doubleByte ?? best.name) === best.name && fits(best.name)) return { name: best.name };
  if (best?.isLikely && doubleByte === best.name && fits(doubleByte)) return { name: doubleByte };
  const isLatin = ACCENT_IN_WORD.test(decode(sample, WESTERN) ?? '');
  if (isLatin && best?.name === WESTERN) return { name: WESTERN };
  const guess = isLatin
    ? undefined
    : [doubleByte, best?.isLikely ? best.name : undefined, alphabetOf(sample), best?.name].find(fits);
  return { name: guess ?? WESTERN, isGuess: true };
}

/** The words that have bytes outside ASCII, as Latin-1. The English of the code around them would outvote them. */
function sampledWords(bytes: Buffer): string[] {
  const first = bytes.findIndex((byte) => byte >= 0x80);
  const from = Math.max(0, first - 20);
  const words = bytes.toString('latin1', from, from + SAMPLED_BYTES).split(/[ \t\r\n]+/);
  // The last word may end inside a character.
  if (from + SAMPLED_BYTES < bytes.length && words.length > 1) words.pop();
  return [...new Set(words.filter((word) => /[\x80-\xff]/.test(word)))];
}

/** As Python, Ruby, XML, HTML and CSS files do it. */
const DECLARATION = /(?:^(?:.*\n)?#.*coding[:=]|<\?xml[^>]*encoding=|<meta[^>]*charset=|^@charset)\s*["']?([\w-]+)/i;

function declaredIn(bytes: Buffer): string | undefined {
  const label = DECLARATION.exec(bytes.toString('latin1', 0, 1024))?.[1];
  try {
    const name = label && new TextDecoder(label.replace(/^cp932$/i, 'sjis').replace(/^cp936$/i, 'gbk')).encoding;
    // Templates declare Latin-1 or UTF-8 whatever the editor then saves, so those prove nothing.
    return name && !/^utf|1252/.test(name) ? name : undefined;
  } catch {
    return undefined;
  }
}

// The Latin script. Its encodings put different letters on the same bytes, so the one that spells a language wins.

const ALPHABETS: [encodings: string[], languages: string[]][] = [
  [[WESTERN], ['àâæçéèêëîïôœùûüÿ', 'äöüßéè', 'áéíñóúü', 'áàâãçéêíóôõú', 'àçèéíïòóú', 'àèéìòù', 'åäæøöéü']],
  [
    ['windows-1250', 'ISO-8859-2'],
    ['ąćęłńóśźż', 'áäčďéěíĺľňóôŕřšťúůýž', 'áéíóöőúüű', 'ăâîşţ', 'čćđšž'],
  ],
  [['windows-1254'], ['âçğıİöşüû']],
  [['windows-1257'], ['ąčęėįšųūž', 'āčēģīķļņšūž']],
];
/** Not letters. Within a word, `³` and `¿` are more likely the Polish `ł` and `ż`. */
const SYMBOLS =
  /[\0-\x7f\x81\x90\xa0ªº©®™°²µ·×÷½€¢§«»‘’‚“”„–—…•´]|(?<![A-Za-zÀ-ÿ])[¡¿£¥¼±]|(?<=\b(?:\d*[cdk]?m|[a-z\d]))³(?![a-z])/g;
/** No Western language spells so. These are the Hungarian `ő`, the Czech `č` and the Polish `ś`. */
const UNLIKE_WESTERN = /õ(?!e)|(?<![a-zà-ÿ])è[a-zí](?!e\b)|œ(?![uie])/i;
const LONE_ACCENT = /(?:^|[ "'“])[éäöüßåø](?:[\0-?”]|$)/;
/** One accented letter, or two small ones, among ASCII letters. Other scripts come in pairs or runs of bytes. */
const ACCENT_IN_WORD =
  /[a-z][ß-öø-ÿšžœ]{1,2}(?![^\0-\x7f])|(?<![^\0-\x7f])(?:[ß-öø-ÿšžœ]{1,2}[a-z]|[À-ÖØ-Þ][A-Za-z]{2})|[A-Z]{2}[À-ÖØ-Þ](?![^\0-\x7f])/;
/** A sign that can't be half of a double-byte character, or one in its usual place. */
const SIGN_IN_TEXT = /(?<![^\0-\x7f])(?:[\xa0©®™°±²³·×½€£§«»’”–—…•](?:[\0-?]|$)|°[CF]\b|µ[a-z]\b)|[a-z]’[a-z]/;
const FOREIGN_WORD = /(?<![A-Za-z\xc0-\xff])[\xc0-\xd6\xd8-\xf6\xf8-\xff]{3,}(?![A-Za-z\xc0-\xff])/;

function latinEncodingOf(sample: Buffer, decode: Decode): Detected | undefined {
  const western = decode(sample, WESTERN) ?? '';
  if (FOREIGN_WORD.test(western)) return undefined;
  if (SIGN_IN_TEXT.test(western) && !western.replace(SYMBOLS, '')) return { name: WESTERN };
  const spells = (name: string, alphabet: string): boolean => {
    if (name === WESTERN && UNLIKE_WESTERN.test(western)) return false;
    const letters = decode(sample, name)?.replace(SYMBOLS, '');
    return (
      letters !== undefined && [...letters].every((letter) => (alphabet + alphabet.toUpperCase()).includes(letter))
    );
  };
  const [name, rival] = ALPHABETS.flatMap(([names, languages]) =>
    names.filter((each) => languages.some((alphabet) => spells(each, alphabet))),
  );
  if (!ACCENT_IN_WORD.test(western) && !LONE_ACCENT.test(western)) {
    return name && name !== WESTERN && /[a-z][^\0-\x7f]/.test(western) ? { name, isGuess: true } : undefined;
  }
  if (!name) return isWesternMixture(western) ? { name: WESTERN } : undefined;
  return rival !== undefined && name !== WESTERN ? { name, isGuess: true } : { name };
}

/** Such as a list of names from several countries. */
const isWesternMixture = (text: string): boolean =>
  /^[À-ÖØ-öø-ÿŠšŽžŒœ]*$/.test(text.replace(SYMBOLS, '')) && !/[À-ÿ]{3}|[À-Þ]{2}/.test(text);

// Other scripts.

const NON_LATIN_WORD = /([\x80-\xff])(?!\1{3})[\x80-\xff]{3}/;
/** With less text or less confidence (out of 100), chardet takes Western text for Cyrillic, Arabic or Chinese. */
const MIN_SAMPLE_BYTES = 24;
const MIN_CONFIDENCE = 25;
const SURE_CONFIDENCE = 80;
const LATIN_ENCODING = /^(?:ISO-8859-[129]|windows-125[02478])$/;

/** Single-byte encodings accept almost any bytes, so one of them needs more text, and a clear lead. */
const MIN_SINGLE_BYTE_SAMPLE = 60;
const MIN_LEAD = 1.5;

function byStatistics(
  words: string[],
  decode: Decode,
): { name: string; isLikely?: boolean; isSure?: boolean } | undefined {
  const sample = Buffer.from(words.filter((word) => NON_LATIN_WORD.test(word)).join(' '), 'latin1');
  if (sample.length < MIN_SAMPLE_BYTES) return undefined;
  const [best, second] = chardet()
    .analyse(sample)
    .filter(({ name, confidence }) => confidence > 0 && !name.startsWith('UTF') && decode(sample, name) !== undefined);
  if (!best || LATIN_ENCODING.test(best.name)) return { name: WESTERN };
  const isLikely = best.confidence >= MIN_CONFIDENCE;
  const isDoubleByte = DOUBLE_BYTE.some(([name]) => name === best.name);
  const isClear = sample.length >= MIN_SINGLE_BYTE_SAMPLE && best.confidence >= MIN_LEAD * (second?.confidence ?? 0);
  return { name: best.name, isLikely, isSure: isDoubleByte ? best.confidence >= SURE_CONFIDENCE : isLikely && isClear };
}

/** Each encoding's everyday characters and punctuation, and what a text must have to be told from those below it. */
const DOUBLE_BYTE: [name: string, everyday: RegExp, telltale?: RegExp][] = [
  ['Shift_JIS', /[\x81-\x83\x88-\x98][\x40-\x7e\x80-\xfc]/g, /[\x81-\x90\x95-\x98].|[\x91-\x94][\x80-\xfc]/],
  ['EUC-KR', /[\xa1\xb0-\xc8][\xa1-\xfe]/g, /(?:[\xb0-\xc8][\xa1-\xfe][^\x80-\xff]*){4}/],
  ['EUC-JP', /[\xa1\xa4\xa5\xb0-\xcf][\xa1-\xfe]/g, /(?<![\x80-\xff])(?:[\xa1-\xfe]{2})*?[\xa4\xa5][\xa1-\xf6]/],
  ['GB18030', /[\xa1-\xa3\xb0-\xd7][\xa1-\xfe]/g],
  ['Big5', /[\xa1\xa4-\xc6][\x40-\x7e\xa1-\xfe]/g, /(?:[\xa4-\xc6][\x40-\x7e\xa1-\xfe]){2}/],
];

/** The encoding in which all that isn't ASCII would be everyday Chinese, Japanese or Korean. */
export function doubleByteEncodingOf(bytes: Buffer): string | undefined {
  const text = sampledWords(bytes).join(' ');
  return DOUBLE_BYTE.find(
    ([, everyday, telltale]) => !/[\x80-\xff]/.test(text.replace(everyday, '')) && (telltale?.test(text) ?? true),
  )?.[0];
}

/** Short words wholly of high bytes are most often Cyrillic. */
function alphabetOf(sample: Buffer): string | undefined {
  return /[\xc0-\xff][\xe0-\xff]{2}/.test(sample.toString('latin1')) ? 'windows-1251' : undefined;
}
