// Opens a page in the user's browser.

import { spawn } from 'node:child_process';

const OPENERS: Partial<Record<NodeJS.Platform, [string, ...string[]]>> = {
  darwin: ['open'],
  win32: ['rundll32', 'url.dll,FileProtocolHandler'],
};

/** Fails silently where there is no browser, so the caller has to show the address too. */
export function openInBrowser(page: URL, env: NodeJS.ProcessEnv): void {
  const [program, ...args] = OPENERS[process.platform] ?? ['xdg-open'];
  spawn(program, [...args, page.href], { env, stdio: 'ignore', detached: true, windowsHide: true })
    .on('error', () => {})
    .unref();
}
