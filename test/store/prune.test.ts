// `prune` among live, damaged and half-removed sessions.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { withServices } from '../../src/api/services.ts';
import { openGuardedTools } from '../../src/app/guarded-tools.ts';
import { prune } from '../../src/app/prune.ts';
import { workspace } from '../../src/index.ts';
import { cli } from '../support/cli.ts';
import { filesHolding } from '../support/holding.ts';
import { batch, edit, onWindows, shell, world, write } from '../workspace/changes/world.ts';

const placeOf = ({ home }) => ({ home, store: 'file' as const });
const pruneAll = (w) => prune(placeOf(w), { olderThanMs: 0, dryRun: false });

test('a session is spared for as long as its tools are served', async () => {
  const w = world();
  const served = await openGuardedTools(placeOf(w), { target: workspace({ dir: w.dir }) }, { launch: {}, warn() {} });
  await served.call({ ...write('a', '1'), signal: new AbortController().signal });
  expect(await pruneAll(w)).toMatchObject({ sessions: [], kept: [served.session] });
  await served.close();
  expect((await pruneAll(w)).sessions).toEqual([served.session]);
});

test('a damaged journal keeps its copies, and the other sessions go', async () => {
  const w = world();
  await w.run([batch(write('a', '1'))], { session: 'hurt' });
  await w.run([batch(write('b', '2'))], { session: 'old' });
  const stored = (pattern) =>
    readdirSync(w.home, { recursive: true, encoding: 'utf8' }).flatMap((name) =>
      pattern.test(name) ? join(w.home, name) : [],
    );
  const [journal] = stored(/hurt.*journal\.jsonl$/);
  writeFileSync(journal, readFileSync(journal, 'utf8').replace('{"seq":3', '#"seq":3'));
  expect(await pruneAll(w)).toMatchObject({ sessions: ['old'], damaged: ['hurt'] });
  const blobs = stored(/blobs.copies.[0-9a-f]{64}$/).map((path) => readFileSync(path, 'utf8'));
  expect([blobs.includes('1'), blobs.includes('2')]).toEqual([true, false]);
});

test('the subagents that a killed prune left behind are removed', async () => {
  const w = world();
  await w.run([batch({ tool: 'agent', args: { name: 'helper', prompt: 'Look.' } })], { subagents: true });
  const sessions = () => withServices(placeOf(w), ({ store }) => store.sessions());
  await withServices(placeOf(w), ({ store }) => store.remove('s'));
  expect(await sessions()).toHaveLength(1);
  await pruneAll(w);
  expect(await sessions()).toEqual([]);
});

test.skipIf(onWindows).each([
  ['removes sessions', 'rmSync'],
  ['frees copies', 'unlinkSync'],
])('a prune that is killed while it %s is finished by the next, and a paused run still undoes', async (_, call) => {
  const belay = cli();
  const w = world({ kept: 'mine' }, {}, { home: belay.home, store: 'sqlite' });
  for (let n = 0; n < 6; n++) {
    const writes = Array.from({ length: 2 }, (_, k) => write(`${n}-${k}`, `zebra ${n} ${k}`));
    await w.run([batch(...writes)], { session: `old${n}` });
  }
  await w.run([batch(edit('kept', 'mine', 'its')), batch(shell('true'))], { allow: [] });

  const args = ['prune', '--older-than', '0', '--store', 'sqlite'];
  const killer = join(belay.root, 'killer.cjs');
  writeFileSync(
    killer,
    `const fs = require('fs'), real = fs.${call};
     let calls = 0;
     fs.${call} = (...args) => (++calls === 4 ? process.kill(process.pid, 'SIGKILL') : real(...args));`,
  );
  const killed = await belay.start(args, { env: { NODE_OPTIONS: `--require ${JSON.stringify(killer)}` } }).done;
  expect(killed.child.signalCode).toBe('SIGKILL');
  expect(filesHolding(belay.home, 'zebra')).not.toEqual([]);

  expect((await belay.run(...args)).code).toBe(0);
  expect(filesHolding(belay.home, 'zebra')).toEqual([]);
  expect([(await w.undo()).conflicts, w.text('kept')]).toEqual([{}, 'mine']);
});
