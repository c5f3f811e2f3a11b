// Traces through the library, with OpenTelemetry's own SDK.
import { AsyncLocalStorage } from 'node:async_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { context, ROOT_CONTEXT, SpanKind, SpanStatusCode } from '@opentelemetry/api';
import {
  BasicTracerProvider,
  InMemorySpanExporter,
  ParentBasedSampler,
  SimpleSpanProcessor,
  TraceIdRatioBasedSampler,
} from '@opentelemetry/sdk-trace-base';
import { expect, onTestFinished, test, vi } from 'vitest';
import { createAgent, workspace } from '../../src/index.ts';
import { scriptedModel } from '../../src/testing/index.ts';
import { approval, spy } from '../runtime/harness.ts';
import { call } from '../support/provider.ts';
import { scratch } from '../support/scratch.ts';

function traced(sampler = undefined) {
  const exporter = new InMemorySpanExporter();
  // A provider for each agent, as separate processes would have.
  const tracer = () =>
    new BasicTracerProvider({ sampler, spanProcessors: [new SimpleSpanProcessor(exporter)] }).getTracer('test');
  const spans = (prefix = '') => exporter.getFinishedSpans().filter(({ name }) => name.startsWith(prefix));
  const outline = (parent = undefined, indent = '') =>
    spans()
      .filter((span) => span.parentSpanContext?.spanId === parent)
      .flatMap((span) => [indent + span.name, ...outline(span.spanContext().spanId, `${indent}  `)]);
  const text = () => JSON.stringify(spans().map(({ attributes, events, status }) => [attributes, events, status]));
  return { tracer, spans, outline, text, traces: () => new Set(spans().map((span) => span.spanContext().traceId)) };
}

test('a run is one trace across a pause, with its recovery, rollback and blocked stop, and no content', async () => {
  const { tracer, spans, outline, text, traces } = traced();
  const model = scriptedModel([
    { error: { status: 503, body: 'private outage', headers: { 'retry-after-ms': '1' } } },
    call('write', { path: 'private.json', content: '{"private":' }),
    call('refund', { id: 'private-17' }),
    'A private answer.',
    'Another private answer.',
  ]);
  const options = {
    model,
    home: scratch(),
    target: workspace({ dir: scratch() }),
    tools: [spy('refund')],
    hooks: { stop: [({ blocks }) => (blocks === 0 ? { block: 'A private reason.' } : undefined)] },
  };
  const { session } = await createAgent({ ...options, tracer: tracer() }).run('A private task.').result;
  const later = createAgent({ ...options, tracer: tracer() });
  const { usage } = await later.resume(session, await approval(later, session)).result;

  expect(traces().size).toBe(1);
  expect(outline()).toEqual([
    'belay.task',
    '  invoke_agent belay',
    ...['chat model', 'chat model', 'execute_tool write', 'chat model', 'execute_tool refund'].map(
      (name) => `    ${name}`,
    ),
    '    chat model',
    '    chat model',
  ]);
  const [root] = spans('invoke_agent');
  expect(root.attributes).toMatchObject({ 'gen_ai.conversation.id': session, 'belay.outcome': 'completed' });
  expect(root.events).toMatchObject([
    { name: 'belay.recovery', attributes: { 'belay.action': 'retry' } },
    { name: 'belay.rollback', attributes: { 'belay.result': 'reverted' } },
    { name: 'belay.paused' },
    { name: 'belay.resumed', attributes: { 'belay.after': 'pause' } },
    { name: 'belay.approval', attributes: { 'belay.granted': true } },
    { name: 'belay.stop_blocked', attributes: { 'belay.check': 'hook' } },
  ]);
  expect(spans('chat')[0]).toMatchObject({ kind: SpanKind.CLIENT, status: { code: SpanStatusCode.ERROR } });
  const tokens = spans().reduce((sum, { attributes }) => sum + (attributes['gen_ai.usage.input_tokens'] ?? 0), 0);
  expect(tokens).toBe(usage.inputTokens);
  expect(text()).not.toContain('private');
});

test('subagents are in their task’s trace, a later task has its own, and content is redacted', async () => {
  vi.stubEnv('SHOP_TOKEN', 'tok-0123456789abcdefghij');
  onTestFinished(() => void vi.unstubAllEnvs());
  const { tracer, spans, outline, text, traces } = traced();
  const look = spy('look', { run: () => `found ${process.env.SHOP_TOKEN}` });
  const agent = createAgent({
    model: scriptedModel([call('agent', { name: 'a', type: 'scout', prompt: 'Look.' }), ...Array(3).fill('Fine.')]),
    subagents: { scout: { description: 'Looks.', model: scriptedModel([call('look'), 'Seen.']) } },
    tools: [look],
    // With a check, the root's run stays open while its subagent is paused.
    target: workspace({ dir: scratch() }),
    verify: 'exit 0',
    home: scratch(),
    tracer: tracer(),
    traceContent: true,
  });
  const { session } = await agent.run('Send a scout.').result;
  await agent.resume(session, await approval(agent, session)).result;
  expect(new Set(spans().map((span) => span.spanContext().spanId)).size).toBe(spans().length);

  expect(traces().size).toBe(1);
  expect(outline()).toHaveLength(spans().length);
  expect(outline()).toEqual(expect.arrayContaining(['    invoke_agent scout', '      execute_tool look']));
  expect(spans('execute_tool look')[0].attributes['gen_ai.tool.call.result']).toBe('found [redacted key]');
  expect(JSON.parse(spans('chat')[0].attributes['gen_ai.input.messages'])).toEqual([
    { role: 'user', parts: [{ type: 'text', content: 'Send a scout.' }] },
  ]);
  expect(text()).not.toContain('0123456789abcdefghij');

  await agent.run('And now?', { session }).result;
  expect(traces().size).toBe(2);
});

test('a retry continues the trace of the run that failed, in a span of its own', async () => {
  const { tracer, spans, outline } = traced();
  const model = scriptedModel([call('give_up', { reason: 'No.' }), 'Done.']);
  const agent = createAgent({ model, giveUp: true, home: scratch(), tracer: tracer() });
  const { session } = await agent.run('Try.').result;
  await agent.resume(session, { retry: true }).result;
  expect(outline().slice(-2)).toEqual(['    invoke_agent belay', '      chat model']);
  expect(spans('invoke_agent').map(({ attributes }) => attributes['error.type'])).toEqual(['gave_up', undefined]);
});

test('a task joins the trace of the request that began it, and a tool’s own spans are under its call', async () => {
  const storage = new AsyncLocalStorage();
  context.setGlobalContextManager({
    active: () => storage.getStore() ?? ROOT_CONTEXT,
    with: (active, work, _, ...args) => storage.run(active, work, ...args),
    disable() {},
  });
  onTestFinished(() => context.disable());
  const { tracer, outline } = traced();
  const query = (name) => async () => sleep(1).then(() => tracer().startSpan(`SELECT ${name}`).end());
  const tools = [spy('look', { effect: 'read', run: query('order') }), spy('refund', { run: query('payment') })];
  const model = scriptedModel([call('look'), call('refund'), 'Done.']);
  const agent = createAgent({ model, tools, home: scratch(), tracer: tracer() });
  const serve = (route, work) => tracer().startActiveSpan(route, (span) => work().result.then(() => span.end()));
  await serve('POST /chat', () => agent.run('Go.', { session: 's' }));
  await serve('POST /webhook', () => agent.resume('s', { approve: true }));
  expect(outline()).toEqual([
    'POST /chat',
    '  belay.task',
    '    invoke_agent belay',
    '      chat model',
    '      execute_tool look',
    '        SELECT order',
    '      chat model',
    '      execute_tool refund',
    '        SELECT payment',
    '      chat model',
    'POST /webhook',
  ]);
});

test('a sampler keeps or drops whole traces', async () => {
  const { tracer, spans, traces } = traced(new ParentBasedSampler({ root: new TraceIdRatioBasedSampler(0) }));
  const agent = createAgent({ model: scriptedModel(['Done.']), home: scratch(), tracer: tracer() });
  expect((await agent.run('Go.').result).outcome).toBe('completed');
  expect([spans(), traces().size]).toEqual([[], 0]);
});

test('a tracer that throws costs a warning, and something else is refused', async () => {
  const startSpan = () => {
    throw new Error('broken');
  };
  const options = { model: scriptedModel(['Done.']), home: scratch() };
  expect(await createAgent({ ...options, tracer: { startSpan } }).run('Go.').result).toMatchObject({
    outcome: 'completed',
    warnings: ['Tracing failed, so spans are missing: broken'],
  });
  expect(() => createAgent({ ...options, tracer: new BasicTracerProvider() })).toThrow(/tracer: expected a tracer/);
});
