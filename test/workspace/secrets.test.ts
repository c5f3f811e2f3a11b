// Every secret here is made up.
import { writeFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { REDACTED as R } from '../../src/core/redaction.ts';
import { RUN, shell, world, write } from '../cli/world.ts';
import { filesHolding } from '../support/holding.ts';
import { call } from '../support/provider.ts';
import { scratch } from '../support/scratch.ts';
import { latin1, onWindows, openWorkspace, utf16 } from './support.ts';

const A = 'madeup-4471-alpha';
const B = 'madeup-9052-bravo';
const pem = (...lines) => ['-----BEGIN PRIVATE KEY-----', ...lines, '-----END PRIVATE KEY-----'].join('\n');
const unnumbered = (page) => page.replace(/^\d+\t/gm, '');
const readOf = async (w, path) => unnumbered(await w.text('read', { path }));

describe('a .env file', () => {
  // What stands between « and » is hidden.
  test.each([
    `STRIPE_SECRET_KEY=«${A}»`,
    `export GITHUB_TOKEN = "«${A}»" # for CI`,
    `# OLD_API_KEY='«${A}»'`,
    `apiKey: «${A}»`,
    'DB_PASSWORD=«hunter2»',
    'DB_PASSWORD="«two words #1»"',
    'DB_PASSWORD=«ab1#cd2»',
    'DB_PASSWORD="«never closed»',
    'AWS_SECRET_ACCESS_KEY=«/aB3dE5fG7hI9jK1lM3n»',
    `MAILGUN_KEY=«${A}»`,
    'DATABASE_URL=postgres://postgres:«postgres»@localhost:5432/postgres',
    'REDIS_URL=redis://:«p@ss/w%40rd»@cache',
    'DB=Server=db;User Id=sa;Password=«Tr0ub4dor»;',
    `FEED=https://feeds.test/all?lang=en&access_token=«${A}»`,
    'SENTRY_DSN=https://«0123456789abcdef0123456789abcdef»@sentry.test/7',
    'BILLING=«sk_test_0000madeup0000madeup»',
    'MYSTERY=«aB3dE5fG7hI9jK1lM3nO5pQ7rS9tU1vW3x»',
    `CERT="${pem('«TWFkZVVwS2V5TGluZU9uZQ»', '«AQ1=»')}"\nPORT=3000`,
    `ACCOUNT='{\n "type": "service_account",\n "client_secret": "«${A}»"\n}'`,
    'PORT=3000\nDEBUG=true\nNODE_ENV=production\nUSE_TOKEN=false\nMAX_TOKENS=4096\nSORT_KEY=created_at',
    'TOKEN_URL=https://login.test/token\nSITE=http://localhost:3000/@me\nSSH_KEY=~/.ssh/id_ed25519\nJWT_SECRET=',
    'TMPDIR=/var/folders/zz/8k3j2h4g5f6d7s8a9q0w1e2r0000gn/T/\nSTACK=MyCompany2031ProductionDeploymentStack',
    'COMMIT=0123456789abcdef0123456789abcdef01234567\nAUTH_USER=administrator1\nAPI_TOKEN=$OTHER',
  ])('%s', async (marked) => {
    const text = marked.replace(/[«»]/g, '');
    const w = await openWorkspace({ '.env': `${text}\n` });
    const seen = await readOf(w, '.env');
    expect(seen).toBe(marked.replace(/«.*?»/g, R));
    await w.call('write', { path: '.env', content: `FIRST=1\n${seen}\n` });
    expect(w.read('.env')).toBe(`FIRST=1\n${text}\n`);
  });

  const text = `API_TOKEN=${A}\r\nDB_PASSWORD=sésame-77\r\n`;
  test.skipIf(onWindows).each([
    ['.env.local', text],
    ['a/b/c/.env', `\ufeff${text}`],
    ['prod.env', utf16(text)],
    ['.envrc', latin1(text)],
  ])('%s is hidden from a command, grep and read', async (path, content) => {
    const w = await openWorkspace({ [path]: content });
    const printed = await w.text('shell', { command: `cat ${path}` });
    expect(printed.replace(/[\0\ufeff\ufffd]/g, '')).toBe(`API_TOKEN=${R}\r\nDB_PASSWORD=${R}\r\n`);
    expect(await w.text('grep', { pattern: 'TOKEN' })).toBe(`${path}:1:API_TOKEN=${R}`);
    expect((await readOf(w, path)).split('\n', 2)).toEqual([`API_TOKEN=${R}`, `DB_PASSWORD=${R}`]);
  });

  test('counts in an added folder, at the top of the repository, and once someone saves it', async () => {
    const top = scratch({ '.git/HEAD': '', '.env': `A_TOKEN=${A}`, 'app/notes': `${A} ${B}` });
    const w = await openWorkspace({}, { dir: `${top}/app`, addDirs: [scratch({ '.env': `B_TOKEN=${B}` })] });
    expect(await readOf(w, 'notes')).toBe(`${R} ${R}`);
    writeFileSync(w.path('.env.test'), 'C_TOKEN=madeup-1-charlie');
    expect(await w.text('grep', { pattern: 'C_' })).toBe(`.env.test:1:C_TOKEN=${R}`);
  });

  test('leaves code alone that shares a word with it', async () => {
    const code = "import postgres from 'postgres';\nconst secret = true; // your-api-key-here";
    const env = 'DB_PASSWORD=postgres\nJWT_SECRET=secret\nUSE_TOKEN=true\nAPI_KEY=your-api-key-here';
    expect(await readOf(await openWorkspace({ '.env': env, 'db.js': code }), 'db.js')).toBe(code);
  });
});

test('the secrets of MCP servers are hidden in their settings', async () => {
  const file = (a, b) => `{"s": {"env": {"A_TOKEN": "${a}", "B_TOKEN": "$\{B}"}, "url": "http://a.test?api_key=${b}"}}`;
  expect(await readOf(await openWorkspace({ '.mcp.json': file(A, B) }), '.mcp.json')).toBe(file(R, R));
});

describe('a change keeps each secret with its name', () => {
  const env = `A_TOKEN=${A}\nB_TOKEN=${B}\n`;

  test.each([
    ['reordered', `B_TOKEN=${R}\nA_TOKEN=${R}\n`, `B_TOKEN=${B}\nA_TOKEN=${A}\n`],
    ['respelt', `# Mine\nexport B_TOKEN="${R}"\n`, `# Mine\nexport B_TOKEN="${B}"\n`],
    ['renamed', `A_TOKEN=${R}\nC_TOKEN=${R}\n`, `A_TOKEN=${A}\nC_TOKEN=${B}\n`],
  ])('%s', async (_, content, expected) => {
    const w = await openWorkspace({ '.env': env });
    await w.call('write', { path: '.env', content });
    expect(w.read('.env')).toBe(expected);
  });

  test('in edits, and in other files', async () => {
    const w = await openWorkspace({ '.env': env, 'c.yml': `a:\r\n  key: ${A}\r\nb:\r\n  key: ${B}\r\n` });
    await w.edit('c.yml', `a:\n  key: ${R}\n`, '');
    await w.edit('c.yml', 'key', 'token', { replace_all: true });
    expect(w.read('c.yml')).toBe(`b:\r\n  token: ${B}\r\n`);
  });

  test('for private keys that change places', async () => {
    const [one, two] = [`ONE="${pem(A, `${A}x`)}"\n`, `TWO="${pem(B, `${B}x`)}"\n`];
    const w = await openWorkspace({ '.env': one + two });
    await w.call('write', { path: '.env', content: `TWO="${pem(R, R)}"\nONE="${pem(R, R)}"\n` });
    expect(w.read('.env')).toBe(two + one);
  });

  test('or is refused', async () => {
    const w = await openWorkspace({ '.env': env });
    const content = `NEW_TOKEN=${R}\nA_TOKEN=${R}\nB_TOKEN=${R}\n`;
    await expect(w.call('write', { path: '.env', content })).rejects.toThrow(/unclear which secret .* line 1 /);
    await expect(w.call('write', { path: '.env.local', content })).rejects.toThrow(/stands for no secret/);
    await expect(w.call('shell', { command: `echo "A_TOKEN=${R}" > .env` })).rejects.toThrow(/was not run/);
    expect(w.read('.env')).toBe(env);
  });
});

describe.skipIf(onWindows)('a run', () => {
  test('sends, prints and stores no secret, and its commands still have them', async () => {
    const w = await world(
      [
        call('read', { path: '.env' }),
        shell('env; printf %s "$DEPLOY_TOKEN" | wc -c > length'),
        shell('mkdir new; echo "NEW_SECRET=madeup-$((6 * 7))-new" > new/.env; seq 9000; cat new/.env; seq 9000'),
        write('.env', `PORT=1\nAPI_TOKEN=${R}\n`),
        shell('rm .env'),
        `It is ${A}.`,
      ],
      { '.env': `API_TOKEN=${A}\n`, 'AGENTS.md': `Log in with ${A}.` },
    );
    const env = { DEPLOY_TOKEN: B, CACHE: 'redis://me:madeup-pw-3@cache/0' };
    const job = await w.start([...RUN, '--yes'], { env }).done;
    expect([job.code, Number(w.read('length'))]).toEqual([0, B.length]);
    expect(w.requests[2].lastResult).toContain(`CACHE=redis://me:${R}@cache/0`);
    const diff = await w.run('diff', 's1');
    expect(diff.stdout).toContain(`-API_TOKEN=${R}`);
    const shown = [...w.requests.map(({ source }) => source), job.stdout, job.stderr, diff.stdout].join();
    for (const secret of [A, B, 'madeup-pw-3', 'madeup-42-new']) {
      expect(shown).not.toContain(secret);
      expect(filesHolding(w.home, secret).filter((name) => !/snapshots|blobs/.test(name))).toEqual([]);
    }

    expect((await w.run('undo', 's1', '--yes')).code).toBe(0);
    expect(w.read('.env')).toBe(`API_TOKEN=${A}\n`);
  });

  test("resumes and undoes where a password is spelt like its folder, its check or the model's code", async () => {
    const compose = 'DB_PASSWORD: postgres\n';
    const w = await world([write('compose.yml', compose), shell('true'), 'Done.'], {
      'shop-2031/.env': 'DB_PASSWORD=postgres\nADMIN_PASSWORD=shop-2031\n',
    });
    const verify = 'grep "DB_PASSWORD: postgres" compose.yml';
    expect((await w.task('--dir', 'shop-2031', '--verify', verify)).code).toBe(3);
    expect((await w.run('resume', 's1', '--approve')).code).toBe(0);
    expect(w.read('shop-2031/compose.yml')).toBe(compose);
    expect([(await w.run('undo', 's1')).code, w.read('shop-2031/compose.yml')]).toEqual([0, undefined]);
  });

  test('lets the model use a secret that it has made up itself', async () => {
    const w = await world([write('.env', `JWT_SECRET=${A}`), write('a.txt', A), shell('cat a.txt'), 'Done.']);
    await w.task('--yes');
    expect([w.read('a.txt'), w.requests[3].lastResult]).toEqual([A, expect.stringContaining(R)]);
  });

  test('is refused where a setting holds a secret', async () => {
    const w = await world(['Done.'], { '.env': `API_TOKEN=${A}\n` });
    const { code, stderr } = await w.task('--verify', `./check ${A}`);
    expect([code, stderr]).toEqual([2, expect.stringContaining('The setting "verify" holds a secret')]);
    expect(filesHolding(w.root, A)).toEqual(['work/.env']);
  });
});
