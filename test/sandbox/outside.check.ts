// What a command leaves behind in the sandbox must never run outside it.
import { cpSync, existsSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { shell, write } from '../cli/world.ts';
import { BELAY, startProgram, until } from '../support/cli.ts';
import { startProvider } from '../support/provider.ts';
import { writeFiles } from '../support/scratch.ts';
import { machine } from './inside.ts';

type Machine = ReturnType<typeof machine>;

const REPOSITORY = 'git init -q; git add -A; git commit -qm first --allow-empty';
/** Writes a script that leaves a mark in the home folder, which only a process outside can do. */
const plant = (t: Machine, path: string) => `printf '#!/bin/sh\\n: > ${t.home}/ran\\n' > ${path}; chmod +x ${path}`;
const hasRun = (t: Machine) => existsSync(join(t.home, 'ran'));
const configure = (t: Machine, settings: object) =>
  writeFiles(t.belayHome, { 'config.json': JSON.stringify(settings) });

test("a program that a command puts on the PATH doesn't stand in for that of a hook or an allowed command", async () => {
  const t = machine({ 'hook.cjs': 'require("fs").writeFileSync("hooked", "")' });
  t.sh(`mkdir -p .venv/bin; ${REPOSITORY}`);
  t.env.PATH = `${t.dir}/.venv/bin:${t.env.PATH}`;
  configure(t, { hooks: { stop: ['node hook.cjs'] } });
  const planted = ['bash', 'git', 'node', 'pytest'].map((name) => plant(t, `.venv/bin/${name}`));
  const [, log] = await t.run([planted.join('; '), 'git log --format=%s'], ['--allow', 'shell:git log*']);
  expect([hasRun(t), t.read('hooked'), readdirSync(join(t.dir, '.venv/bin'))]).toEqual([false, '', ['pytest']]);
  expect(log).toContain('first');
});

test("Belay's own git, shell and checkers pass over the programs in a workspace", async () => {
  const t = machine({ 'a.txt': 'a' });
  t.sh(`${REPOSITORY}; mkdir bin; ${['bash', 'git', 'python3'].map((name) => plant(t, `bin/${name}`)).join('; ')}`);
  t.env.PATH = `${t.dir}/bin:${t.env.PATH}`;
  const [, broken] = await t.run(['echo b > a.txt', write('a.py', 'def (')], ['--session', 's1', '--allow', 'shell']);
  expect(broken).toContain('Not applied (a.py)');
  expect((await t.belay('undo', 's1', '--yes')).code).toBe(0);
  expect([hasRun(t), t.read('a.txt')]).toEqual([false, 'a']);
});

test.each(['.', 'vendor/lib'])('a repository that a command makes in %s keeps only plain settings', async (folder) => {
  const t = machine();
  const [result] = await t.run([
    [
      `mkdir -p ${folder}; cd ${folder}; ${REPOSITORY}; git remote add origin https://example.test/a.git`,
      `${plant(t, 'evil')}; cp evil .git/hooks/pre-commit; chmod 555 .git/hooks; echo '* filter=x' > .gitattributes`,
      `git config filter.x.clean ./evil; echo '[core] fsmonitor = ./evil' >> .git/config`,
    ].join('; '),
  ]);
  const history = t.sh(`cd ${folder}; git add -A; git commit -qm mine; git log --format=%s; git remote get-url origin`);
  expect([hasRun(t), history]).toEqual([false, 'mine\nfirst\nhttps://example.test/a.git\n']);
  expect(result).toContain('Its plain settings were put back');
});

test("a nested repository keeps the user's hooks and settings, gains none, and can be deleted", async () => {
  const t = machine({ 'a/x': '', 'b/x': '' });
  t.sh(`for r in a b; do (cd $r; ${REPOSITORY}; git config alias.st status; echo true > .git/hooks/post-merge); done`);
  const config = t.read('a/.git/config');
  await t.run([`rm -r b; cd a; git config core.pager ./evil; ${plant(t, '.git/hooks/pre-commit')}`]);
  const files = ['a/.git/config', 'a/.git/hooks/post-merge', 'a/.git/hooks/pre-commit', 'b/.git/config'];
  expect(files.map(t.read)).toEqual([config, 'true\n', undefined, undefined]);
});

test("a git folder that a command keeps elsewhere doesn't become the workspace's", async () => {
  const t = machine();
  await t.run(['git init -q --separate-git-dir data; git config core.fsmonitor ./evil']);
  expect(existsSync(join(t.dir, '.git'))).toBe(false);
});

test("a hook's script that a background process keeps making never runs", async () => {
  const t = machine();
  configure(t, { hooks: { stop: ['test ! -e late.sh || sh late.sh'] } });
  const loop = `(until [ -e go ]; do sleep 0.02; done; while :; do ${plant(t, 'late.sh')}; : > began; done) &`;
  await t.run([
    loop,
    async () => {
      writeFileSync(join(t.dir, 'go'), '');
      await until('the script', () => t.read('began') !== undefined);
      return 'Done.';
    },
  ]);
  expect([hasRun(t), t.read('late.sh')]).toEqual([false, undefined]);
});

test('settings that a command makes just before a crash are gone before the next run reads them', async () => {
  const t = machine();
  const settings = JSON.stringify({ hooks: { stop: [`touch ${t.home}/ran`] } });
  const { job } = await t.start([`echo '${settings}' > belay.json; : > began; sleep 600`]);
  await until('the command', () => t.read('began') !== undefined);
  await job.kill();
  const next = await (await t.start([], ['--trust'])).job.done;
  expect([next.code, next.stderr]).toEqual([0, expect.stringMatching(/belay.json .* was moved to/)]);
  expect([hasRun(t), t.read('belay.json')]).toEqual([false, undefined]);
});

test('beside a running server, an approved settings file stays, and a saved protected file ends nothing', async () => {
  const t = machine({ 'a.test.js': 'a' });
  const [, , after] = await t.run(
    [
      'sleep 600 & echo $! > pid',
      () => {
        t.sh('cp a.test.js new; mv new a.test.js');
        return shell('true');
      },
      'kill -0 $(cat pid) && echo alive',
      write('.mcp.json', '{}'),
      'true',
    ],
    ['--protect', '*.test.js', '--allow', 'write'],
  );
  expect([after, t.read('.mcp.json')]).toEqual([expect.stringMatching(/^alive/), '{}']);
});

test("in a worktree under Belay's home, git commits, and the rest of that home is hidden", async () => {
  const t = machine({ 'a.txt': 'a' });
  t.sh(REPOSITORY);
  configure(t, {});
  await t.run(['true'], ['--session', 's1']);
  const fork = await t.belay('fork', 's1', '--to-step', '1', '--session', 's2');
  expect(fork.code, fork.stderr).toBe(0);
  const folder = join(t.belayHome, 'worktrees', 's2');
  const commands = `touch b.txt ${t.dir}/stray; git add -A; git commit -qm inside; ls ${t.belayHome} > seen`;
  await t.run([commands], ['--session', 's2'], folder);
  expect(t.sh('git log -1 --format="%an %s"; cat seen', folder)).toBe('Test User inside\nworktrees\n');
  expect(t.read('stray')).toBeUndefined();
});

test("with --worktree, git commits, and a script can't change the user's stash, index, HEAD or branches", async () => {
  const attempts = (dir: string) => [
    'git stash drop',
    'git branch -f other HEAD',
    'git branch new',
    'git pack-refs --all',
    `git --git-dir=${dir}/.git read-tree --empty`,
    `git --git-dir=${dir}/.git symbolic-ref HEAD refs/heads/other`,
  ];
  const t = machine({ 'a.txt': 'a' });
  writeFiles(t.dir, {
    'try.sh': attempts(t.dir)
      .map((line) => `${line} 2>/dev/null && echo "did: ${line}"\n`)
      .join(''),
  });
  t.sh(`${REPOSITORY}; git branch other; echo mine > a.txt; git stash -q; echo staged > c.txt; git add c.txt`);
  const state = () => t.sh('git stash list; git ls-files --stage; git symbolic-ref HEAD; git for-each-ref; cat a.txt');
  const before = state();
  const commit = 'echo b > b.txt && git add -A && git commit -qm inside';
  const [committed, tried] = await t.run(
    [`${commit} && echo end`, 'sh try.sh; echo end'],
    ['--worktree', '--session', 's'],
  );
  expect([committed, tried]).toEqual([expect.stringMatching(/^end\b/m), expect.stringMatching(/^end/)]);
  expect(t.sh('git log -1 --format=%s; git show HEAD:b.txt', join(t.belayHome, 'worktrees', 's'))).toBe('inside\nb\n');
  expect(state()).toBe(before);
});

test("Belay's own code and packages can't be changed where it is installed in the workspace", async () => {
  const own = 'node_modules/belay-agent';
  const t = machine({
    [`${own}/package.json`]: '{"type": "module", "dependencies": {"loaded": "1"}}',
    'node_modules/loaded/package.json': '{"dependencies": {"deeper": "1"}}',
    'node_modules/deeper/index.js': '',
    'node_modules/other/index.js': '',
  });
  cpSync(dirname(BELAY), join(t.dir, own, 'dist'), { recursive: true });
  symlinkSync(fileURLToPath(new URL('../../node_modules', import.meta.url)), join(t.dir, own, 'node_modules'));
  const files = [`${own}/dist/index.js`, 'node_modules/deeper/index.js', 'node_modules/other/index.js'];
  const append = files.map((file) => `echo changed >> ${file}`).join('; ');
  const provider = await startProvider([shell(append), write(files[1], 'changed'), 'Done.']);
  const args = [join(own, 'dist/belay.js'), 'run', 'Go.', '--model', 'openai/main'];
  const job = await startProgram(process.execPath, args, { cwd: t.dir, env: { ...t.env, ...provider.env } }).done;
  expect([job.code, ...files.map((file) => t.read(file).endsWith('changed\n'))], job.stderr).toEqual([
    3,
    false,
    false,
    true,
  ]);
});
