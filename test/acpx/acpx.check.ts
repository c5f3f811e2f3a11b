// acpx, a real ACP client, drives `belay acp` against a scripted model.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { BELAY, cli, startProgram } from '../support/cli.ts';
import { call, startProvider } from '../support/provider.ts';
import { scratch } from '../support/scratch.ts';

/** acpx needs Node 22. Belay itself runs on the Node that runs the tests. */
const NODE = `node-${process.platform === 'darwin' && process.arch === 'arm64' ? 'bin-' : ''}${process.platform}-${process.arch}`;
const PACKAGES = ['acpx@0.19.1', `${NODE}@22`];

async function install() {
  const cwd = scratch({ 'package.json': '{}' });
  // Only npm gets the caller's environment, which says where its registry is.
  const args = ['install', '--ignore-scripts', '--no-audit', '--no-fund', ...PACKAGES];
  const npm = await startProgram('npm', args, { cwd, env: process.env }).done;
  expect(npm.code, npm.stderr).toBe(0);
  return { node: join(cwd, 'node_modules', NODE, 'bin', 'node'), program: join(cwd, 'node_modules', '.bin', 'acpx') };
}

test('acpx approves a call, denies one, and loads the session into a new process', async () => {
  const { node, program } = await install();
  const provider = await startProvider([
    call('shell', { command: 'echo yes > approved' }),
    'The first is done.',
    call('shell', { command: 'echo no > denied' }),
    'The second was refused.',
  ]);
  const t = cli({ url: provider.url });
  const agent = `"${process.execPath}" "${BELAY}" acp --model openai/main`;
  const acpx = (...args: string[]) =>
    startProgram(node, [program, '--agent', agent, '--format', 'json', '--ttl', '1', ...args], {
      cwd: t.dir,
      env: t.env,
    }).done;
  // acpx keeps its agent alive for `--ttl` seconds, in a process of its own.
  async function agentGone() {
    while ((await acpx('status')).json()[0].status !== 'idle') await sleep(200);
  }
  onTestFinished(agentGone);
  const sent = (job, name) => job.json().filter(({ method }) => method === name);

  expect((await acpx('sessions', 'new')).code).toBe(0);
  const approved = await acpx('--approve-all', 'prompt', 'Do the first.');
  expect(approved.code, approved.stderr).toBe(0);
  expect(sent(approved, 'session/request_permission')).toHaveLength(1);
  expect(readFileSync(join(t.dir, 'approved'), 'utf8')).toBe('yes\n');
  await agentGone();

  const denied = await acpx('--deny-all', 'prompt', 'Do the second.');
  const { sessionId } = sent(approved, 'session/prompt')[0].params;
  expect(sent(denied, 'session/load')).toMatchObject([{ params: { sessionId } }]);
  expect(sent(denied, 'session/new')).toEqual([]);
  expect(provider.requests[2].source).toContain('The first is done.');
  expect(provider.requests[3].lastResult).toContain('The user denied this call');
  expect(existsSync(join(t.dir, 'denied'))).toBe(false);
  expect(denied.json().at(-1).result).toEqual({ stopReason: 'end_turn' });
  expect((await t.run('sessions', '--json')).json().flat()).toMatchObject([{ session: sessionId, runs: 2 }]);
});
