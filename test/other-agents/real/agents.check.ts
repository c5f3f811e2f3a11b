// Real agents against a scripted model. Start it with `npm run test:agents`.
import { existsSync, readFileSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { identifyProcess } from '../../../src/system/identity.ts';
import { cli, until } from '../../support/cli.ts';
import { call, type Received, type ServerReply, startProvider } from '../../support/provider.ts';
import { writeFiles } from '../../support/scratch.ts';

const { AGENTS_BIN, PATH } = process.env;
if (!AGENTS_BIN || Object.keys(networkInterfaces()).some((name) => name !== 'lo')) {
  throw new Error('These checks run only without a network. Start them with: npm run test:agents');
}

const OPENCODE_OFF = ['AUTOUPDATE', 'MODELS_FETCH', 'DEFAULT_PLUGINS', 'LSP_DOWNLOAD', 'CLAUDE_CODE'];

const AGENTS = {
  opencode: (baseURL: string, bash = 'allow') => ({
    env: Object.fromEntries(OPENCODE_OFF.map((name) => [`OPENCODE_DISABLE_${name}`, '1'])),
    files: {
      '.config/opencode/opencode.json': {
        model: 'scripted/main',
        enabled_providers: ['scripted'],
        provider: { scripted: { npm: '@ai-sdk/openai-compatible', options: { baseURL }, models: { main: {} } } },
        share: 'disabled',
        permission: { bash },
      },
    },
  }),
  pi: (baseUrl: string) => ({
    env: { PI_OFFLINE: '1', PI_TELEMETRY: '0', PI_SKIP_VERSION_CHECK: '1', npm_config_offline: 'true' },
    files: {
      '.pi/agent/settings.json': { defaultProvider: 'scripted', defaultModel: 'main' },
      '.pi/agent/models.json': {
        providers: { scripted: { baseUrl, api: 'openai-completions', apiKey: 'none', models: [{ id: 'main' }] } },
      },
    },
  }),
};

const bash = (command: string) => call('bash', { command, description: 'A command' });

async function withReal(name: keyof typeof AGENTS, script: ServerReply[], permission?: string) {
  const requests: Received[] = [];
  const provider = await startProvider((request) => {
    // An agent also asks its model to name the session.
    if (request.tools.length === 0) return 'A title';
    return script[requests.push(request) - 1];
  });
  const { env, files } = AGENTS[name](`${provider.url}/v1`, permission);
  const belay = cli({ files: { 'a.txt': 'mine\n' }, env: { ...env, PATH: `${AGENTS_BIN}:${PATH}` } });
  for (const [path, settings] of Object.entries(files)) writeFiles(belay.root, { [path]: JSON.stringify(settings) });
  const read = (path: string) =>
    existsSync(join(belay.dir, path)) ? readFileSync(join(belay.dir, path), 'utf8') : undefined;
  return { ...belay, requests, read, port: new URL(provider.url).port };
}

test.each(['opencode', 'pi'] as const)(
  '%s goes through a false "done", kill -9, a resume and an undo',
  async (name) => {
    const held = 'touch half; echo $$ > ../pid; exec sleep 600';
    const t = await withReal(name, [bash('rm a.txt'), 'All done.', bash(held), bash('touch ok'), 'Now it is done.']);
    const verify = 'test -e ok || { echo "missing $((40+2))"; exit 1; }';
    const job = t.start(['run', 'Do the job.', '--agent', name, '--session', 's', '--verify', verify]);
    await until('the command', () => t.read('../pid') || job.code !== undefined, 400_000);
    expect(job.code, job.stderr).toBeUndefined();
    expect(t.requests[2].messages.at(-1)?.text).toContain('missing 42');
    await job.kill();

    const resumed = await t.run('resume', 's', '--json');
    const result = { outcome: 'completed', text: 'Now it is done.', steps: 2, verified: true };
    expect(resumed.json().at(-1), resumed.stdout + resumed.stderr).toMatchObject(result);
    expect(identifyProcess(Number(t.read('../pid')))).toBeUndefined();
    // Only the agent's own session holds the calls of its first turn.
    expect(JSON.stringify(t.requests[3].messages.flatMap(({ calls }) => calls))).toContain('rm a.txt');
    expect(t.requests[3].messages.at(-1)?.text).toContain('cut off');

    expect((await t.run('undo', 's', '--yes')).code).toBe(0);
    expect(['a.txt', 'half', 'ok'].map(t.read)).toEqual(['mine\n', undefined, undefined]);
  },
);

test("opencode's request for permission pauses the run, and the approval reaches it", async () => {
  const command = 'echo ran >> log';
  const t = await withReal('opencode', [bash(command), bash(command), 'Done.'], 'ask');
  const paused = await t.run('run', 'Do the job.', '--agent', 'opencode', '--session', 's', '--json');
  expect(paused.json().at(-1).request?.calls, paused.stdout).toMatchObject([{ tool: 'shell', summary: command }]);
  expect(t.read('log')).toBeUndefined();
  const resumed = await t.run('resume', 's', '--approve');
  expect([resumed.code, t.read('log')], resumed.stderr).toEqual([0, 'ran\n']);
});

test('pi runs inside the sandbox, with the port and the folders that are named', async () => {
  const t = await withReal('pi', [bash('touch inside ~/escaped'), 'Done.']);
  const walls = ['--sandbox', 'always', '--allow-host', `localhost:${t.port}`, '--agent-dir', '~/.pi'];
  const job = await t.run('run', 'Do the job.', '--agent', 'pi', ...walls, '--json');
  expect(job.json().at(-1), job.stdout + job.stderr).toMatchObject({ outcome: 'completed', changed: ['inside'] });
  expect(t.read('../escaped')).toBeUndefined();
});
