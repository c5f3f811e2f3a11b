import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import type { Server } from 'node:http';
import { createRequire } from 'node:module';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { serve } from '@hono/node-server';
import { createMcpHandler } from '@modelcontextprotocol/server';
import { onTestFinished } from 'vitest';
import { identifyProcess } from '../../src/system/identity.ts';
import { type cli, startProgram, until } from '../support/cli.ts';
import { shop } from './shop-server.mjs';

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

/** Runs `belay mcp login`, and does what a browser would for a user who agrees to everything. */
export async function logIn(belay: Pick<ReturnType<typeof cli>, 'start'>, ...args: string[]) {
  const job = belay.start(['mcp', 'login', ...args]);
  const page = () => job.stderr.match(/^http\S+(?=\n)/m)?.[0];
  await until('the login page', () => page() || job.code !== undefined);
  if (page()) await fetch(page() as string).then((response) => response.text());
  return job.done;
}

export const shopOnStdio = (...flags: string[]) =>
  node(fileURLToPath(new URL('shop-server.mjs', import.meta.url)), ...flags);

/** The shop over HTTP, in the revision 2026-07-28 alone. `guard` may answer a request in its place. */
export async function shopOverHttp(state = {}, guard = async (_: Request): Promise<Response | undefined> => undefined) {
  const log: string[] = [];
  const changed = () => handler.notify.toolsChanged();
  const handler = createMcpHandler(() => shop(state, { log: (line: string) => log.push(line), changed }), {
    legacy: 'reject',
  });
  const fetch = async (request: Request) => (await guard(request)) ?? handler.fetch(request);
  const server = serve({ fetch, port: 0, hostname: '127.0.0.1', overrideGlobalObjects: false }) as Server;
  await once(server, 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/mcp`, log };
}
