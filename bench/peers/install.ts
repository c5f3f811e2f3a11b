// The peers are no dependency of Belay. They are installed once, into a cache, with none of their scripts run.
import { spawnSync } from 'node:child_process';
import { copyFileSync, existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { npmCommand, root } from '../../scripts/ready.mjs';

/** Both peers need Node 22, so all four programs run on this one. */
const NODE = `node-linux-${process.arch}`;
const PI = '@earendil-works/pi-coding-agent';
const PINNED = { [NODE]: '22.23.3', [PI]: '1.11.0', ai: '7.1.5', '@ai-sdk/openai-compatible': '3.0.103', zod: '4.6.7' };

export const VERSIONS = { node: PINNED[NODE], pi: PINNED[PI], aiSdk: PINNED.ai };

const folder = join(root, 'node_modules', '.cache', 'belay-peers');
const installed = (...path: string[]) => join(folder, 'node_modules', ...path);
const manifestOf = (name: string) => JSON.parse(readFileSync(installed(name, 'package.json'), 'utf8'));

function isInstalled(): boolean {
  const isPinned = ([name, version]: [string, string]) =>
    existsSync(installed(name, 'package.json')) && manifestOf(name).version === version;
  // npm writes this file last, so an install that was cut short has none.
  return existsSync(installed('.package-lock.json')) && Object.entries(PINNED).every(isPinned);
}

/** Gives the paths of Node and of each program. */
export function installPeers() {
  if (!isInstalled()) {
    console.error(`Installing the peers into ${folder}…`);
    mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, 'package.json'), JSON.stringify({ private: true, dependencies: PINNED }));
    const args = ['install', '--prefix', folder, '--ignore-scripts', '--no-audit', '--no-fund', '--loglevel=error'];
    const { status } = spawnSync(...npmCommand(args), { cwd: folder, stdio: ['ignore', 2, 2] });
    if (status !== 0) throw new Error('The peers could not be installed.');
  }
  const aiSdk = join(folder, 'ai-sdk.mjs');
  copyFileSync(join(import.meta.dirname, 'ai-sdk.mjs'), aiSdk);
  return {
    node: installed(NODE, 'bin', 'node'),
    bare: join(import.meta.dirname, 'bare-loop.mjs'),
    aiSdk,
    pi: installed(PI, manifestOf(PI).bin.pi),
  };
}
