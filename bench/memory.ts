// Recall over 10,000 memories. Words follow Zipf's law, so some queries match nearly every entry.
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createRedactor } from '../src/core/redaction.ts';
import { memoryFolders, TYPES } from '../src/tools/memory/files.ts';
import { createRecall } from '../src/tools/memory/memory.ts';

const ENTRIES = 10_000;
const VOCABULARY = 20_000;
const QUERIES = 300;

let seed = 1;
function random(): number {
  seed = (seed * 48_271) % 2_147_483_647;
  return seed / 2_147_483_647;
}
const words = (n: number): string =>
  Array.from({ length: n }, () => `w${Math.floor(VOCABULARY ** random()).toString(36)}x`).join(' ');

async function timed(work: () => Promise<unknown>): Promise<{ ms: number; cpuMs: number }> {
  const [start, before] = [performance.now(), process.cpuUsage()];
  await work();
  const { user, system } = process.cpuUsage(before);
  return { ms: performance.now() - start, cpuMs: (user + system) / 1000 };
}

function report(what: string, times: { ms: number; cpuMs: number }[]): void {
  const at = (key: 'ms' | 'cpuMs', share: number): string =>
    (times.map((time) => time[key]).sort((a, b) => a - b)[Math.floor(share * times.length)] ?? 0).toFixed(1);
  const tail = times.length > 20 ? `, 95th percentile ${at('ms', 0.95)} ms (CPU ${at('cpuMs', 0.95)})` : '';
  console.log(`${what}: ${at('ms', 0.5)} ms (CPU ${at('cpuMs', 0.5)})${tail}`);
}

const home = mkdtempSync(join(tmpdir(), 'belay-bench-'));
const open = () => createRecall({ home, redactor: createRedactor([]), warn: console.error }, memoryFolders(home, home));
async function firstRecall(): Promise<void> {
  const recall = open();
  await recall.forTask(words(8));
  await recall.close();
}

try {
  report('No memories', [await timed(firstRecall)]);
  mkdirSync(join(home, 'memory'));
  for (let n = 0; n < ENTRIES; n++) {
    writeFileSync(join(home, 'memory', `note-${n}.md`), `---\ntype: ${TYPES[n % 3]}\n---\n\n${words(40)}\n`);
  }
  report(`Indexing ${ENTRIES} files, once`, [await timed(firstRecall)]);

  const firsts = [];
  for (let n = 0; n < 5; n++) firsts.push(await timed(firstRecall));
  report("A run's first recall, which checks every file for edits", firsts);

  const recall = open();
  await recall.forTask(words(8));
  const recalls = [];
  let found = 0;
  for (let n = 0; n < QUERIES; n++) {
    recalls.push(await timed(async () => (found += (await recall.forTask(words(8))).length)));
  }
  await recall.close();
  report(`Recall once indexed, ${(found / QUERIES).toFixed(1)} entries read for 8 words`, recalls);
} finally {
  rmSync(home, { recursive: true, force: true });
}
