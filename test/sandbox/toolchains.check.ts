// Everyday tools, with no setting but `--allow-host` for a registry that the test itself serves.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { readdirSync, readFileSync, realpathSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scratch } from '../support/scratch.ts';
import { listen } from '../support/server.ts';
import { has, machine } from './inside.ts';

async function registry(routes: (url: string) => Record<string, string | Buffer>) {
  const server = createServer(({ url: path = '' }, response) => {
    const body = routes(url)[path];
    response.writeHead(body ? 200 : 404, { 'content-type': path.endsWith('/') ? 'text/html' : 'application/json' });
    response.end(body);
  });
  const url = `http://127.0.0.1:${await listen(server)}`;
  return { url, flags: ['--allow-host', new URL(url).host], close: () => server.close().closeAllConnections() };
}

function archive(kind: 'tar' | 'zip', files: Record<string, string>): Buffer {
  const cwd = scratch(files);
  const zip = 'import sys, zipfile\nwith zipfile.ZipFile("out", "w") as z:\n  for name in sys.argv[1:]: z.write(name)';
  if (kind === 'tar') execFileSync('tar', ['czf', 'out', ...Object.keys(files)], { cwd });
  else execFileSync('python3', ['-c', zip, ...Object.keys(files)], { cwd });
  return readFileSync(join(cwd, 'out'));
}

for (const manager of ['npm', 'pnpm']) {
  test.skipIf(!has(manager))(`${manager} installs a package and runs a script`, async () => {
    const manifest = { name: 'greeting', version: '1.0.0' };
    const tarball = archive('tar', {
      'package/package.json': JSON.stringify(manifest),
      'package/index.js': 'console.log(6 * 7)',
    });
    const { url, flags } = await registry((at) => ({
      '/greeting': JSON.stringify({
        name: 'greeting',
        'dist-tags': { latest: '1.0.0' },
        versions: { '1.0.0': { ...manifest, dist: { tarball: `${at}/greeting.tgz` } } },
      }),
      '/greeting.tgz': tarball,
    }));
    const t = machine({ 'package.json': JSON.stringify({ scripts: { test: 'node -r greeting -e 0' } }) });
    t.atHome({ '.npmrc': `registry=${url}/\nupdate-notifier=false\naudit=false\n` });
    expect((await t.run([`${manager} add greeting && ${manager} test`], flags))[0]).toMatch(/^42$/m);
    expect(readdirSync(t.dir).filter((name) => !name.includes('lock'))).toEqual(['node_modules', 'package.json']);
    expect(readdirSync(t.home)).toEqual(['.gitconfig', '.npmrc']);
  });
}

test('pip installs into a venv', async () => {
  const info = 'greeting-1.0.dist-info';
  const wheel = archive('zip', {
    'greeting.py': 'print(6 * 7)',
    [`${info}/METADATA`]: 'Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n',
    [`${info}/WHEEL`]: 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n',
    [`${info}/RECORD`]: '',
  });
  const file = '/greeting-1.0-py3-none-any.whl';
  const { url, flags } = await registry(() => ({ '/greeting/': `<a href="${file}">wheel</a>`, [file]: wheel }));
  const t = machine();
  t.atHome({ '.config/pip/pip.conf': `[global]\nindex-url = ${url}\ndisable-pip-version-check = true\n` });
  const command = 'python3 -m venv .venv && .venv/bin/pip install greeting && .venv/bin/python -m greeting';
  expect((await t.run([command], flags))[0]).toMatch(/^42$/m);
});

test.skipIf(!has('rustup'))(
  'cargo fetches a crate, and needs no registry for one that was fetched outside',
  async () => {
    const manifest = (name: string) => `[package]\nname = "${name}"\nversion = "1.0.0"\nedition = "2021"\n`;
    const crate = archive('tar', {
      'greeting-1.0.0/Cargo.toml': manifest('greeting'),
      'greeting-1.0.0/src/lib.rs': 'pub const ANSWER: u8 = 6 * 7;',
    });
    const cksum = createHash('sha256').update(crate).digest('hex');
    const { url, flags, close } = await registry((at) => ({
      '/config.json': JSON.stringify({ dl: `${at}/crates` }),
      '/gr/ee/greeting': JSON.stringify({ name: 'greeting', vers: '1.0.0', deps: [], features: {}, cksum }),
      '/crates/greeting/1.0.0/download': crate,
    }));
    const files = {
      'Cargo.toml': `${manifest('app')}[dependencies]\ngreeting = "1"\n`,
      'src/main.rs': 'fn main() { println!("{}", greeting::ANSWER); }',
    };
    const env = { RUSTUP_HOME: execFileSync('rustup', ['show', 'home'], { encoding: 'utf8' }).trim() };
    const [fresh, fetched] = [machine(files, env), machine(files, env)];
    const config = `[source.crates-io]\nreplace-with = "own"\n[source.own]\nregistry = "sparse+${url}/"\n`;
    for (const t of [fresh, fetched]) t.atHome({ '.cargo/config.toml': config });
    expect((await fresh.run(['cargo run -q'], flags))[0]).toMatch(/^42$/m);
    await fetched.run(['cargo fetch'], ['--yes']);
    close();
    expect((await fetched.run(['cargo run -q']))[0]).toMatch(/^42$/m);
  },
);

test.skipIf(!has('go'))(
  'go builds with a fetched module, and needs no registry for one that was fetched outside',
  async () => {
    const module = 'example.test/greeting';
    const zip = archive('zip', {
      [`${module}@v1.0.0/go.mod`]: `module ${module}\n`,
      [`${module}@v1.0.0/a.go`]: 'package greeting\nconst Answer = 42\n',
    });
    const { url, flags, close } = await registry(() => ({
      [`/${module}/@v/v1.0.0.info`]: '{"Version":"v1.0.0"}',
      [`/${module}/@v/v1.0.0.mod`]: `module ${module}\n`,
      [`/${module}/@v/v1.0.0.zip`]: zip,
    }));
    const files = {
      'go.mod': `module app\nrequire ${module} v1.0.0\n`,
      'app.go': `package app\nimport "${module}"\nvar Answer = greeting.Answer\n`,
    };
    const env = { GOPROXY: url, GOSUMDB: 'off', GOFLAGS: '-mod=mod -modcacherw' };
    const [fresh, fetched] = [machine(files, env), machine(files, env)];
    // A library compiles without the minute that Go's runtime takes.
    const build = 'go build -o app.a . && head -c 7 app.a';
    expect((await fresh.run([build], flags))[0]).toMatch(/^!<arch>/m);
    await fetched.run(['go mod download'], ['--yes']);
    close();
    expect((await fetched.run([build]))[0]).toMatch(/^!<arch>/m);
  },
);

test('make, tsx, and a Node that nvm installed', async () => {
  const modules = realpathSync(new URL('../../node_modules', import.meta.url));
  const t = machine({ Makefile: 'all:\n\t@tsx main.ts\n', 'main.ts': 'console.log(process.execPath as string)' });
  const bin = join(t.home, '.nvm/versions/node/v20/bin');
  t.sh(`mkdir -p ${bin}; cp ${process.execPath} ${bin}/node; ln -s ${modules}/tsx/dist/cli.mjs ${bin}/tsx`);
  t.env.PATH = `${bin}:${t.env.PATH}`;
  expect((await t.run(['make']))[0]).toContain(`${bin}/node\n`);
});
