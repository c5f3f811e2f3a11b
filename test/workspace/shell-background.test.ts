import { describe, expect, onTestFinished, test } from 'vitest';
import { endBackgroundProcesses } from '../../src/exec/background.ts';
import { RUN, world } from '../cli/world.ts';
import { BELAY, startProgram, until } from '../support/cli.ts';
import { silence } from '../support/provider.ts';
import { after, batch, world as library } from './changes/world.ts';
import { isRunning, onLinux } from './support.ts';

const start = (command, name = 'dev') => batch({ tool: 'shell', args: { command, background: true, name } });
const look = (args = {}) => batch({ tool: 'process', args: { name: 'dev', ...args } });
/** Its child leaves the session, clears its environment and ignores SIGTERM. */
const SERVER = `env -i setsid /bin/sh -c 'trap "" TERM; echo $$ > pid; echo up; exec sleep 300'`;

describe.skipIf(!onLinux)('a background process', () => {
  function workspace() {
    onTestFinished(endBackgroundProcesses);
    return library();
  }

  test('gives its output once, outlasts the run, and can be stopped', async () => {
    const w = workspace();
    const first = await w.run([
      start(SERVER),
      start('true'),
      after(() => until('it', () => w.has('pid')), look()),
      look(),
    ]);
    expect(first.told.slice(0, 3).join('\n').match(/^up$/gm)).toHaveLength(1);
    expect(first.told[1]).toContain('"dev" is already running');
    expect(first.told[3]).toBe('[dev is running; no new output]');
    expect([first.warnings, isRunning(w.text('pid'))]).toEqual([[], true]);

    expect((await w.run([look()], { session: 'other' })).told[0]).toContain('No process is called "dev"');
    expect((await w.run([look({ stop: true })])).told[0]).toContain('dev was stopped');
    expect(isRunning(w.text('pid'))).toBe(false);
  });

  test('that watches a module itself, as node --watch does, sees every edit, after a rollback too', async () => {
    const w = workspace();
    w.save({
      'a.js': 'one',
      'watch.cjs': `const fs = require('fs');
        const copy = () => fs.writeFileSync('seen', fs.readFileSync('a.js'));
        fs.watch('a.js', copy);
        copy();`,
    });
    const onceSeen = (text, step) => after(() => until(text, () => w.has('seen') && w.text('seen') === text), step);
    const edit = (from, to) => batch({ tool: 'edit', args: { path: 'a.js', old_string: from, new_string: to } });
    await w.run([
      start('node watch.cjs'),
      onceSeen('one', edit('one', 'two')),
      onceSeen('two', edit('two', 'two(')),
      onceSeen('two', edit('two', 'three')),
      onceSeen('three', look({ stop: true })),
    ]);
    expect(w.text('seen')).toBe('three');
  });

  test('that exits is news, and frees its name', async () => {
    const w = workspace();
    const wait = batch({ tool: 'wait', args: { seconds: 0.05 } });
    const steps = [start('echo up; until [ -e go ]; do sleep 0.02; done; echo bye; exit 3')];
    await w.run(steps);
    w.save({ go: '' });
    let run: Awaited<ReturnType<typeof w.run>>;
    do run = await w.run([wait]);
    while (!JSON.stringify(run.requests.at(-1).messages).includes('- dev has exited with code 3'));
    const { told } = await w.run([look(), start('echo again')]);
    expect(told[0]).toMatch(/bye\n\[dev has exited with code 3\]$/);
    expect(told[1]).not.toContain('already');
  });

  test('ends with Belay', async () => {
    const t = await world([start(SERVER), () => until('it', () => t.read('pid')).then(() => 'Done.')]);
    const job = await t.task('--yes');
    expect([job.code, isRunning(t.read('pid'))]).toEqual([0, false]);
    expect(job.stderr).not.toContain('warning');
  });

  test('ends with a Belay that is killed, and the resume tells the model', async () => {
    const t = await world([start(SERVER), silence, 'Done.']);
    const job = t.start([...RUN, '--yes']);
    await until('the second request', () => t.requests[1] && t.read('pid'));
    await job.kill();
    await until('its end', () => !isRunning(t.read('pid')));
    expect((await t.run('resume', 's1', '--yes')).code).toBe(0);
    expect(t.requests[2].source).toContain('dev is gone');
  });

  test("doesn't keep a program alive", async () => {
    const t = await world([]);
    const module = (name) => JSON.stringify(BELAY.replace('belay.js', name));
    const program = `
      import { createAgent, workspace } from ${module('index.js')};
      import { scriptedModel } from ${module('testing.js')};
      const model = scriptedModel([${JSON.stringify(start('echo $$; exec sleep 300'))}, 'Done.']);
      await createAgent({ model, target: workspace(), allow: ['*'] }).run('Go.').result;
      console.log(model.requests[1].lastResult);`;
    const job = await startProgram(process.execPath, ['--input-type=module', '-e', program], { cwd: t.dir, env: t.env })
      .done;
    expect([job.code, job.stdout]).toEqual([0, expect.stringMatching(/^\d+\n\[dev is running/)]);
    expect(isRunning(Number.parseInt(job.stdout, 10))).toBe(false);
  });
});
