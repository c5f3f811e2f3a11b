// An agent with a scripted model in a real folder, and the diff and undo of what it did.
import { execSync } from 'node:child_process';
import { existsSync, lstatSync, readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { join, relative, resolve } from 'node:path';
import { diffRun, undoRun } from '../../../src/app/changes.ts';
import { createAgent, workspace } from '../../../src/index.ts';
import { scriptedModel } from '../../../src/testing/index.ts';
import { scratch, writeFiles } from '../../support/scratch.ts';

export const GOOD = 'export const answer = 42;\n';
export const BROKEN = 'export const answer = (42;\n';
export const onWindows = process.platform === 'win32';

export const read = (path) => ({ tool: 'read', args: { path } });
export const write = (path, content, more = {}) => ({ tool: 'write', args: { path, content, ...more } });
export const edit = (path, old_string, new_string, more = {}) => ({
  tool: 'edit',
  args: { path, old_string, new_string, ...more },
});
export const shell = (command) => ({ tool: 'shell', args: { command } });
export const batch = (...calls) => ({ calls });
/** A step before which the user does something. */
export const after = (act, step) => async () => {
  await act();
  return step;
};

/** Everything in a folder: content and mode, link targets, and folders. */
export function contentsOf(dir) {
  const found = {};
  const walk = (folder) => {
    for (const name of readdirSync(folder)) {
      const path = join(folder, name);
      const stats = lstatSync(path);
      const mode = (stats.mode & 0o7777).toString(8);
      if (stats.isSymbolicLink()) found[relative(dir, path)] = `-> ${readlinkSync(path)}`;
      else found[relative(dir, path)] = stats.isFile() ? `${mode} ${readFileSync(path, 'latin1')}` : `${mode} /`;
      if (stats.isDirectory()) walk(path);
    }
  };
  walk(dir);
  return found;
}

export function world(files = {}, options = {}, place = { home: scratch(), store: 'file' as const }) {
  const dir = options.dir ?? scratch(files);
  const target = workspace({ dir, ...options });
  const shown = (path) => relative(dir, resolve(dir, path)).replaceAll('\\', '/');

  async function go(steps, { session = 's', resume, signal, ...more } = {}) {
    // Enough final answers for a run that is sent back.
    const model = scriptedModel([...steps, 'Done.', 'Done.', 'Done.']);
    const agent = createAgent({ model, target, allow: ['*'], stopBlockCap: 1, loopGuard: false, ...place, ...more });
    const run = resume ? agent.resume(session, resume) : agent.run('Work.', { session, signal });
    const events = [];
    for await (const event of run) events.push(event);
    return {
      ...(await run.result),
      /** What the model was told about each step. */
      told: model.requests.slice(resume ? 0 : 1).map((request) => request.lastResult),
      requests: model.requests,
      damage: events.filter((event) => event.type === 'damage'),
      warnings: events.filter((event) => event.type === 'warning').map((event) => event.message),
    };
  }

  return {
    dir,
    home: place.home,
    path: (name) => join(dir, name),
    text: (name) => readFileSync(join(dir, name), 'utf8'),
    has: (name) => existsSync(join(dir, name)),
    save: (more) => writeFiles(dir, more),
    contents: () => contentsOf(dir),
    run: go,
    resume: (steps = [], resume = {}, more = {}) => go(steps, { ...more, resume }),
    diff: (session = 's') => diffRun(place, session, target, {}),
    async undo({ session = 's', pick = (paths) => paths, ...more } = {}) {
      const asked = [];
      const confirm = async (paths) => {
        asked.push(...paths.map(shown));
        return pick(paths);
      };
      const report = await undoRun(place, session, target, { confirm, ...more });
      return {
        asked: asked.sort(),
        reverted: report.changes.map(({ path }) => shown(path)).sort(),
        conflicts: Object.fromEntries(report.conflicts.map(({ path, reason }) => [shown(path), reason])),
      };
    },
  };
}

export const GIT = 'git -c user.name=Test -c user.email=test@example.com -c commit.gpgSign=false -c gc.auto=0';

/** A world whose folder is a repository, by default with its files committed on `main`. */
export function gitWorld(files, { commits = true } = {}) {
  const w = world(files);
  const env = { PATH: process.env.PATH, HOME: w.home };
  const git = (args) => execSync(`${GIT} ${args}`, { cwd: w.dir, env, encoding: 'utf8' }).trimEnd();
  git('init -qb main');
  if (commits) git(`add . && ${GIT} commit -qm first`);
  const gitState = () => ({
    head: w.text('.git/HEAD'),
    refs: git('for-each-ref refs/heads refs/tags'),
    status: git('status --porcelain'),
    index: git('ls-files --stage'),
  });
  return { ...w, git, gitState };
}
