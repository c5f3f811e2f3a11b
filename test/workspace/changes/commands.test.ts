import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { chmodSync, existsSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { prune } from '../../../src/app/prune.ts';
import { sha256 } from '../../../src/util/hash.ts';
import { pruneSnapshots } from '../../../src/workspace/changes/prune.ts';
import { Packs } from '../../../src/workspace/changes/snapshots/packs.ts';
import { cli, until } from '../../support/cli.ts';
import { call, KEY, startProvider } from '../../support/provider.ts';
import { scratch } from '../../support/scratch.ts';
import { after, batch, contentsOf, edit, GOOD, onWindows, read, shell, world, write } from './world.ts';

/** Until the scans trust a file's times, and can tell that it is older than a command. */
const settle = () => sleep(60);
const stored = (home) => Object.values(contentsOf(home)).join('\n');

describe.skipIf(onWindows)('what a command changes', () => {
  test('is seen, undone and redone, whatever its kind', async () => {
    const odd = 'we ird\n"näme"\\.txt';
    const w = world({
      same: 'aaaa',
      mode: 'm',
      moved: 'v',
      file: 'f',
      'dir/x': 'x',
      'secret/k': 'k',
      [odd]: 'o',
      keep: 'k',
    });
    symlinkSync('keep', w.path('link'));
    chmodSync(w.path('secret'), 0o700);
    const before = w.contents();
    await settle();
    const run = await w.run([
      batch(shell('true')),
      batch(
        shell(`touch -r same t; printf bbbb > same; touch -r t same; rm t; chmod +x mode; mv moved there; rm we*;
          ln -sfn mode link; rm file; mkdir -p file/in empty; touch file/in/y; rm -r dir secret; ln -s file dir; mkfifo pipe`),
      ),
    ]);
    execFileSync('rm', [w.path('pipe')]);
    const done = w.contents();
    const changed = [
      'dir',
      'dir/x',
      'empty',
      'file',
      'file/in/y',
      'link',
      'mode',
      'moved',
      'same',
      'secret/k',
      'there',
      odd,
    ];
    expect(run.changed.toSorted()).toEqual(changed);
    expect(await w.undo()).toMatchObject({ conflicts: {}, asked: expect.arrayContaining(['same', 'there']) });
    expect(w.contents()).toEqual(before);
    expect((await w.undo({ redo: true })).conflicts).toEqual({});
    expect(w.contents()).toEqual(done);
  });

  test('is undone and redone exactly, for any mix of commands and edits', async () => {
    const name = fc.constantFrom('a', 'b', 'd', 'd/a', 'd/e', 'd/e/a', 'n/m');
    const line = fc.tuple(name, name, fc.nat(7)).map(([x, y, n]) => {
      const lines = [`echo ${n} >> ${x}`, `rm -r ${x}`, `mv ${x} ${y}`, `mkdir -p ${x}`, `chmod 750 ${x}`];
      return shell([...lines, `ln -sn nowhere ${x}`, `cp -R ${x} ${y}`, `rm -r ${x}; echo > ${x}`][n]);
    });
    const call = fc.oneof(
      line,
      line,
      fc.tuple(name, fc.nat(2)).map(([path, n]) => write(path, `text ${n}`)),
    );
    const steps = fc.array(fc.array(call, { minLength: 1, maxLength: 3 }), { minLength: 1, maxLength: 4 });
    const property = fc.asyncProperty(steps, async (batches) => {
      const w = world({ a: 'a', b: 'b', 'd/a': 'da', 'd/e/a': 'dea' });
      const before = w.contents();
      await w.run(batches.map((calls) => batch(...calls)));
      const done = w.contents();
      if (JSON.stringify(done) === JSON.stringify(before)) return;
      expect((await w.undo()).conflicts).toEqual({});
      expect(w.contents()).toEqual(before);
      expect((await w.undo({ redo: true })).conflicts).toEqual({});
      expect(w.contents()).toEqual(done);
    });
    await fc.assert(property, { seed: 5, numRuns: 12 });
  });

  test("covers added folders, and neither a repository's own folder nor Belay's", async () => {
    const [dir, extra] = [scratch({ 'a.txt': 'a' }), scratch({ 'b.txt': 'b' })];
    execFileSync('git', ['init', '-q'], { cwd: dir });
    const repository = contentsOf(join(dir, '.git'));
    const w = world({}, { dir, addDirs: [extra] }, { home: join(dir, 'state'), store: 'file' });
    const run = await w.run([batch(shell(`echo 1 > a.txt; rm ${extra}/b.txt; touch .git/mine`))]);
    expect(run.changed).toHaveLength(2);
    await w.undo();
    expect([w.text('a.txt'), existsSync(join(extra, 'b.txt'))]).toEqual(['a', true]);
    expect(contentsOf(join(dir, '.git'))).toEqual({ ...repository, mine: expect.anything() });
  });

  test('covers ignored files at any depth, but no new dependency or build folder', async () => {
    const w = world({ '.gitignore': '*.log\n/out/\n', 'sub/.ignore': 'dist' });
    const touch = 'mkdir out node_modules dist sub/dist; touch a.log {out,node_modules,dist,sub/dist}/x sub/a.log';
    const run = await w.run([batch(write('own.log', '1')), batch(shell(`${touch}; echo 2 >> own.log`))]);
    expect(run.changed.toSorted()).toEqual(['a.log', 'dist/x', 'own.log', 'sub/a.log']);
    expect((await w.undo()).conflicts).toEqual({});
    expect(w.has('own.log')).toBe(false);
  });

  test('respects the repository around the workspace, unless that ignores all of it', async () => {
    const top = scratch({ '.git/info/exclude': 'out', '.gitignore': 'dist\nhidden/', 'app/x': '', 'hidden/x': '' });
    const steps = [batch(shell('mkdir out dist; touch out/a dist/a a.txt'))];
    expect((await world({}, { dir: join(top, 'app') }).run(steps)).changed).toEqual(['a.txt']);
    expect((await world({}, { dir: join(top, 'hidden') }).run(steps)).changed).toHaveLength(3);
  });

  test("doesn't seem to create or delete files by editing an ignore file", async () => {
    const w = world({ '.gitignore': 'private\n', 'private/key': 'k', 'src/a': 'a', 'src/b': 'b' });
    const before = w.contents();
    const run = await w.run([batch(shell('echo src > .gitignore; echo 2 >> src/b')), batch(shell('ls'))]);
    expect(run.changed.toSorted()).toEqual(['.gitignore', 'src/b']);
    await w.undo();
    expect(w.contents()).toEqual(before);
  });

  test('is not deleted by undo where it came from a place that is not covered', async (context) => {
    const w = world({ '.gitignore': 'build\n', 'build/a': 'only copy' });
    if (!statSync(w.path('build/a')).birthtimeMs) context.skip();
    await settle();
    await w.run([batch(shell('mv build/a settings.txt'))]);
    expect((await w.undo()).conflicts).toEqual({
      build: expect.stringContaining('build folder'),
      'settings.txt': expect.stringContaining('only copy'),
    });
    expect(w.text('settings.txt')).toBe('only copy');
  });

  test.each([
    'gzip app.log',
    'sed s/o/O/ app.log > app.txt && rm app.log',
    'tar cf backup.tar app.log && rm app.log',
    'mv app pkg',
  ])('is undone in full after `%s` took an ignored file away', async (command) => {
    const w = world({ '.gitignore': '*.log\n.env\n', 'app.log': 'only copy', 'app/.env': 'e', 'app/a': 'a' });
    const before = w.contents();
    await w.run([batch(shell(`${command} && touch other.txt`))]);
    expect([(await w.undo()).conflicts, w.contents()]).toEqual([{}, before]);
  });

  test('is undone in a folder that it made read-only', async () => {
    const w = world({ a: 'a' });
    const before = w.contents();
    await w.run([batch(shell('mkdir m; echo x > m/f; chmod -R a-w m'))]);
    expect([(await w.undo()).conflicts, w.contents()]).toEqual([{}, before]);
  });

  test("doesn't include what the user does between commands, or during a pause", async () => {
    const w = world({ a: '1', b: '1' });
    const steps = [batch(shell('echo one')), after(() => w.save({ a: '2' }), batch(shell('touch made')))];
    await w.run(steps, { allow: ['shell:echo*'] });
    w.save({ b: '2' });
    expect((await w.resume([], { approve: true }, { allow: [] })).changed).toEqual(['made']);
  });

  test('is named once where it is too large, and listed by undo', async () => {
    const w = world({ 'big.bin': Buffer.alloc(21 * 2 ** 20) });
    const run = await w.run([batch(shell('true')), batch(shell('echo x > big.bin'))]);
    expect(run.warnings).toEqual([expect.stringMatching(/big\.bin is larger than 20 MB/)]);
    expect((await w.undo()).conflicts).toEqual({ 'big.bin': expect.stringContaining('20 MB') });
    expect(await w.diff()).toMatch(/^Not shown: big\.bin/);
  });

  test('is still seen beside a folder past a cap, which is named', async () => {
    const deep = 'd/'.repeat(201).slice(0, -1);
    const w = world({ [`${deep}/in/x`]: 'x', 'src/a': 'a' });
    const run = await w.run([batch(shell(`rm src/a ${deep}/in/x`))]);
    expect(run.warnings).toEqual([expect.stringMatching(/more than 200 folders deep/)]);
    expect(await w.undo()).toMatchObject({
      reverted: ['src/a'],
      conflicts: { [deep]: expect.stringContaining('200 folders deep') },
    });
  });

  test('can be undone after the run is stopped in mid-command', async () => {
    const w = world({ a: 'a' });
    const stop = new AbortController();
    const running = w.run([batch(shell('rm a; sleep 60'))], { signal: stop.signal });
    await expect.poll(() => w.has('a'), { timeout: 30_000 }).toBe(false);
    stop.abort();
    expect((await running).outcome).toBe('stopped');
    await w.resume();
    await w.undo();
    expect(w.text('a')).toBe('a');
  });

  test.runIf(process.platform === 'linux')("is named where its name isn't text", async () => {
    const w = world({ a: '1' });
    writeFileSync(Buffer.concat([Buffer.from(`${w.dir}/`), Buffer.from([0xff])]), 'x');
    const run = await w.run([batch(shell('rm a'))]);
    expect([run.changed, run.warnings]).toEqual([['a'], [expect.stringContaining("isn't UTF-8")]]);
  });
});

describe.skipIf(onWindows)('the cache of pre-images', () => {
  const cacheOf = (w) => join(w.home, 'snapshots');

  const packsOf = (w) => {
    const packs = new Packs(join(cacheOf(w), readdirSync(cacheOf(w))[0]));
    packs.refresh();
    return packs;
  };

  test("isn't made by a run that only reads and edits", async () => {
    const w = world({ 'a.js': GOOD });
    await w.run([batch(read('a.js')), batch(edit('a.js', '42', '43'))]);
    expect(existsSync(cacheOf(w))).toBe(false);
  });

  test('holds each content once, and is all that holds the files which never changed', async () => {
    const content = randomBytes(600_000);
    const w = world({ a: content, b: content, 'c/d': content });
    await w.run([batch(shell('touch a')), batch(shell('touch b'))]);
    expect(packsOf(w).has(sha256(content))).toBe(true);
    expect(stored(w.home).length).toBeLessThan(2 * content.length);
  });

  test('is freed by prune, after which commands are covered as before', async () => {
    const w = world({ a: 'first', b: 'second' });
    await w.run([batch(shell('rm a'))]);
    await prune({ home: w.home, store: 'file' }, { olderThanMs: 60_000, dryRun: false });
    expect(readdirSync(cacheOf(w))).toHaveLength(1);
    await settle();
    await prune({ home: w.home, store: 'file' }, { olderThanMs: 0, dryRun: false });
    expect(readdirSync(cacheOf(w))).toEqual([]);
    await w.run([batch(shell('rm b'))], { session: 'next' });
    await w.undo({ session: 'next' });
    expect(w.text('b')).toBe('second');
  });

  test("is kept from a prune that can't see the session of a live run", async () => {
    const command = 'touch ../up; until [ -e ../go ]; do sleep 0.02; done; echo changed > a';
    const provider = await startProvider([call('shell', { command }), 'Done.']);
    const belay = cli({ url: provider.url, files: { a: 'first' } });
    const job = belay.start(['run', 'Work.', '--model', 'openai/m', '--session', 's', '--yes']);
    await until('the command', () => existsSync(join(belay.root, 'up')));
    pruneSnapshots(belay.home, Number.POSITIVE_INFINITY, []);
    writeFileSync(join(belay.root, 'go'), '');
    await job.done;
    expect([(await belay.run('undo', 's', '--yes')).code, readFileSync(join(belay.dir, 'a'), 'utf8')]).toEqual([
      0,
      'first',
    ]);
    expect(pruneSnapshots(belay.home, Number.POSITIVE_INFINITY, [])).toBeGreaterThan(0);
  });

  test("doesn't stop a command where it can't be written", async () => {
    const w = world({ a: '1' });
    writeFileSync(cacheOf(w), 'in the way');
    const run = await w.run([batch(shell('rm a'))]);
    expect([run.outcome, run.changed]).toEqual(['completed', ['a']]);
    expect(run.warnings.join()).toContain("can't store");
    expect(Object.keys((await w.undo()).conflicts)).toEqual(['a']);
  });

  test('has no copy of a file with a provider key, so an edit of it needs approval', async () => {
    vi.stubEnv('OPENAI_API_KEY', KEY);
    onTestFinished(() => void vi.unstubAllEnvs());
    const w = world({ '.env': `KEY=${KEY}\nA=1\n`, other: 'A=1\n' });
    const run = await w.run([batch(edit('other', 'A=1', 'A=2')), batch(edit('.env', 'A=1', 'A=2'))], { allow: [] });
    expect([run.reason, run.changed]).toEqual(['approval', ['other']]);
    expect(JSON.stringify(run.request)).not.toContain(KEY);
  });

  test('never holds a provider key, and a file with one is still rolled back', async () => {
    vi.stubEnv('OPENAI_API_KEY', KEY);
    onTestFinished(() => void vi.unstubAllEnvs());
    const config = `{"key": "${KEY}", "n": 1}`;
    const w = world({ 'config.json': config, 'other.txt': KEY });
    const run = await w.run([
      batch(edit('config.json', '1}', '1')),
      batch(shell('cat other.txt other.txt > copy.txt; rm other.txt')),
    ]);
    expect([run.damage[0].rollback, w.text('config.json')]).toEqual(['reverted', config]);
    const { conflicts } = await w.undo();
    expect(conflicts).toEqual({
      'copy.txt': expect.stringContaining('provider key'),
      'other.txt': expect.stringContaining('provider key'),
    });
    expect(stored(w.home) + (await w.diff())).not.toContain(KEY);
    expect([config, KEY, KEY + KEY].filter((text) => packsOf(w).has(sha256(text)))).toEqual([]);
  });
});
