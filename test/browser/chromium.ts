import { chromium } from 'playwright-core';
import { findProgram } from '../../src/exec/environment.ts';

export function launchChromium() {
  const executablePath = ['chromium', 'chromium-browser', 'google-chrome']
    .map((name) => findProgram(name))
    .find(Boolean);
  if (!executablePath) throw new Error('No chromium is on the PATH. On Debian: apt-get install chromium');
  return chromium.launch({
    executablePath,
    // Chromium may look up no name, so it reaches only the servers that were started for it.
    args: ['--disable-gpu', '--disable-quic', '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'],
  });
}
