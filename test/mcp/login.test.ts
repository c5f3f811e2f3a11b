// OAuth, against a server that is its own authorization server, and that takes each refresh token only once.
import { createHash, randomUUID } from 'node:crypto';
import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { createAgent, mcpServers, workspace } from '../../src/index.ts';
import { scriptedModel } from '../../src/testing/index.ts';
import { cli, until } from '../support/cli.ts';
import { scratch } from '../support/scratch.ts';
import { logIn, mcpJson, shopOverHttp, storedIn } from './support.ts';

const CLIENT_SECRET = 'the-secret-of-a-robot';

async function guardedShop() {
  /** The scopes of what is still valid. */
  const [access, refresh] = [new Map<string, string>(), new Map<string, string>()];
  const codes = new Map<string, URLSearchParams>();
  const seen = { issued: [] as string[], grants: [] as string[], bearers: [] as string[] };

  function issue(scope: string | null | undefined) {
    if (!scope) return Response.json({ error: 'invalid_grant' }, { status: 400 });
    const [access_token, refresh_token] = [`at-${randomUUID()}`, `rt-${randomUUID()}`];
    access.set(access_token, scope);
    refresh.set(refresh_token, scope);
    seen.issued.push(access_token, refresh_token);
    return Response.json({ access_token, refresh_token, token_type: 'Bearer' });
  }

  const shop = await shopOverHttp({}, async (request) => {
    const { origin, pathname, searchParams } = new URL(request.url);
    if (pathname.startsWith('/.well-known/oauth-protected-resource'))
      return Response.json({ resource: `${origin}/mcp`, authorization_servers: [origin] });
    if (pathname.startsWith('/.well-known/')) {
      const endpoints = ['authorization', 'token', 'registration', 'revocation'].map((name) => [
        `${name}_endpoint`,
        `${origin}/${name}`,
      ]);
      return Response.json({ issuer: origin, response_types_supported: ['code'], ...Object.fromEntries(endpoints) });
    }
    if (pathname === '/registration') return Response.json({ ...(await request.json()), client_id: 'belay' });
    if (pathname === '/authorization') {
      const code = randomUUID();
      codes.set(code, searchParams);
      return Response.redirect(`${searchParams.get('redirect_uri')}?code=${code}&state=${searchParams.get('state')}`);
    }
    if (pathname === '/revocation') {
      refresh.delete(new URLSearchParams(await request.text()).get('token'));
      return new Response();
    }
    if (pathname === '/token') {
      const form = Object.fromEntries(new URLSearchParams(await request.text()));
      seen.grants.push(form.grant_type);
      if (form.grant_type === 'client_credentials')
        return issue(
          request.headers.get('authorization') === `Basic ${btoa(`robot:${CLIENT_SECRET}`)}` ? form.scope : undefined,
        );
      const asked = codes.get(form.code);
      const isProven =
        asked?.get('code_challenge') ===
        createHash('sha256')
          .update(form.code_verifier ?? '')
          .digest('base64url');
      const scope = isProven ? asked?.get('scope') : refresh.get(form.refresh_token);
      refresh.delete(form.refresh_token);
      return issue(form.resource === `${origin}/mcp` ? scope : undefined);
    }
    const bearer = request.headers.get('authorization')?.slice('Bearer '.length) ?? '';
    seen.bearers.push(bearer);
    const needed = request.headers.get('mcp-name') === 'open' ? 'manage' : 'browse';
    if (access.get(bearer)?.split(' ').includes(needed)) return undefined;
    const [status, error] = access.has(bearer) ? [403, 'insufficient_scope'] : [401, 'invalid_token'];
    return new Response(null, {
      status,
      headers: { 'www-authenticate': `Bearer error="${error}", scope="${needed}"` },
    });
  });
  return { ...shop, ...seen, access, refresh };
}

const use = (name: string) => ({ calls: [{ tool: `mcp__shop__${name}` }] });

async function runWith(home: string, server: object, script, options = {}) {
  const model = scriptedModel(script);
  const agent = createAgent({ model, home, allow: ['*'], tools: [mcpServers({ shop: server })], ...options });
  const run = agent.run('Shop.');
  let warnings = '';
  for await (const event of run) if (event.type === 'warning') warnings += event.message;
  return { agent, result: await run.result, warnings, requests: model.requests };
}

test('a login is asked for, kept private, refreshed once, widened, bound to its address and ended', async () => {
  const { url, issued, grants, access, refresh, log } = await guardedShop();
  const belay = cli({ files: mcpJson({ shop: { url } }) });
  const { home } = belay;
  expect((await runWith(home, { url }, ['Done.'])).warnings).toContain('needs a login. Run `belay mcp login shop`.');

  const login = await logIn(belay, 'shop', '--trust');
  expect(login).toMatchObject({ code: 0, stdout: expect.stringContaining('Logged in to shop') });
  const folder = join(home, 'mcp-logins');
  const file = join(folder, readdirSync(folder)[0] as string);
  expect([folder, file].map((path) => statSync(path).mode & 0o777)).toEqual([0o700, 0o600]);

  // Two runs find the token expired at once.
  access.clear();
  const runs = await Promise.all([1, 2].map(() => runWith(home, { url }, [use('look'), 'Done.'])));
  expect(runs.map(({ requests }) => requests[1]?.lastResult)).toEqual(['ran look', 'ran look']);
  expect(grants).toEqual(['authorization_code', 'refresh_token']);

  // The model can't read the file, and a command prints no token: not even one issued in this run, or to no server of it.
  const print = { calls: [{ tool: 'shell', args: { command: `cat ${file}` } }] };
  const expire = () => {
    access.clear();
    return use('look');
  };
  const target = workspace({ dir: scratch(), sandbox: 'off' });
  const prying = await runWith(
    home,
    { url },
    [{ calls: [{ tool: 'read', args: { path: file } }] }, expire, print, 'Done.'],
    { target },
  );
  expect(prying.requests[1]?.lastResult).not.toContain('access_token');
  const other = await guardedShop();
  const elsewhere = await runWith(home, { url: other.url }, [print, 'Done.'], { target });
  for (const { requests } of [prying, elsewhere])
    expect(requests.at(-1)?.lastResult).toContain('"access_token":"[redacted key]"');
  expect(new Set(other.bearers)).toEqual(new Set(['']));

  const renewElsewhere = async () => {
    access.clear();
    await runWith(home, { url }, [use('look'), 'Done.']);
    return print;
  };
  const later = await runWith(home, { url: other.url }, [renewElsewhere, 'Done.'], { target });
  expect(later.requests.at(-1)?.lastResult).toContain('"access_token":"[redacted key]"');

  const { agent, result } = await runWith(home, { url }, [use('open'), use('open'), 'Done.']);
  expect(result.request?.message).toContain('more permissions (manage). Run `belay mcp login shop`');
  expect((await logIn(belay, url)).code).toBe(0);
  expect([...access.values()].at(-1)).toBe('browse manage');
  expect((await agent.resume(result.session).result).outcome).toBe('completed');
  expect(log.filter((line) => line === 'open ran')).toHaveLength(1);

  const logout = await belay.run('mcp', 'logout', 'shop');
  expect(logout.stdout).toMatch(/^Logged out of shop \S+\.\n$/);
  expect(refresh.has(issued.at(-1))).toBe(false);
  const written = storedIn(home) + login.stdout + login.stderr;
  expect(issued.filter((token) => written.includes(token))).toEqual([]);
});

test('a login takes only its own answer, which may be pasted, and says so when it has expired', async () => {
  const { url, access, refresh } = await guardedShop();
  const belay = cli();
  const job = belay.start(['mcp', 'login', url], { stdin: null });
  await until('the login page', () => job.stderr.includes('Paste'));
  const page = await fetch(job.stderr.match(/^http\S+/m)?.[0] as string, { redirect: 'manual' });
  const back = page.headers.get('location') as string;
  expect((await fetch(back.replace(/state=.*/, 'state=another'))).status).toBe(400);
  job.child.stdin.write(` ${back}\r\n`);
  expect((await job.done).code).toBe(0);

  access.clear();
  refresh.clear();
  expect((await runWith(belay.home, { url }, ['Done.'])).warnings).toContain('has expired. Run `belay mcp login shop`');
});

test("a client's own credentials need no login, and wrong ones are named as the cause", async () => {
  const { url, grants } = await guardedShop();
  const oauth = { grant: 'client_credentials', clientId: 'robot', clientSecret: CLIENT_SECRET };
  const { requests } = await runWith(scratch(), { url, oauth }, [use('open'), 'Done.']);
  expect(requests[1]?.lastResult).toBe('ran open');
  expect(grants).toEqual(['client_credentials', 'client_credentials']);

  const wrong = await runWith(scratch(), { url, oauth: { ...oauth, clientSecret: 'wrong' } }, ['Done.']);
  expect(wrong.warnings).toContain('gave no token (invalid_grant). Check its "oauth"');
  expect(() => mcpServers({ shop: { url, oauth: { grant: 'client_credentials' } } })).toThrow(
    'shop.oauth needs a "clientId"',
  );
});

test("a client's secret is hidden where the agent reads the settings", async () => {
  const oauth = { clientId: 'robot', clientSecret: 'b7Qx91LmZp04Kd83Vw' };
  const dir = scratch({ '.mcp.json': JSON.stringify({ mcpServers: { shop: { oauth } } }, null, 2) });
  const script = [{ calls: [{ tool: 'read', args: { path: '.mcp.json' } }] }, 'Done.'];
  const { requests } = await runWith(scratch(), { disabled: true }, script, {
    target: workspace({ dir, sandbox: 'off' }),
  });
  expect(requests[1]?.lastResult).toMatch(/"clientId": "robot".*"clientSecret": "\[redacted key\]"/s);
});
