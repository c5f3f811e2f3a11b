// *Mixed files* hold both checks and program: a manifest with a test script, a Rust module with its tests. A `Revert`
// returns the current file with only its checks restored, so that a new dependency or a fix stays in place.

import { posix } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { applyEdits, type JSONPath, modify, parse } from 'jsonc-parser';
import { isRecord, tryParseJson } from '../../util/json.ts';
import type { CommandReferences } from './command-references.ts';
import { defaultGoalOf, MAKEFILE, matchesTarget, parseMakefile } from './makefile.ts';
import { filesOfRunners } from './task-runners.ts';

export type Revert = (old: string, now: string, references: CommandReferences) => string;

/** A file cut into pieces. Those with a `key` are checks. */
type Piece = { text: string; key?: string };

/** `holds` says what its checks are: tests, settings of the test `runner`, or settings that affect any `command`. */
interface MixedFile {
  holds: 'tests' | 'runner' | 'command';
  revert: Revert;
}

export function mixedFileAt(path: string): MixedFile | undefined {
  const file = byName(path);
  const list = MEMBER_LISTS.get(posix.basename(path).replace(/\.kts$/, ''));
  if (!file || !list) return file;
  return { ...file, revert: (old, now, references) => withMembers(list, old, file.revert(old, now, references)) };
}

function byName(path: string): MixedFile | undefined {
  const name = posix.basename(path);
  if (name === 'package.json') return { holds: 'command', revert: packageJson };
  if (JSON_TASKS.test(name)) return { holds: 'command', revert: jsonTasks };
  if (MAKEFILE.test(name)) return { holds: 'command', revert: name === 'GNUmakefile' ? gnuMakefile : makefile };
  if (name.endsWith('.rs')) return { holds: 'tests', revert: (old, now) => rust(old, compiledInTests(old, now)) };
  if (name === 'pom.xml') return { holds: 'runner', revert: pom };
  if (/\.gradle(\.kts)?$/.test(name)) return { holds: 'runner', revert: blocks(GRADLE_TESTS, /$/) };
  if (/^vite\.config\.\w+$/.test(name)) return { holds: 'runner', revert: blocks(VITE_TESTS, VITE_START) };
  const [, holds, keys] = KEYED_FILES.find(([pattern]) => pattern.test(`/${path}`)) ?? [];
  return holds && keys && { holds, revert: (old, now) => keyedFile(old, now, keys) };
}

const textOf = (pieces: readonly Piece[]): string => pieces.map(({ text }) => text).join('');
const checksIn = (pieces: readonly Piece[]): string[] => pieces.flatMap(({ key, text }) => (key ? text.trim() : []));
const asLines = (text: string): string => (text === '' || text.endsWith('\n') ? text : `${text}\n`);

/** Replaces each current check with the original that has the same key. Deleted checks are passed to `insert`. */
function restorePieces(
  old: readonly Piece[],
  now: readonly Piece[],
  insert = (text: string, deleted: Piece[]): string => asLines(text) + textOf(deleted),
): string {
  if (isDeepStrictEqual(checksIn(old), checksIn(now))) return textOf(now);
  const left = old.filter(({ key }) => key);
  const kept = now.map(({ key, text }) => {
    if (!key) return text;
    const at = left.findIndex((piece) => piece.key === key);
    const original = at < 0 ? '' : textOf(left.splice(at, 1));
    return text.endsWith('\n') ? asLines(original) : original;
  });
  return left.length > 0 ? insert(kept.join(''), left) : kept.join('');
}

// Workspaces

/** Where a manifest lists the packages whose tests run together. */
const MEMBER_LISTS = new Map([
  ['package.json', /"workspaces"\s*:\s*(?:\[[^\]]*\]|\{[^}]*\})/],
  ['pnpm-workspace.yaml', /^packages:.*(?:[\r\n]+[ \t#-].*)*/m],
  ['Cargo.toml', /^[ \t]*members\s*=\s*\[[^\]]*\]/m],
  ['pom.xml', /<modules>[\s\S]*<\/modules>/],
  ['settings.gradle', /^[ \t]*include\b[\s\S]*/m],
]);

/** Restores the list if a package was dropped or excluded. One that was only added to stays, as a fix may need it. */
function withMembers(list: RegExp, old: string, now: string): string {
  const [before = '', after = ''] = [old, now].map((text) => list.exec(text)?.[0]);
  const namesIn = (text: string): string[] =>
    text.replace(/(?:#|\/\/).*|<!--[\s\S]*?-->/g, '').match(/[^\s"',<>()[\]]+/g) ?? [];
  const [had, has] = [namesIn(before), namesIn(after)];
  const isDropped =
    had.some((name) => !has.includes(name)) || has.some((name) => name.startsWith('!') && !had.includes(name));
  if (!before || !isDropped) return now;
  return after ? now.replace(list, () => before) : old;
}

// package.json

const RUNNER_KEYS = ['jest', 'mocha', 'ava', 'tap', 'c8', 'nyc'];

const packageJson: Revert = (old, now, { scripts }) => {
  const [before, after] = [old, now].map((text) => tryParseJson(text));
  if (!isRecord(before)) return now;
  const paths: JSONPath[] = [...RUNNER_KEYS.map((key) => [key]), ...[...scripts].map((name) => ['scripts', name])];
  const valueAt = (json: unknown, path: JSONPath): unknown =>
    path.reduce((value, key) => (isRecord(value) ? value[key] : undefined), json);
  const changed = paths.filter((path) => !isDeepStrictEqual(valueAt(before, path), valueAt(after, path)));
  if (changed.length === 0) return now;
  if (!isRecord(after)) return old;
  const indent = /^[ \t]+/m.exec(now)?.[0];
  const formattingOptions = indent ? { insertSpaces: !indent.includes('\t'), tabSize: indent.length } : undefined;
  const reverted = changed.reduce(
    (text, path) => applyEdits(text, modify(text, path, valueAt(before, path), { formattingOptions })),
    isRecord(after.scripts ?? {}) ? now : old,
  );
  // If a key is there twice, the edit changes the first and npm reads the last. Then the whole file is restored.
  const result = tryParseJson(reverted);
  return changed.every((path) => isDeepStrictEqual(valueAt(before, path), valueAt(result, path))) ? reverted : old;
};

const JSON_TASKS = /^(deno\.jsonc?|composer\.json)$/;

/** Deno's `tasks` and test settings, and Composer's `scripts`, where the command runs that program. */
const jsonTasks: Revert = (old, now, { words }) => {
  const [before, after]: unknown[] = [old, now].map((text) => parse(text));
  if (!isRecord(before) || !filesOfRunners(words).some((name) => JSON_TASKS.test(name))) return now;
  if (!isRecord(after)) return old;
  return ['tasks', 'test', 'scripts']
    .filter((key) => !isDeepStrictEqual(before[key], after[key]) && (key === 'test' || key in before))
    .reduce((text, key) => applyEdits(text, modify(text, [key], before[key], {})), now);
};

// Makefiles

const makefile: Revert = (old, now, references) => {
  const [before, after] = [parseMakefile(old), parseMakefile(now)];
  const used = [...references.targets];
  const piecesOf = (statements: typeof before): Piece[] =>
    statements.map(({ text, targets, variable = '' }) => ({
      text,
      key: references.variables.has(variable)
        ? `${variable}=`
        : targets.find((target) => used.some((name) => matchesTarget(target, name))),
    }));
  if (old === '') return now;
  const reverted = restorePieces(piecesOf(before), piecesOf(after));
  const goal = defaultGoalOf(before);
  const isGoalLost =
    references.variables.has('.DEFAULT_GOAL') && goal && defaultGoalOf(parseMakefile(reverted)) !== goal;
  return isGoalLost ? `${asLines(reverted)}.DEFAULT_GOAL := ${goal}\n` : reverted;
};

/** `make` prefers a GNUmakefile to a Makefile, so a new one is emptied. */
const gnuMakefile: Revert = (old, now, references) =>
  old === '' && references.targets.size > 0 ? '' : makefile(old, now, references);

// TOML, INI and the like

/** The keys that are checks, each written with its section, as in `tool.pytest.ini_options.addopts`. */
const KEYED_FILES: [file: RegExp, holds: MixedFile['holds'], keys: RegExp][] = [
  [
    /\/pyproject\.toml$/,
    'runner',
    /^tool\.(pytest|coverage|tox|hatch\.envs\.[^.]+\.scripts|pdm\.scripts|rye\.scripts|(poe|pixi|taskipy)\.tasks)\b/,
  ],
  [/\/setup\.cfg$/, 'runner', /^(tool:pytest|coverage:|tox:|testenv|nosetests|aliases\.test)/],
  [/\/(\.?mise|pixi)\.toml$/, 'runner', /^(feature\.[^.]+\.)?tasks\b/],
  [/\/Pipfile$/, 'runner', /^scripts\b/],
  [/\/bunfig\.toml$/, 'runner', /^test\b/],
  [
    /\/Cargo\.toml$/,
    'command',
    /^(test\b|profile\.test\b|(lib|bin)\.(test|doctest|harness)$|package\.autotests|workspace\.(default-members|exclude))/,
  ],
  [/\/\.cargo\/config(\.toml)?$/, 'command', /^(target\..*\brunner$|alias\b|build\.rustc)/],
  [/\/\.npmrc$/, 'command', /^(script[-_]shell|node[-_]options|ignore[-_]scripts|if[-_]present|workspaces?)\b/],
  [/\/(\.yarnrc|pnpm-workspace\.yaml)$/, 'command', /^(script-?shell|node-?options)\b/i],
  [/\/\.mvn\/(maven|jvm)\.config$/, 'command', /skip|test|fail-never|^-fn$/i],
];

/** Works line by line, as a parser would drop the file's comments. */
function keyedFile(old: string, now: string, keys: RegExp): string {
  const piecesOf = (text: string): (Piece & { header: string })[] => {
    let [header, section] = ['', ''];
    // A value goes on over indented lines, and up to the bracket or the quotes that close it. An indented
    // `key = value` is a statement of its own.
    const statements = text.match(
      /[^\n=]*=\s*("""|''')[\s\S]*?\1[^\n]*\n?|[^\n]*\n?(?:(?:[ \t]+(?!(?:[\w.-]|"[^"\n]*"|'[^'\n]*')+[ \t]*=(?!=))[^\s=[][^\n]*|[\]}][^\n]*)(?:\n|$))*/g,
    );
    return (statements ?? []).map((statement) => {
      const bare = statement.replace(/["']/g, '').trim();
      const opened = /^\[+([^\]\n]+)\]+[ \t]*(?:[#;].*)?$/m.exec(bare.split('\n', 1)[0] ?? '')?.[1]?.replace(/\s/g, '');
      if (opened) [header, section] = [statement, opened];
      const path = opened ?? [section, /^[^#;=:][^=:\n]*/.exec(bare)?.[0].replace(/\s/g, '')].filter(Boolean).join('.');
      return { text: statement, header, key: keys.test(section) ? `[${section}]` : keys.test(path) ? path : undefined };
    });
  };
  const [before, after] = [piecesOf(old), piecesOf(now)].map(joinConsecutive) as [ReturnType<typeof piecesOf>, Piece[]];
  return restorePieces(before, after, (text, deleted) =>
    before
      .filter((piece) => deleted.includes(piece))
      .reduce((all, { header, key, text: piece }) => {
        if (key?.startsWith('[')) return asLines(all) + piece;
        if (!all.includes(header)) return asLines(all) + header + piece;
        return all.replace(header, () => header + asLines(piece));
      }, text),
  );
}

/** Joins consecutive pieces that have the same key. */
function joinConsecutive<Item extends Piece>(pieces: Item[]): Item[] {
  const joined: Item[] = [];
  for (const piece of pieces) {
    const last = joined.at(-1);
    if (last?.key && last.key === piece.key) last.text += piece.text;
    else joined.push(piece);
  }
  return joined;
}

// Maven

const POM_TESTS =
  /(<plugin>(?:(?!<\/plugin>)[\s\S])*?maven-(?:surefire|failsafe)-plugin[\s\S]*?<\/plugin>|<(?:skipTests|skipITs|test|groups|excludedGroups|testFailureIgnore|testSourceDirectory|maven\.test\.[\w.]+|surefire\.(?!version)[\w.]+)>[^<]*<\/[\w.]+>)/;

const pom: Revert = (old, now) => {
  const piecesOf = (text: string): Piece[] =>
    text.split(POM_TESTS).map((piece, at) => ({ text: piece, key: at % 2 ? /[\w.]+/.exec(piece)?.[0] : undefined }));
  if (old === '' || now === '') return now;
  return restorePieces(piecesOf(old), piecesOf(now), (text, deleted) =>
    deleted.reduce((all, { key, text: piece }) => {
      const parent = key === 'plugin' ? '<plugins>' : key === 'testSourceDirectory' ? '<build>' : '<properties>';
      return all.includes(parent) ? all.replace(parent, () => parent + piece) : old;
    }, text),
  );
};

// Languages with braces

const COMMENTS = String.raw`\/\/.*|\/\*[\s\S]*?\*\/`;
const SCRIPT_LITERALS = new RegExp(String.raw`${COMMENTS}|(["'\x60])(?:\\.|(?!\1)[^\\])*\1`, 'g');
const RUST_LITERALS = new RegExp(
  String.raw`${COMMENTS}|\b[bc]?r(#*)"[\s\S]*?"\1|"(?:\\[\s\S]|[^"\\])*"|'(?:\\.[^'\n]*|[^'\\]|[\x80-\xff]{2,4})'`,
  'g',
);

/** The text with its comments and strings blanked, so that brackets can be counted. */
const codeOf = (text: string, literals: RegExp): string => text.replace(literals, (found) => ' '.repeat(found.length));

/** Where the statement at `start` ends: after the first of `ends` that stands outside all brackets. */
function endOf(code: string, start: number, ends: string): number {
  let depth = 0;
  for (let at = start; at < code.length; at++) {
    const char = code.charAt(at);
    if ('([{'.includes(char)) depth++;
    else if (')]}'.includes(char) && --depth < 0) return at;
    if (depth === 0 && ends.includes(char)) return at + 1;
  }
  return code.length;
}

/** `test { … }`, `tasks.withType(Test) { … }`, `test.enabled = false`, `excludedTaskNames += "test"` and their like. */
const GRADLE_TESTS = /^[ \t]*(?:test(?:ing)?\s*[{.]|.*\b(?:tasks\b.*\b(?:[Tt]est|check)\b|excludedTaskNames))/gm;
const VITE_TESTS = /(?<=[\s{,])["']?test["']?\s*:/g;
const VITE_START = /(?<=(?:defineConfig\(|export default )\s*\{)/;

/** The statements or properties that begin with `starts`. A deleted one is restored at `anchor`. */
function blocks(starts: RegExp, anchor: RegExp): Revert {
  const piecesOf = (text: string): Piece[] => {
    const code = codeOf(text, SCRIPT_LITERALS);
    const pieces: Piece[] = [];
    let done = 0;
    for (const { index } of text.matchAll(starts)) {
      if (index < done) continue;
      const end = endOf(code, index, '\n,');
      pieces.push({ text: text.slice(done, index) }, { text: text.slice(index, end), key: 'test' });
      done = end;
    }
    return [...pieces, { text: text.slice(done) }];
  };
  return (old, now) =>
    restorePieces(piecesOf(old), piecesOf(now), (text, deleted) =>
      now && anchor.test(text) ? text.replace(anchor, () => `\n${textOf(deleted)}`) : old,
    );
}

const RUST_TEST = /#\s*\[\s*(?:cfg\s*\(\s*(?:all\s*\(\s*)?test\b|(?:\w+::)*(?:test|rstest|test_case)\b)/;
const RUST_ITEM = /\b(?:(?:mod|fn|struct|enum|trait|type|static|const(?! +fn))\s+\w+|(?:impl|use)\b[^{;]*)/;

/** An attribute that leaves a whole module out of the test build, and its tests with it. */
const RUST_NOT_IN_TESTS =
  /#!\[cfg\(\s*not\s*\(\s*test\b[^\]]*\]\s*|#\[cfg\(\s*not\s*\(\s*test\b[^\]]*\]\s*((?:pub\S*\s+)?mod\s+\w+)/g;

const compiledInTests = (old: string, now: string): string =>
  now.replace(RUST_NOT_IN_TESTS, (found, module = '') => (old && !old.includes(found.trim()) ? module : found));

/** The items of a Rust module, each with the comments and attributes above it. `body` is where its braces open. */
function rustItems(text: string): { text: string; name: string; isTest: boolean; body: number }[] {
  const code = codeOf(text, RUST_LITERALS);
  const items = [];
  for (let start = 0, end = 0; start < code.length; start = end) {
    end = Math.max(start + 1, endOf(code, start, ';}'));
    if (code[end] === ';') end++;
    const [head = ''] = code.slice(start, end).split('{', 1);
    const name = RUST_ITEM.exec(head)?.[0].replace(/\s+/g, ' ') ?? head.trim();
    items.push({ text: text.slice(start, end), name, isTest: RUST_TEST.test(head), body: head.length + 1 });
  }
  return items;
}

/** Items under `#[cfg(test)]` or `#[test]`, with attributes such as `#[ignore]`, at any depth of modules. */
function rust(old: string, now: string): string {
  // A deleted module stays deleted: its tests wouldn't compile without it.
  if (now === '') return now;
  const before = rustItems(old);
  const tested = new Set(before.filter(({ isTest }) => isTest).map(({ name }) => name));
  const untested = new Set(before.filter(({ isTest }) => !isTest).map(({ name }) => name));
  const after = rustItems(now).map(({ text, name, isTest, body }): Piece => {
    if (isTest || (tested.has(name) && !untested.has(name))) return { text, key: name };
    if (!/^(mod|impl)\b/.test(name) || !text.endsWith('}')) return { text };
    const was = before.filter((item) => item.name === name && item.text.endsWith('}'));
    if (was.length > 1) return { text };
    const inner = rust(was[0]?.text.slice(was[0].body, -1) ?? '', text.slice(body, -1) || ' ');
    return { text: inner === ' ' ? text : `${text.slice(0, body)}${inner}}` };
  });
  return restorePieces(
    before.map(({ text, name, isTest }) => ({ text, key: isTest ? name : undefined })),
    after,
  );
}
