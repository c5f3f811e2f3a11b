// Further endpoints from `providers`, and a bearer token for Anthropic's gateways.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { createAgent } from '../../src/index.ts';
import { storedIn } from '../mcp/support.ts';
import { cli } from '../support/cli.ts';
import { call, refusal, startProvider } from '../support/provider.ts';
import { writeFiles } from '../support/scratch.ts';
import { responsesFrames } from '../support/server.ts';

const settings = (providers: object) => JSON.stringify({ providers });

test('two vendors are a model and its fallback, each with its own key, headers and protocol', async () => {
  const { url, requests } = await startProvider([refusal(402, 'Insufficient Balance'), 'Done.']);
  const t = cli({ env: { NORTH: 'north-0123456789', SOUTH: 'south-0123456789' } });
  const north = { baseUrl: `${url}/north/v1`, keyVariable: 'NORTH', headers: { 'X-Team': 'north' } };
  const south = { baseUrl: `${url}/south`, keyVariable: 'SOUTH', protocol: 'messages' };
  writeFiles(t.home, { 'config.json': settings({ north, south }) });
  expect((await t.run('run', '--model', 'north/big', '--fallback-model', 'south/small', 'Go.')).code).toBe(0);
  expect(requests.map(({ url, key, model, headers }) => [url, key, model, headers['x-team']])).toEqual([
    ['/north/v1/chat/completions', 'north-0123456789', 'big', 'north'],
    ['/south/v1/messages', 'south-0123456789', 'small', undefined],
  ]);
});

test("a workspace's provider needs trust, and its secrets are neither shown nor stored, across a resume", async () => {
  const secrets = ['plainwordsasakey', 'literalgatewaypass', 'fromthevariable'];
  const { url, requests } = await startProvider([
    call('shell', { command: 'echo "[$NORTH$DOOR]"; cat belay.json copies.txt' }),
    'Done.',
  ]);
  const headers = { 'X-Auth': `Bearer ${secrets[1]}`, 'api-key': `\${DOOR}`, 'X-Team': 'platform engineering' };
  const t = cli({
    files: {
      'belay.json': settings({ north: { baseUrl: url, keyVariable: 'NORTH', headers } }),
      'copies.txt': `${secrets}`,
    },
    env: { NORTH: secrets[0], DOOR: secrets[2] },
  });
  const run = ['run', '--model', 'north/big', '--session', 's', 'Go.'];
  expect(await t.run(...run)).toMatchObject({ code: 2, stderr: expect.stringContaining('--trust') });
  expect(requests).toEqual([]);

  const paused = await t.run(...run, '--trust');
  const resumed = await t.run('resume', 's', '--approve');
  expect(resumed).toMatchObject({ code: 0, stdout: 'Done.\n' });
  expect(requests[1].headers).toMatchObject({ 'x-auth': `Bearer ${secrets[1]}`, 'api-key': secrets[2] });
  expect(requests[1].lastResult).toMatch(/\[\].*platform engineering/s);
  const seen = [requests[1].source, paused.stderr, resumed.stderr, storedIn(t.home)].join('\n');
  for (const secret of secrets) expect(seen).not.toContain(secret);

  // The agent can edit that file, so a changed address isn't followed.
  writeFileSync(join(t.dir, 'belay.json'), settings({ north: { baseUrl: `${url}/else`, keyVariable: 'NORTH' } }));
  expect([(await t.run(...run)).code, requests.length]).toEqual([2, 2]);
});

test.each([
  [{ north: { baseUrl: 'a.test/v1' } }, /providers\.north\.baseUrl: must be an http or https URL/],
  [{ north: { baseUrl: 'http://127.0.0.1:1', keyVariable: 'sk-secret' } }, /must be the name of the variable/],
  [{ north: { baseUrl: 'http://127.0.0.1:1', apiKey: 'sk-secret' } }, /a provider has baseUrl, keyVariable/],
  [{ north: { baseUrl: 'http://127.0.0.1:1', keyVariable: 'NORTH_KEY' } }, /NORTH_KEY is not set/],
  [{ north: { baseUrl: 'http://127.0.0.1:1', headers: { a: `\${NOT_SET}` } } }, /needs the variable NOT_SET/],
  [{ north: { baseUrl: 'http://127.0.0.1:1', headers: { a: 'secret…' } } }, /outside ASCII/],
  [{ openai: { baseUrl: 'http://127.0.0.1:1' } }, /providers\.openai: needs another name/],
])('%j is refused, and no value is quoted', async (providers, message) => {
  const attempt = async () => createAgent({ model: 'north/m', providers }).run('Go.').result;
  const error = await attempt().catch((thrown) => thrown);
  expect(error).toMatchObject({ code: 'usage', message: expect.stringMatching(message) });
  expect(error.message).not.toContain('secret');
});

test("the library's providers speak Responses too, with their headers", async () => {
  const { url, requests } = await startProvider([{ frames: responsesFrames() }]);
  const providers = { azure: { baseUrl: `${url}/v1`, protocol: 'responses', headers: { 'api-key': 'k' } } } as const;
  expect((await createAgent({ model: 'azure/gpt-6.2-sol', providers }).run('Go.').result).text).toBe('Done.');
  expect([requests[0].url, requests[0].headers['api-key']]).toEqual(['/v1/responses', 'k']);
});

test('ANTHROPIC_AUTH_TOKEN picks the current Sonnet, goes as a bearer token, and is kept from commands', async () => {
  const { url, requests } = await startProvider([
    call('shell', { command: 'echo "[$ANTHROPIC_AUTH_TOKEN]"' }),
    'Done.',
  ]);
  const t = cli({ env: { ANTHROPIC_BASE_URL: url, ANTHROPIC_AUTH_TOKEN: 'gateway-0123456789\n' } });
  expect((await t.run('run', '--yes', 'Go.')).code).toBe(0);
  const { model, headers, lastResult } = requests[1];
  expect([model, headers.authorization, headers['x-api-key']]).toEqual([
    'claude-sonnet-5-6',
    'Bearer gateway-0123456789',
    undefined,
  ]);
  expect(lastResult).toContain('[]');
});

test("doctor asks a provider of one's own, and names its key's variable", async () => {
  const { url } = await startProvider([refusal(401, 'Incorrect API key')]);
  const t = cli({ env: { NORTH: 'north-0123456789' } });
  writeFiles(t.home, { 'config.json': settings({ north: { baseUrl: url, keyVariable: 'NORTH' } }) });
  const { code, stdout } = await t.run('doctor', '--model', 'north/big');
  expect([code, stdout]).toEqual([1, expect.stringContaining('Put a valid key in NORTH.')]);
});
