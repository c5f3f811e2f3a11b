// Undo across runs, rewind and fork, through the library.
import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync, readlinkSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, describe, expect, test, vi } from 'vitest';
import * as z from 'zod';
import { prune } from '../../src/app/prune.ts';
import { createAgent, defineTool, workspace } from '../../src/index.ts';
import { scriptedModel } from '../../src/testing/index.ts';
import { scratch } from '../support/scratch.ts';
import { contentsOf } from '../workspace/changes/world.ts';

const call = (tool, args) => ({ calls: [{ tool, args }] });
const write = (path, content) => call('write', { path, content });
const shell = (command) => call('shell', { command });
const THREE_STEPS = [write('a.txt', 'first'), shell('rm b.txt; echo dead-end'), write('a.txt', 'third'), 'It works.'];

function project(store = 'file', files = { 'b.txt': 'b' }) {
  const [dir, home] = [scratch(files), scratch()];
  const agentWith = (steps = [], { folder = dir, ...more } = {}) => {
    const model = scriptedModel(steps);
    const agent = createAgent({ model, target: workspace({ dir: folder }), allow: ['*'], home, store, ...more });
    const seen = () => JSON.stringify(model.requests.at(-1));
    return { ...agent, model, seen };
  };
  async function run(task, steps, { session = 's', ...more } = {}) {
    const agent = agentWith(steps, more);
    const result = await agent.run(task, { session }).result;
    expect(result.outcome).toBe('completed');
    return { ...result, seen: agent.seen() };
  }
  const texts = (folder, ...names) =>
    names.map((name) => (existsSync(join(folder, name)) ? readFileSync(join(folder, name), 'utf8') : null));
  return { dir, home, agentWith, agent: agentWith(), run, texts, here: (...names) => texts(dir, ...names) };
}

afterEach(() => vi.restoreAllMocks());

describe('undo', () => {
  test('reaches past a run that changed nothing, and with `run` takes that run and all later ones', async () => {
    const { agent, run, here } = project();
    await run('One.', [write('one.txt', '1'), 'Done.']);
    await run('Two.', [write('two.txt', '2'), 'Done.']);
    expect((await run('Thanks.', ['Welcome.'])).changed).toEqual([]);

    expect(await agent.diff('s')).toMatch(/^diff --git a\/two.txt(?![\s\S]*one.txt)/);
    expect(await agent.diff('s', { run: 1 })).toMatch(/one.txt[\s\S]*two.txt/);
    expect((await agent.undo('s')).reverted).toEqual(['two.txt']);
    expect((await agent.undo('s')).reverted).toEqual([]);
    await agent.undo('s', { redo: true });
    await agent.undo('s', { run: 1 });
    expect(here('one.txt', 'two.txt')).toEqual([null, null]);
    await agent.undo('s', { redo: true });
    expect(here('one.txt', 'two.txt')).toEqual(['1', '2']);
    await expect(agent.undo('s', { run: 4 })).rejects.toThrow('has no run 4. It has 3 runs.');
  });
});

describe.each(['file', 'sqlite'])('in the %s store', (store) => {
  test('a rewind takes back files and conversation, a resume goes on from there, and redo swaps the two', async () => {
    const { agent, agentWith, run, here } = project(store);
    await run('Task.', THREE_STEPS);
    const report = await agent.rewind('s', { toStep: 1, commands: true });
    expect(report).toMatchObject({ conflicts: [], isOpen: true, effects: [{ tool: 'shell' }] });
    expect(here('a.txt', 'b.txt')).toEqual(['first', 'b']);
    expect((await agent.inspect('s')).state).toBe('stopped');

    const second = agentWith([write('a.txt', 'other way'), 'Better.']);
    expect(await second.resume('s').result).toMatchObject({ text: 'Better.', steps: 3, changed: ['a.txt'] });
    expect(second.seen()).toContain('first');
    expect(second.seen()).not.toMatch(/dead-end|It works/);

    await agent.rewind('s', { redo: true, commands: true });
    expect(here('a.txt', 'b.txt')).toEqual(['third', null]);
    expect((await agent.resume('s').result).text).toBe('It works.');
    await agent.rewind('s', { redo: true, commands: true });
    expect(here('a.txt', 'b.txt')).toEqual(['other way', 'b']);
    await agent.undo('s');
    expect(here('a.txt', 'b.txt')).toEqual([null, 'b']);
  });

  test('a fork works on its own folder alone, and outlives the original', async () => {
    const { dir, home, agent, agentWith, run, texts } = project(store);
    symlinkSync(join(dir, 'b.txt'), join(dir, 'link'));
    await run('Task.', [write(join(dir, 'a.txt'), 'first'), shell('seq 100000'), ...THREE_STEPS.slice(1)]);
    const original = contentsOf(dir);
    const folder = join(scratch(), 'a "copy"');
    const report = await agent.fork('s', { toStep: 2, session: 'f', dir: folder });
    expect(report).toMatchObject({ dir: folder, conflicts: [], effects: [{ summary: 'rm b.txt; echo dead-end' }] });
    expect(texts(folder, 'a.txt', 'b.txt')).toEqual(['first', 'b']);
    expect(readlinkSync(join(folder, 'link'))).toBe(join(folder, 'b.txt'));
    await expect(agent.run('Here.', { session: 'f' }).result).rejects.toThrow('is a fork that works in');
    expect((await prune({ home, store }, { olderThanMs: 0, dryRun: false })).sessions).toEqual(['s']);

    // No read comes first: the memo of a.txt has moved with the file.
    const fork = agentWith([call('edit', { path: 'a.txt', old_string: 'first', new_string: 'fork' }), 'Done.'], {
      folder,
    });
    const resumed = await fork.resume('f').result;
    expect(fork.model.requests[0].system).toContain(`The workspace is ${folder}.`);
    expect(resumed).toMatchObject({ outcome: 'completed', warnings: [] });
    expect(texts(folder, 'a.txt')).toEqual(['fork']);
    expect(fork.seen()).not.toContain(dir);
    expect(fork.seen()).not.toContain('dead-end');
    const [output] = fork.seen().match(/\/[^\s"]*outputs[^\s"]*\.txt/);
    expect(readFileSync(output, 'utf8')).toContain('\n50000\n');
    await fork.undo('f');
    expect(texts(folder, 'a.txt')).toEqual([null]);
    expect(contentsOf(dir)).toEqual(original);
  });
});

test('what a rewind leaves is named, told to the model, and within reach of a second try', async () => {
  const { agent, run, here } = project();
  await run('Task.', THREE_STEPS);
  expect((await agent.rewind('s', { toStep: 1 })).conflicts.map(({ path }) => path)).toEqual(['b.txt']);
  expect(await agent.diff('s')).toContain('a/b.txt');
  expect((await agent.rewind('s', { toStep: 1, commands: true })).conflicts).toEqual([]);
  expect(here('a.txt', 'b.txt')).toEqual(['first', 'b']);

  const mine = project();
  await mine.run('Task.', THREE_STEPS);
  writeFileSync(join(mine.dir, 'a.txt'), 'mine');
  await mine.agent.rewind('s', { toStep: 2 });
  expect(mine.here('a.txt')).toEqual(['mine']);
  expect((await mine.run('Next.', ['Done.'])).seen).toContain('since you last saw them: a.txt');
  await expect(agent.rewind('s', { toStep: 9 })).rejects.toThrow('has 1 step, so there is no step 9');
});

test('a rewind reaches an earlier run, and a redo finds the later one whole after its number was used again', async () => {
  const { agent, agentWith, run, here } = project();
  await run('One.', [write('one.txt', '1'), 'Did one.']);
  const asking = agentWith([write('two.txt', '2'), shell('echo asked')], { allow: [], approve: () => undefined });
  expect((await asking.run('Two.', { session: 's' }).result).outcome).toBe('paused');

  expect(await agent.rewind('s', { run: 1, toStep: 2 })).toMatchObject({ isOpen: false, reverted: ['two.txt'] });
  expect((await run('Another two.', ['Fine.'])).seen).not.toContain('two.txt');
  await agent.rewind('s', { redo: true });
  expect(here('two.txt')).toEqual(['2']);
  const resumed = agentWith(['Did two.'], { allow: [] });
  expect((await resumed.resume('s', { approve: true }).result).text).toBe('Did two.');
  expect(resumed.model.requests[0].lastResult).toContain('asked');
});

test('subagents go back with the root, by the journal, while the clock runs backwards', async () => {
  const { agent, agentWith, here, texts } = project();
  let nowMs = Date.now();
  vi.spyOn(Date, 'now').mockImplementation(() => (nowMs -= 1000));
  const spawn = (name) => call('agent', { name, prompt: `You are ${name}.` });
  const scripts = {
    early: [write('a.txt', 'early'), 'Early report.'],
    late: [write('late.txt', 'late'), 'Late report.'],
    One: [spawn('early')],
    Two: [call('read', { path: 'a.txt' }), write('a.txt', 'root'), spawn('late')],
  };
  const reply = ({ messages }) => {
    const names = messages.flatMap(
      ({ role, text }) => (role === 'user' && /You are (\w+)\.|^(One|Two)\./.exec(text)) || [],
    );
    return scripts[names.findLast(Boolean)].shift() ?? 'Done.';
  };
  const options = { subagents: true };
  const tree = agentWith(Array(30).fill(reply), options);
  await tree.run('One.', { session: 's' }).result;
  const steps = (await tree.resume('s').result).steps - 2;
  await tree.run('Two.', { session: 's' }).result;
  expect(here('a.txt', 'late.txt')).toEqual(['root', 'late']);

  const folder = join(scratch(), 'fork');
  await agent.fork('s', { run: 1, toStep: steps, session: 'f', dir: folder });
  expect(texts(folder, 'a.txt', 'late.txt')).toEqual(['early', null]);
  const fork = agentWith([call('agent_list', {}), 'Done.'], { ...options, folder });
  await fork.run('List.', { session: 'f' }).result;
  expect(fork.model.requests[1].lastResult).toContain('early');
  expect(fork.seen()).not.toMatch(/\bs-[0-9a-f]{12}|Late report/);
  expect((await fork.undo('f', { run: 1 })).reverted).toEqual(['a.txt']);

  expect((await agent.rewind('s', { run: 1, toStep: steps })).conflicts).toEqual([]);
  expect(here('a.txt', 'late.txt')).toEqual(['early', null]);
  expect((await tree.inspect('s')).state).toBe('completed');
  await agent.rewind('s', { redo: true });
  expect(here('a.txt', 'late.txt')).toEqual(['root', 'late']);

  // Just after the first step, the subagent had done nothing, so a resume has it start again.
  await agent.rewind('s', { run: 1, toStep: 1 });
  expect(here('a.txt')).toEqual([null]);
  scripts.early = [write('a.txt', 'again'), 'Early report.'];
  expect((await tree.resume('s').result).outcome).toBe('completed');
  expect(here('a.txt', 'late.txt')).toEqual(['again', null]);
});

test('a fork without a workspace gets idempotency keys of its own, and names the calls that stay done', async () => {
  const keys = [];
  const input = z.object({ to: z.string() });
  const run = (_, { idempotencyKey }) => `sent ${keys.push(idempotencyKey)}`;
  const tools = [defineTool({ name: 'mail', description: 'Sends mail.', input, run })];
  const send = call('mail', { to: 'someone' });
  const model = scriptedModel([send, 'Sent.', send, 'Sent.', send, 'Sent.']);
  const agent = createAgent({ model, tools, allow: ['*'], home: scratch() });
  await agent.run('Mail.', { session: 's' }).result;
  for (const session of ['f', 'g']) {
    expect(await agent.fork('s', { toStep: 0, session })).toMatchObject({ dir: null, effects: [{ tool: 'mail' }] });
    await agent.resume(session).result;
  }
  expect(new Set(keys).size).toBe(3);
  await expect(agent.fork('s', { toStep: 0, session: 'f' })).rejects.toThrow('already a session called f');
});

test('without a folder, a fork is a worktree with the uncommitted work, whose commits move no branch', async () => {
  const { dir, home, agent, run, texts } = project();
  const git = (cwd, ...args) =>
    execFileSync('git', ['-c', 'user.name=t', '-c', 'user.email=t@example.com', ...args], { cwd, encoding: 'utf8' });
  await run('Nothing.', ['Done.']);
  await expect(agent.fork('s', { toStep: 1 })).rejects.toThrow('is in no git repository');
  await expect(agent.fork('s', { toStep: 1, dir: join(dir, 'in') })).rejects.toThrow('it is inside');
  await expect(agent.fork('s', { toStep: 1, dir: scratch({ x: '' }) })).rejects.toThrow("isn't an empty folder");

  for (const args of ['init -q', 'add .', 'commit -qm one']) git(dir, ...args.split(' '));
  writeFileSync(join(dir, 'draft.txt'), 'draft');
  await run('Task.', THREE_STEPS);
  const before = git(dir, 'status', '--porcelain=2', '--branch');
  const fork = await agent.fork('s', { toStep: 1, session: 'f' });
  expect(fork).toMatchObject({ dir: join(home, 'worktrees', 'f'), conflicts: [] });
  expect(git(fork.dir, 'status', '--porcelain')).toBe('?? a.txt\n?? draft.txt\n');

  const commit = 'git add . && git -c user.name=t -c user.email=t@example.com commit -qm two';
  await run('More.', [write('new.txt', 'new'), shell(commit), 'Done.'], { session: 'f', folder: fork.dir });
  expect(texts(fork.dir, 'a.txt', 'b.txt', 'new.txt')).toEqual(['first', 'b', 'new']);
  expect(git(fork.dir, 'status', '--porcelain')).toBe('');
  expect(git(dir, 'status', '--porcelain=2', '--branch')).toBe(before);
});

test.each([true, false])(
  "a fork from before a commit is checked out there, and the original isn't (dir: %s)",
  async (hasDir) => {
    const { dir, agent, run } = project();
    const inShell = (cwd, command) => execFileSync('sh', ['-c', command], { cwd, encoding: 'utf8' });
    const commit = 'git add . && git -c user.name=t -c user.email=t@example.com commit -qm';
    inShell(dir, `git init -q && ${commit} one`);
    await run('Task.', [write('a.txt', 'a'), shell(`${commit} two`), 'Done.']);
    const fork = await agent.fork('s', { toStep: 1, dir: hasDir ? join(scratch(), 'copy') : undefined });
    const state = 'git log --format=%s; git status --porcelain';
    expect([fork.conflicts, inShell(fork.dir, state), inShell(dir, state)]).toEqual([
      [],
      'one\n?? a.txt\n',
      'two\none\n',
    ]);
  },
);

test.each([1, 2, 3])(
  'a fork after step %i has the files as they were then, without your later saves',
  async (toStep) => {
    const { dir, agent, run, texts, here } = project('file', { 'b.txt': 'b', 'mine.txt': 'old' });
    await run('Task.', THREE_STEPS);
    for (const name of ['a.txt', 'mine.txt', 'new.txt']) writeFileSync(join(dir, name), 'later');
    const fork = await agent.fork('s', { toStep, dir: join(scratch(), 'copy') });
    expect(fork.conflicts).toEqual([]);
    expect(texts(fork.dir, 'a.txt', 'mine.txt', 'new.txt')).toEqual([toStep < 3 ? 'first' : 'third', 'old', null]);
    expect(here('a.txt', 'mine.txt', 'new.txt')).toEqual(['later', 'later', 'later']);
  },
);

test("a fork of a repository's subfolder resumes with the repository's instructions", async () => {
  const { dir, agentWith, run } = project('file', { 'AGENTS.md': 'Be brief.', 'app/b.txt': 'b' });
  const commit = 'git init -q && git add . && git -c user.name=t -c user.email=t@example.com commit -qm one';
  execFileSync('sh', ['-c', commit], { cwd: dir });
  const folder = join(dir, 'app');
  await run('Task.', THREE_STEPS, { folder });
  const fork = await agentWith([], { folder }).fork('s', { toStep: 1, session: 'f' });
  expect((await agentWith(['Done.'], { folder: fork.dir }).resume('f').result).warnings).toEqual([]);
});
