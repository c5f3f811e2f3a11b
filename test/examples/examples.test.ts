// Each example runs as its header says, against the built package by its own name.
import { cpSync, mkdirSync, readdirSync, symlinkSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { root } from '../../scripts/ready.mjs';
import { BELAY, cli, startProgram } from '../support/cli.ts';
import { call, startProvider } from '../support/provider.ts';

vi.setConfig({ testTimeout: 120_000 });

const TSX = createRequire(import.meta.url).resolve('tsx/cli');

async function example(name: string, { args = [] as string[], url = undefined as string | undefined } = {}) {
  const t = cli({ url });
  for (const path of ['package.json', 'examples']) cpSync(join(root, path), join(t.dir, path), { recursive: true });
  symlinkSync(dirname(BELAY), join(t.dir, 'dist'), 'junction');
  symlinkSync(join(root, 'node_modules'), join(t.dir, 'node_modules'), 'junction');
  const temp = join(t.root, 'tmp');
  mkdirSync(temp);
  const env = { ...t.env, TMPDIR: temp, TEMP: temp };
  const job = await startProgram(process.execPath, [TSX, `examples/${name}.ts`, ...args], { cwd: t.dir, env }).done;
  expect({ code: job.code, stderr: job.stderr }).toEqual({ code: 0, stderr: '' });
  expect(readdirSync(temp).filter((folder) => folder.startsWith('belay'))).toEqual([]);
  expect(readdirSync(t.root)).not.toContain('belay-home');
  const [label, ...lines] = job.stdout.trim().split('\n');
  return { label, lines: lines.filter((line) => line !== label) };
}

test('the refund is paid once, though its process is killed just after paying', async () => {
  const { label, lines } = await example('refund');
  expect(label).toContain('scripted');
  expect(lines).toEqual([
    'The worker ended with SIGKILL. Payments: 1',
    'The run is interrupted. In doubt: refund',
    expect.stringMatching(/^Resumed and completed: Order 17: .*Refunded/),
    'Payments: 1',
  ]);
});

test('the coding agent can neither change the test nor finish before it passes', async () => {
  const { label, lines } = await example('fix-a-test');
  expect(label).toContain('scripted');
  expect(lines).toEqual([
    'edit slug.test.mjs: error',
    'checking with node --test',
    'the answer was sent back by verify',
    'edit slug.mjs: ok',
    'checking with node --test',
    expect.stringMatching(/^completed: /),
    'Changed: slug.mjs',
  ]);
});

test('nothing is bought before the approval, and the answer comes typed', async () => {
  const { label, lines } = await example('approval');
  expect(label).toContain('scripted');
  expect(lines).toEqual([
    'Paused for approval: buy {"item":"helmet","count":8}',
    'Stock so far: {"rope":14,"helmet":2,"chalk":40}',
    'Bought: 8 × helmet',
    'completed: {"rope":14,"helmet":10,"chalk":40}',
  ]);
});

test('the service pays an approved refund once across a kill, and the task is one trace', async () => {
  const { lines } = await example('service-demo');
  expect(lines.slice(0, 12)).toEqual([
    'Customer: Please refund order 17.',
    '  I will ask.',
    '  [tool-refund: waiting]',
    'Customer: Any news?',
    '  [tool-refund: waiting]',
    'Staff approve refund {"order":17}',
    'The service died of SIGKILL, and starts again.',
    'Customer reloads the page.',
    '  [tool-refund: Refunded.]',
    '  Your money is on its way.',
    'The webhook is delivered again: completed',
    'Payments: 1. Traces: 1.',
  ]);
  expect(lines).toContain('  execute_tool refund');
  expect(lines).toContain('  invoke_agent belay, belay.paused, belay.resumed, belay.approval, belay.resumed');
});

test('a named model takes the place of the script, and pays once though it asks again after the crash', async () => {
  const provider = await startProvider([call('refund', { order: 17 }), call('refund', { order: 17 }), 'All settled.']);
  const { label, lines } = await example('refund', { args: ['openai/main'], url: provider.url });
  expect(label).toBe('(Model: openai/main)');
  expect(lines.slice(-2)).toEqual(['Resumed and completed: All settled.', 'Payments: 1']);
  expect(provider.requests).toHaveLength(3);
});
