// Every secret here is made up.
import { Client } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { expect, onTestFinished, test } from 'vitest';
import { REDACTED as R } from '../../src/core/redaction.ts';
import { serveIn } from '../server/support.ts';
import { BELAY } from '../support/cli.ts';
import { call } from '../support/provider.ts';
import { world, write } from './world.ts';

const SECRET = 'madeup-4471-alpha';
const files = { '.env': `API_TOKEN=${SECRET}\n`, 'notes.txt': `Log in with ${SECRET}\n` };

test('the HTTP API shows no secret in events or in a diff', async () => {
  const w = await world([call('read', { path: '.env' }), write('notes.txt', 'Gone.\n'), `It is ${SECRET}.`], files);
  const api = await serveIn(w, ['--model', 'openai/main']);
  const session = await api.start(`Is it ${SECRET}?`);
  expect((await api.rest(session)).state).toBe('completed');
  const shown = [await api.rest(session)];
  for (const path of ['', `/${session}`, `/${session}/diff`]) shown.push((await api.get(`/sessions${path}`)).json);
  expect(JSON.stringify(shown)).toContain(`-Log in with ${R}`);
  expect(JSON.stringify(shown)).not.toContain(SECRET);
});

test('belay mcp hides a secret, and keeps it through a write', async () => {
  const w = await world([], files);
  const client = new Client({ name: 'test', version: '1' });
  const server = { command: process.execPath, args: [BELAY, 'mcp'], env: w.env as Record<string, string>, cwd: w.dir };
  await client.connect(new StdioClientTransport({ ...server, stderr: 'ignore' }));
  onTestFinished(() => client.close());
  const read = await client.callTool({ name: 'read', arguments: { path: '.env' } });
  expect(JSON.stringify(read)).toContain(`API_TOKEN=${R}`);
  await client.callTool({ name: 'write', arguments: { path: '.env', content: `A=1\nAPI_TOKEN=${R}\n` } });
  expect(w.read('.env')).toBe(`A=1\nAPI_TOKEN=${SECRET}\n`);
});
