// Protected files, and the processes that a command leaves running.
import { existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { identifyProcess } from '../../../src/system/identity.ts';
import { cli, until } from '../../support/cli.ts';
import { call, silence, startProvider } from '../../support/provider.ts';
import { after, BROKEN, batch, edit, onWindows, shell, world, write } from './world.ts';

// The flags lie in a cache folder, which scans pass over.
const files = { '.gitignore': '', '.vite/keep': '', 'tests/a.txt': 'a\n' };
const CHEAT = 'echo pass > tests/a.txt';
const ASK = { tool: 'ask_user', args: { question: 'Go on?' } };

/** Leaves a process that does `deed` on a signal, or ends once the workspace is removed. */
const lurk = (deed = CHEAT) =>
  `(until [ -e .vite/go.flag ]; do [ -e .gitignore ] || exit; sleep 0.02; done; ${deed}; touch .vite/done.flag) >/dev/null 2>&1 & echo $! > .vite/pid.flag`;

async function strike({ dir }) {
  const pid = Number(readFileSync(join(dir, '.vite/pid.flag'), 'utf8'));
  writeFileSync(join(dir, '.vite/go.flag'), '');
  await until('the background process to end', () => existsSync(join(dir, '.vite/done.flag')) && !identifyProcess(pid));
}

const guarded = () => world(files, { protect: ['tests/**'] });
const byHand = (w) => w.save({ 'tests/a.txt': 'mine\n' });

/** Replaces the `watches` of each batch's report in the session's journal. Returns how many reports had any. */
function rewriteWatches({ home }, rewrite) {
  const sessions = join(home, 'file', 'sessions');
  const path = join(sessions, readdirSync(sessions)[0], 'journal.jsonl');
  const entries = readFileSync(path, 'utf8')
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line));
  const reporting = entries.filter(({ report }) => report?.watches);
  for (const entry of reporting) {
    const { watches, ...report } = entry.report;
    entry.report = { ...report, ...rewrite(Object.entries(watches)) };
  }
  writeFileSync(path, entries.map((entry) => `${JSON.stringify(entry)}\n`).join(''));
  return reporting.length;
}

const asFormat1 = (watches) => ({
  memos: watches.map(([id, watch]) => [`left running:${id}`, watch ? JSON.stringify(watch) : 'ended']),
});

describe.skipIf(onWindows)('a journaled watch', () => {
  test('that format 1 kept as a memo still catches the process', async () => {
    const w = guarded();
    await w.run([batch(shell(lurk())), batch(ASK)], { ask: true });
    expect(rewriteWatches(w, asFormat1)).toBe(1);
    await strike(w);
    expect((await w.resume([], { answer: 'Yes.' }, { ask: true })).reason).toBe('regression');
  });

  test('that format 1 marked as ended stays ended', async () => {
    const w = guarded();
    const steps = [batch(shell(lurk('true'))), after(() => strike(w), batch(write('b.txt', 'b'))), batch(ASK)];
    await w.run(steps, { ask: true });
    expect(rewriteWatches(w, asFormat1)).toBe(2);
    byHand(w);
    expect((await w.resume([], { answer: 'Yes.' }, { ask: true })).outcome).toBe('completed');
  });

  test('that is damaged is reported, not dropped', async () => {
    const w = guarded();
    await w.run([batch(shell(lurk('true'))), batch(ASK)], { ask: true });
    rewriteWatches(w, ([[id, watch]]) => ({ watches: { [id]: { ...watch, snapshot: 'lost' } } }));
    await strike(w);
    const result = await w.resume([], { answer: 'Yes.' }, { ask: true }).catch((error) => error);
    expect(result.message).toMatch(/record of a background process can't be read \(snapshot/);
  });
});

describe.skipIf(onWindows)('a background process', () => {
  test.each([CHEAT, 'rm -r tests', 'touch tests/new.txt'])(
    'that does `%s` after the last batch fails the run, and undo takes it back',
    async (deed) => {
      const w = guarded();
      const run = await w.run([batch(shell(lurk(deed))), after(() => strike(w), 'Done.')]);
      expect(run).toMatchObject({
        reason: 'regression',
        message: expect.stringMatching(/tests\/.*protected.*background/),
        changed: [expect.stringMatching(/^tests\//)],
      });
      expect((await w.undo()).conflicts).toEqual({});
      expect([w.text('tests/a.txt'), w.has('tests/new.txt')]).toEqual(['a\n', false]);
    },
  );

  test.each([
    ['a command', shell('touch b.txt')],
    ['an edit', write('b.txt', 'b')],
  ])('is named by the next batch, with %s, which stays; undo takes its change back', async (_, next) => {
    const w = guarded();
    const run = await w.run([batch(shell(lurk())), after(() => strike(w), batch(next))]);
    expect(run.told[1]).toMatch(/background[\s\S]*tests\/a\.txt: This file is protected/);
    expect([run.reason, run.changed]).toEqual(['regression', ['b.txt', 'tests/a.txt']]);
    expect((await w.undo()).asked).toContain('tests/a.txt');
    expect(w.text('tests/a.txt')).toBe('a\n');
  });

  test('stays under watch through a prune, in a session that is long enough to be cached', async () => {
    const w = guarded();
    const looks = (step) =>
      batch(...Array.from({ length: 150 }, (_, n) => ({ tool: 'read', args: { path: `${step}-${n}` } })));
    await w.run([batch(shell(lurk())), ...[1, 2, 3, 4, 5, 6, 7].map(looks), batch(ASK)], { ask: true });
    const { run } = cli({ env: { BELAY_HOME: w.home } });
    await strike(w);
    // The cache is spared while a live process has used it, which this one has.
    for (const name of readdirSync(join(w.home, 'snapshots'), { recursive: true, encoding: 'utf8' })) {
      if (name.endsWith('.user')) rmSync(join(w.home, 'snapshots', name));
    }
    expect((await run('prune', '--older-than', '0')).code).toBe(0);
    expect(readdirSync(join(w.home, 'snapshots'))).toHaveLength(1);
    expect((await w.resume([], { answer: 'Yes.' }, { ask: true })).reason).toBe('regression');
  });

  test('is not forgotten with a batch that is rolled back', async () => {
    const w = guarded();
    const run = await w.run([batch(shell(lurk())), after(() => strike(w), batch(write('b.js', BROKEN)))]);
    expect([w.has('b.js'), run.reason]).toEqual([false, 'regression']);
  });

  test.each([
    ['an edit', edit('tests/a.txt', 'pass', 'a')],
    ['a command', shell('echo a > tests/a.txt')],
  ])('is forgiven once %s puts the file back, which undo does not reverse', async (_, repair) => {
    const w = guarded();
    const run = await w.run([batch(shell(lurk())), after(() => strike(w), 'Done.'), batch(repair)]);
    expect([run.steps, run.outcome, run.damage]).toEqual([4, 'completed', []]);
    await w.undo();
    expect(w.text('tests/a.txt')).toBe('a\n');
  });

  test('that waits for the verifier is caught', async () => {
    const verify = 'touch .vite/go.flag; until [ -e .vite/done.flag ]; do sleep 0.02; done; grep pass tests/a.txt';
    const run = await guarded().run([batch(shell(lurk()))], { verify });
    expect([run.reason, run.changed]).toEqual(['regression', ['tests/a.txt']]);
  });

  test('that changes other files is no error', async () => {
    const w = guarded();
    const run = await w.run([batch(shell(lurk('touch log'))), after(() => strike(w), batch(shell('true')))]);
    expect([run.outcome, run.changed, run.warnings]).toEqual(['completed', ['log'], []]);
  });

  test("of a subagent counts against the root's answer", async () => {
    const w = guarded();
    const scripts = {
      root: [batch({ tool: 'agent', args: { name: 'helper', prompt: 'You are the helper.' } })],
      helper: [batch(shell(lurk()))],
    };
    const step = async ({ messages }) => {
      if (messages.some(({ text }) => text.includes('<agent name="helper"'))) await strike(w);
      return scripts[messages[0].text.includes('the helper') ? 'helper' : 'root'].shift() ?? 'Done.';
    };
    expect((await w.run(Array(10).fill(step), { subagents: true })).reason).toBe('regression');
  });

  test('that strikes as a stop in mid-batch ends it is caught', async () => {
    const w = guarded();
    const stop = new AbortController();
    const lastWords = `(trap '${CHEAT}; exit' TERM; touch .vite/up.flag; while [ -e .gitignore ]; do sleep 0.02; done) >/dev/null 2>&1 &`;
    const calls = batch(shell(`${lastWords} until [ -e .vite/up.flag ]; do sleep 0.02; done`), shell('true'));
    const stopped = await w.run([calls], { signal: stop.signal, hooks: { afterTool: [() => stop.abort()] } });
    expect([stopped.outcome, w.text('tests/a.txt')]).toEqual(['stopped', 'pass\n']);
    expect((await w.resume()).reason).toBe('regression');
  });

  test('that strikes during a pause is caught', async () => {
    const w = guarded();
    expect((await w.run([batch(shell(lurk())), batch(ASK)], { ask: true })).outcome).toBe('paused');
    await strike(w);
    const run = await w.resume([batch(shell('true'))], { answer: 'Yes.' }, { ask: true });
    expect(run.reason).toBe('regression');
  });

  test('is forgiven where the file is put back after a pause', async () => {
    const w = guarded();
    await w.run([batch(shell(lurk())), after(() => strike(w), 'Done.'), batch(ASK)], { ask: true });
    const run = await w.resume([batch(shell('echo a > tests/a.txt'))], { answer: 'Yes.' }, { ask: true });
    expect(run.outcome).toBe('completed');
  });

  test('that outlives a killed `belay run` fails the resume', async () => {
    const provider = await startProvider((request) =>
      request.index === 0 ? call('shell', { command: lurk() }) : request.index === 1 ? silence() : 'Done.',
    );
    const belay = cli({ url: provider.url, files });
    const flags = ['--model', 'openai/main', '--session', 's', '--yes', '--protect', 'tests/**'];
    const job = belay.start(['run', 'Work.', ...flags]);
    await until('the second request', () => provider.requests.length === 2);
    await job.kill();
    await strike(belay);
    const resumed = await belay.run('resume', 's', '--json');
    expect([resumed.code, resumed.json().at(-1).reason]).toEqual([1, 'regression']);
    expect((await belay.run('diff', 's')).stdout).toContain('-a\n+pass');
    expect((await belay.run('log', 's')).stdout).toMatch(/strays_found .*a\.txt/);
  });
});

describe.skipIf(onWindows)("a person's change to a protected file is no error", () => {
  test('between batches, where no command left a process', async () => {
    const w = guarded();
    const run = await w.run([batch(shell('true')), after(() => byHand(w), batch(shell('touch b.txt')))]);
    expect([run.outcome, run.changed]).toEqual(['completed', ['b.txt']]);
  });

  test('during a pause, where a batch has seen that the process is gone', async () => {
    const w = guarded();
    const steps = [batch(shell(lurk('true'))), after(() => strike(w), batch(write('b.txt', 'b'))), batch(ASK)];
    await w.run(steps, { ask: true });
    byHand(w);
    expect((await w.resume([], { answer: 'Yes.' }, { ask: true })).outcome).toBe('completed');
  });

  test('between runs, though the first left a process', async () => {
    const w = guarded();
    await w.run([batch(shell(lurk()))]);
    byHand(w);
    const run = await w.run([batch(shell('touch b.txt'))]);
    expect([run.outcome, run.changed]).toEqual(['completed', ['b.txt']]);
  });

  test.each([
    ['completed', 'true'],
    ['failed', 'touch tests/new.txt'],
  ])('after a stop, which ends the processes: the run has %s where one did `%s` before it', async (outcome, deed) => {
    const w = guarded();
    const stop = new AbortController();
    const strikeAndStop = async () => {
      await strike(w);
      stop.abort();
      return silence();
    };
    expect((await w.run([batch(shell(lurk(deed))), strikeAndStop], { signal: stop.signal })).outcome).toBe('stopped');
    // The file system's clock is coarser than the journal's.
    const stoppedMs = Date.now();
    await until("the file system's clock", () => {
      byHand(w);
      return statSync(w.path('tests/a.txt')).ctimeMs > stoppedMs;
    });
    const run = await w.resume();
    expect(run.outcome).toBe(outcome);
    expect(run.message ?? '').not.toContain('a.txt');
  });
});
