import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';
import { identifyProcess } from '../../src/system/identity.ts';
import { startProgram, until } from '../support/cli.ts';

const reference = (name: string) =>
  createRequire(import.meta.url).resolve(`@modelcontextprotocol/server-${name}/dist/index.js`);
const node = (...args: string[]) => ({ command: process.execPath, args });

export const filesystem = node(reference('filesystem'), '.');
export const everything = node(reference('everything'), 'stdio');
export const odd = (...flags: string[]) => node(fileURLToPath(new URL('odd-server.mjs', import.meta.url)), ...flags);

export const mcpJson = (mcpServers: object) => ({ '.mcp.json': JSON.stringify({ mcpServers }) });
export const isRunning = (pid: number) => identifyProcess(pid) !== undefined;

/** What the odd server has logged in `dir`. Whatever of it is left when the test ends is ended. */
export function oddLog(dir: string) {
  const path = join(dir, 'odd.log');
  const of = (kind: string) => {
    const lines = existsSync(path) ? readFileSync(path, 'utf8').split('\n') : [];
    return lines.filter((line) => line.startsWith(`${kind} `)).map((line) => line.slice(kind.length + 1));
  };
  const pids = () => [...of('start'), ...of('child')].map(Number);
  onTestFinished(() => {
    for (const pid of pids().filter(isRunning)) process.kill(pid, 'SIGKILL');
  });
  return { calls: () => of('call'), starts: () => of('start').map(Number), pids };
}

export async function everythingOverHttp(mode: 'streamableHttp' | 'sse', port = '0') {
  const preload = new URL('loopback.mjs', import.meta.url).href;
  const job = startProgram(process.execPath, ['--import', preload, reference('everything'), mode], {
    env: { PORT: port },
  });
  await until('the server to listen', () => /port \d+\n/.test(job.stdout));
  const bound = job.stdout.match(/port (\d+)/)?.[1] as string;
  return { job, port: bound, url: `http://127.0.0.1:${bound}/${mode === 'sse' ? 'sse' : 'mcp'}` };
}

/** Every byte that Belay has stored. */
export function storedIn(home: string): string {
  const paths = readdirSync(home, { recursive: true, encoding: 'utf8' }).map((name) => join(home, name));
  return paths.map((path) => (statSync(path).isFile() ? readFileSync(path, 'latin1') : '')).join('\n');
}
