// A machine with no key, a loopback server for Hugging Face, and an npm that installs the stand-in engine.
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { chmodSync, existsSync, readdirSync, readFileSync } from 'node:fs';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';
import { cli } from '../../support/cli.ts';
import { scratch, writeFiles } from '../../support/scratch.ts';

const NPM = `#!/bin/sh
echo "{\\"args\\": \\"$*\\", \\"manifest\\": $(cat package.json)}" >> "$HOME/installs"
mkdir -p node_modules/node-llama-cpp
[ -n "$NPM_FAILS" ] && echo 'npm error network' && exit 1
cp "$ENGINE" node_modules/node-llama-cpp/engine.mjs
echo '{"main": "engine.mjs"}' > node_modules/node-llama-cpp/package.json
`;

export const weights = (...replies: (string | null)[]) => `GGUF${JSON.stringify(replies)}`.padEnd(200_000);
export const call = (name: string, args: object) =>
  `<tool_call>${JSON.stringify({ name, arguments: args })}</tool_call>`;

/** `repos` maps a repository to its files. `serving` says how the next downloads go. */
export async function machine(repos: Record<string, Record<string, string>> = {}, files = {}) {
  const hub = { requests: [] as IncomingMessage[], serving: 'whole', finish() {} };
  const server = createServer((request, response) => {
    hub.requests.push(request);
    const [, listed] = /^\/api\/models\/(.+)\/tree\/main/.exec(request.url ?? '') ?? [];
    const [, repo, path] = /^\/(.+)\/resolve\/main\/(.+)/.exec(request.url ?? '') ?? [];
    if (!repos[listed ?? repo]) return response.writeHead(401).end();
    if (listed) {
      const entries = Object.entries(repos[listed]).map(([name, text]) => {
        const oid = createHash('sha256').update(text).digest('hex');
        return { type: 'file', path: name, size: text.length, lfs: { oid } };
      });
      return response.end(JSON.stringify(entries));
    }
    const from = hub.serving === 'no ranges' ? 0 : Number(/\d+/.exec(request.headers.range ?? '')?.[0] ?? 0);
    if (from && hub.serving === 'bad ranges') return response.writeHead(416).end();
    const rest = repos[repo][path].slice(from);
    response.writeHead(from ? 206 : 200, { 'content-length': rest.length });
    if (hub.serving !== 'half') return response.end(hub.serving === 'damaged' ? rest.replace(/ $/, '!') : rest);
    hub.finish = () => void response.end(rest.slice(rest.length / 2));
    return response.write(rest.slice(0, rest.length / 2));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());

  const bin = scratch();
  writeFiles(bin, { npm: NPM });
  chmodSync(join(bin, 'npm'), 0o755);
  const env = {
    PATH: bin + delimiter + process.env.PATH,
    HF_ENDPOINT: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    ENGINE: fileURLToPath(new URL('stand-in-engine.mjs', import.meta.url)),
  };
  const t = cli({ files, env });
  const logged = (name: string) =>
    existsSync(join(t.root, name))
      ? readFileSync(join(t.root, name), 'utf8')
          .split('\n')
          // What follows the last line break is still being written.
          .slice(0, -1)
          .map((line) => JSON.parse(line))
      : [];
  const kept = () => readdirSync(t.home, { recursive: true, encoding: 'utf8' }).filter((path) => /\.gguf$/.test(path));
  return { ...t, hub, server, kept, logged, installs: () => logged('installs'), prompts: () => logged('prompts') };
}
