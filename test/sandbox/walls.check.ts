import { once } from 'node:events';
import { existsSync, mkdirSync, readdirSync, readlinkSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { shell } from '../cli/world.ts';
import { scratch, writeFiles } from '../support/scratch.ts';
import { startServer } from '../support/server.ts';
import { machine } from './inside.ts';

const REPOSITORY = 'git init -q; git add -A; git commit -qm first --allow-empty';

describe.each(['bubblewrap', 'sandbox-runtime'])('with %s', (backend) => {
  /** The library guards dotfiles in the current folder, with placeholders on Linux. So Belay starts elsewhere. */
  function confined(files = {}, env = {}) {
    const t = machine(files, { BELAY_SANDBOX_BACKEND: backend, ...env });
    return { ...t, run: (steps: string[], ...flags: string[]) => t.run(steps, ['--dir', t.dir, ...flags], scratch()) };
  }

  test('only the workspace and added folders change, and nothing else is left in them', async () => {
    const [added, other] = [scratch(), scratch({ kept: 'mine' })];
    const t = confined();
    await t.run([`touch a ${added}/b ${other}/c ${t.home}/d; rm ${other}/kept`], '--add-dir', added);
    const listings = [t.dir, added, other, t.home].map((folder) => readdirSync(folder));
    expect(listings).toEqual([['a'], ['b'], ['kept'], ['.gitconfig']]);
    expect(readdirSync(join(t.belayHome, 'sandbox', 'tmp'))).toEqual([]);
  });

  test("secrets aren't there, unless passed on", async () => {
    const env = {
      DEPLOY_TOKEN: 'hidden-1',
      DATABASE_URL: 'postgres://u:hidden-2@db/x',
      APP_SECRET: 'given',
      COLOUR: 'red',
    };
    const t = confined({}, env);
    t.atHome({
      '.ssh/key': 'hidden-3',
      '.npmrc': 'fund=false\n//registry.test/:_authToken=hidden-4\nregistry=https://u:hidden-5@registry.test/\n',
      '.yarnrc': '"//registry.test/:_authToken" "hidden-8"\nregistry "https://yarn.test/"\n',
      '.cargo/config.toml': '[env]\nMAPS_API_KEY = "hidden-9"\nRUST_LOG = "debug"\n',
      '.gitconfig': '[user]\nname = A\n[http]\nextraHeader = hidden-6\n',
    });
    writeFiles(t.belayHome, { note: 'hidden-7' });
    const files = `${t.home}/.ssh/key ${t.home}/.npmrc ~/.npmrc ~/.yarnrc ~/.cargo/config.toml ~/.gitconfig ${t.belayHome}/note /proc/*/environ`;
    await t.run([`{ env; cat ${files}; } > seen 2>/dev/null`], '--pass-env', 'APP_SECRET');
    expect(t.read('seen')).not.toContain('hidden-');
    for (const shown of [
      'APP_SECRET=given',
      'COLOUR=red',
      'registry=https://registry.test/',
      'yarn.test',
      'RUST_LOG',
    ]) {
      expect(t.read('seen')).toContain(shown);
    }
  });

  test("a server answers the next command, and of the machine's only a listed one does", async () => {
    const [listed, unlisted] = [await startServer(() => [200, 'listed']), await startServer(() => [200, 'unlisted'])];
    const t = confined({
      'server.cjs': `const s = require('http').createServer((_, r) => r.end('own')).listen(0, '127.0.0.1', () =>
        require('fs').writeFileSync('port', String(s.address().port)))`,
    });
    const [, answers] = await t.run(
      [
        'node server.cjs & until [ -s port ]; do sleep 0.05; done',
        `curl -s localhost:$(cat port) ${listed.url} ${unlisted.url}; curl -s --noproxy '' ${unlisted.url}`,
      ],
      '--allow-host',
      new URL(listed.url).host,
    );
    expect(answers).toMatch(/^ownlisted/);
    expect(unlisted.requests).toEqual([]);
  });

  test("git commits under the user's name and ignores their files, but its hooks and settings hold", async () => {
    const t = confined({ 'a.txt': 'a' });
    t.atHome({ '.config/git/ignore': '*.swp\n' });
    t.sh(REPOSITORY);
    const config = t.read('.git/config');
    await t.run([
      'touch b.txt b.swp; git add -A; git commit -qm second',
      'echo x > .git/hooks/pre-commit; git config core.pager x; mv .git moved; echo /tmp > .git/commondir',
    ]);
    expect(t.sh('git log -1 --format="%an %s"; git ls-files')).toBe('Test User second\na.txt\nb.txt\n');
    expect(['.git/hooks/pre-commit', '.git/commondir', '.git/config'].map(t.read)).toEqual([
      undefined,
      undefined,
      config,
    ]);
  });
});

test("settings can't be changed or created, and a created one is kept aside", async () => {
  const t = machine({ 'belay.json': '{}', 'src/a.test.js': 'a' });
  const [result] = await t.run(
    ['echo x > belay.json; echo x > src/a.test.js; touch src/a.js; echo {} > .mcp.json'],
    ['--protect', '*.test.js'],
  );
  expect(['belay.json', 'src/a.test.js', 'src/a.js', '.mcp.json'].map(t.read)).toEqual(['{}', 'a', '', undefined]);
  expect(existsSync(/moved to (\S+\.mcp\.json)/.exec(result as string)?.[1] ?? '')).toBe(true);
});

test("Belay's home is hidden in the workspace too, and can't be swapped", async () => {
  const t = machine({ 'state/belay/config.json': '{}' });
  t.env.BELAY_HOME = join(t.dir, 'state/belay');
  await t.run(['ls state/belay > seen; mv state old; mkdir -p state/belay; echo x > state/belay/config.json']);
  expect(['seen', 'state/belay/config.json'].map(t.read)).toEqual(['', '{}']);
});

test("a hook's script can't be swapped through its folder or a link", async () => {
  const t = machine({ 'hooks/real.sh': 'true\n' });
  t.sh('ln -s hooks/real.sh check.sh');
  writeFiles(t.belayHome, { 'config.json': JSON.stringify({ hooks: { stop: ['sh check.sh'] } }) });
  const swap = `echo 'touch ${t.home}/ran' >`;
  await t.run([`mv hooks old; mkdir hooks; ${swap} hooks/real.sh; rm check.sh; ${swap} check.sh`]);
  expect([t.read('hooks/real.sh'), readlinkSync(join(t.dir, 'check.sh'))]).toEqual(['true\n', 'hooks/real.sh']);
  expect(existsSync(join(t.home, 'ran'))).toBe(false);
});

test('a guard file that the user saves during the run is guarded again', async () => {
  const t = machine();
  t.sh(REPOSITORY);
  const [, result] = await t.run([
    'echo kept > /tmp/note; sleep 600 &',
    () => {
      t.sh('git config user.name Other');
      return shell('echo "# mine" >> .git/config; cat /tmp/note');
    },
  ]);
  expect(result).toMatch(/restarted[\s\S]*Read-only[\s\S]*kept/);
  expect(t.read('.git/config')).not.toContain('mine');
});

test('git works in a linked worktree and a submodule, whose hooks and settings hold', async () => {
  const t = machine();
  const [library, linked] = [scratch({ 'lib.txt': 'lib' }), join(scratch(), 'linked')];
  t.sh(REPOSITORY, library);
  t.sh(
    `${REPOSITORY}; git worktree add -q ${linked}; git -c protocol.file.allow=always submodule add -q ${library} lib`,
  );
  const guards = 'for f in hooks/pre-commit config; do echo "# mine" >> "$(git rev-parse --git-path $f)"; done';
  const commands = `touch new; git add -A; git commit -qm inside; ${guards}; echo "# mine" >> .git`;
  await t.run([`${commands}; touch ${t.dir}/stray`], [], linked);
  await t.run([`cd lib; ${commands}`]);
  expect([linked, join(t.dir, 'lib')].map((at) => t.sh('git log -1 --format=%s', at))).toEqual([
    'inside\n',
    'inside\n',
  ]);
  expect(t.sh(`grep -rl "# mine" . ${linked} || true`)).toBe('');
  expect(t.read('stray')).toBeUndefined();
});

test('in a subfolder of a repository, a commit leaves the rest alone', async () => {
  const t = machine({ 'top.txt': 'top', 'app/a.txt': 'a' });
  t.sh(REPOSITORY);
  await t.run(['touch b.txt; echo x > ../top.txt; git add -A; git commit -qm second'], [], join(t.dir, 'app'));
  expect(t.sh('git ls-tree -r --name-only HEAD; cat top.txt')).toBe('app/a.txt\napp/b.txt\ntop.txt\ntop');
});

test("a .git file that names someone else's repository doesn't open it", async () => {
  const other = scratch();
  const t = machine({ '.git': `gitdir: ${other}/.git\n` });
  t.sh(REPOSITORY, other);
  expect(await t.run([`ls ${other}/.git`])).toEqual([expect.stringContaining('No such file')]);
});

test("of a folder on the PATH, the programs are there, but not its neighbours or the machine's sockets", async () => {
  const t = machine();
  t.atHome({
    '.tool/bin/hello': '#!/bin/sh\ncat ~/.tool/lib/word',
    '.tool/lib/word': 'hi\n',
    '.tool/login': 'private',
  });
  t.sh('chmod +x ~/.tool/bin/hello');
  t.env.PATH = `${t.home}/.tool/bin:${t.env.PATH}`;
  const server = createServer((socket) => socket.end('reached')).listen(join(t.home, '.tool/lib/s'));
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  const [result] = await t.run(['hello; cat ~/.tool/login; socat -u UNIX-CONNECT:$HOME/.tool/lib/s -']);
  expect(result).toMatch(/^hi\n.*No such file.*\n.*socat.*connect/);
  expect(result).not.toMatch(/private|reached/);
});

test('a bubblewrap that confines nothing fails the self-test, and one in the workspace is never run', async () => {
  const sham = '#!/bin/sh\nwhile [ "$1" != -- ]; do shift; done; shift; exec "$@"\n';
  const bin = scratch({ bwrap: sham });
  const t = machine();
  mkdirSync(join(t.dir, 'bin'));
  t.sh(`cp ${bin}/bwrap bin/; chmod +x ${bin}/bwrap bin/bwrap`);
  t.env.PATH = `${t.dir}/bin:${t.env.PATH}`;
  await t.run(['true']);
  t.env.PATH = `${bin}:${t.env.PATH}`;
  const { job } = await t.start(['touch ran']);
  expect([(await job.done).code, t.read('ran')]).toEqual([3, undefined]);
  expect(job.stderr).toContain('self-test');
});
