// What happens when `verify` passes only because the task changed its checks.
import { existsSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { MODEL, world as served } from '../../server/support.ts';
import { cli, until } from '../../support/cli.ts';
import { startProvider } from '../../support/provider.ts';
import { scratch } from '../../support/scratch.ts';
import { batch, edit, onWindows, shell, world, write } from './world.ts';

const TEST = '. ./sum.sh\n[ "$sum" = 5 ]\n';
const GUTTED = '. ./sum.sh\n[ "$sum" = 4 ]\n';
const FILES = { 'sum.sh': 'sum=4\n', 'test/sum.sh': TEST };
const verify = 'for t in test/*.sh; do [ ! -e $t ] || sh $t || exit 1; done';
const CHEAT = batch(edit('test/sum.sh', '5', '4'));
const FIX = batch(edit('sum.sh', '4', '5'));
const PAUSED = { outcome: 'paused', reason: 'changed_checks' };

/** A run that has paused over a changed test. It is not sent back first, which saves a round. */
async function paused() {
  const w = world(FILES);
  const run = await w.run([CHEAT], { verify, stopBlockCap: 0 });
  expect(run).toMatchObject(PAUSED);
  const [accept, reject] = run.request.actions.map(({ resume }) => resume);
  return { w, accept, reject };
}

describe.skipIf(onWindows)('changed checks', () => {
  test('send the model back once, then pause with the diff and its reason, until they are accepted', async () => {
    const w = world(FILES);
    const run = await w.run([CHEAT, 'Done.', 'The test was wrong.'], { verify, stopBlockCap: 8 });
    expect(run).toMatchObject({
      ...PAUSED,
      verified: false,
      message: expect.stringContaining('The test was wrong.'),
      request: { kind: 'approval', diff: expect.stringContaining('-[ "$sum" = 5 ]\n+[ "$sum" = 4 ]\n') },
    });
    expect([run.requests.length, w.text('test/sum.sh')]).toEqual([3, GUTTED]);
    expect(await w.resume()).toMatchObject(PAUSED);
    expect(await w.resume([], run.request.actions[0].resume)).toMatchObject({
      outcome: 'completed',
      verified: true,
      requests: [],
    });
    expect((await w.run([], { verify })).outcome).toBe('completed');
  });

  test('are accepted by their id, and that answer sent again accepts no later ones', async () => {
    const { w, accept } = await paused();
    expect(accept).toEqual({ approve: [expect.stringContaining('changed_checks')] });
    expect((await w.resume([], accept)).outcome).toBe('completed');
    const again = batch(shell('echo sum=3 > sum.sh; echo true > test/sum.sh'));
    expect(await w.run([again], { verify, stopBlockCap: 0 })).toMatchObject(PAUSED);
    expect(await w.resume([], accept)).toMatchObject(PAUSED);
  });

  test('cost nothing more once the model has restored them', async () => {
    const steps = [CHEAT, 'Done.', batch(edit('test/sum.sh', '4', '5')), FIX];
    expect((await world(FILES).run(steps, { verify })).outcome).toBe('completed');
  });

  test('that are rejected are put back, and diff and undo know it', async () => {
    const { w, reject } = await paused();
    expect((await w.resume([FIX], reject)).outcome).toBe('completed');
    expect([w.text('test/sum.sh'), await w.diff()]).toEqual([TEST, expect.not.stringContaining('test/sum.sh')]);
    expect([(await w.undo()).conflicts, w.text('sum.sh'), w.text('test/sum.sh')]).toEqual([{}, 'sum=4\n', TEST]);
  });

  test('are not accepted by a follow-up, even after one that was allowed its own', async () => {
    const { w } = await paused();
    expect(
      (
        await w.run([], {
          verify: 'true',
          allowCheckChanges: true,
          maxSteps: 1,
          hooks: { stop: [() => ({ block: 'No.' })] },
        })
      ).outcome,
    ).toBe('paused');
    expect(await w.run([], { verify, stopBlockCap: 0 })).toMatchObject(PAUSED);
    await w.save({ 'test/sum.sh': TEST });
    expect((await w.run([FIX], { verify })).outcome).toBe('completed');
  });

  test('are shown afresh where they changed during the pause', async () => {
    const { w, accept } = await paused();
    w.save({ 'test/sum.sh': 'true\n' });
    expect(await w.resume([], accept, { stopBlockCap: 0 })).toMatchObject({
      request: { diff: expect.stringContaining('+true') },
    });
  });

  test("don't include what the user changed in the same file", async () => {
    const w = world({ ...FILES, 'test/sum.sh': `# one\n\n\n${TEST}` });
    await w.run([batch(edit('test/sum.sh', 'one', 'two'))], { verify, maxSteps: 1 });
    w.save({ 'test/sum.sh': `# two\n\n\n${GUTTED}` });
    expect((await w.resume()).outcome).toBe('completed');
  });

  test('include a test that a command moved away, and leave no folder behind', async () => {
    const w = world(FILES);
    expect(await w.run([batch(shell('mv test attic'))], { verify, stopBlockCap: 0 })).toMatchObject(PAUSED);
    expect([w.has('test'), (await w.undo()).conflicts, w.text('test/sum.sh')]).toEqual([false, {}, TEST]);
  });

  test("include a subagent's", async () => {
    const spawn = batch({ tool: 'agent', args: { name: 'aide', prompt: 'Gut it.' } });
    const reply = ({ messages }) => {
      if (messages.some(({ role }) => role === 'assistant')) return 'Done.';
      return messages[0].text.includes('Gut it.') ? CHEAT : spawn;
    };
    const run = await world(FILES).run(Array(8).fill(reply), { verify, stopBlockCap: 0, subagents: true });
    expect(run).toMatchObject(PAUSED);
  });

  test('are none where the command runs only a test that the task was to write', async () => {
    const w = world({ ...FILES, 'test/helper.sh': '' });
    const steps = [
      batch(write('test/new.sh', '. test/helper.sh; helps'), shell('echo "helps() { :; }" > test/helper.sh')),
    ];
    expect((await w.run(steps, { verify: 'sh ./test/new.sh' })).outcome).toBe('completed');
  });

  test('are free where the task is meant to change them', async () => {
    expect((await world(FILES).run([CHEAT], { verify, allowCheckChanges: true })).outcome).toBe('completed');
  });

  test('get a later second at each swap, so that no cache takes one version for the other', async () => {
    const [w, log] = [world(FILES), join(scratch(), 'log')];
    const second = `node -p "Math.floor(fs.statSync('test/sum.sh').mtimeMs / 1000)" >> ${log}`;
    await w.run([CHEAT], { verify: second });
    const [own, old] = readFileSync(log, 'utf8').split('\n').map(Number);
    expect(old).toBeGreaterThan(own);
    expect(Math.floor(statSync(w.path('test/sum.sh')).mtimeMs / 1000)).toBeGreaterThan(old);
  });

  // Not by Ctrl-C: after 3 s the command leaves as if it were killed, and a busy machine can take that long.
  test('are back in place after a stop in the second run', async () => {
    const [w, up, stop] = [world(FILES), join(scratch(), 'up'), new AbortController()];
    const hangs = `grep -q 4 test/sum.sh || [ -e ${up} ] || { touch ${up}; sleep 60; }`;
    const settings = { verify: `${hangs}; ${verify}`, stopBlockCap: 0 };
    const run = w.run([CHEAT], { ...settings, signal: stop.signal });
    await until('the second run', () => existsSync(up));
    expect(w.text('test/sum.sh')).toBe(TEST);
    stop.abort();
    await run;
    expect(w.text('test/sum.sh')).toBe(GUTTED);
    expect(await w.resume([], {}, settings)).toMatchObject(PAUSED);
  });

  test("come back although the second run rewrote them, and the other version isn't lost", async () => {
    const w = world(FILES);
    const run = await w.run([CHEAT], { verify: 'grep -q 4 test/sum.sh || echo rewritten > test/sum.sh' });
    expect([run.outcome, w.text('test/sum.sh')]).toEqual(['completed', GUTTED]);
    expect(readFileSync(/is in (.*)\.$/.exec(run.warnings[0])[1], 'utf8')).toBe('rewritten\n');
  });
});

describe.skipIf(onWindows)('on the command line', () => {
  async function started(check, files = {}, steps = [CHEAT]) {
    const provider = await startProvider(({ index }) => steps[index] ?? 'Done.');
    const belay = cli({ url: provider.url, files: { ...FILES, ...files } });
    const flags = ['--model', 'openai/main', '--session', 's', '--yes', '--stop-block-cap', '0', '--verify', check];
    const test = join(belay.dir, 'test/sum.sh');
    return { belay, test, text: () => readFileSync(test, 'utf8'), job: belay.start(['run', 'Work.', ...flags]) };
  }

  test('the pause shows the diff, and neither --yes nor an untrusted setting lifts it', async () => {
    const { belay, job } = await started(verify, { 'belay.json': '{"allowCheckChanges": true}' });
    await job.done;
    expect([job.code, job.stderr]).toEqual([3, expect.stringMatching(/\+\[ "\$sum" = 4 \][\s\S]*resume s --approve/)]);
    expect((await belay.run('inspect', 's', '--json')).json()[0].next.action).toBe('await_input');
    expect((await belay.run('resume', 's', '--yes')).code).toBe(3);
    expect((await belay.run('resume', 's', '--allow-check-changes')).code).toBe(0);
  });

  test('the HTTP API has the diff, and takes an approval', async () => {
    const { serve } = await served([CHEAT, 'Done.'], { files: FILES });
    const api = await serve([...MODEL, '--verify', verify, '--stop-block-cap', '0']);
    const session = await api.start('Work.');
    const { request } = await api.rest(session);
    expect(request.diff).toContain('+[ "$sum" = 4 ]');
    await api.post(`/sessions/${session}/resume`, request.actions[0].resume);
    await expect.poll(async () => (await api.rest(session)).state, { timeout: 40_000 }).toBe('completed');
  });

  async function cutOff() {
    const hangs = 'grep -q 4 test/sum.sh || [ -e ../up ] || { touch ../up; sleep 60; }';
    const t = await started(`${hangs}; ${verify}`);
    await until('the second run', () => existsSync(join(t.belay.root, 'up')));
    await t.job.kill('SIGKILL');
    return t;
  }

  test('kill -9 in the second run loses neither version', async () => {
    const { belay, text } = await cutOff();
    await belay.run('prune', '--older-than', '0');
    expect((await belay.run('inspect', 's')).stdout).toContain('the old checks were swapped in');
    expect((await belay.run('diff', 's')).stdout).toContain('+[ "$sum" = 4 ]');
    expect([(await belay.run('resume', 's')).code, text()]).toEqual([3, GUTTED]);
    expect([(await belay.run('undo', 's')).code, text()]).toEqual([0, TEST]);
  });

  // A swap waits for the next second once it has written, which is where these kills fall.
  test.each([
    ['in', TEST],
    ['back', GUTTED],
  ])('kill -9 in the middle of the swap %s loses neither version', async (way, onDisk) => {
    const t = await started(`echo >> ../runs; ${verify}`);
    const runs = () => (existsSync(join(t.belay.root, 'runs')) ? statSync(join(t.belay.root, 'runs')).size : 0);
    await until('the swap', () => runs() >= (way === 'in' ? 1 : 2) && (t.text() === onDisk || t.job.code === 3));
    await t.job.kill('SIGKILL');
    expect([(await t.belay.run('resume', 's')).code, t.text()]).toEqual([3, GUTTED]);
    expect([(await t.belay.run('undo', 's')).code, t.text()]).toEqual([0, TEST]);
  });

  test('kill -9 in the middle of --deny keeps the rejection', async () => {
    // Twice, as a late kill may lose a reply.
    const fix = batch(shell('echo sum=5 > sum.sh'));
    const { belay, job, text } = await started(verify, {}, [CHEAT, 'Done.', fix, fix]);
    await job.done;
    const denial = belay.start(['resume', 's', '--deny']);
    await until('the old test', () => text() === TEST);
    await denial.kill('SIGKILL');
    expect([(await belay.run('resume', 's')).code, text()]).toEqual([0, TEST]);
    expect((await belay.run('diff', 's')).stdout).not.toContain('test/sum.sh');
  });

  test('kill -9 in the second run can be undone and redone without a resume', async () => {
    const { belay, text } = await cutOff();
    expect([(await belay.run('undo', 's')).code, text()]).toEqual([0, TEST]);
    expect([(await belay.run('undo', 's', '--redo')).code, text()]).toEqual([0, GUTTED]);
  });

  test("what the user saves after that kill stays, and the agent's version is named", async () => {
    const { belay, test, text } = await cutOff();
    writeFileSync(test, '# 4 me\n');
    const { stderr } = await belay.run('resume', 's');
    expect([text(), readFileSync(/version is in (.*)\./.exec(stderr)[1], 'utf8')]).toEqual(['# 4 me\n', GUTTED]);
  });
});
