// No test may see the keys, servers or stored sessions of the person who runs it.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll } from 'vitest';

for (const name of Object.keys(process.env)) {
  if (/_API_KEY$|_AUTH_TOKEN$|_BASE_URL$|^OLLAMA_|^BELAY_|^OTEL_|^TRACEPARENT$|^(HTTPS?|NO)_PROXY$/i.test(name))
    delete process.env[name];
}
const home = mkdtempSync(join(tmpdir(), 'belay-home-'));
process.env.BELAY_HOME = home;
process.env.BELAY_SANDBOX = 'off';
afterAll(() => rmSync(home, { recursive: true, force: true }));
