// What a release promised stays. A fixture is a home as that format version wrote it, and is never changed.

import { cpSync, readdirSync, readFileSync, realpathSync, renameSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { FORMAT } from '../src/core/events.ts';
import * as temporal from '../src/fleet/index.ts';
import * as library from '../src/index.ts';
import * as testing from '../src/testing/index.ts';
import * as touchdesigner from '../src/touchdesigner/index.ts';
import { fingerprint } from '../src/util/hash.ts';
import { readArchive } from './formats/archive.ts';
import { testFormat2 } from './formats/format-2.ts';
import { spy } from './runtime/harness.ts';
import { cli } from './support/cli.ts';
import { call, startProvider } from './support/provider.ts';

function homeOfFormat1(options = {}) {
  const belay = cli(options);
  cpSync(fileURLToPath(new URL('fixtures/format-1', import.meta.url)), belay.home, { recursive: true });
  return belay;
}

test('the exports are those that were promised, and no more', () => {
  const names = [library, testing, temporal, touchdesigner].map((entry) => Object.keys(entry).sort());
  expect(names).toEqual([
    ['BelayError', 'createAgent', 'defineTool', 'mcpServers', 'memory', 'skills', 'workspace'],
    ['recordedModel', 'scriptedModel'],
    ['connect', 'startWorker'],
    ['touchdesigner'],
  ]);
});

describe.each(['sqlite', 'file'])('format 1 of the %s store', (store) => {
  test('a finished tree replays, with its changes and its audit', async () => {
    const belay = homeOfFormat1();
    const [replay, audit] = await Promise.all(
      ['resume', 'audit'].map((command) => belay.run(command, `fixed-${store}`, '--json')),
    );
    expect(replay.json().at(-1)).toMatchObject({
      outcome: 'completed',
      text: 'The sum is fixed.',
      changed: ['made.txt', 'sum.js'],
    });
    expect(audit.json()).toMatchObject([{ action: 'retry', succeeded: true }]);
  });

  test('a paused run goes on, and its business keys still hold', async () => {
    const input = z.object({ order: z.string() });
    const refund = spy('refund', { description: 'Refund an order.', input, key: ({ order }) => order });
    const model = testing.scriptedModel([call('refund', { order: '17' }), 'Done.']);
    const agent = library.createAgent({ model, tools: [refund], allow: ['refund'], store, home: homeOfFormat1().home });
    const { request } = await agent.inspect(`paused-${store}`);
    expect((await agent.resume(`paused-${store}`, request.actions[0].resume).result).outcome).toBe('completed');
    expect(refund.seen.map(({ order }) => order)).toEqual(['18']);
    expect(model.requests[1].lastResult).toContain('receipt for 17');
  });

  test("a business key's result stays in its session, and its arguments are known", async () => {
    const input = z.object({ order: z.string(), amount: z.number().optional() });
    const refund = spy('refund', { input, key: ({ order }) => order });
    const calls = [call('refund', { order: '17' }), call('refund', { order: '17', amount: 500 })];
    const model = testing.scriptedModel([...calls, 'Done.']);
    const agent = library.createAgent({ model, tools: [refund], allow: ['refund'], store, home: homeOfFormat1().home });
    await agent.run('Refund 17.').result;
    expect(refund.seen).toEqual([]);
    expect(model.requests.slice(1).map(({ lastResult }) => lastResult)).toEqual([
      'This was already done, so it was not done again. Its result belongs to another session, and is not shown.',
      expect.stringContaining('had other arguments'),
    ]);
  });
});

test('format 1: a session takes a new run, with its conversation, the settings and the memory', async () => {
  const provider = await startProvider(['Thursday.']);
  const belay = homeOfFormat1({ url: provider.url });
  const job = await belay.run(
    'run',
    'When do releases go out?',
    '--model',
    'openai/main',
    '--session',
    'fixed-file',
    '--no-verify',
    '--json',
  );
  expect(job.json().at(-1).usage.costUsd).toBeGreaterThan(0);
  expect(provider.requests[0].source).toMatch(/Fix the sum.*Nothing else calls it.*on Thursdays/s);
});

test.skipIf(process.platform === 'win32')('format 1: its changes can be undone', async () => {
  const belay = homeOfFormat1({ files: { 'sum.js': 'export const sum = 2 + 3;\n', 'made.txt': 'made\n' } });
  const sessions = join(belay.home, 'file', 'sessions');
  for (const folder of readdirSync(sessions)) {
    const journal = join(sessions, folder, 'journal.jsonl');
    writeFileSync(journal, readFileSync(journal, 'utf8').replaceAll('"/project', `"${belay.dir}`));
  }
  expect((await belay.run('undo', 'fixed-file', '--yes')).code).toBe(0);
  expect([readdirSync(belay.dir), readFileSync(join(belay.dir, 'sum.js'), 'utf8')]).toEqual([
    ['sum.js'],
    'export const sum = 2 - 3;\n',
  ]);
});

// Version 0.1.0 made these with `belay run` in /project: it edited sum.js, and then asked to run a command that writes
// made.txt. `paused` waits for that approval, and `killed` died with the command under way.
describe.skipIf(process.platform === 'win32')('format 1: open runs of the command line', () => {
  const FILES = { 'AGENTS.md': 'Keep it short.\n', 'sum.js': 'export const sum = 2 + 3;\n' };

  async function openRuns(files) {
    const provider = await startProvider(['Done.']);
    const belay = cli({ url: provider.url, files });
    cpSync(fileURLToPath(new URL('fixtures/open-runs-format-1', import.meta.url)), belay.home, { recursive: true });
    const [dir, sessions] = [realpathSync(belay.dir), join(belay.home, 'file', 'sessions')];
    for (const folder of readdirSync(sessions)) {
      const journal = join(sessions, folder, 'journal.jsonl');
      writeFileSync(journal, readFileSync(journal, 'utf8').replaceAll('"/project', `"${dir}`));
      utimesSync(join(sessions, folder, 'lease-1'), 0, 0);
    }
    renameSync(join(belay.home, 'snapshots', fingerprint('/project')), join(belay.home, 'snapshots', fingerprint(dir)));
    return { ...belay, provider };
  }

  test.each([
    ['paused', FILES, []],
    [
      'killed',
      { ...FILES, 'made.txt': 'made\n' },
      ['A call of shell was cut off, and its effect is unknown: echo made > made.txt; sleep 60'],
    ],
  ])('the %s one resumes with no drift, and is undone', async (session, files, warnings) => {
    const belay = await openRuns(files);
    const result = (await belay.run('resume', session, '--approve', '--json')).json().at(-1);
    expect(result).toMatchObject({ outcome: 'completed', changed: ['made.txt', 'sum.js'], warnings });
    expect(belay.provider.requests[0].source).not.toMatch(/new definition|were edited|instructions have changed/);
    expect((await belay.run('undo', session, '--yes')).code).toBe(0);
    expect(readdirSync(belay.dir).sort()).toEqual(['AGENTS.md', 'sum.js']);
    expect(readFileSync(join(belay.dir, 'sum.js'), 'utf8')).toBe('export const sum = 2 - 3;\n');
  });

  test("an edit of the project's instructions is still noticed", async () => {
    const belay = await openRuns({ ...FILES, 'AGENTS.md': 'Keep it long.\n' });
    const [{ warnings }] = (await belay.run('inspect', 'paused', '--approve', '--json')).json();
    expect(warnings).toEqual([expect.stringContaining('were edited')]);
  });
});

describe.skipIf(process.platform === 'win32').each(['sqlite', 'file'])('format 2 of the %s store', (store) => {
  testFormat2(store);
});

// A type that is added after a release goes in a new format, whose fixtures test/formats/freeze.ts makes.
test.each(['sqlite', 'file', 'postgres'])("the %s fixture of today's format has every type of entry", (store) => {
  const source = readFileSync(new URL('../src/core/events.ts', import.meta.url), 'utf8');
  const types = source.match(/(?<=\btype: ')\w+(?=')/g);
  const files = Object.entries(readArchive(FORMAT, store)).filter(([path]) =>
    /journal\.jsonl$|\.db$|\.sql$/.test(path),
  );
  const stored = files.map(([, content]) => (content.base64 ? atob(content.base64) : content)).join('');
  expect(types).toContain('session_started');
  expect(types.filter((type) => !stored.includes(`"type":"${type}"`))).toEqual([]);
});
