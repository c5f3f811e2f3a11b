// The search index over the memory files (BM25, by SQLite's FTS5), and how text becomes search terms. The index is a
// cache: it holds words but no text, and can be deleted.

import { mkdirSync, statSync } from 'node:fs';
import { dirname } from 'node:path';
import type { Redactor } from '../../core/redaction.ts';
import { openSqlite } from '../../system/sqlite.ts';
import { foldText, normalizePhrase, SPACED_WORD, UNSPACED } from '../words.ts';
import { type MemoryFile, type MemoryFolder, readMemory, skipped } from './files.ts';

const SCHEMA = `
  PRAGMA journal_mode = WAL;
  PRAGMA synchronous = NORMAL;
  CREATE TABLE IF NOT EXISTS files (
    id INTEGER PRIMARY KEY, path TEXT NOT NULL UNIQUE, folder TEXT NOT NULL, stamp TEXT NOT NULL,
    type TEXT,  -- null for a broken file
    phrase TEXT -- what names an instruction
  );
  CREATE INDEX IF NOT EXISTS instructions ON files (folder, phrase) WHERE phrase IS NOT NULL;
  CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5 (
    labels, body, content = '', contentless_delete = 1, tokenize = "porter ascii tokenchars '+#'"
  );`;

const IN_FOLDERS = 'folder IN (arg(0), arg(1))';
const MOST_TERMS = 100;
const QUERY_CHARS = 20_000;

interface SearchOptions {
  limit: number;
  withInstructions: boolean;
}

interface Hit extends MemoryFile {
  score: number;
}

export interface SearchIndex {
  /** Brings the index in line with `files`, which are all those of its folders. Reads only those that changed. */
  update(files: readonly MemoryFile[]): Promise<void>;
  /** Best first. */
  search(query: string, options: SearchOptions): Hit[];
  /** The instructions whose whole name is in `message`, longest name first. */
  namedIn(message: string): MemoryFile[];
  close(): void;
}

interface Options {
  folders: readonly MemoryFolder[];
  redactor: Redactor;
  warn(message: string): void;
}

type Row = Record<'path' | 'folder' | 'stamp', string> & Partial<Record<'type' | 'phrase' | 'labels' | 'body', string>>;

/** Without a `path`, it lives in this process alone. */
export function openIndex(path: string | undefined, { folders, redactor, warn }: Options): SearchIndex {
  if (path) mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  const database = openSqlite(path ?? ':memory:', { readOnly: false });
  try {
    database.run(SCHEMA);
  } catch (error) {
    database.close();
    throw error;
  }
  const scope = [folders[0]?.path ?? '', folders[1]?.path ?? ''];
  const fileAt = (at: string): MemoryFile[] =>
    folders.filter((folder) => folder.path === dirname(at)).map((folder) => ({ folder, path: at }));
  const wordsOf = (text: string): string => termsOf(redactor.redact(text)).join(' ');

  async function rowOf(file: MemoryFile, stamp: string): Promise<Row> {
    const place = { path: file.path, folder: file.folder.path };
    try {
      const { name, type, labels, text } = await readMemory(file);
      // A name such as "hi" or "do it" is in too many messages to count as naming anything.
      const phrase = type === 'instruction' && wordsOf(name) ? normalizePhrase(name) : undefined;
      return { ...place, stamp, type, phrase, labels: wordsOf(`${name} ${labels}`), body: wordsOf(text) };
    } catch (error) {
      warn(skipped(error));
      // Without a stamp the file is read again next time, and the warning is repeated.
      return { ...place, stamp: '' };
    }
  }

  /** All rows go in one statement, as FTS5 writes a new segment for each. */
  function replace(gone: readonly string[], rows: readonly Row[]): void {
    database.run(
      `DELETE FROM words WHERE rowid IN (SELECT id FROM files WHERE path IN (SELECT value FROM json_each(arg(0))));
       DELETE FROM files WHERE path IN (SELECT value FROM json_each(arg(0)));
       INSERT INTO files (path, folder, stamp, type, phrase)
         SELECT value ->> 'path', value ->> 'folder', value ->> 'stamp', value ->> 'type', value ->> 'phrase'
         FROM json_each(arg(1));
       INSERT INTO words (rowid, labels, body)
         SELECT files.id, value ->> 'labels', value ->> 'body'
         FROM json_each(arg(1)) CROSS JOIN files ON files.path = value ->> 'path'`,
      JSON.stringify([...gone, ...rows.map((row) => row.path)]),
      JSON.stringify(rows),
    );
  }

  function rank(terms: readonly string[], { limit, withInstructions }: SearchOptions): Hit[] {
    const rows = database.run<[string, number]>(
      `SELECT emit(path, score) FROM (
         SELECT path, -bm25(words, 3, 1) AS score FROM words CROSS JOIN files ON id = words.rowid
         WHERE words MATCH arg(2) AND ${IN_FOLDERS} AND (arg(3) OR type != 'instruction')
         ORDER BY score DESC, id DESC LIMIT arg(4))`,
      ...[...scope, terms.join(' OR '), Number(withInstructions), limit],
    );
    return rows.flatMap(([at, score]) => fileAt(at).map((file) => ({ ...file, score })));
  }

  /** The terms that are in fewer than half of all entries. BM25 gives the others no weight. */
  function rareTerms(terms: readonly string[]): string[] {
    const rows = database.run<[string]>(
      `SELECT emit(value) FROM json_each(arg(0))
       WHERE (SELECT count(*) FROM words WHERE words MATCH value) * 2 < (SELECT count(*) FROM files)`,
      JSON.stringify(terms),
    );
    return rows.flat();
  }

  return {
    async update(files) {
      const known = new Map(
        database.run<[string, string]>(`SELECT emit(path, stamp) FROM files WHERE ${IN_FOLDERS}`, ...scope),
      );
      const changed: Row[] = [];
      for (const file of files) {
        const stamp = stampOf(file.path);
        const row = known.get(file.path) === stamp ? undefined : await rowOf(file, stamp);
        if (row && row.stamp !== known.get(file.path)) changed.push(row);
        known.delete(file.path);
      }
      if (changed.length + known.size > 0) database.transaction(() => replace([...known.keys()], changed));
    },
    search(query, options) {
      const words = [...new Set(termsOf(query.slice(0, QUERY_CHARS)))].slice(0, MOST_TERMS);
      const terms = words.map((word) => `"${word}"`);
      if (terms.length === 0) return [];
      // Scoring is most of the cost, so the entries that match by a weightless term alone are scored only if needed.
      const few = rareTerms(terms);
      const hits = few.length > 0 && few.length < terms.length ? rank(few, options) : [];
      return hits.length === options.limit ? hits : rank(terms, options);
    },
    namedIn(message) {
      const rows = database.run<[string, number]>(
        `SELECT emit(path, length(phrase)) FROM files
         WHERE ${IN_FOLDERS} AND phrase IS NOT NULL AND instr(arg(2), phrase)`,
        ...[...scope, normalizePhrase(message.slice(0, QUERY_CHARS))],
      );
      return rows.sort((a, b) => b[1] - a[1]).flatMap(([at]) => fileAt(at));
    },
    close: () => database.close(),
  };
}

/** Changes with any edit, even one that keeps the size and sets the time back. */
function stampOf(path: string): string {
  try {
    const { ino, size, mtimeMs, ctimeMs } = statSync(path);
    return `${ino}:${size}:${mtimeMs}:${ctimeMs}`;
  } catch {
    return 'unreadable';
  }
}

// From text to what is searched for. SQLite then stems the English words.

/** Text without spaces is matched in pieces of limited length, as the segmenter slows down on long text. */
const PIECE = new RegExp(`([${UNSPACED}]{1,400})|${SPACED_WORD}`, 'gu');
/** Japanese particles and endings. */
const GRAMMAR = /^\p{sc=Hiragana}{1,2}$/u;
const PAIRED = /^[\p{sc=Han}\p{sc=Katakana}ー\p{sc=Hangul}]/u;

let segmenter: Intl.Segmenter | undefined;

function termsOf(text: string): string[] {
  return [...foldText(text).matchAll(PIECE)].flatMap(([piece, run]) =>
    STOP_WORDS.has(piece) ? [] : run ? termsOfRun(run) : piece,
  );
}

/** The segmenter may split a query and a memory differently, so character pairs are indexed as well as words. */
function termsOfRun(run: string): string[] {
  segmenter ??= new Intl.Segmenter('en', { granularity: 'word' });
  const terms: string[] = [];
  let previous = '';
  for (const { segment, isWordLike } of segmenter.segment(run)) {
    const counts = isWordLike && !STOP_WORDS.has(segment) && !GRAMMAR.test(segment);
    if (counts) terms.push(segment);
    if (!counts || !PAIRED.test(segment)) previous = '';
    else {
      for (const char of segment) {
        if (previous && previous + char !== segment) terms.push(previous + char);
        previous = char;
      }
    }
  }
  return terms;
}

// Words that say nothing of a subject: greetings, courtesies and the commonest function words. One list serves all
// languages, so it leaves out those that mean something in another, such as "die", "war", "son" and "os".

const BY_LANGUAGE = {
  english: `a about after again all also am an and any anything are aren as at be because been before being both but by can
    cannot could couldn d did didn do does doesn doing don each else for from get going had has have having he her here him
    his how i if in into is isn it its just know let like ll m may me might mine more most much must my need no nor not
    now of off on once only or other our out over re really s shall she should so some something such t than that the their
    them then there these they this those to too up us ve very want was wasn we well were what when where which while
    who whom why will with won would you your yours
    afternoon ahead alright bye cheers continue cool day evening everyone fine good goodbye great greetings hello hey heya
    hi hiya howdy morning nice night nope ok okay please pls sorry sup sure thank thanks thx today yeah yep yes yo`,
  german: `aber auch auf aus bei bitte danke das dass dem den der des dir du ein eine einen es für geht gut gute guten hallo
    ich ihnen ist ja mein meine mir moin morgen abend nein nicht oder servus sie sind tschüss und von wie wir zu`,
  french: `au aux avec bonjour bonsoir ça ce cette comment coucou dans de du elle en est et il j je l la le les merci mon ne
    non nous oui pas plaît pour qu que qui salut sur tu un une va vous`,
  spanish: `adiós al buenas buenos cómo con del días el estás esta favor gracias hola las lo los mi noches para pero por se
    sí su tal tardes una y`,
  portuguese: `bem boa bom da dia e em não noite o obrigada obrigado oi olá tarde tudo um uma você`,
  italian: `buongiorno buonasera che ciao di grazie per sono stai`,
  russian: `а в вечер вы да дела день для добрый доброе здравствуй здравствуйте и из к как мне мы на не нет но о он она по
    пожалуйста пока привет с спасибо ты у утро что это я`,
  chinese: `了 也 什么 什麼 他 你 你们 你好 再见 吗 嗎 吧 呢 和 哈喽 啊 嗨 在 好 好的 她 它 您 您好 我 我们 我的 你的 怎么 怎么样 如何
    是 有 的 请 請 请问 谢谢 謝謝 这 这个 那 那个 都 就 早上 早上好 早安 晚上 晚上好 晚安 下午 大家 一下 一个 不 要 把`,
  japanese: `ありがとう おはよう ください こんにちは こんばんは ござい さようなら すみません よろしく お願い 私 何 元気`,
  korean: `감사합니다 고마워 고마워요 네 안녕 안녕하세요 안녕하십니까 주세요`,
  thai: `การ ขอบคุณ ของ ครับ ค่ะ คะ ที่ และ สวัสดี เป็น ใน ไม่ ได้ มี`,
  others: `مرحبا شكرا السلام عليكم في من على नमस्ते धन्यवाद है का की के में और שלום תודה merhaba hej hoi cześć`,
};

const STOP_WORDS: ReadonlySet<string> = new Set(foldText(Object.values(BY_LANGUAGE).join(' ')).split(/\s+/));
