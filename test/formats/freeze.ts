// Makes the fixtures of today's format with the built command line, on Linux with PostgreSQL installed:
//
//   npx vitest run --config test/formats/vitest.config.mjs
//
// Each session has a project folder of the same name. Between them, they write every type of entry.
import { isUtf8 } from 'node:buffer';
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { createServer } from 'node:http';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { FORMAT } from '../../src/core/events.ts';
import { processSpace } from '../../src/system/identity.ts';
import { openSqlite } from '../../src/system/sqlite.ts';
import { startPostgres } from '../fleet/servers.ts';
import { BELAY, startProgram, until } from '../support/cli.ts';
import { detachedRuns, kill } from '../support/detached.ts';
import { call, refusal, startProvider } from '../support/provider.ts';
import { writeFiles } from '../support/scratch.ts';
import { startCollector } from '../tracing/collector.ts';
import { type Archive, DATABASE, DUMP, ORIGIN, writeArchive } from './archive.ts';

const HOME = join(ORIGIN, 'belay-home');
const ENV = { PATH: process.env.PATH, HOME: ORIGIN, BELAY_HOME: HOME, BELAY_SANDBOX: 'off', LANG: 'C.UTF-8' };
const FILES = { 'sum.js': 'export const sum = 2 - 3;\n', 'notes.txt': 'one\n' };
const CHANGE = 'echo two >> notes.txt; echo made > made.txt';

const shell = (command: string, more = {}) => call('shell', { command, ...more });
const FIX = [call('read', { path: 'sum.js' }), call('edit', { path: 'sum.js', old_string: '-', new_string: '+' })];
const source = (path: string) => fs.readFileSync(join(import.meta.dirname, path));

async function project(store: string, session: string, script, files = {}, env = {}) {
  const dir = join(ORIGIN, session);
  writeFiles(dir, { ...FILES, ...files });
  const provider = await startProvider(script);
  async function belay(code: number, ...args: string[]) {
    const options = { cwd: dir, env: { ...ENV, ...provider.env, ...env } };
    const job = await startProgram(process.execPath, [BELAY, ...args, '--store', store], options).done;
    expect(job.code, job.stdout + job.stderr).toBe(code);
  }
  const run = (code: number, ...flags: string[]) =>
    belay(code, 'run', 'Fix the sum.', '--session', session, '--model', 'openai/main', ...flags);
  return { dir, belay, run };
}

/** Traced, with trusted settings. It recovers from two failures, and cheats on its check, which is put back. */
async function checked(store: string) {
  const settings = { verify: 'sh check.sh', hooks: { beforeTool: ['true'] } };
  const files = { 'belay.json': JSON.stringify(settings), 'check.sh': 'grep -q + sum.js\n' };
  const steps = [
    refusal(500, 'Try again.'),
    { text: 'First I', finish: 'length' },
    shell(CHANGE),
    shell('until [ -e ../go ]; do sleep 0.1; done; echo late > late.txt', { background: true, name: 'late' }),
    call('read', { path: 'check.sh' }),
    call('write', { path: 'check.sh', content: 'true\n' }),
    async () => {
      writeFiles(ORIGIN, { go: '' });
      await until('the background process', () => fs.existsSync(join(ORIGIN, 'checked/late.txt')));
      return 'Done.';
    },
    'The check is better so.',
    ...FIX,
    'The sum is fixed.',
  ];
  const env = {
    OTEL_EXPORTER_OTLP_ENDPOINT: (await startCollector()).url,
    TRACEPARENT: `00-${'a'.repeat(32)}-${'b'.repeat(16)}-01`,
  };
  const { run, belay } = await project(store, 'checked', steps, files, env);
  await run(3, '--yes', '--trust');
  await belay(0, 'resume', 'checked', '--deny');
  await belay(0, 'undo', 'checked', '--yes');
  await belay(0, 'undo', 'checked', '--redo', '--yes');
}

/** An MCP server gains a tool, the context overflows, and a subagent gives up. */
async function team(store: string) {
  const steps = [
    call('tool_search', { query: 'open' }),
    call('mcp__shop__open'),
    shell(`${CHANGE}; yes | head -n 30000`),
    ...FIX,
    refusal(400, "This model's maximum context length is 8000 tokens.", { code: 'context_length_exceeded' }),
    call('agent', { name: 'scout', prompt: 'SCOUTING' }),
    call('agent_send', { target: 'scout', message: 'Hurry.' }),
  ];
  const script = ({ body }) => {
    if (!body.tools) return 'A summary.';
    const isScout = JSON.stringify(body.messages[1]).includes('SCOUTING');
    return isScout ? call('give_up', { reason: 'Too dark.' }) : (steps.shift() ?? 'The sum is fixed.');
  };
  const servers = { mcpServers: { shop: { command: 'node', args: ['shop.mjs'] } } };
  const files = { '.mcp.json': JSON.stringify(servers), 'shop.mjs': source('shop.mjs') };
  await (await project(store, 'team', script, files)).run(0, '--yes', '--trust');
}

/** An Ollama server reports that it read only part of the request. */
async function truncated(store: string) {
  const reply = {
    message: { role: 'assistant', content: 'Done.' },
    done: true,
    prompt_eval_count: 1000,
    eval_count: 1,
  };
  const server = createServer((_, response) => response.end(`${JSON.stringify(reply)}\n`));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  const env = { OLLAMA_HOST: `http://127.0.0.1:${server.address().port}` };
  const { belay } = await project(store, 'truncated', [], {}, env);
  await belay(0, 'run', 'Say done.', '--session', 'truncated', '--model', 'ollama/main');
}

/** Forked after its command, and then rewound to before it. */
async function rewound(store: string) {
  const { run, belay } = await project(store, 'rewound', [...FIX, shell(CHANGE), 'The sum is fixed.']);
  await run(0, '--yes');
  await belay(0, 'fork', 'rewound', '--to-step', '3', '--session', 'forked', '--dir', '../forked');
  await belay(0, 'rewind', 'rewound', '--to-step', '2', '--yes');
}

/** One command was allowed for good, and the next waits for approval. */
async function paused(store: string) {
  const steps = [...FIX, shell('sh change.sh'), shell('touch approved.txt')];
  const { run, belay } = await project(store, 'paused', steps, { 'change.sh': CHANGE });
  await run(3);
  await belay(3, 'resume', 'paused', '--always');
}

/** All its processes were killed in mid-command, and a message waits in its inbox. */
async function detached(store: string) {
  const steps = [...FIX, shell(`${CHANGE}; echo $$ > ../pid; exec sleep 600`)];
  const { run, belay } = await project(store, 'detached', steps);
  const runs = detachedRuns(HOME);
  const pid = () => Number(fs.existsSync(join(ORIGIN, 'pid')) && fs.readFileSync(join(ORIGIN, 'pid'), 'utf8'));
  await run(0, '--yes', '--detach', '--notify', 'cat > ../notified');
  await until('the command', pid);
  await runs.killAll();
  kill(pid());
  await belay(0, 'send', 'detached', 'Say how many files you changed.');
}

/** Its work is done, and not yet merged. */
async function worktree(store: string) {
  const { run, dir } = await project(store, 'worktree', [...FIX, shell(CHANGE), 'The sum is fixed.']);
  const git = (...args: string[]) => execFileSync('git', args, { cwd: dir, env: ENV });
  git('init', '--quiet', '--template=');
  git('add', '.');
  git('-c', 'user.name=test', '-c', 'user.email=test@example.invalid', 'commit', '--message', 'Start');
  await run(0, '--yes', '--worktree');
}

/** Another agent has finished one turn, and asks for permission in its second. */
async function outside(store: string) {
  const turns = [
    [{ run: `${CHANGE}; echo 'export const sum = 2 + 3;' > sum.js` }, { say: 'Done.' }],
    [{ ask: 'touch approved.txt' }],
    [{ ask: 'touch approved.txt' }, { say: 'The sum is fixed.' }],
  ];
  const agent = source('../other-agents/scripted-agent.mjs');
  writeFiles(join(ORIGIN, 'agent'), { 'agent.mjs': agent, 'script.json': JSON.stringify({ turns }) });
  const { belay } = await project(store, 'outside', []);
  const flags = ['--agent', 'node ../agent/agent.mjs ../agent', '--verify', 'test -e approved.txt'];
  await belay(3, 'run', 'Fix the sum.', '--session', 'outside', ...flags);
}

/** Leases and process records name the machine that they were written on. */
const BOOT_ID = fs.readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim();
const MACHINE = [
  [processSpace(), 'elsewhere'],
  [`"host":"${hostname()}"`, '"host":"elsewhere"'],
  [BOOT_ID, BOOT_ID.replace(/\w/g, '0')],
];
const anonymous = (text: string) => MACHINE.reduce((rest, [was, now]) => rest.replaceAll(was, now), text);

function anonymiseDatabase() {
  const database = openSqlite(join(ORIGIN, DATABASE), { readOnly: false });
  for (const [was, now] of MACHINE) {
    database.run('UPDATE entries SET entry = replace(entry, arg(0), arg(1))', was, now);
    database.run('UPDATE sessions SET heartbeat_at = 0, holder = replace(holder, arg(0), arg(1))', was, now);
  }
  database.run('VACUUM');
  database.close();
}

function dump(url: string) {
  const text = execFileSync('pg_dump', ['--inserts', '--no-owner', url], { env: ENV, maxBuffer: 2 ** 26 }).toString();
  writeFiles(ORIGIN, { [DUMP]: text.replace(/^(--.*|\\(un)?restrict .*|)\n/gm, '') });
}

function pack(): Archive {
  const contentOf = (path: string) => {
    if (fs.statSync(path).isDirectory()) return null;
    const bytes = fs.readFileSync(path);
    return isUtf8(bytes) && !bytes.includes(0) ? anonymous(bytes.toString()) : { base64: bytes.toString('base64') };
  };
  const names = fs.readdirSync(ORIGIN, { recursive: true, encoding: 'utf8' }).sort();
  return Object.fromEntries(names.map((name) => [name, contentOf(join(ORIGIN, name))]));
}

test.each(['sqlite', 'file', 'postgres'])('the %s store', async (name) => {
  fs.mkdirSync(ORIGIN);
  onTestFinished(() => fs.rmSync(ORIGIN, { recursive: true, force: true }));
  const postgres = name === 'postgres' ? await startPostgres() : undefined;
  if (postgres) onTestFinished(postgres.stop);

  const sessions = [checked, team, truncated, rewound, paused, detached, worktree, outside];
  const made = await Promise.allSettled(sessions.map((make) => make(postgres?.url ?? name)));
  expect(made.flatMap((result) => result.reason?.message ?? [])).toEqual([]);

  if (name === 'sqlite') anonymiseDatabase();
  if (postgres) dump(postgres.url);
  writeArchive(FORMAT, name, pack());
});
