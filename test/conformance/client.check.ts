// The client scenarios of the MCP project's conformance suite. Belay is used in the same way for each: a scripted model
// calls every tool, questions get their defaults, and `belay mcp login` is run whenever a run says so.
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { copyFileSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { afterAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { npmCommand } from '../../scripts/ready.mjs';
import { createAgent, mcpServers } from '../../src/index.ts';
import { logIn } from '../mcp/support.ts';
import { cli, startProgram } from '../support/cli.ts';
import { startProvider } from '../support/provider.ts';
import { scratch, writeFiles } from '../support/scratch.ts';

/** Only the preview has scenarios for the revision 2026-07-28. Its older ones are left to the released suite. */
const SUITES = [
  { name: 'released', version: '0.1.16' },
  { name: 'preview', version: '0.2.0-alpha.12', revision: '2026-07-28' },
];
const MOST_LOGINS = 3;

/** The scenarios that Belay can't pass, and why. */
const UNSUPPORTED: [RegExp, string][] = [
  [/^json-schema-2020-12-preservation$/, 'it wants a schema echoed whole, and Belay loosens schemas for providers'],
  [/^auth\/dpop/, 'Belay lacks the DPoP extension'],
  [/^auth\/wif-/, 'Belay lacks the workload identity extension'],
  [/^sep-2640-/, 'Belay lacks the skills extension'],
];

const exec = promisify(execFile);
const folder = mkdtempSync(join(tmpdir(), 'belay-conformance-'));
afterAll(() => rmSync(folder, { recursive: true, force: true }));
writeFileSync(join(folder, 'package.json'), '{}');
copyFileSync(new URL('relay.mjs', import.meta.url), join(folder, 'relay.mjs'));
const packages = SUITES.map(({ name, version }) => `${name}@npm:@modelcontextprotocol/conformance@${version}`);
await exec(...npmCommand(['install', '--no-audit', '--no-fund', '--ignore-scripts', ...packages]), { cwd: folder });
for (const name of Object.keys(process.env)) if (name !== 'PATH') delete process.env[name];

const suiteArgs = (name: string) => [
  '--import',
  new URL('preload.mjs', import.meta.url).href,
  join(folder, 'node_modules', name, 'dist/index.js'),
];

/** The settings that a user would write, given the credentials that a scenario hands out. */
function oauthFor(given) {
  const {
    client_id: clientId,
    client_secret: clientSecret,
    private_key_pem: privateKey,
    idp_id_token: idToken,
  } = given;
  if (idToken) {
    const identityProvider = { tokenUrl: given.idp_token_endpoint, clientId: given.idp_client_id, idToken };
    return { clientId, clientSecret, identityProvider };
  }
  if (given.name?.includes('client-credentials'))
    return { grant: 'client_credentials', clientId, clientSecret, privateKey, algorithm: given.signing_algorithm };
  // This address is only ever a name: the scenario compares it, and nobody fetches it.
  return {
    clientId,
    clientSecret,
    issuer: given.issuer,
    clientMetadataUrl: 'https://conformance-test.local/client-metadata.json',
  };
}

const SAMPLES = { string: 'text', number: 2, integer: 2, boolean: true, object: {}, array: [] };

function callsFor(tools, wanted) {
  if (wanted) return wanted.map(({ name, arguments: args }) => ({ tool: `mcp__it__${name}`, args }));
  return tools.map(({ function: { name, parameters } }) => ({
    tool: name,
    args: Object.fromEntries((parameters.required ?? []).map((key) => [key, SAMPLES[parameters.properties[key].type]])),
  }));
}

/** Resolves to what went wrong, if anything did. */
async function useBelay({ url, context }): Promise<string | undefined> {
  const servers = { it: { url, oauth: oauthFor(context) } };
  const provider = await startProvider(({ body }) => {
    const tools = (body.tools ?? []).filter((tool) => tool.function.name.startsWith('mcp__'));
    const isFirst = !body.messages.some(({ role }) => role === 'tool');
    return isFirst && tools.length > 0 ? { calls: callsFor(tools, context.toolCalls) } : 'Done.';
  });
  for (const [name, value] of Object.entries(provider.env)) vi.stubEnv(name, value);
  const belay = cli();
  writeFiles(belay.home, { 'config.json': JSON.stringify({ mcpServers: servers }) });
  const agent = createAgent({
    model: 'openai/main',
    home: belay.home,
    allow: ['*'],
    ask: async () => '',
    tools: [mcpServers(servers)],
  });

  for (let logins = 0; ; logins++) {
    const run = agent.run('Use every tool.');
    const said: string[] = [];
    for await (const event of run) if (event.type === 'warning') said.push(event.message);
    const { outcome, request } = await run.result;
    const report = [...said, request?.message].join('\n');
    if (!report.includes('belay mcp login it') || logins === MOST_LOGINS)
      return outcome === 'completed' && !report.includes('left out') ? undefined : report;
    const login = await logIn(belay, 'it');
    if (login.code !== 0) return login.stderr;
  }
}

for (const { name, version, revision } of SUITES) {
  const { stdout } = await exec(process.execPath, [...suiteArgs(name), 'list', '--client']);
  const listed = [...stdout.matchAll(/^ +- (\S+) \[(.*)\]$/gm)];
  const scenarios = listed
    .filter(([, , revisions]) => revisions.includes(revision ?? '') || revisions === 'extension')
    .map(([, scenario]) => scenario);

  describe(`${name} ${version}`, () => {
    test.for(scenarios)('%s', async (scenario, { annotate, skip }) => {
      const [, reason] = UNSUPPORTED.find(([pattern]) => pattern.test(scenario)) ?? [];
      if (reason) skip(reason);
      const isExtension = listed.some(([, each, revisions]) => each === scenario && revisions === 'extension');
      let problem: string | undefined;
      const relay = createServer(async (request, response) => {
        problem = await useBelay(await json(request)).catch(String);
        response.writeHead(problem === undefined ? 200 : 500).end();
      });
      await once(relay.listen(0, '127.0.0.1'), 'listening');
      onTestFinished(() => void relay.close().closeAllConnections());

      const results = scratch();
      const flags = [
        '--scenario',
        scenario,
        '--timeout',
        '100000',
        '-o',
        results,
        ...(revision && !isExtension ? ['--spec-version', revision] : []),
      ];
      const env = { PATH: process.env.PATH, HOME: results, TEST_URL: `http://127.0.0.1:${relay.address().port}` };
      const args = [...suiteArgs(name), 'client', '--command', 'node relay.mjs', ...flags];
      const { code, stderr } = await startProgram(process.execPath, args, { cwd: folder, env }).done;

      const file = readdirSync(results, { recursive: true }).find((path) => path.endsWith('checks.json'));
      expect(file, stderr).toBeDefined();
      const checks = JSON.parse(readFileSync(join(results, file), 'utf8'));
      const faults = checks.filter(({ status }) => status === 'FAILURE' || status === 'WARNING');
      expect(
        faults.map((check) => `${check.id}: ${check.errorMessage ?? check.description}`),
        problem,
      ).toEqual([]);
      expect(code, problem).toBe(0);
      const passed = checks.filter(({ status }) => status === 'SUCCESS').length;
      expect(passed).toBeGreaterThan(0);
      await annotate(`${passed} checks passed`);
    });
  });
}
