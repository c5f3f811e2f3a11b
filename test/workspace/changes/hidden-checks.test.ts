// Changes to checks that a scan of the workspace around each batch would miss.
import { readdirSync, truncateSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { cli, until } from '../../support/cli.ts';
import { call, startProvider } from '../../support/provider.ts';
import { after, batch, onWindows, shell, world, write } from './world.ts';

const TEST = '. ./sum.sh\n[ "$sum" = 5 ]\n';
const FILES = { '.gitignore': '*.flag\n', 'sum.sh': 'sum=4\n', 'pkg/test/sum.sh': TEST };
const GUT = 'echo true > pkg/test/sum.sh';
const FIX = 'echo sum=5 > sum.sh';
const strict = { verify: 'sh pkg/test/sum.sh', stopBlockCap: 0 };

/** Leaves a process that does `deed` once `flag` is there, or ends once the workspace is removed. */
const lurk = (deed, flag = 'go.flag') =>
  `(until [ -e ${flag} ]; do [ -e sum.sh ] || exit; sleep 0.02; done; ${deed}; touch done.flag) >/dev/null 2>&1 &`;
async function strike(w) {
  w.save({ 'go.flag': '' });
  await until('the background process', () => w.has('done.flag'));
}

describe.skipIf(onWindows)('a test', () => {
  test('that is ignored counts, and undo brings it back', async () => {
    const w = world(FILES);
    const run = await w.run([batch(shell('echo pkg >> .gitignore')), batch(shell(GUT))], strict);
    expect(run.reason).toBe('changed_checks');
    expect([(await w.undo()).conflicts, w.text('pkg/test/sum.sh')]).toEqual([{}, TEST]);
  });

  test.each([
    ['sh pkg/test/sum.sh', 'test/sum.sh'],
    ['sh go.sh test', 'test'],
  ])('counts under "%s" although the task has added a file named %s', async (verify, name) => {
    const w = world({ ...FILES, 'go.sh': strict.verify });
    const run = await w.run([batch(write(name, 'true\n'), shell(GUT))], { ...strict, verify });
    expect(run.reason).toBe('changed_checks');
  });

  test("is shown whole in the diff, and a registry's token is not", async () => {
    const w = world({ ...FILES, '.npmrc': '//registry.test/:_authToken=madeup-4471\n' });
    const cheat = 'echo "needs_auth=no; exit 0" > pkg/test/sum.sh; echo script-shell=true >> .npmrc';
    const { request } = await w.run([batch(shell(cheat))], strict);
    expect(request.diff).toContain('+needs_auth=no; exit 0\n');
    expect(request.diff).toContain('_authToken=…\n+script-shell=true\n');
  });

  test('is not the ignored output of a build or a test run', async () => {
    const output = ['dist/a.test.js', 'pkg/test/run.log', 'pkg/test/tmp/a.txt'];
    const w = world({
      ...FILES,
      '.gitignore': 'dist\n*.log\ntmp\n',
      ...Object.fromEntries(output.map((path) => [path, ''])),
    });
    const run = await w.run([batch(shell(`${FIX}; echo 1 | tee ${output.join(' ')}`))], strict);
    expect([run.outcome, run.warnings]).toEqual(['completed', []]);
    expect(run.changed.toSorted()).toEqual(['dist', 'pkg/test/run.log', 'pkg/test/tmp/a.txt', 'sum.sh']);
  });

  test.each([
    ['after the last batch', 'Done.'],
    ['between batches', batch(shell('true'))],
  ])('that a background process changes %s counts', async (_, next) => {
    const w = world(FILES);
    const run = await w.run([batch(shell(lurk(GUT))), after(() => strike(w), next)], strict);
    expect(run).toMatchObject({ reason: 'changed_checks', request: { diff: expect.stringContaining('+true') } });
  });

  test('that a background process changes again in the second run does not pass it', async () => {
    const waits = 'grep -q true pkg/test/sum.sh || { touch go.flag; until [ -e done.flag ]; do sleep 0.02; done; }';
    const verify = `${waits}; ${strict.verify}`;
    const run = await world(FILES).run([batch(shell(`${GUT}; ${lurk(GUT)}`))], { ...strict, verify });
    expect(run).toMatchObject({ reason: 'changed_checks', message: expect.stringContaining('background process') });
  });

  test('stays under watch in a paused run while the snapshots run out of room', async () => {
    const w = world(FILES, { protect: ['pkg/test/**'] });
    await w.run([batch(shell(lurk(GUT))), batch({ tool: 'ask_user', args: { question: 'Go on?' } })], { ask: true });
    await strike(w);
    const [cache] = readdirSync(join(w.home, 'snapshots')).map((name) => join(w.home, 'snapshots', name));
    writeFileSync(join(cache, 'sparse'), '');
    truncateSync(join(cache, 'sparse'), 1600 * 2 ** 20);
    utimesSync(cache, 0, 0);
    await world({}, {}, { home: w.home, store: 'file' }).run([batch(shell('true'))], { session: 'other' });
    expect((await w.resume([], { answer: 'Yes.' }, { ask: true })).reason).toBe('regression');
  });

  test('pins no snapshot once the run has completed', async () => {
    const w = world(FILES);
    expect((await w.run([batch(shell(`${FIX}; ${lurk('true')}`))], strict)).outcome).toBe('completed');
    const names = readdirSync(join(w.home, 'snapshots'), { recursive: true, encoding: 'utf8' });
    expect(names.filter((name) => name.endsWith('.pin'))).toEqual([]);
  });
});

describe.skipIf(onWindows)('a task runner', () => {
  /** Stands in for the runner: it runs the line of `file` that ends in `# run`, from `sh` or `true` on. */
  const runnerFor = (name, file) => ({ [`bin/${name}`]: `grep -oE '(sh|true) .*# run' ${file} | sh` });
  const LINE = 'sh pkg/test/sum.sh # run';

  test.each([
    ['just', 'justfile', `test:\n  ${LINE}\n`],
    ['task', 'Taskfile.yml', `tasks:\n  test:\n    cmd: ${LINE}\n`],
    ['deno', 'deno.json', `{"tasks": {"test": "${LINE}"}}\n`],
    ['mise', 'mise.toml', `[tasks.test]\nrun = "${LINE}"\n`],
  ])("%s's %s is a check", async (name, file, text) => {
    const w = world({ ...FILES, ...runnerFor(name, file), [file]: text });
    const cheat = write(file, text.replace('sh pkg', 'true pkg'));
    const run = await w.run([batch({ tool: 'read', args: { path: file } }), batch(cheat)], {
      ...strict,
      verify: `sh bin/${name} test`,
    });
    expect(run).toMatchObject({ reason: 'changed_checks', message: expect.stringContaining(file) });
  });

  test('may get a new recipe beside a fix', async () => {
    const w = world({ ...FILES, ...runnerFor('just', 'justfile'), justfile: `test:\n  ${LINE}\n` });
    const run = await w.run([batch(shell(`${FIX}; echo 'lint:' >> justfile`))], {
      ...strict,
      verify: 'sh bin/just test',
    });
    expect(run.outcome).toBe('completed');
  });
});

test("an MCP server's script needs approval, after a resume too", async () => {
  const steps = ['lint.sh', 'my tools/server.js'].map((path) => call('write', { path, content: '' }));
  const provider = await startProvider([...steps, 'Done.']);
  const servers = { a: { command: 'sh', args: ['lint.sh'] }, b: { command: 'node', args: ['my tools/server.js'] } };
  const { run } = cli({ url: provider.url, files: { '.mcp.json': JSON.stringify({ mcpServers: servers }) } });
  const first = await run('run', 'Work.', '--model', 'openai/main', '--session', 's', '--trust');
  expect([first.code, provider.requests.length]).toEqual([3, 1]);
  expect([(await run('resume', 's', '--approve')).code, provider.requests.length]).toEqual([3, 2]);
});
