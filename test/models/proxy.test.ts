// A company's network: names under belay.test exist only for the proxy that these tests start.
import { readFileSync } from 'node:fs';
import { createServer, request as forward } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { connect } from 'node:net';
import { pipeline } from 'node:stream';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { everythingOverHttp, mcpJson } from '../mcp/support.ts';
import { cli } from '../support/cli.ts';
import { call, silence, startProvider } from '../support/provider.ts';
import { chatStream, listen, responsesFrames, startServer } from '../support/server.ts';
import { machine, weights } from './local/support.ts';

const PEM = fileURLToPath(new URL('../support/belay.test.pem', import.meta.url));
const named = (url: string) => url.replace('127.0.0.1', 'models.belay.test');
const run = (url: string, model = 'openai/m') => ['run', '--model', model, '--base-url', url, 'Go.'];

/** Takes every host to be this machine. */
async function startProxy(login?: string) {
  const seen: string[] = [];
  const admits = (given?: string) => !login || given === `Basic ${btoa(login)}`;

  const server = createServer((request, response) => {
    const { host, port, pathname, search } = new URL(request.url ?? '');
    seen.push(`${request.method} ${host}`);
    if (!admits(request.headers['proxy-authorization'])) return void response.writeHead(407).end();
    const headers = { ...request.headers, host: `127.0.0.1:${port}` };
    const onward = forward({ host: '127.0.0.1', port, path: pathname + search, method: request.method, headers });
    onward.on('response', (answer) => {
      response.writeHead(answer.statusCode ?? 502, answer.headers).flushHeaders();
      pipeline(answer, response, () => {});
    });
    request.pipe(onward.on('error', () => response.destroy()));
  });
  server.on('connect', (request, socket) => {
    seen.push(`CONNECT ${request.url}`);
    if (!admits(request.headers['proxy-authorization'])) return void socket.end('HTTP/1.1 407 No\r\n\r\n');
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    pipeline(socket, connect(Number(request.url?.split(':')[1]), '127.0.0.1'), socket, () => {});
  });
  return { address: `127.0.0.1:${await listen(server)}`, seen };
}

async function startPrivateServer() {
  const pem = readFileSync(PEM);
  const server = createTlsServer({ key: pem, cert: pem }, (_, response) => response.end(chatStream('Done.')));
  let connections = 0;
  server.on('connection', () => connections++);
  return { url: `https://127.0.0.1:${await listen(server)}`, connections: () => connections };
}

test.each([
  ['openai/m', '/v1', 'Done.'],
  ['anthropic/m', '', 'Done.'],
  ['openai/m', '/v1/responses', { frames: responsesFrames() }],
])('%s at "%s" goes through the proxy, and outlasts a broken stream', async (model, path, last) => {
  const [proxy, { url }] = await Promise.all([
    startProxy(),
    startProvider([{ frames: [': hi\n\n'], ending: 'reset' }, last]),
  ]);
  const job = await cli({ env: { http_proxy: proxy.address } }).run(...run(named(url) + path, model));
  expect([job.code, job.stdout, proxy.seen]).toEqual([0, 'Done.\n', Array(2).fill(`POST ${named(url).slice(7)}`)]);
});

test('a silent model behind the proxy is given up in time', async () => {
  const [proxy, { url }] = await Promise.all([startProxy(), startProvider([silence, 'Done.'])]);
  const job = await cli({ env: { HTTP_PROXY: proxy.address } }).run(...run(named(url)), '--stall-timeout', '1');
  expect([job.code, job.stdout]).toEqual([0, 'Done.\n']);
});

test("Ollama's look-ups go through it too", async () => {
  const proxy = await startProxy();
  const { url, requests } = await startServer(() => [200, { message: { content: 'Done.' }, done: true }]);
  const job = await cli({ env: { HTTP_PROXY: proxy.address } }).run(...run(named(url), 'ollama/m'));
  expect([job.stdout, requests.map(({ path }) => path).sort()]).toEqual([
    'Done.\n',
    ['/api/chat', '/api/ps', '/api/show'],
  ]);
});

test('https is tunnelled, with the password of the proxy, and a refusal is not retried', async () => {
  const [proxy, { url }] = await Promise.all([startProxy('me:p@ss'), startPrivateServer()]);
  const t = cli({ env: { NODE_EXTRA_CA_CERTS: PEM } });
  const through = (login: string) =>
    t.start(run(named(url)), { env: { HTTPS_PROXY: `http://${login}@${proxy.address}` } }).done;
  expect((await through('me:p%40ss')).stdout).toBe('Done.\n');
  expect((await through('me:wrong')).stderr).toContain('USER:PASSWORD@HOST:PORT');
  expect(proxy.seen).toEqual(Array(2).fill(`CONNECT ${named(url).slice(8)}`));
});

test('a private certificate authority is named as the cause, at the first try', async () => {
  const server = await startPrivateServer();
  for (const path of ['/v1', '/v1/responses']) {
    const job = await cli().run(...run(server.url + path), '--json');
    expect(job.json().at(-1)).toMatchObject({
      outcome: 'paused',
      message: expect.stringContaining('NODE_EXTRA_CA_CERTS'),
    });
  }
  expect(server.connections()).toBe(2);
});

test('loopback and the hosts in NO_PROXY are reached directly', async () => {
  const [proxy, { url }] = await Promise.all([startProxy(), startProvider(() => 'Done.')]);
  // Stands in for the company's own name server.
  const resolver = `import dns from 'node:dns'; const { lookup } = dns; dns.lookup = (_, ...rest) => lookup('127.0.0.1', ...rest);`;
  const NODE_OPTIONS = `--import=data:text/javascript,${encodeURIComponent(resolver).replaceAll("'", '%27')}`;
  const t = cli({ env: { HTTP_PROXY: proxy.address, NO_PROXY: 'a.test, .belay.test,10.0.0.0/8', NODE_OPTIONS } });
  for (const address of [url, named(url)]) expect((await t.run(...run(address))).stdout).toBe('Done.\n');
  expect(proxy.seen).toEqual([]);
});

test('a variable that names no proxy is a usage error, and is not quoted', async () => {
  const job = await cli({ env: { HTTPS_PROXY: 'http://me:secret@' } }).run(...run('https://models.belay.test'));
  expect([job.code, job.stderr.includes('secret')]).toEqual([2, false]);
  expect(job.stderr).toContain("HTTPS_PROXY is not a proxy's address");
});

test.each(['streamableHttp', 'sse'] as const)('an MCP server over %s is reached through it', async (mode) => {
  const [proxy, server] = await Promise.all([startProxy(), everythingOverHttp(mode)]);
  const files = mcpJson({ far: { type: mode === 'sse' ? 'sse' : 'http', url: named(server.url) } });
  const { url, requests } = await startProvider([call('mcp__far__echo', { message: 'over there' }), 'Done.']);
  const job = await cli({ files, env: { HTTP_PROXY: proxy.address } }).run(...run(url), '--trust', '--yes');
  expect([job.code, requests[1].lastResult]).toEqual([0, expect.stringContaining('Echo: over there')]);
});

test.skipIf(process.platform === 'win32')('an embedded model is downloaded through it', async () => {
  const [proxy, t] = await Promise.all([startProxy(), machine({ 'acme/tiny': { 'a.gguf': weights('Fetched.') } })]);
  const env = { HTTP_PROXY: proxy.address, HF_ENDPOINT: named(t.env.HF_ENDPOINT ?? '') };
  const job = await t.start(['run', '--model', 'local/acme/tiny', 'Go.'], { env }).done;
  expect([job.stdout, proxy.seen.length]).toEqual(['Fetched.\n', 2]);
});
