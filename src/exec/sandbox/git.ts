// What git needs inside the sandbox, and which of its files must not change there, because git outside would run what
// they name.

import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { expandHome, isWithin, realPathIfExists } from '../../system/paths.ts';
import { worktreesFolder } from '../../system/worktrees.ts';
import { findProgram } from '../environment.ts';
import { ancestorsOf, pathsIn, statOf, textOf, tryRealPath } from './disk.ts';
import type { Files } from './helper.ts';

export interface Repository {
  /** The top of the working tree, which may lie above the workspace. */
  top: string;
  /** Where the objects and settings are: `.git`, or for a linked worktree that of the main one. */
  common: string;
  /** A linked worktree's own folder in `common`, with its `HEAD` and index. */
  own?: string;
}

/** The repository that holds `folder`. One that holds the home folder, as for dotfiles, stays out of sight. */
export function repositoryOf(folder: string, home: string): Repository | undefined {
  const top = [folder, ...ancestorsOf(folder)].find((each) => statOf(join(each, '.git')));
  if (!top || isWithin(top, home)) return undefined;
  const dotGit = join(top, '.git');
  if (statOf(dotGit)?.isDirectory()) return { top, common: dotGit };
  // A command could have written this file to get at another repository, so that one has to point back.
  const own = follow(top, /^gitdir: (.+)/.exec(textOf(dotGit))?.[1]);
  if (!own) return undefined;
  if (follow(own, settingIn(own, 'worktree')[0]) === top) return { top, common: own };
  const common = follow(own, textOf(join(own, 'commondir')));
  const isLinked = common === dirname(dirname(own)) && follow(own, textOf(join(own, 'gitdir'))) === dotGit;
  return isLinked ? { top, common, own } : undefined;
}

/**
 * The folders of git's that commands may write in. A session's worktree shares `common` with the user, whose stash,
 * index and branches must stay as they are. So it gets only what a commit on its detached `HEAD` needs.
 */
export function writableGitFolders({ top, common, own }: Repository, belayHome: string): string[] {
  if (!own || !isWithin(realPathIfExists(worktreesFolder(belayHome)), top)) return [common];
  return [own, ...['objects', 'lfs'].flatMap((name) => tryRealPath(join(common, name)) ?? [])].filter((folder) =>
    isWithin(common, folder),
  );
}

function follow(base: string, path: string | undefined): string | undefined {
  return path?.trim() ? tryRealPath(resolve(base, path.trim())) : undefined;
}

function valuesIn(file: string, key: string): string[] {
  const lines = textOf(file).matchAll(new RegExp(`^\\s*${key}\\s*=\\s*"?(.+?)"?\\s*$`, 'gim'));
  return [...lines].map(([, value = '']) => expandHome(value));
}

const settingIn = (gitFolder: string, key: string): string[] => valuesIn(join(gitFolder, 'config'), key);

/** The hooks and settings of a repository, its linked worktrees and its submodules. Not all of them exist. */
export function gitGuards({ top, common }: Repository): string[] {
  if (!statOf(join(common, 'HEAD')) && !statOf(join(common, 'config'))) return [];
  const dotGit = join(top, '.git');
  // Husky's hooks, in `.husky/_`, only call the scripts in the folder above.
  const hookFolders = settingIn(common, 'hooksPath').map((path) => resolve(top, path.replace(/\/_\/?$/, '')));
  const submodules = submodulesIn(join(common, 'modules'));
  const embedded = valuesIn(join(top, '.gitmodules'), 'path')
    .map((path) => ({ top: resolve(top, path), common: resolve(top, path, '.git') }))
    .filter((each) => each.top !== top && isWithin(top, each.top) && tryRealPath(each.common) === each.common);
  return [
    ...(statOf(dotGit)?.isFile() ? [dotGit] : []),
    ...['hooks', 'config', 'config.worktree', 'commondir'].map((name) => join(common, name)),
    ...hookFolders.filter((folder) => folder !== top && existsSync(folder)),
    ...settingIn(common, 'path').map((included) => resolve(common, included)),
    ...pathsIn(join(common, 'worktrees')).flatMap((own) => [join(own, 'commondir'), join(own, 'config.worktree')]),
    ...[...submodules, ...embedded].flatMap(gitGuards),
  ];
}

/** A submodule's name may hold slashes, so its folder can lie at any depth. */
function submodulesIn(folder: string): Repository[] {
  return pathsIn(folder)
    .filter((path) => statOf(path)?.isDirectory())
    .flatMap((common) => {
      if (!statOf(join(common, 'HEAD'))) return submodulesIn(common);
      return [{ top: follow(common, settingIn(common, 'worktree')[0]) ?? common, common }];
    });
}

/** The user's settings that decide what a commit holds. Credentials, URLs and signing keys aren't among them. */
const CARRIED_SETTING =
  /^((user|author|committer)\.(name|email)|init\.defaultbranch|core\.(autocrlf|eol|safecrlf)|safe\.directory|pull\.(rebase|ff)|merge\.(ff|conflictstyle)|filter\.lfs\.\w+)$/;

/** After a commit git may tidy the repository, which fails with an error message if part of it is read-only. */
const NO_HOUSEKEEPING = '[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n';

/** Git's files for the sandbox's home folder. Git itself reads the user's, since a name may depend on the folder. */
export async function gitHomeFiles(workspace: string, writable: readonly string[]): Promise<Files> {
  const git = findProgram('git', writable);
  if (!git) return {};
  const listing = await new Promise<string>((done) => {
    const args = ['config', '--global', '--includes', '--list', '--null'];
    const { HOME, XDG_CONFIG_HOME, GIT_CONFIG_GLOBAL } = process.env;
    const env = { HOME, XDG_CONFIG_HOME, GIT_CONFIG_GLOBAL };
    execFile(git, args, { cwd: workspace, env, timeout: 5000 }, (_error, stdout) => done(stdout));
  });
  const settings = [...listing.matchAll(/([^\n\0]+)\n([^\0]*)\0/g)].map(([, key = '', value = '']) => ({ key, value }));
  const sections = settings
    .filter(({ key }) => CARRIED_SETTING.test(key))
    .map(({ key, value }) => {
      const [, section, name] = /(.*)\.(.*)/.exec(key) ?? [];
      return `[${section}]\n\t${name} = ${JSON.stringify(value)}\n`;
    });
  const fileOf = (key: string, name: string): string => {
    const named = settings.findLast((each) => each.key === key)?.value;
    const usual = join(process.env.XDG_CONFIG_HOME || join(homedir(), '.config'), 'git', name);
    return textOf(named ? expandHome(named) : usual);
  };
  return {
    '.gitconfig': sections.join('') + NO_HOUSEKEEPING,
    '.config/git/ignore': fileOf('core.excludesfile', 'ignore'),
    '.config/git/attributes': fileOf('core.attributesfile', 'attributes'),
  };
}
