// Works out which scripts and files a verify command reaches.

import { dirname, join, resolve } from 'node:path';
import picomatch from 'picomatch';
import { isRecord, tryParseJson } from '../../util/json.ts';
import { filesOfRunners } from './task-runners.ts';

// What a command runs, followed through package scripts, make targets, other task runners and shell scripts.
//
// It goes by names and not by folders, since workspaces, `cd` and `-C` make the folder hard to know. That errs on the
// safe side: a script that is put back but never run changes nothing.

export interface CommandReferences {
  /** Of every command that it runs. */
  words: Set<string>;
  scripts: Set<string>;
  /** Both are empty unless it runs `make`. */
  targets: Set<string>;
  variables: Set<string>;
}

/** A file's text before the task and now. Empty where there is none. */
export type Versions = (path: string) => { old: string; now: string };

const SCRIPT_RUNNER = /^(npm|pnpm|yarn|bun|npm-run-all2?|run-[sp]|turbo|lerna|nx|concurrently|--run)(\.cmd)?$/;
const MAKE = /^(g?make|\$[({]MAKE[)}])$/;
const MAKEFILES = ['GNUmakefile', 'makefile', 'Makefile'];
/** They decide how every recipe runs, or whether its failure counts. */
const GLOBAL = { targets: ['.IGNORE', '.ONESHELL'], variables: ['SHELL', '.SHELLFLAGS', 'MAKEFLAGS'] };

function scriptsIn(manifest: string): Record<string, unknown> {
  const parsed = tryParseJson(manifest);
  const scripts = isRecord(parsed) && isRecord(parsed.scripts) ? parsed.scripts : {};
  // What `npm init` writes is no check yet.
  return Object.fromEntries(Object.entries(scripts).filter(([, line]) => !String(line).includes('no test specified')));
}

/** `folders` are where to look for manifests and makefiles, besides those that the commands name. */
export function findCommandReferences(
  command: string,
  root: string,
  folders: readonly string[],
  read: Versions,
): CommandReferences {
  const reach: CommandReferences = { words: new Set(), scripts: new Set(), targets: new Set(), variables: new Set() };
  const places = new Set([root, ...folders]);
  const pending = new Set([command]);
  const makefiles = new Set<string>();
  const known = new Map<string, ReturnType<Versions>>();
  const versionsOf: Versions = (path) => {
    const versions = known.get(path) ?? read(path);
    known.set(path, versions);
    return versions;
  };
  const oldOrNew = (path: string): string => versionsOf(path).old || versionsOf(path).now;
  const inPlaces = (names: readonly string[]): string[] =>
    [...places].flatMap((place) => names.map((name) => resolve(place, name)));

  function followScripts(words: readonly string[]): void {
    const wanted = words.map((word) => (/^(t|tst)$/.test(word) ? 'test' : word.replace(/^(npm|pnpm|yarn):/, '')));
    const isWanted = (name: string): boolean =>
      wanted.some((word) => word === name || (word.includes(':*') && picomatch.isMatch(name, word)));
    for (const { old, now } of inPlaces(['package.json']).map(versionsOf)) {
      const [before, scripts] = [scriptsIn(old), { ...scriptsIn(now), ...scriptsIn(old) }];
      for (const main of Object.keys(scripts).filter(isWanted)) {
        for (const name of [`pre${main}`, main, `post${main}`]) {
          // A script that the command names and the task had to write judged nothing before.
          if (main in before) reach.scripts.add(name);
          if (name in scripts) pending.add(String(scripts[name]));
        }
      }
    }
  }

  function followMake(words: readonly string[]): void {
    for (const path of inPlaces([...MAKEFILES, ...words.filter((word) => word.endsWith('.mk'))])) makefiles.add(path);
    for (const path of makefiles) {
      for (const [, included = ''] of oldOrNew(path).matchAll(/^-?include +(.*)/gm)) {
        for (const name of included.trim().split(/\s+/)) makefiles.add(join(dirname(path), name));
      }
    }
    const parsed = [...makefiles].map((path) => parseMakefile(versionsOf(path).old));
    const statements = parsed.flat();
    const named = words.filter((word) => statements.some(({ targets }) => targets.includes(word)));
    const goals = named.length > 0 ? named : parsed.flatMap((each) => defaultGoalOf(each) ?? []);
    if (goals.length === 0) return;
    if (named.length === 0) reach.variables.add('.DEFAULT_GOAL');
    for (const name of GLOBAL.variables) reach.variables.add(name);
    followTargets([...goals, ...GLOBAL.targets], statements);
  }

  function followTargets(goals: readonly string[], statements: readonly Statement[]): void {
    const valuesOf = (name: string): string[] =>
      statements.flatMap(({ variable, value = '' }) => (variable === name ? value : []));
    const targets = new Set(goals);
    const variables = new Set<string>();
    for (const target of targets) {
      reach.targets.add(target);
      for (const { text, prerequisites, recipe } of statements.filter((each) => each.targets.includes(target))) {
        const listed = variablesIn(prerequisites.join(' ')).flatMap(valuesOf).join(' ').split(/\s+/);
        for (const name of [...prerequisites, ...listed]) if (name && !buildsFile(name, statements)) targets.add(name);
        for (const name of variablesIn(text)) variables.add(name);
        pending.add(recipe.replace(/\$[({](\w+)[)}]/g, (use, name) => valuesOf(name).at(-1)?.trim() ?? use));
      }
    }
    for (const name of variables) {
      reach.variables.add(name);
      for (const inner of valuesOf(name).flatMap(variablesIn)) variables.add(inner);
    }
  }

  for (const text of pending) {
    for (const words of commandsIn(text)) {
      for (const word of words) {
        reach.words.add(word);
        if (['package.json', ...MAKEFILES].some((name) => oldOrNew(resolve(root, word, name)))) {
          places.add(resolve(root, word));
        }
        for (const path of /\.(sh|bash|ps1|bat|cmd)$|\/[^./]+$/.test(word) ? inPlaces([word]) : []) {
          if (/\.\w+$/.test(word) || /^#!.*sh\b/.test(oldOrNew(path))) pending.add(oldOrNew(path));
        }
      }
      if (words.some((word) => SCRIPT_RUNNER.test(word))) followScripts(words);
      if (words.some((word) => MAKE.test(word))) followMake(words);
      for (const path of inPlaces(filesOfRunners(words))) pending.add(oldOrNew(path));
    }
  }
  return reach;
}

/** No shell parser: this must read recipes and PowerShell too, and look inside quotes, as in `sh -c "npm test"`. */
export function commandsIn(text: string): string[][] {
  const commands = text
    .replace(/\\\r?\n/g, ' ')
    .replace(/^\s*#.*/gm, '')
    .split(/[\n;&|]+/);
  return commands.map((command) =>
    command
      .split(/[\s"'`=]+/)
      .map((word) => (MAKE.test(word) ? word : word.replace(/^[@+(]+|\)+$/g, '')))
      .filter(Boolean),
  );
}

// Reads as much of a makefile as it takes to tell which rules and variables a goal depends on.

/** A rule with its recipe, an assignment, or any other line. Together they are the whole text. */
interface Statement {
  text: string;
  targets: string[];
  prerequisites: string[];
  recipe: string;
  variable?: string;
  value?: string;
}

export const MAKEFILE = /(^|\/)(GNUmakefile|[Mm]akefile|[^/]+\.mk)$/;

const LINE = String.raw`(?:\\\r?\n|[^\n])*(?:\n|$)`;
/** Blank lines, comments and conditionals may stand between the lines of a recipe. */
const RECIPE = String.raw`(?:(?:(?:#[^\n]*|(?:ifn?eq|ifn?def|else|endif)[^\n]*| *\r?)\n)*\t${LINE})*`;
const CONDITIONAL = /^(ifn?eq|ifn?def|endif)\b/gm;
const DEFINE = /(?:override\s+|export\s+)*define\s+([^\s=:]+)[^\n]*\n([\s\S]*?)^endef[^\n]*\n?/my;
const ASSIGNMENT = new RegExp(String.raw`[ \t]*(?:(?:override|export) +)*([^\s:#=?+!]+)[ \t]*[:?+!]*=(${LINE})`, 'y');
const RULE = new RegExp(String.raw`([^\s:#=][^\n:#=]*)::?(${LINE})(${RECIPE})`, 'y');
const OTHER = new RegExp(LINE, 'y');

export function parseMakefile(text: string): Statement[] {
  const statements: Statement[] = [];
  for (let at = 0; at < text.length; at += statements.at(-1)?.text.length ?? 0) statements.push(statementAt(text, at));
  return statements;
}

function statementAt(text: string, at: number): Statement {
  const match = (pattern: RegExp, from = at): RegExpExecArray | null => {
    pattern.lastIndex = from;
    return pattern.exec(text);
  };
  const plain = { targets: [], prerequisites: [], recipe: '' };
  const assignment = match(DEFINE) ?? match(ASSIGNMENT);
  if (assignment) return { ...plain, text: assignment[0], variable: assignment[1], value: assignment[2] };
  const rule = match(RULE);
  if (!rule) return { ...plain, text: match(OTHER)?.[0] ?? '' };

  const [whole, targets = '', rest = '', recipe = ''] = rule;
  const [prerequisites = '', ...inline] = rest.replace(/#.*/s, '').split(';');
  // A conditional that opens in the recipe takes its `endif` along, so that the rule can be replaced as one piece.
  const open = (recipe.match(CONDITIONAL) ?? []).reduce((depth, word) => depth + (word === 'endif' ? -1 : 1), 0);
  const ends =
    open > 0 ? match(new RegExp(String.raw`(?:\s*endif[^\n]*\n?){1,${open}}`, 'y'), at + whole.length) : null;
  return {
    text: whole + (ends?.[0] ?? ''),
    targets: wordsIn(targets),
    prerequisites: wordsIn(prerequisites),
    recipe: `${inline.join(';')}\n${recipe}`,
  };
}

const wordsIn = (text: string): string[] => text.split(/[\s\\|]+/).filter(Boolean);

export function defaultGoalOf(statements: readonly Statement[]): string | undefined {
  const chosen = statements.findLast(({ variable }) => variable === '.DEFAULT_GOAL')?.value?.trim();
  return chosen ?? statements.flatMap(({ targets }) => targets).find((target) => !/^\.|%/.test(target));
}

/** Such a rule is part of the program's build, which a fix may have to change. */
function buildsFile(target: string, statements: readonly Statement[]): boolean {
  const rulesOf = (name: string): Statement[] => statements.filter(({ targets }) => targets.includes(name));
  if (rulesOf('.PHONY').some(({ prerequisites }) => prerequisites.includes(target))) return false;
  return (
    /[./%$]/.test(target) ||
    rulesOf(target).some(({ recipe }) => recipe.includes('$@') || recipe.includes(`-o ${target}`))
  );
}

/** The variables that `text` uses, but for lists of the program's sources and compiler flags. */
function variablesIn(text: string): string[] {
  const isOfBuild = (name: string): boolean =>
    /SRC|SOURCE|OBJ|LIB|HEADER|DEPS|INCLUDE|^(C|CXX|CPP|LD)FLAGS$/i.test(name) && !/TEST/i.test(name);
  return [...text.matchAll(/\$[({](?:call )?([\w.-]+)/g)]
    .map(([, name = '']) => name)
    .filter((name) => !isOfBuild(name));
}
