// Starts a part of Belay itself as a process that outlives this one.
import { type ChildProcessByStdio, spawn } from 'node:child_process';
import type { Readable, Writable } from 'node:stream';
import { fileURLToPath } from 'node:url';

export type DetachedProcess = ChildProcessByStdio<Writable, Readable, null>;

/**
 * The process has this one's environment, keys included. It belongs to no terminal, so it gets neither Ctrl-C nor the
 * hang-up when one closes.
 */
export function startDetachedScript(script: URL, args: readonly string[]): DetachedProcess {
  const child = spawn(process.execPath, [fileURLToPath(script), ...args], {
    detached: true,
    windowsHide: true,
    stdio: ['pipe', 'pipe', 'ignore'],
  });
  // Writing fails only if the process has died, which its other events report.
  child.stdin.on('error', () => {});
  return child;
}
