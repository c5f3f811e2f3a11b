// No test may see the keys, servers or stored sessions of the person who runs it, nor what an earlier file left in
// the same worker.
import type { ChildProcess } from 'node:child_process';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, vi } from 'vitest';

for (const name of Object.keys(process.env)) {
  if (/_API_KEY$|_AUTH_TOKEN$|_BASE_URL$|^OLLAMA_|^BELAY_|^OTEL_|^TRACEPARENT$|^(HTTPS?|NO)_PROXY$/i.test(name))
    delete process.env[name];
}
const home = mkdtempSync(join(tmpdir(), 'belay-home-'));
process.env.BELAY_HOME = home;
process.env.BELAY_SANDBOX = 'off';
const environment = { ...process.env };

afterAll(() => {
  vi.useRealTimers().restoreAllMocks().unstubAllEnvs().unstubAllGlobals().resetModules();
  for (const name of Object.keys(process.env)) if (!(name in environment)) delete process.env[name];
  Object.assign(process.env, environment);
  rmSync(home, { recursive: true, force: true });
});

const children = new Set<ChildProcess>();

function watchChild(message: unknown): void {
  const child = (message as { process: ChildProcess }).process;
  children.add(child.once('close', () => children.delete(child)));
}
subscribe('child_process', watchChild);

// Belay's helpers, such as a warm parser, last until their pipe closes. The worker lives on, so it closes them itself.
afterAll(() => {
  unsubscribe('child_process', watchChild);
  for (const child of children) {
    child.stdin?.end();
    if (child.connected) child.disconnect();
  }
});
