// Repositories whose hooks and settings aren't mounted read-only: one that a command creates, and those nested in the
// workspace, which commands must be able to delete. Git outside would run the programs that these name, so whatever a
// command adds to them, other than plain settings, is taken out again.

import { constants, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { sha256 } from '../../util/hash.ts';
import { foldersIn, pathsIn, statOf, textOf, tryRealPath } from './disk.ts';
import { gitGuards } from './git.ts';
import { moveAway } from './guards.ts';

/** What `git init`, `clone`, `remote` and `branch` write, and the author's name. None of them names a program. */
const PLAIN_SETTING = new RegExp(
  '^(core\\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|autocrlf|eol|sparsecheckout\\w*)' +
    '|extensions\\.(objectformat|refstorage|partialclone)|user\\.(name|email)|init\\.defaultbranch|pull\\.(rebase|ff)|gc\\.auto' +
    '|remote\\.(url|fetch|tagopt|promisor|partialclonefilter)|branch\\.(remote|merge|rebase)|submodule\\.(url|active)|advice\\.\\w+)$',
  'i',
);
const PLAIN_SECTION = /^\[(\w+)(?: "[^"\\]*")?\]$/;
/** Without `::`, by which a URL names a program. */
const PLAIN_LINE = /^(\w+) *= *(?!.*::)[^"\\]*$/;

/** Hashes of the hooks and settings that these repositories have now. They leave out the path, as a repository may be moved. */
export function knownGitFiles(folders: readonly string[], mounted: readonly string[]): string[] {
  return unguardedRepositories(folders, mounted).flatMap((dotGit) =>
    [...(isFolder(dotGit) ? [] : [dotGit]), ...filesOf(dotGit)].flatMap((path) =>
      isConfig(path) ? settingsIn(path).map(hashOfSetting) : hashOfFile(path),
    ),
  );
}

/** Takes out the hooks and settings that aren't `known`, and returns a warning for each file. */
export function disarmRepositories(
  { folders, mounted, known }: Record<'folders' | 'mounted' | 'known', readonly string[]>,
  moving: { writable: readonly string[]; quarantine: string; isSuspect(path: string): boolean },
): string[] {
  const hashes = new Set(known);
  const move = (path: string): string[] => moveAway([path], moving.writable, moving.quarantine);
  const isNew = (path: string): boolean => moving.isSuspect(path) && !hashes.has(hashOfFile(path));

  function disarmConfig(path: string): string[] {
    const settings = settingsIn(path);
    const kept = settings.filter((each) => hashes.has(hashOfSetting(each)) || isPlain(each, path));
    if (kept.length === settings.length || !moving.isSuspect(path)) return [];
    const notes = move(path);
    if (statOf(path)) return notes;
    const text = kept.map(
      ({ section, line }, at) => `${section === kept[at - 1]?.section ? '' : `${section}\n`}\t${line}\n`,
    );
    try {
      writeFileSync(path, text.join(''), { flag: 'wx' });
      return notes.map((note) => `${note} Its plain settings were put back.`);
    } catch {
      return notes;
    }
  }

  return unguardedRepositories(folders, mounted).flatMap((dotGit) => {
    if (!isFolder(dotGit)) return isNew(dotGit) && !leadsIntoGitFolder(dotGit) ? move(dotGit) : [];
    // Settings go first, as they decide which other files count.
    const notes = filesOf(dotGit).filter(isConfig).flatMap(disarmConfig);
    return [...notes, ...filesOf(dotGit).flatMap((path) => (!isConfig(path) && isNew(path) ? move(path) : []))];
  });
}

/** The `.git` of each folder, and of those up to two levels below it. This runs after every command, so it goes no deeper. */
function unguardedRepositories(folders: readonly string[], mounted: readonly string[]): string[] {
  const below = (folder: string): string[] => foldersIn(folder).filter((path) => !/\/(\.git|node_modules)$/.test(path));
  const children = folders.flatMap(below);
  return [...new Set([...folders, ...children, ...children.flatMap(below)])]
    .map((folder) => join(folder, '.git'))
    .filter((dotGit) => statOf(dotGit) && !mounted.includes(dotGit) && !mounted.includes(join(dotGit, 'config')));
}

/** The hooks and settings in git's own folder. Paths through a link are left out, since they could lead anywhere. */
function filesOf(dotGit: string): string[] {
  if (!isFolder(dotGit)) return [];
  return gitGuards({ top: join(dotGit, '..'), common: dotGit })
    .flatMap((path) => (basename(path) === 'hooks' && isFolder(path) ? pathsIn(path) : path))
    .filter(
      (path) => path.startsWith(`${dotGit}/`) && statOf(path) && tryRealPath(join(path, '..')) === join(path, '..'),
    )
    .filter((path) => !path.endsWith('.sample') && !(basename(path) === 'commondir' && textOf(path) === '../..\n'));
}

/** Whether a `.git` file points into another repository's git folder, as that of a worktree or submodule does. */
function leadsIntoGitFolder(dotGit: string): boolean {
  const named = /^gitdir: (.+)\n?$/.exec(textOf(dotGit))?.[1];
  const real = named && tryRealPath(named.startsWith('/') ? named : join(dotGit, '..', named));
  return /\/\.git\/(worktrees|modules)\//.test(real ?? '');
}

interface Setting {
  section: string;
  line: string;
}

/** A line that isn't clearly a section's name counts as a setting, and so does one that may hold both. */
function settingsIn(path: string): Setting[] {
  let section = '';
  return textOf(path)
    .split('\n')
    .map((line) => line.trim())
    .flatMap((line) => {
      if (line.startsWith('[')) section = line;
      return line === '' || PLAIN_SECTION.test(line) ? [] : { section, line };
    });
}

function isPlain({ section, line }: Setting, path: string): boolean {
  const key = `${PLAIN_SECTION.exec(section)?.[1]}.${PLAIN_LINE.exec(line)?.[1]}`;
  return PLAIN_SETTING.test(key) || (key === 'core.worktree' && path.includes('/.git/modules/'));
}

/** A folder that can't be listed could hide a hook, so it counts as a file, and is moved away whole. */
const isFolder = (path: string): boolean =>
  ((statOf(path)?.mode ?? 0) & (constants.S_IFMT | constants.S_IRUSR)) === (constants.S_IFDIR | constants.S_IRUSR);
const isConfig = (path: string): boolean => basename(path) === 'config' && statOf(path)?.isFile() === true;
const hashOfSetting = ({ section, line }: Setting): string => sha256(`${section}\n${line}`);
const hashOfFile = (path: string): string =>
  sha256(`${basename(path)}\0${statOf(path)?.isSymbolicLink() ? tryRealPath(path) : textOf(path)}`);
