// The allow-list proxy, on loopback. The names under .test are never resolved: they are refused, or left to a proxy.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { type AddressInfo, connect, createServer as createSocketServer } from 'node:net';
import { text } from 'node:stream/consumers';
import { afterAll, expect, onTestFinished, test, vi } from 'vitest';
import { isHostAllowed, isHostRule } from '../../src/core/hosts.ts';
import { createProxy } from '../../src/exec/sandbox/proxy.ts';
import { listen, startServer } from '../support/server.ts';

/** Stands in for a DNS server that points every name at this machine. */
vi.mock('node:dns', () => ({
  lookup: (_name, _options, done) => done(null, [{ address: '127.0.0.1', family: 4 }]),
}));
afterAll(() => void vi.doUnmock('node:dns'));

async function startProxy(rules: string[]) {
  const refused: string[] = [];
  const policy = { rules: () => rules, onRefused: (rule: string) => refused.push(rule) };
  const server = createSocketServer(createProxy(policy));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  function send(...requests: string[]) {
    const socket = connect((server.address() as AddressInfo).port, '127.0.0.1');
    socket.write(requests.map((line) => `${line} HTTP/1.1\r\nHost: other.test\r\nConnection: close\r\n\r\n`).join(''));
    return text(socket);
  }
  return { send, refused };
}

test.each([
  ['example.org', 'example.org', 443, true],
  ['Example.org.', 'example.org', 80, true],
  ['bücher.example', 'xn--bcher-kva.example', 443, true],
  ['example.org', 'example.org', 22, false],
  ['example.org', 'files.example.org', 443, false],
  ['*.example.org', 'files.example.org', 443, true],
  ['*.example.org', 'notexample.org', 443, false],
  ['*', '192.0.2.1', 80, false],
  ['*', 'app.localhost', 80, false],
  ['localhost:5432', '127.0.0.1', 5432, true],
])('the rule %s for %s:%i is %s', (rule, host, port, expected) => {
  expect(isHostAllowed([rule], { host, port })).toBe(expected);
});

test.each(['', 'a.test,b.test', 'a.test/x', 'me@a.test', 'a.test:0', 'a.test:70000', 'a*.test', '.test'])(
  '"%s" is no rule',
  (rule) => expect(isHostRule(rule)).toBe(false),
);

test('serves an allowed host, plainly and through a tunnel, and names those that it refuses', async () => {
  const [listed, unlisted] = await Promise.all([startServer(() => [200, 'pong']), startServer(() => [200, ''])]);
  const [host, other] = [new URL(listed.url).host, new URL(unlisted.url).host];
  const { send, refused } = await startProxy([host]);
  expect(await send(`GET ${listed.url}/a?b`)).toMatch(/^HTTP\/1.1 200.*pong/s);
  expect(listed.requests).toMatchObject([{ path: '/a?b', headers: { host } }]);
  expect(await send(`CONNECT ${host}`, 'GET /c')).toMatch(/^HTTP\/1.1 200 Connection.*pong/s);

  for (const line of [`GET ${unlisted.url}/`, `CONNECT ${other}`, 'CONNECT Secret.test:443']) {
    expect(await send(line)).toMatch(/^HTTP\/1.1 403.*is not an allowed host/s);
  }
  expect([refused, unlisted.requests]).toEqual([[other, other, 'secret.test'], []]);
  for (const line of ['GET /', 'CONNECT nonsense']) expect(await send(line)).toMatch(/^HTTP\/1.1 502/);
});

test("goes through the user's own proxy, with its password, for allowed hosts alone", async () => {
  const seen: unknown[] = [];
  const upstream = createServer((request, response) => {
    seen.push([request.url, request.headers['proxy-authorization']]);
    response.end('plain');
  }).on('connect', (request, socket) => {
    seen.push([request.url, request.headers['proxy-authorization']]);
    socket.end('HTTP/1.1 200 OK\r\n\r\ntunnelled');
  });
  const address = `http://me:p%40ss@127.0.0.1:${await listen(upstream)}`;
  vi.stubEnv('HTTP_PROXY', address).stubEnv('HTTPS_PROXY', address);
  onTestFinished(() => void vi.unstubAllEnvs());
  const { send } = await startProxy(['*.registry.test']);
  expect(await send('GET http://a.registry.test/x')).toContain('plain');
  expect(await send('CONNECT a.registry.test:443')).toContain('tunnelled');
  expect(await send('CONNECT b.test:443')).toContain('403');
  const password = `Basic ${btoa('me:p@ss')}`;
  expect(seen).toEqual([
    ['http://a.registry.test/x', password],
    ['a.registry.test:443', password],
  ]);
});

test('a name in NO_PROXY is reached directly, where a wildcard never leads to this machine', async () => {
  const [upstream, local] = await Promise.all([startServer(() => [200, 'pong']), startServer(() => [200, 'local'])]);
  vi.stubEnv('HTTP_PROXY', upstream.url);
  vi.stubEnv('NO_PROXY', '.inner.test');
  onTestFinished(() => void vi.unstubAllEnvs());
  const { port } = new URL(local.url);
  const { send, refused } = await startProxy([`*.inner.test:${port}`, '*.outer.test']);
  expect(await send('GET http://a.outer.test/')).toMatch(/^HTTP\/1.1 200.*pong/s);
  expect(await send(`GET http://a.inner.test:${port}/`)).toMatch(/^HTTP\/1.1 403/);
  expect(await send(`CONNECT b.inner.test:${port}`)).toMatch(/^HTTP\/1.1 403/);
  expect(refused).toEqual([`a.inner.test:${port}`, `b.inner.test:${port}`]);
  expect([upstream.requests.length, local.requests.length]).toEqual([1, 0]);
});
