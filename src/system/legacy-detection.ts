// Tells which legacy encoding some bytes are in. chardet needs a sentence or two, and source files often have only a
// few words outside ASCII, so those are judged by their letters. A doubtful answer is marked as a guess.

import { createRequire } from 'node:module';

const chardet = (): typeof import('chardet') => createRequire(import.meta.url)('chardet');

/** The encoding that is assumed unless another is detected. Any bytes survive a round trip through it. */
export const WESTERN = 'Windows-1252';

export interface Detected {
  name: string;
  isGuess?: true;
  twin?: string;
}

/** The text in that encoding. Undefined unless the bytes are valid in it, and survive a round trip. */
type Decode = (bytes: Buffer, name: string) => string | undefined;

const SAMPLED_BYTES = 64_000;

/** Pairs that agree on most letters, so that many files could be in either. */
const TWINS = [
  ['GB18030', 'GBK'],
  ['KOI8-R', 'KOI8-U'],
  ['windows-1250', 'ISO-8859-2'],
  ['windows-1253', 'ISO-8859-7'],
  ['windows-1254', 'ISO-8859-9'],
  ['windows-1255', 'ISO-8859-8'],
  ['windows-1257', 'ISO-8859-13'],
];
const twinOf = (name: string): string | undefined =>
  TWINS.find((pair) => pair.includes(name))?.find((each) => each !== name);

export function detectLegacy(bytes: Buffer, decode: Decode): Detected {
  const declared = declaredIn(bytes);
  if (declared && decode(bytes, declared) !== undefined) return { name: declared };
  const found = byContent(bytes, decode);
  const twin = twinOf(found.name);
  return twin && decode(bytes, twin) === decode(bytes, found.name) ? { ...found, twin } : found;
}

function byContent(bytes: Buffer, decode: Decode): Detected {
  const fits = (name: string | undefined): name is string => name !== undefined && decode(bytes, name) !== undefined;
  const words = sampledWords(bytes);
  const sample = Buffer.from(words.join(' '), 'latin1');
  const latin = latinEncodingOf(sample, decode);
  if (latin && fits(latin.name)) return latin;

  const best = byStatistics(words, decode);
  const doubleByte = doubleByteEncodingOf(bytes);
  const alphabet = byLetterFrequency(sample, decode);
  if (best?.isSure && (doubleByte ?? best.name) === best.name && fits(best.name)) return { name: best.name };
  if (best?.isLikely && doubleByte === best.name && fits(doubleByte)) return { name: doubleByte };
  if (alphabet?.isSure && !doubleByte && fits(alphabet.name)) return { name: alphabet.name };
  const isLatin = ACCENT_IN_WORD.test(decode(sample, WESTERN) ?? '');
  if (isLatin && best?.name === WESTERN && !UNLIKE_WESTERN.test(decode(sample, WESTERN) ?? ''))
    return { name: WESTERN };
  const guess = isLatin ? undefined : [doubleByte, alphabet?.name, best?.name].find(fits);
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
  [['windows-1257'], ['ąčęėįšųūž', 'āčēģīķļņšūž', 'äöõüšž']],
];
/** Not letters. Within a word, `³` and `¿` are more likely the Polish `ł` and `ż`. */
const SYMBOLS =
  /[\0-\x7f\x81\x90\xa0ªº©®™°²µ·×÷½€¢§«»‘’‚“”„–—…•´]|(?<![A-Za-zÀ-ÿ])[¡¿£¥¼±]|(?<=\b(?:\d*[cdk]?m|[a-z\d]))³(?![a-z])/g;
/** Spellings that are rare in Western languages, and common where those bytes are other letters. */
const UNLIKE_WESTERN = new RegExp(
  [
    'õ(?!e)', // Hungarian ő
    'œ(?![uie])', // Polish ś
    '(?<![a-zà-ÿ])è[a-zí](?!e\\b)|è[aiouí]', // Czech and Croatian č
    '[ªº][a-z]|[a-z]{3}º|[ðþ]', // Romanian ş and ţ, Baltic š and ž, Turkish ğ and ş
    'ç[b-df-np-tv-z]|[a-z]{2}[âîû](?![a-zà-ÿ])|ï[aou]', // Latvian ē, ā, ī, ū and ļ
    '[a-z]{3}[^tljrv\\W]à|[a-z]{4}[^cu\\W]ê(?![a-z])|[a-z]{4}[^j\\W]ø(?![a-z])', // Endings in ą, ę and ų
  ].join('|'),
  'i',
);
/** It shares most of its bytes with Baltic and Turkish letters, and can't be told from those for sure. */
const ICELANDIC = /^(?=.*[ðþ])(?=.*[éíóúý])(?=.*[áéíóúæ])[\0-\x7fáéíóúýæöðþ]*$/is;
/** French or Portuguese with these would have other accents too. By themselves they may be Latvian or Romanian. */
const ONLY_CIRCUMFLEXES = /^(?=.*[âîû])[\0-\x7fâîûçïíòì]*$/is;
const LONE_ACCENT = /(?:^|[ "'“])[éäöüßåø](?:[\0-?”]|$)/;
/** One accented letter, or two small ones, among ASCII letters. Other scripts come in pairs or runs of bytes. */
const ACCENT_IN_WORD =
  /[a-z][ß-öø-ÿšžœ]{1,2}(?![^\0-\x7f])|(?<![^\0-\x7f])(?:[ß-öø-ÿšžœ]{1,2}[a-z]|[À-ÖØ-Þ][A-Za-z]{2})|[A-Z]{2}[À-ÖØ-Þ](?![^\0-\x7f])/;
/** A sign that can't be half of a double-byte character, or one in its usual place. */
const SIGN_IN_TEXT = /(?<![^\0-\x7f])(?:[\xa0©®™°±²³·×½€£§«»’”–—…•](?:[\0-?]|$)|°[CF]\b|µ[a-z]\b)|[a-z]’[a-z]/;
const FOREIGN_WORD = /(?<![A-Za-z\xc0-\xff])[\xc0-\xd6\xd8-\xf6\xf8-\xff]{3,}(?![A-Za-z\xc0-\xff])/;

/** A word or two may spell some language by chance. */
const MIN_LATIN_SAMPLE = 20;

function latinEncodingOf(sample: Buffer, decode: Decode): Detected | undefined {
  const western = decode(sample, WESTERN) ?? '';
  if (FOREIGN_WORD.test(western)) return undefined;
  if (SIGN_IN_TEXT.test(western) && !western.replace(SYMBOLS, '')) return { name: WESTERN };
  if (ICELANDIC.test(western)) return { name: WESTERN, isGuess: true };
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
  const isDoubtful =
    name === WESTERN ? ONLY_CIRCUMFLEXES.test(western) : rival !== undefined || sample.length < MIN_LATIN_SAMPLE;
  return isDoubtful ? { name, isGuess: true } : { name };
}

/** Such as a list of names from several countries. */
const isWesternMixture = (text: string): boolean =>
  /^[À-ÖØ-öø-ÿŠšŽžŒœ]*$/.test(text.replace(SYMBOLS, '')) &&
  !/[À-ÿ]{3}|[À-Þ]{2}/.test(text) &&
  !UNLIKE_WESTERN.test(text);

// Other scripts.

const NON_LATIN_WORD = /([\x80-\xff])(?!\1{3})[\x80-\xff]{3}/;
/** With less text or less confidence (out of 100), chardet takes Western text for Cyrillic, Arabic or Chinese. */
const MIN_SAMPLE_BYTES = 24;
const MIN_CONFIDENCE = 25;
const SURE_CONFIDENCE = 80;
const LATIN_ENCODING = /^(?:ISO-8859-[129]|windows-125[02478])$/;

function byStatistics(
  words: string[],
  decode: Decode,
): { name: string; isLikely?: boolean; isSure?: boolean } | undefined {
  const sample = Buffer.from(words.filter((word) => NON_LATIN_WORD.test(word)).join(' '), 'latin1');
  if (sample.length < MIN_SAMPLE_BYTES) return undefined;
  const best = chardet()
    .analyse(sample)
    .find(({ name, confidence }) => confidence > 0 && !name.startsWith('UTF') && decode(sample, name) !== undefined);
  if (!best || LATIN_ENCODING.test(best.name)) return { name: WESTERN };
  const isDoubleByte = DOUBLE_BYTE.some(([name]) => name === best.name);
  const isSure = isDoubleByte && best.confidence >= SURE_CONFIDENCE;
  return { name: best.name, isLikely: best.confidence >= MIN_CONFIDENCE, isSure };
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

/** The commonest letters of each alphabet, in order. A wrong encoding turns them into rare ones, or into capitals. */
const COMMON_LETTERS: [encodings: string[], letters: string][] = [
  [['windows-1251', 'KOI8-R', 'KOI8-U', 'IBM866', 'ISO-8859-5'], 'оеаинтсрвлкмдпуяіыьзгбчйхжюцшфї'],
  [['windows-1253', 'ISO-8859-7'], 'αοτειρνσκηπμυλςίόάέγωήδύχθφώ'],
  [['windows-1255'], 'יוהלמארתבשנםעדקכחפןסצגטז'],
  [['windows-1256'], 'اليمونرتبةعدسفهكقأحجىشطصخز'],
  [['windows-874'], 'านร่กอเง้มัวยลดทีิตสะบปหคแจพขใุไ'],
];
/** Single-byte encodings accept almost any bytes, so to be sure takes this many letters, mostly common, and a lead. */
const MIN_LETTERS = 40;
const SURE_SCORE = 0.55;
const MIN_LEAD = 1.15;
const MIN_SCORE = 0.25;

function byLetterFrequency(sample: Buffer, decode: Decode): { name: string; isSure: boolean } | undefined {
  if (!/[\x80-\xff]{3}/.test(sample.toString('latin1'))) return undefined;
  const readings = COMMON_LETTERS.flatMap(([names, common]) =>
    names.map((name) => {
      const letters = [...(decode(sample, name)?.replace(/[\0-\x7f]/g, '') ?? '')];
      const rankOf = (letter: string): number => (common.includes(letter) ? 1 - common.indexOf(letter) / 40 : 0);
      const total = letters.reduce((sum, letter) => sum + (rankOf(letter) || rankOf(letter.toLowerCase()) / 2), 0);
      return { name, length: letters.length, score: total / (letters.length || 1) };
    }),
  );
  const [best, ...others] = readings.sort((a, b) => b.score - a.score);
  if (!best || best.score < MIN_SCORE) return undefined;
  const rivals = others.filter(({ name, score }) => score * MIN_LEAD > best.score && name !== twinOf(best.name));
  return { name: best.name, isSure: best.length >= MIN_LETTERS && best.score >= SURE_SCORE && !rivals.length };
}
