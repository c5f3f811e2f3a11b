// Approvals that need no working sandbox: --no-ask, "always", and the sandbox's settings.
import { mkdirSync, readFileSync, realpathSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { world as served } from '../server/support.ts';
import { call } from '../support/provider.ts';
import { hasTerminal, RUN, shell, world, write } from './world.ts';

type World = Awaited<ReturnType<typeof world>>;

const config = (t: World) => readFileSync(join(t.home, 'config.json'), 'utf8');
function configure(t: World, text: string) {
  mkdirSync(t.home, { recursive: true });
  writeFileSync(join(t.home, 'config.json'), text);
}

describe('--no-ask', () => {
  test('denies a call, leaves a question unanswered, and goes on', async () => {
    const t = await world([shell('echo ran > log'), call('ask_user', { question: 'Which?' }), 'Done.']);
    const job = await t.task('--no-ask', '--json');
    expect(job.json().at(-1)).toMatchObject({
      outcome: 'completed',
      denied: [{ args: { command: 'echo ran > log' } }],
    });
    expect(t.read('log')).toBeUndefined();
    expect(t.requests[1].lastResult).toContain('chosen not to be asked, so it was not run');
    expect(t.requests[2].lastResult).toContain('Use your own judgement');
  });

  test('puts changed checks back instead of pausing', async () => {
    const check = "require('assert').equal(require('../a.js'), 2);\n";
    const files = { 'a.js': 'module.exports = 1;\n', 'test/a.test.js': check };
    const weaken = [call('read', { path: 'test/a.test.js' }), write('test/a.test.js', '\n')];
    const fix = [call('read', { path: 'a.js' }), write('a.js', 'module.exports = 2;\n')];
    const t = await world([...weaken, 'Done.', 'It is needed.', ...fix, 'Fixed.'], files);
    const job = await t.task('--no-ask', '--verify', 'node test/a.test.js');
    expect([job.code, t.read('test/a.test.js')]).toEqual([0, check]);
  });
});

describe('always, for this project', () => {
  test('saves an exact rule beside the comments, for this folder alone', async () => {
    const t = await world([shell('mkdir one'), 'Done.', shell('mkdir one'), shell('mkdir two'), shell('mkdir one')]);
    configure(t, '\ufeff{\r\n  // Mine.\r\n  "maxSteps": 9,\r\n}\r\n');
    expect((await t.task()).stderr).toContain('belay resume s1 --always');
    expect((await t.run('resume', 's1', '--always')).code).toBe(0);
    expect(config(t)).toContain('// Mine.');
    expect(config(t).replace(/\s+/g, ' ')).toContain(
      `${JSON.stringify(realpathSync(t.dir))}: { "allow": [ "shell:mkdir one" ]`,
    );

    const again = (await t.task('--json', '--session', 's2')).json().at(-1);
    expect(again.request.calls).toMatchObject([{ args: { command: 'mkdir two' } }]);
    expect((await t.task('--session', 's3', '--dir', 'one')).code).toBe(3);
    expect(t.requests).toHaveLength(5);
  });

  test('is refused where a rule would cover more than the call', async () => {
    const t = await world([shell('rm *.tmp')]);
    expect((await t.task()).stderr).not.toContain('--always');
    expect((await t.run('resume', 's1', '--always')).stderr).toContain('No rule was saved');
    expect(() => config(t)).toThrow('ENOENT');
  });

  test('over HTTP, an answer that arrives twice saves no rule for the next call', async () => {
    const { serve, home } = await served([shell('mkdir one'), shell('mkdir two')]);
    const api = await serve();
    const session = await api.start('Make them.');
    const { resume } = (await api.rest(session)).request.actions.at(-1);
    expect((await api.post(`/sessions/${session}/resume`, resume)).status).toBe(202);
    expect((await api.rest(session)).request.calls).toMatchObject([{ summary: 'mkdir two' }]);
    expect((await api.post(`/sessions/${session}/resume`, resume)).status).toBe(409);
    expect(readFileSync(join(home, 'config.json'), 'utf8').match(/shell:[^"]+/g)).toEqual(['shell:mkdir one']);
  });

  test("can't come from the workspace, even a trusted one", async () => {
    const t = await world([shell('mkdir one')]);
    writeFileSync(join(t.dir, 'belay.json'), JSON.stringify({ projects: { [t.dir]: { allow: ['shell'] } } }));
    const job = await t.task('--trust');
    expect([job.code, job.stderr]).toEqual([3, expect.stringContaining('belongs in your own config.json')]);
  });

  test.skipIf(!hasTerminal)('on a terminal, holds for the rest of the run', async () => {
    const t = await world([shell('mkdir -p one'), write('a.txt', 'a\n'), shell('mkdir -p one'), 'Done.']);
    const job = t.onTerminal(RUN);
    await job.answer('Allow it?', 'a');
    await job.answer('Save the rule "shell:mkdir -p one"', 'y');
    expect((await job.done).code).toBe(0);
    expect(config(t)).toContain('"shell:mkdir -p one"');
  });
});

describe("the sandbox's settings", () => {
  test.each([
    [['--allow-host', 'https://example.org/simple'], {}, '--allow-host must be one host, with no scheme or path'],
    [[], { BELAY_SANDBOX: 'yes' }, 'BELAY_SANDBOX must be auto, always, or off'],
  ])('%j with %j is a usage error', async (flags, env, message) => {
    const job = await (await world([])).start([...RUN, ...flags], { env }).done;
    expect([job.code, job.stderr]).toEqual([2, expect.stringContaining(message)]);
  });

  test('an untrusted workspace can neither switch it off nor add a host', async () => {
    const t = await world(['Done.'], { 'belay.json': '{"sandbox": "off", "allowHost": "example.com"}' });
    const job = await t.start(RUN, { env: { BELAY_SANDBOX: undefined } }).done;
    expect(job.stderr).toContain('are ignored: sandbox, allowHost');
    const { sandbox, allowHost } = await t.settings();
    expect([sandbox, allowHost]).toEqual(['auto', undefined]);
  });

  describe.skipIf(process.platform !== 'linux')('without bubblewrap', () => {
    const without = (t: World, args: string[]) =>
      t.start(args, { env: { BELAY_SANDBOX: undefined, PATH: t.dir } }).done;

    test('a command needs approval, and one line says what to install', async () => {
      const job = await without(await world([shell('echo ran > log')]), RUN);
      expect(job.code).toBe(3);
      expect(job.stderr.match(/no sandbox works here.*bubblewrap/g)).toHaveLength(1);
    });

    test('always is exit 2 before any request, and doctor gives the cure', async () => {
      const t = await world([]);
      const job = await without(t, [...RUN, '--sandbox', 'always']);
      expect([job.code, t.requests.length, job.stderr]).toEqual([2, 0, expect.stringContaining('bubblewrap')]);
      const env = { BELAY_SANDBOX: undefined, PATH: t.dir, OPENAI_API_KEY: undefined, ANTHROPIC_API_KEY: undefined };
      const [{ findings }] = (await t.start(['doctor', '--json'], { env }).done).json();
      expect(findings).toContainEqual(
        expect.objectContaining({ area: 'sandbox', state: 'warning', cure: expect.stringContaining('bubblewrap') }),
      );
    });
  });
});
