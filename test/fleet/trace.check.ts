// A task on several workers is one trace, and its session replays from PostgreSQL.
import { randomUUID } from 'node:crypto';
import { expect, inject, test } from 'vitest';
import { createAgent, workspace } from '../../src/index.ts';
import { recordedModel } from '../../src/testing/index.ts';
import { cli, until } from '../support/cli.ts';
import { call, startProvider } from '../support/provider.ts';
import { startCollector } from '../tracing/collector.ts';
import { newDatabase } from './servers.ts';

test('a subagent that pauses on one worker and ends on another is in the trace of its task', async () => {
  const store = await newDatabase(inject('postgres'));
  const fleet = ['--temporal', inject('temporal'), '--task-queue', randomUUID(), '--store', store];
  const provider = await startProvider(({ messages }) => {
    const hasCalled = messages.some(({ role }) => role === 'tool');
    if (messages.some(({ text }) => text.includes('relation="parent"'))) {
      return hasCalled ? 'Echoed.' : call('shell', { command: 'echo hello' });
    }
    return hasCalled ? 'Done.' : call('agent', { name: 'scout', prompt: 'Echo.' });
  });
  const { url, spans } = await startCollector();
  const env = { OTEL_EXPORTER_OTLP_ENDPOINT: url, OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json' };
  const { run, start, dir } = cli({ url: provider.url, env });
  const first = start(['worker', ...fleet]);
  expect((await run('run', 'Delegate', '--model', 'openai/m', '--session', 's', ...fleet)).code).toBe(3);
  await first.kill('SIGTERM');
  start(['worker', ...fleet]);
  expect((await run('resume', 's', '--approve', ...fleet)).code).toBe(0);

  const ids = () => new Set(spans().map(({ spanId }) => spanId));
  const named = (prefix) => spans().filter(({ name }) => name.startsWith(prefix));
  await until('every request', () => named('chat').length >= provider.requests.length);
  await until('every parent', () => spans().every(({ parentSpanId }) => !parentSpanId || ids().has(parentSpanId)));
  expect(new Set(spans().map(({ traceId }) => traceId)).size).toBe(1);
  expect(ids().size).toBe(spans().length);
  expect(spans().filter(({ parentSpanId }) => !parentSpanId)).toMatchObject([{ name: 'invoke_agent belay' }]);
  expect(named('execute_tool shell')).toMatchObject([{ parentSpanId: named('invoke_agent general')[0].spanId }]);

  const model = await recordedModel('s', { store });
  const result = await model.replay(createAgent({ model, subagents: true, target: workspace({ dir }) }));
  expect(result).toMatchObject({ outcome: 'completed', text: 'Done.' });
});
