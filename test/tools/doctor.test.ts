import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { expect, test } from 'vitest';
import { world } from '../cli/world.ts';
import { cli, KEY } from '../support/cli.ts';
import { refusal, silence } from '../support/provider.ts';
import { writeFiles } from '../support/scratch.ts';

const FILESYSTEM = createRequire(import.meta.url).resolve('@modelcontextprotocol/server-filesystem/dist/index.js');

type Finding = { area: string; state: string; message: string; cure?: string };
const brokenIn = (findings: Finding[]) =>
  findings.filter(({ state }) => state === 'broken').map(({ area, message, cure }) => `${area}: ${message} -> ${cure}`);

test('a sound set-up passes, and nothing is written', async () => {
  const t = await world(['Yes.']);
  const job = await t.run('doctor', '--model', 'openai/main');
  expect(job.stdout).toMatch(/^ok +keys +OPENAI_API_KEY holds 1 key/m);
  expect(job.stdout).toMatch(/^ok +model +openai\/main answers/m);
  expect(job.stdout).toContain('caught in JavaScript, TypeScript, JSON, YAML, TOML, Python');
  expect([job.code, job.stderr, existsSync(t.home)]).toEqual([0, '', false]);
});

test('each broken thing is named with its cure, and no key is shown', async () => {
  const refused = 'sk-test-refused-0123456789';
  const t = await world(({ key, model }) => {
    if (model === 'mute') return silence();
    return key === KEY ? 'Yes.' : refusal(401, `Incorrect API key provided: ${refused.slice(0, 15)}***`);
  });
  const mcpServers = {
    files: { command: process.execPath, args: [FILESYSTEM, t.dir] },
    dead: { command: process.execPath, args: ['-e', 'console.error("No licence."); process.exit(1)'] },
  };
  writeFiles(t.home, {
    'config.json': JSON.stringify({ model: 'openai/main', mcpServers, checkers: { '*.rs': 'no-such-checker {}' } }),
    'memory/a.md': `---\ntype: ${KEY}\n---\n`,
    'skills/b/SKILL.md': '---\nname: b\n',
    'commands/c.md': '',
    sqlite: 'in the way',
  });
  const env = { OPENAI_API_KEY: `${KEY},${refused}` };
  const job = await t.start(['doctor', '--json'], { env }).done;
  const [{ ok, findings }] = job.json();
  expect([job.code, ok]).toEqual([1, false]);
  expect(brokenIn(findings)).toEqual([
    'model: openai/main, with key 2, fails. The key was refused. -> Put a valid key in OPENAI_API_KEY.',
    expect.stringMatching(/^store: .*is a file. -> .*BELAY_HOME/),
    expect.stringMatching(/^checkers: .* -> Install no-such-checker/),
    expect.stringMatching(/^servers: dead .*No licence.* -> Mend/s),
    expect.stringMatching(/^memory: .*a.md, line 2/),
    expect.stringMatching(/^skills: .*SKILL.md, line 1/),
    expect.stringMatching(/^commands: .*c.md, line 1/),
  ]);
  expect(job.stdout).toMatch(/files offers \d+ tools/);
  expect(job.stdout + job.stderr).not.toContain('sk-test');
});

test('a silent model is given up on, and untrusted settings are a warning', async () => {
  const t = await world(silence, { 'belay.json': '{"verify": "true"}' });
  const { stdout } = await t.run('doctor', '--model', 'openai/main', '--stall-timeout', '0.2');
  expect(stdout).toMatch(/^broken +model .*stayed silent/m);
  expect(stdout).toMatch(/^warning +settings .*not trusted.*\n +Cure: .*--trust/m);
});

test('settings that are refused are named, and no model is contacted', async () => {
  const t = await world([], { 'belay.json': '{\n"maxStep": 1}' });
  const [{ findings }] = (await t.run('doctor', '--json')).json();
  expect(brokenIn(findings)).toEqual([expect.stringMatching(/^settings: .*belay.json, line 2.*"maxSteps"/)]);
  expect(t.requests).toEqual([]);
});

test('without a key it says which to set, and a missing program is a warning', async () => {
  const job = await cli({ env: { PATH: '' } }).run('doctor');
  expect(job.code).toBe(1);
  expect(job.stdout).toMatch(/^broken +keys .*\n +Cure: Set one of ANTHROPIC_API_KEY/m);
  expect(job.stdout).toMatch(/^warning +checkers +Broken Go .*\n +Cure: .*gofmt/m);
});
