// Finds everything that a verify command runs, through package scripts, make targets, task runners and shell scripts.
//
// It matches by name and not by folder, since workspaces, `cd` and `-C` make the folder hard to know. A false match is
// harmless: restoring a script that is never run changes nothing.

import { dirname, join, resolve } from 'node:path';
import picomatch from 'picomatch';
import { isRecord, tryParseJson } from '../../util/json.ts';
import {
  buildsFile,
  defaultGoalOf,
  exportsIn,
  parseMakefile,
  rulesFor,
  type Statement,
  variablesIn,
} from './makefile.ts';
import { filesOfRunners } from './task-runners.ts';

export interface CommandReferences {
  /** The words of every command that it runs. */
  words: Set<string>;
  /** The names of the package scripts that it runs. */
  scripts: Set<string>;
  /** The make targets and variables that it uses. Both are empty unless it runs `make`. */
  targets: Set<string>;
  variables: Set<string>;
}

/** A file's text before the task and now. Empty where there is none. */
export type Versions = (path: string) => { old: string; now: string };

const SCRIPT_RUNNER = /^(npm|pnpm|yarn|bun|npm-run-all2?|run-[sp]|turbo|lerna|nx|concurrently|--run)(\.cmd)?$/;
/** The ways to call make, such as `@$(MAKE)`, `-make`, `/usr/bin/make`. */
const MAKE = /^[-@+(]*(\$[({]MAKE[)}]|(.*\/bin\/)?g?make)\)*$/;
const MAKEFILES = ['GNUmakefile', 'makefile', 'Makefile'];
/** They decide how every recipe runs, or whether its failure counts. */
const GLOBAL = { targets: ['.IGNORE', '.ONESHELL'], variables: ['SHELL', '.SHELLFLAGS', 'MAKEFLAGS'] };

function scriptsIn(manifest: string): Record<string, unknown> {
  const parsed = tryParseJson(manifest);
  const scripts = isRecord(parsed) && isRecord(parsed.scripts) ? parsed.scripts : {};
  // The placeholder that `npm init` writes doesn't count as a check.
  return Object.fromEntries(Object.entries(scripts).filter(([, line]) => !String(line).includes('no test specified')));
}

/** `folders` are where to look for manifests and makefiles, besides those that the commands name. */
export function findCommandReferences(
  command: string,
  root: string,
  folders: readonly string[],
  read: Versions,
): CommandReferences {
  const references: CommandReferences = {
    words: new Set(),
    scripts: new Set(),
    targets: new Set(),
    variables: new Set(),
  };
  const searchFolders = new Set([root, ...folders]);
  const pending = new Set([command]);
  const makefiles = new Set<string>();
  const known = new Map<string, ReturnType<Versions>>();
  const versionsOf: Versions = (path) => {
    const versions = known.get(path) ?? read(path);
    known.set(path, versions);
    return versions;
  };
  const oldOrNew = (path: string): string => versionsOf(path).old || versionsOf(path).now;
  const inSearchFolders = (names: readonly string[]): string[] =>
    [...searchFolders].flatMap((place) => names.map((name) => resolve(place, name)));

  function followScripts(words: readonly string[]): void {
    const wanted = words.map((word) => (/^(t|tst)$/.test(word) ? 'test' : word.replace(/^(npm|pnpm|yarn):/, '')));
    const isWanted = (name: string): boolean =>
      wanted.some((word) => word === name || (word.includes(':*') && picomatch.isMatch(name, word)));
    for (const { old, now } of inSearchFolders(['package.json']).map(versionsOf)) {
      const [before, scripts] = [scriptsIn(old), { ...scriptsIn(now), ...scriptsIn(old) }];
      for (const main of Object.keys(scripts).filter(isWanted)) {
        for (const name of [`pre${main}`, main, `post${main}`]) {
          // A script that the task itself added has no original to restore.
          if (main in before) references.scripts.add(name);
          if (name in scripts) pending.add(String(scripts[name]));
        }
      }
    }
  }

  function followMake(words: readonly string[]): void {
    for (const path of inSearchFolders([...MAKEFILES, ...words.filter((word) => word.endsWith('.mk'))]))
      makefiles.add(path);
    for (const path of makefiles) {
      for (const [, included = ''] of oldOrNew(path).matchAll(/^-?include +(.*)/gm)) {
        for (const name of included.trim().split(/\s+/)) makefiles.add(join(dirname(path), name));
      }
    }
    const parsed = [...makefiles].map((path) => parseMakefile(versionsOf(path).old));
    const statements = parsed.flat();
    const named = words.filter((word) => rulesFor(word, statements).length > 0);
    const goals = named.length > 0 ? named : parsed.flatMap((each) => defaultGoalOf(each) ?? []);
    if (goals.length === 0) return;
    if (named.length === 0) references.variables.add('.DEFAULT_GOAL');
    const exported = [...makefiles].map(versionsOf).flatMap(({ old, now }) => exportsIn(`${old}\n${now}`));
    for (const name of [...GLOBAL.variables, ...exported]) references.variables.add(name);
    followTargets([...goals, ...GLOBAL.targets], statements);
  }

  function followTargets(goals: readonly string[], statements: readonly Statement[]): void {
    const valuesOf = (name: string): string[] =>
      statements.flatMap(({ variable, value = '' }) => (variable === name ? value : []));
    const targets = new Set(goals);
    const variables = new Set<string>();
    for (const target of targets) {
      references.targets.add(target);
      for (const { text, prerequisites, recipe } of rulesFor(target, statements)) {
        const listed = variablesIn(prerequisites.join(' ')).flatMap(valuesOf).join(' ').split(/\s+/);
        for (const name of [...prerequisites, ...listed]) if (name && !buildsFile(name, statements)) targets.add(name);
        for (const name of variablesIn(text)) variables.add(name);
        pending.add(recipe.replace(/\$[({](\w+)[)}]/g, (use, name) => valuesOf(name).at(-1)?.trim() ?? use));
      }
    }
    for (const name of variables) {
      references.variables.add(name);
      for (const inner of valuesOf(name).flatMap(variablesIn)) variables.add(inner);
    }
  }

  for (const text of pending) {
    for (const words of commandsIn(text)) {
      for (const word of words) {
        references.words.add(word);
        if (['package.json', ...MAKEFILES].some((name) => oldOrNew(resolve(root, word, name)))) {
          searchFolders.add(resolve(root, word));
        }
        for (const path of /\.(sh|bash|ps1|bat|cmd)$|\/[^./]+$/.test(word) ? inSearchFolders([word]) : []) {
          if (/\.\w+$/.test(word) || /^#!.*sh\b/.test(oldOrNew(path))) pending.add(oldOrNew(path));
        }
      }
      if (words.some((word) => SCRIPT_RUNNER.test(word))) followScripts(words);
      if (words.includes('make')) followMake(words);
      for (const path of inSearchFolders(filesOfRunners(words))) pending.add(oldOrNew(path));
    }
  }
  return references;
}

/**
 * Splits text into commands and their words. A shell parser wouldn't do: this must also read make recipes and
 * PowerShell, and look inside quotes, as in `sh -c "npm test"`.
 */
export function commandsIn(text: string): string[][] {
  const commands = text
    .replace(/\\\r?\n/g, ' ')
    .replace(/^\s*#.*/gm, '')
    .split(/[\n;&|]+/);
  return commands.map((command) =>
    command
      .split(/[\s"'`=]+/)
      .map((word) => (MAKE.test(word) ? 'make' : word.replace(/^[@+(]+|\)+$/g, '')))
      .filter(Boolean),
  );
}
